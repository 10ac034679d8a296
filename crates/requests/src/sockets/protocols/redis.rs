//! RESP 2 and 3, which Redis and Valkey speak. A request is named by its command alone.

use std::rc::Rc;

use dawdle_events::Reply;

use crate::sockets::protocol::{Begin, Message, Protocol, Side, Step, decimal, line};

const LONGEST_COMMAND: u64 = 32;
/// The commands that may wait for another client.
const BLOCKING: [&str; 12] = [
    "BLPOP",
    "BRPOP",
    "BRPOPLPUSH",
    "BLMOVE",
    "BLMPOP",
    "BZPOPMIN",
    "BZPOPMAX",
    "BZMPOP",
    "XREAD",
    "XREADGROUP",
    "WAIT",
    "WAITAOF",
];
/// After these, the server sends as it likes.
const SUBSCRIBING: [&str; 6] = ["SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE", "MONITOR", "SYNC", "PSYNC"];

#[derive(Default)]
struct Redis {
    /// By side: how many more values the message has.
    left: [u64; 2],
    /// The answer is a push, which nothing asked for.
    is_push: bool,
    /// Most commands are the same as the last.
    last: Rc<str>,
}

enum Command<'a> {
    /// Its name, its number of arguments after that, and the bytes up to those.
    Whole(&'a [u8], u64, u64),
    Partial,
    None,
}

fn command(bytes: &[u8]) -> Command<'_> {
    let mut rest = bytes;
    let mut number = |mark: u8| match line(rest) {
        Some((text, length)) => {
            rest = &rest[length as usize..];
            Some(text.strip_prefix(&[mark]).and_then(decimal))
        }
        None if rest.len() < 16 && rest.first().is_none_or(|&first| first == mark) => None,
        None => Some(None),
    };
    let (count, length) = match number(b'*').map(|count| (count, count.map(|_| number(b'$')))) {
        None | Some((_, Some(None))) => return Command::Partial,
        Some((Some(count @ 1..), Some(Some(Some(length @ 1..=LONGEST_COMMAND))))) => (count, length),
        _ => return Command::None,
    };
    match rest.get(..length as usize) {
        None => Command::Partial,
        Some(name)
            if name[0].is_ascii_alphabetic()
                && name.iter().all(|byte| byte.is_ascii_alphabetic() || b"._-".contains(byte)) =>
        {
            Command::Whole(name, count - 1, (bytes.len() - rest.len()) as u64 + length + 2)
        }
        Some(_) => Command::None,
    }
}

fn begins_request(bytes: &[u8]) -> bool {
    matches!(command(bytes), Command::Whole(..)) || bytes.starts_with(b"PING\r\n")
}

pub fn recognise(side: Side, bytes: &[u8]) -> Option<Box<dyn Protocol>> {
    (side == Side::Request && begins_request(bytes)).then(|| Box::<Redis>::default() as _)
}

/// The length of the value at the front, without what it contains, and how many values that is.
fn value(bytes: &[u8]) -> Result<(u64, u64), Step> {
    let (text, length) = line(bytes).ok_or(Step::More)?;
    let (kind, rest) = text.split_first().ok_or(Step::Lost)?;
    let count = || decimal(rest).ok_or(Step::Lost);
    Ok(match kind {
        _ if rest == b"-1" => (length, 0),
        b'+' | b'-' | b':' | b'_' | b',' | b'#' | b'(' => (length, 0),
        b'$' | b'=' | b'!' => (length + count()? + 2, 0),
        b'*' | b'~' | b'>' => (length, count()?),
        b'%' => (length, 2 * count()?),
        // Attributes come before the value that they are of.
        b'|' => (length, 2 * count()? + 1),
        _ => return Err(Step::Lost),
    })
}

impl Redis {
    fn request(&mut self, bytes: &[u8], out: &mut Vec<Message>) -> Step {
        let (name, arguments, length) = match command(bytes) {
            Command::Whole(name, arguments, length) => (name, arguments, length),
            Command::Partial => return Step::More,
            // Typed by hand, it could be anything, a password too.
            Command::None => match line(bytes) {
                Some((b"", length)) => return Step::Took(length),
                Some((b"PING", length)) => (&b"PING"[..], 0, length),
                Some((_, length)) if bytes[0].is_ascii_alphabetic() => (&b"[inline command]"[..], 0, length),
                None if bytes[0].is_ascii_alphabetic() => return Step::More,
                _ => return Step::Lost,
            },
        };
        if !self.last.as_bytes().eq_ignore_ascii_case(name) {
            let text = String::from_utf8_lossy(name);
            self.last = if name[0] == b'[' { text.into() } else { text.to_uppercase().into() };
        }
        self.left[Side::Request as usize] = arguments;
        out.push(if SUBSCRIBING.contains(&&*self.last) {
            Message::Opaque
        } else {
            Message::Begin(Begin { is_stream: BLOCKING.contains(&&*self.last), ..Begin::named(self.last.clone()) })
        });
        Step::Took(length)
    }
}

impl Protocol for Redis {
    fn parse(&mut self, side: Side, bytes: &[u8], _is_cut: bool, out: &mut Vec<Message>) -> Step {
        let left = self.left[side as usize];
        if side == Side::Request && left == 0 {
            return self.request(bytes, out);
        }
        let (length, contained) = match value(bytes) {
            Ok(value) => value,
            Err(step) => return step,
        };
        if left == 0 {
            self.is_push = bytes[0] == b'>';
            out.extend((bytes[0] == b'-').then(|| Message::Replied(0, Reply::new(&bytes[1..], true))));
        }
        let left = left.saturating_sub(1).saturating_add(contained);
        self.left[side as usize] = left;
        out.extend((side == Side::Answer && left == 0 && !self.is_push).then_some(Message::End(0)));
        Step::Took(length)
    }

    fn resume(&mut self, side: Side, bytes: &[u8]) -> bool {
        self.left[side as usize] = 0;
        if side == Side::Request { begins_request(bytes) } else { value(bytes).is_ok() }
    }
}
