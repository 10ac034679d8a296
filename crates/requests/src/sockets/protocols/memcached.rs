//! memcached's text, meta and binary protocols. A request is named by its command alone.

use dawdle_events::Reply;

use crate::sockets::protocol::{Begin, Message, Protocol, Side, Step, decimal, line};

const BINARY_HEADER_BYTES: usize = 24;
const BINARY_REQUEST: u8 = 0x80;
const BINARY_ANSWER: u8 = 0x81;

/// Each command, and which of its words has the length of the data that follows, if any does.
const COMMANDS: [(&str, usize); 22] = [
    ("get", 0),
    ("gets", 0),
    ("gat", 0),
    ("gats", 0),
    ("set", 4),
    ("add", 4),
    ("replace", 4),
    ("append", 4),
    ("prepend", 4),
    ("cas", 4),
    ("delete", 0),
    ("incr", 0),
    ("decr", 0),
    ("touch", 0),
    ("stats", 0),
    ("version", 0),
    ("flush_all", 0),
    ("mg", 0),
    ("ms", 2),
    ("md", 0),
    ("ma", 0),
    ("mn", 0),
];
/// By opcode. The others are quiet forms, which may have no answer and so make no request.
const OPCODES: [(u8, &str); 15] = [
    (0, "get"),
    (1, "set"),
    (2, "add"),
    (3, "replace"),
    (4, "delete"),
    (5, "incr"),
    (6, "decr"),
    (8, "flush_all"),
    (0x0a, "noop"),
    (0x0b, "version"),
    (0x0c, "get"),
    (0x0e, "append"),
    (0x0f, "prepend"),
    (0x1c, "touch"),
    (0x1d, "gat"),
];

#[derive(Default)]
struct Memcached {
    /// Quiet meta commands have been sent, whose answers cannot be told from those of others until `MN`.
    has_quiet: bool,
}

/// Its opcode and its whole length.
fn binary(bytes: &[u8], magic: u8) -> Option<(u8, u64)> {
    let &[first, opcode, key_high, key_low, extras, 0, _, _, a, b, c, d, ..] =
        bytes.first_chunk::<BINARY_HEADER_BYTES>()?
    else {
        return None;
    };
    let (key, body) = (u16::from_be_bytes([key_high, key_low]), u32::from_be_bytes([a, b, c, d]));
    let is_plausible =
        first == magic && opcode <= 0x24 && key <= 250 && u32::from(key) + u32::from(extras) <= body && body < 1 << 30;
    is_plausible.then_some((opcode, BINARY_HEADER_BYTES as u64 + u64::from(body)))
}

fn words(text: &[u8]) -> Vec<&[u8]> {
    text.split(|&byte| byte == b' ').filter(|word| !word.is_empty()).collect()
}

/// Its name, and the length of its data with the end of that line.
fn command(words: &[&[u8]]) -> Option<(&'static str, u64)> {
    let &(name, length_at) = COMMANDS.iter().find(|(name, _)| Some(&name.as_bytes()) == words.first())?;
    Some((name, if length_at == 0 { 0 } else { decimal(words.get(length_at)?)? + 2 }))
}

fn begins_request(bytes: &[u8]) -> bool {
    let is_text = |(text, length): (&[u8], u64)| text.len() as u64 + 2 == length && command(&words(text)).is_some();
    binary(bytes, BINARY_REQUEST).is_some()
        || bytes.first().is_some_and(u8::is_ascii_lowercase) && line(bytes).is_some_and(is_text)
}

pub fn recognise(side: Side, bytes: &[u8]) -> Option<Box<dyn Protocol>> {
    (side == Side::Request && begins_request(bytes)).then(|| Box::<Memcached>::default() as _)
}

fn parse_binary(side: Side, bytes: &[u8], out: &mut Vec<Message>) -> Step {
    let Some((opcode, length)) = binary(bytes, bytes[0]) else {
        return if bytes.len() < BINARY_HEADER_BYTES { Step::More } else { Step::Lost };
    };
    let name = OPCODES.iter().find(|(known, _)| *known == opcode).map(|&(_, name)| name);
    out.extend(
        name.map(|name| if side == Side::Request { Message::Begin(Begin::named(name)) } else { Message::End(0) }),
    );
    Step::Took(length)
}

impl Protocol for Memcached {
    fn parse(&mut self, side: Side, bytes: &[u8], _is_cut: bool, out: &mut Vec<Message>) -> Step {
        if bytes[0] == if side == Side::Request { BINARY_REQUEST } else { BINARY_ANSWER } {
            return parse_binary(side, bytes, out);
        }
        let Some((text, length)) = line(bytes) else { return Step::More };
        let words = words(text);
        if side == Side::Request {
            let Some((name, data)) = command(&words) else {
                out.extend((text != b"quit").then(|| Message::Begin(Begin::named("[other command]"))));
                return Step::Took(length);
            };
            let is_quiet = name.len() == 2 && words.iter().skip(2).any(|flag| flag == b"q");
            self.has_quiet |= is_quiet;
            out.extend(
                (!is_quiet && words.last() != Some(&&b"noreply"[..])).then(|| Message::Begin(Begin::named(name))),
            );
            return Step::Took(length + data);
        }
        let data = |at: usize| words.get(at).and_then(|word| decimal(word)).map(|bytes| bytes + 2);
        let (data, is_last) = match words.first().copied().unwrap_or_default() {
            b"VALUE" => (data(3), false),
            b"STAT" | b"ITEM" => (Some(0), false),
            b"MN" => {
                self.has_quiet = false;
                (Some(0), true)
            }
            b"VA" => (data(1), !self.has_quiet),
            word if word.ends_with(b"ERROR") => {
                out.push(Message::Replied(0, Reply::new(b"ERROR", true)));
                (Some(0), true)
            }
            word => (Some(0), !self.has_quiet || word.len() != 2),
        };
        let Some(data) = data else { return Step::Lost };
        out.extend(is_last.then_some(Message::End(0)));
        Step::Took(length + data)
    }

    fn resume(&mut self, side: Side, bytes: &[u8]) -> bool {
        side == Side::Answer || begins_request(bytes)
    }

    fn finish_by_tail(&mut self, tail: &[u8], out: &mut Vec<Message>) -> bool {
        let is_over = tail == b"END\r\n" || tail.ends_with(b"\r\nEND\r\n");
        out.extend(is_over.then_some(Message::End(0)));
        is_over
    }
}
