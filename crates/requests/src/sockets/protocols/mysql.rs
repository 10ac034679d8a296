//! The protocol of MySQL and MariaDB. A request is a query, or the execution of a prepared statement.

use std::{collections::VecDeque, rc::Rc};

use dawdle_events::Reply;
use rustc_hash::FxHashMap;

use crate::{
    names::{Style, name},
    sockets::protocol::{Begin, Message, Protocol, Side, Step, is_tls},
};

const HEADER_BYTES: usize = 4;
const LONGEST_PACKET: usize = 0xff_ffff;
/// Enough of an answer's packet to tell what it is, with its status.
const TELLING_BYTES: usize = 21;
const MOST_STATEMENTS: usize = 2000;
const UNKNOWN_STATEMENT: &str = "[statement prepared before the recording]";

const QUERY: u8 = 3;
const PREPARE: u8 = 0x16;
const EXECUTE: u8 = 0x17;
const CLOSE: u8 = 0x19;
const BULK_EXECUTE: u8 = 0xfa;
const BINLOG_DUMPS: [u8; 2] = [0x12, 0x1e];
/// MariaDB's clients may send an execution straight after the preparation, with this for its id.
const LAST_PREPARED: u32 = u32::MAX;

const OK: u8 = 0;
const EOF: u8 = 0xfe;
const ERROR: u8 = 0xff;
const IN_TRANSACTION: u16 = 1;
const MORE_RESULTS: u16 = 8;
const HAS_CURSOR: u16 = 0x40;

enum Owed {
    Result,
    Prepared(Rc<str>),
}

#[derive(Clone, Copy, Default)]
enum Expecting {
    /// The packet with sequence number 1, which begins an answer.
    #[default]
    Answer,
    /// A further result of the same request.
    Result,
    Columns(u64),
    Rows,
}

#[derive(Default)]
struct Mysql {
    statements: FxHashMap<u32, Rc<str>>,
    owed: VecDeque<Owed>,
    expecting: Expecting,
}

/// The length of its payload, its sequence number, and as much of the payload as there is.
fn packet(bytes: &[u8]) -> Option<(usize, u8, &[u8])> {
    let (&[a, b, c, sequence], rest) = bytes.split_first_chunk()?;
    let length = u32::from_le_bytes([a, b, c, 0]) as usize;
    Some((length, sequence, &rest[..length.min(rest.len())]))
}

/// With query attributes, a statement's text follows their count and a 1.
fn text_of_query(payload: &[u8]) -> Option<&[u8]> {
    let text = payload.strip_prefix(&[0, 1]).unwrap_or(payload);
    text.first().is_none_or(|&first| first >= b'\t').then_some(text)
}

fn begins_request(bytes: &[u8]) -> bool {
    let Some((length, 0, [command, rest @ ..])) = packet(bytes) else { return false };
    let fits = bytes.len() == HEADER_BYTES + length || bytes.len() > 256 && length > bytes.len();
    let is_statement = |text: &[u8]| {
        text.len() >= 5 && text[..5].iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
    };
    fits && match *command {
        QUERY | PREPARE => text_of_query(rest).is_some_and(is_statement),
        EXECUTE => rest.get(5..9) == Some(&[1, 0, 0, 0]),
        _ => false,
    }
}

pub fn recognise(side: Side, bytes: &[u8]) -> Option<Box<dyn Protocol>> {
    let is_greeting = matches!(packet(bytes), Some((40..300, 0, [10, b'0'..=b'9', b'.' | b'0'..=b'9', ..])));
    (if side == Side::Answer { is_greeting } else { begins_request(bytes) }).then(|| Box::<Mysql>::default() as _)
}

