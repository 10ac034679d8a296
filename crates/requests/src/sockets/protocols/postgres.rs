//! PostgreSQL's protocol, version 3. A request is a simple query or an Execute.

use std::{collections::VecDeque, rc::Rc};

use dawdle_events::Reply;
use rustc_hash::FxHashMap;

use crate::{
    names::{Style, name},
    sockets::protocol::{Begin, Message, Protocol, Side, Step},
};

const HEADER_BYTES: usize = 5;
const LONGEST_MESSAGE: usize = 1 << 30;
const MOST_STATEMENTS: usize = 2000;
const UNKNOWN_STATEMENT: &str = "[statement prepared before the recording]";
const FRONTEND: &[u8] = b"QPBEDSCHXFdcfp";
const BACKEND: &[u8] = b"RSKZTDCEN123tnIsAGHWdcVv";
/// Those that ask for TLS or GSSAPI, which one byte answers, and the one that cancels a query.
const REQUEST_CODES: std::ops::RangeInclusive<u32> = 80877102..=80877104;

/// What the server owes an answer to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owed {
    Query,
    Execute { is_named: bool },
    Sync,
}

#[derive(Default)]
struct Postgres {
    statements: FxHashMap<Box<[u8]>, Rc<str>>,
    /// The statement of the portal that was bound last, if it is known.
    bound: Option<(Box<[u8]>, Rc<str>)>,
    owed: VecDeque<Owed>,
    owes_one_byte: bool,
}

