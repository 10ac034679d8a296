//! What a protocol is to the rest: bytes in, and the bounds and names of requests out.

use std::rc::Rc;

use dawdle_events::Reply;
use dawdle_profile::Trace;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Side {
    #[default]
    Request,
    Answer,
}

pub enum Step {
    /// The message has so many bytes. Those that have not come yet are passed over.
    Took(u64),
    /// It takes more bytes to tell.
    More,
    /// These bytes make no sense, or nothing will show where they end.
    Lost,
}

/// A key tells requests apart that are answered out of order. With 0, it means the oldest.
#[derive(Debug, PartialEq, Eq)]
pub enum Message {
    Begin(Begin),
    Replied(u32, Reply),
    /// It holds once all the bytes of the message that told it have passed.
    End(u32),
    Abandoned(u32),
    /// More of its answer has come.
    Progress(u32),
    /// The oldest request has turned out to have this name.
    Renamed(Rc<str>),
    /// It takes long by design.
    Streams(u32),
    /// Whether a transaction is open after these requests.
    Transaction(bool),
    /// There are no more requests on this connection.
    Opaque,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Begin {
    pub key: u32,
    /// It has no secret in it.
    pub name: Rc<str>,
    /// For HTTP, a hash of the method and the whole target, by which a proxy's call finds its request. Otherwise 0.
    pub target: u64,
    pub trace: Option<Trace>,
    /// It takes long by design.
    pub is_stream: bool,
}

impl Begin {
    pub fn named(name: impl Into<Rc<str>>) -> Begin {
        Begin { name: name.into(), ..Begin::default() }
    }
}

pub trait Protocol {
    /// Reads one message from the front of `bytes`. With `is_cut`, no more of it will be seen.
    fn parse(&mut self, side: Side, bytes: &[u8], is_cut: bool, out: &mut Vec<Message>) -> Step;

    /// That side had been lost. Whether a transfer with these bytes begins with a message, from which it then goes on.
    fn resume(&mut self, side: Side, bytes: &[u8]) -> bool;

    /// Whether the last bytes of a transfer of a lost answer show that it has ended, which it then tells.
    fn finish_by_tail(&mut self, _tail: &[u8], _out: &mut Vec<Message>) -> bool {
        false
    }

    /// Answers may be sent while further requests come, so a new request says nothing of earlier ones.
    fn is_multiplexed(&self) -> bool {
        false
    }

    /// Roughly the memory that it holds.
    fn bytes(&self) -> usize {
        0
    }
}

/// The line at the front, without its end, and the length with it.
pub fn line(bytes: &[u8]) -> Option<(&[u8], u64)> {
    let end = bytes.iter().position(|&byte| byte == b'\n')?;
    Some((bytes[..end].strip_suffix(b"\r").unwrap_or(&bytes[..end]), end as u64 + 1))
}

pub fn decimal(text: &[u8]) -> Option<u64> {
    str::from_utf8(text).ok()?.parse::<u32>().ok().map(u64::from)
}

/// A TLS record's header.
pub fn is_tls(bytes: &[u8]) -> bool {
    matches!(bytes, [20..=23, 3, 1..=4, ..])
}
