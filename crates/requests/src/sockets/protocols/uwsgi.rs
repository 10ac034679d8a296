//! uwsgi: a packet of variables, and an answer in HTTP/1.

use super::{fastcgi, http1::Http1};
use crate::sockets::protocol::{Message, Protocol, Side, Step, decimal};

const HEADER_BYTES: usize = 4;

#[derive(Default)]
struct Uwsgi(Http1);

fn string<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u16::from_le_bytes(bytes.split_off(..2)?.try_into().ok()?);
    bytes.split_off(..length.into())
}

fn variables(mut bytes: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    std::iter::from_fn(move || string(&mut bytes).zip(string(&mut bytes)))
}

fn begins_request(bytes: &[u8]) -> bool {
    let [_, low, high, 0, rest @ ..] = bytes else { return false };
    let is_name = |name: &[u8]| name.len() >= 5 && name.iter().all(|&byte| byte.is_ascii_uppercase() || byte == b'_');
    u16::from_le_bytes([*low, *high]) >= 32 && string(&mut &rest[..]).is_some_and(is_name)
}

pub fn recognise(side: Side, bytes: &[u8]) -> Option<Box<dyn Protocol>> {
    (side == Side::Request && begins_request(bytes)).then(|| Box::<Uwsgi>::default() as _)
}

impl Protocol for Uwsgi {
    fn parse(&mut self, side: Side, bytes: &[u8], is_cut: bool, out: &mut Vec<Message>) -> Step {
        if side == Side::Answer {
            return self.0.parse(side, bytes, is_cut, out);
        }
        let Some((&[_, low, high, _], rest)) = bytes.split_first_chunk() else { return Step::More };
        let length = usize::from(u16::from_le_bytes([low, high]));
        if rest.len() < length && !is_cut {
            return Step::More;
        }
        if !begins_request(bytes) {
            return Step::Lost;
        }
        let packet = &rest[..length.min(rest.len())];
        out.push(Message::Begin(fastcgi::head(variables(packet)).begin(0)));
        let body = variables(packet).find(|(name, _)| name == b"CONTENT_LENGTH").and_then(|(_, value)| decimal(value));
        Step::Took((HEADER_BYTES + length) as u64 + body.unwrap_or(0))
    }

    fn resume(&mut self, side: Side, bytes: &[u8]) -> bool {
        if side == Side::Request { begins_request(bytes) } else { self.0.resume(side, bytes) }
    }

    fn finish_by_tail(&mut self, tail: &[u8], out: &mut Vec<Message>) -> bool {
        self.0.finish_by_tail(tail, out)
    }
}