fn number(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// Its type and its whole length.
fn header(bytes: &[u8], types: &[u8]) -> Option<(u8, usize)> {
    let length = number(bytes, 1)? as usize;
    (types.contains(&bytes[0]) && (4..LONGEST_MESSAGE).contains(&length)).then_some((bytes[0], length + 1))
}

/// The first message of a connection has no type.
fn startup(bytes: &[u8]) -> Option<(u32, u32)> {
    let (length, code) = number(bytes, 0).zip(number(bytes, 4))?;
    ((8..10_000).contains(&length) && (code >> 16 == 3 && code & 0xffff < 16 || REQUEST_CODES.contains(&code)))
        .then_some((length, code))
}

fn begins_request(bytes: &[u8]) -> bool {
    let Some((kind, length)) = header(bytes, b"QPB").filter(|&(_, length)| length < 1 << 24) else { return false };
    match bytes.get(length..) {
        None => bytes.len() > 256,
        Some([]) => kind == b'Q' && bytes.ends_with(&[0]),
        Some(rest) => header(rest, FRONTEND).is_some(),
    }
}

pub fn recognise(side: Side, bytes: &[u8]) -> Option<Box<dyn Protocol>> {
    (side == Side::Request && (startup(bytes).is_some() || begins_request(bytes)))
        .then(|| Box::<Postgres>::default() as _)
}

fn statement(text: &[u8], is_cut: bool) -> Rc<str> {
    name(text, is_cut, Style::Pgsql).into()
}

impl Postgres {
    fn request(&mut self, bytes: &[u8], is_cut: bool, out: &mut Vec<Message>) -> Step {
        if let Some((length, code)) = startup(bytes) {
            self.owes_one_byte = REQUEST_CODES.contains(&code);
            return Step::Took(length.into());
        }
        let Some((kind, length)) = header(bytes, FRONTEND) else {
            return if bytes.len() < HEADER_BYTES || bytes[0] == 0 && bytes.len() < 8 {
                Step::More
            } else {
                Step::Lost
            };
        };
        let is_whole = bytes.len() >= length;
        if b"QPBEC".contains(&kind) && !is_whole && !is_cut {
            return Step::More;
        }
        let mut strings = bytes[HEADER_BYTES..length.min(bytes.len())].split(|&byte| byte == 0);
        let (first, second) = (strings.next().unwrap_or_default(), strings.next().unwrap_or_default());
        match kind {
            b'Q' => {
                let name = statement(first, !is_whole);
                let is_stream = ["START_REPLICATION", "BASE_BACKUP"].iter().any(|command| name.starts_with(command));
                out.push(Message::Begin(Begin { is_stream, ..Begin::named(name) }));
                self.owed.push_back(Owed::Query);
            }
            b'P' if self.statements.len() < MOST_STATEMENTS => {
                _ = self.statements.insert(first.into(), statement(second, !is_whole))
            }
            b'P' => _ = self.statements.remove(first),
            b'B' => self.bound = self.statements.get(second).map(|name| (first.into(), name.clone())),
            b'C' => _ = first.strip_prefix(b"S").and_then(|statement| self.statements.remove(statement)),
            b'E' => {
                let name = self.bound.as_ref().filter(|(portal, _)| **portal == *first).map(|(_, name)| name.clone());
                self.owed.push_back(Owed::Execute { is_named: name.is_some() });
                out.push(Message::Begin(Begin::named(name.unwrap_or_else(|| UNKNOWN_STATEMENT.into()))));
            }
            b'S' | b'F' => self.owed.push_back(Owed::Sync),
            _ => {}
        }
        Step::Took(length as u64)
    }

    fn answer(&mut self, bytes: &[u8], is_cut: bool, out: &mut Vec<Message>) -> Step {
        if std::mem::take(&mut self.owes_one_byte) {
            return Step::Took(1);
        }
        let Some((kind, length)) = header(bytes, BACKEND) else {
            return if bytes.len() < HEADER_BYTES { Step::More } else { Step::Lost };
        };
        if b"CEZ".contains(&kind) && bytes.len() < length && !is_cut {
            return Step::More;
        }
        let (body, oldest) = (&bytes[HEADER_BYTES..length.min(bytes.len())], self.owed.front().copied());
        match (kind, oldest) {
            (b'E', Some(Owed::Query | Owed::Execute { .. })) => {
                let code = body.split(|&byte| byte == 0).find_map(|field| field.strip_prefix(b"C"));
                out.push(Message::Replied(0, Reply::new(code.unwrap_or_default(), true)));
            }
            (b'C' | b'I' | b's', Some(Owed::Execute { is_named })) => {
                let verb = Reply::new(body, false);
                if !is_named && !verb.status().is_empty() {
                    out.push(Message::Renamed(format!("{} {UNKNOWN_STATEMENT}", verb.status()).into()));
                }
                self.owed.pop_front();
                out.push(Message::End(0));
            }
            (b'W', _) => out.extend([Message::End(0), Message::Opaque]),
            (b'Z', _) => self.ready(body.first().copied(), out),
            _ => {}
        }
        Step::Took(length as u64)
    }

    /// After an error, the server skips every Execute up to the next Sync.
    fn ready(&mut self, status: Option<u8>, out: &mut Vec<Message>) {
        out.push(Message::Transaction(matches!(status, Some(b'T' | b'E'))));
        while let Some(owed) = self.owed.pop_front() {
            out.extend((owed != Owed::Sync).then_some(Message::End(0)));
            if !matches!(owed, Owed::Execute { .. }) {
                break;
            }
        }
    }
}

impl Protocol for Postgres {
    fn parse(&mut self, side: Side, bytes: &[u8], is_cut: bool, out: &mut Vec<Message>) -> Step {
        if side == Side::Request { self.request(bytes, is_cut, out) } else { self.answer(bytes, is_cut, out) }
    }

    fn resume(&mut self, side: Side, bytes: &[u8]) -> bool {
        if side == Side::Request {
            self.owed.clear();
            return begins_request(bytes);
        }
        header(bytes, BACKEND).is_some()
    }

    fn finish_by_tail(&mut self, tail: &[u8], out: &mut Vec<Message>) -> bool {
        let [.., b'Z', 0, 0, 0, 5, status @ (b'I' | b'T' | b'E')] = *tail else { return false };
        self.ready(Some(status), out);
        true
    }

    fn bytes(&self) -> usize {
        self.statements.len() * 256 + self.owed.len()
    }
}