fn length_encoded(bytes: &mut &[u8]) -> Option<u64> {
    let width = match *bytes.split_off_first()? {
        0xfc => 2,
        0xfd => 3,
        0xfe => 8,
        small => return Some(small.into()),
    };
    Some(bytes.split_off(..width)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
}

/// The flags in a packet that ends a result.
fn status(length: usize, payload: &[u8]) -> Option<u16> {
    let (&first, mut rest) = payload.split_first()?;
    if first == EOF && length == 5 {
        rest = rest.get(2..)?;
    } else {
        (0..2).try_for_each(|_| length_encoded(&mut rest).map(drop))?;
    }
    Some(u16::from_le_bytes(*rest.first_chunk()?))
}

impl Mysql {
    fn request(&mut self, length: usize, payload: &[u8], out: &mut Vec<Message>) {
        let Some((&command, rest)) = payload.split_first() else { return };
        let statement = |text: &[u8]| Rc::<str>::from(name(text, payload.len() < length, Style::Sql));
        let id = rest.first_chunk().map(|&id| u32::from_le_bytes(id));
        let name = match command {
            QUERY => text_of_query(rest).map_or("[statement with attributes]".into(), statement),
            EXECUTE | BULK_EXECUTE => {
                id.and_then(|id| self.statements.get(&id).cloned()).unwrap_or(UNKNOWN_STATEMENT.into())
            }
            PREPARE => {
                self.statements.insert(LAST_PREPARED, statement(rest));
                return self.owed.push_back(Owed::Prepared(statement(rest)));
            }
            CLOSE => return drop(id.and_then(|id| self.statements.remove(&id))),
            _ => return out.extend(BINLOG_DUMPS.contains(&command).then_some(Message::Opaque)),
        };
        self.owed.push_back(Owed::Result);
        out.push(Message::Begin(Begin::named(name)));
    }

    fn answer(&mut self, length: usize, sequence: u8, payload: &[u8], out: &mut Vec<Message>) {
        let Some(&first) = payload.first() else { return };
        match (self.expecting, self.owed.front()) {
            (_, None) => {}
            // The rest of an answer that needs no following.
            (Expecting::Answer, _) if sequence != 1 => {}
            (_, Some(Owed::Prepared(name))) => {
                let id = payload[1..].first_chunk().filter(|_| first == OK && self.statements.len() < MOST_STATEMENTS);
                self.statements.extend(id.map(|&id| (u32::from_le_bytes(id), name.clone())));
                self.owed.pop_front();
            }
            _ if first == ERROR => {
                let code = payload[1..].first_chunk().map_or(0, |&code| u16::from_le_bytes(code));
                // MariaDB reports progress with this code.
                if code != u16::MAX {
                    out.push(Message::Replied(0, Reply::new(code.to_string().as_bytes(), true)));
                    self.end(out);
                }
            }
            (Expecting::Answer | Expecting::Result, _) if first == OK => self.end_result(status(length, payload), out),
            // It asks for a local file, and answers again once it has that.
            (Expecting::Answer | Expecting::Result, _) if first == 0xfb => self.expecting = Expecting::Result,
            (Expecting::Answer | Expecting::Result, _) => {
                let mut rest = payload;
                let count = length_encoded(&mut rest).unwrap_or(0);
                // MariaDB leaves out columns that the client has from before.
                self.expecting = Expecting::Columns(if rest == [0] { 0 } else { count });
            }
            (Expecting::Columns(left @ 1..), _) => self.expecting = Expecting::Columns(left - 1),
            (Expecting::Columns(0), _)
                if first == EOF
                    && length == 5
                    && status(length, payload).is_some_and(|flags| flags & HAS_CURSOR == 0) =>
            {
                self.expecting = Expecting::Rows;
            }
            _ if first == EOF && length < LONGEST_PACKET => self.end_result(status(length, payload), out),
            _ => self.expecting = Expecting::Rows,
        }
    }

    fn end_result(&mut self, flags: Option<u16>, out: &mut Vec<Message>) {
        if flags.is_some_and(|flags| flags & MORE_RESULTS != 0) {
            self.expecting = Expecting::Result;
        } else {
            out.extend(flags.map(|flags| Message::Transaction(flags & IN_TRANSACTION != 0)));
            self.end(out);
        }
    }

    fn end(&mut self, out: &mut Vec<Message>) {
        self.expecting = Expecting::Answer;
        out.extend(matches!(self.owed.pop_front(), Some(Owed::Result)).then_some(Message::End(0)));
    }
}

impl Protocol for Mysql {
    fn parse(&mut self, side: Side, bytes: &[u8], is_cut: bool, out: &mut Vec<Message>) -> Step {
        let Some((length, sequence, payload)) = packet(bytes) else { return Step::More };
        match side {
            Side::Request if is_tls(bytes) => return Step::Lost,
            // The handshake, a local file, or the rest of a huge packet.
            Side::Request if sequence != 0 => {}
            Side::Request if payload.len() < length && !is_cut => return Step::More,
            Side::Request => self.request(length, payload, out),
            Side::Answer if payload.len() < length.min(TELLING_BYTES) => return Step::More,
            Side::Answer => self.answer(length, sequence, payload, out),
        }
        Step::Took((HEADER_BYTES + length) as u64)
    }

    fn resume(&mut self, side: Side, bytes: &[u8]) -> bool {
        if side == Side::Request {
            (self.owed, self.expecting) = Default::default();
            return begins_request(bytes);
        }
        matches!(packet(bytes), Some((_, 1, _)))
    }

    fn finish_by_tail(&mut self, tail: &[u8], out: &mut Vec<Message>) -> bool {
        let last = [5, 7].into_iter().find_map(|wanted| {
            match packet(&tail[tail.len().checked_sub(HEADER_BYTES + wanted)?..])? {
                (length, _, payload @ [EOF, ..]) if length == wanted => status(length, payload),
                _ => None,
            }
        });
        last.filter(|flags| flags & MORE_RESULTS == 0).map(|flags| self.end_result(Some(flags), out)).is_some()
    }

    fn bytes(&self) -> usize {
        (self.statements.len() + self.owed.len()) * 256
    }
}
