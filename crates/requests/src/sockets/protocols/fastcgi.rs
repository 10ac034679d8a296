//! FastCGI, as between nginx and PHP-FPM.

use super::web::{self, Head};
use crate::sockets::protocol::{Message, Protocol, Side, Step, line};

const HEADER_BYTES: usize = 8;
const MOST_PARAMETER_BYTES: usize = 1 << 16;

const BEGIN_REQUEST: u8 = 1;
const ABORT_REQUEST: u8 = 2;
const END_REQUEST: u8 = 3;
const PARAMS: u8 = 4;
const STDOUT: u8 = 6;

/// Web servers send one request at a time.
#[derive(Default)]
struct FastCgi {
    /// Those of a request that has not begun yet.
    parameters: Option<Vec<u8>>,
    awaits_status: bool,
}

fn begins_request(bytes: &[u8]) -> bool {
    matches!(bytes, [1, BEGIN_REQUEST, _, _, 0, 8, 0, 0, ..])
}

pub fn recognise(side: Side, bytes: &[u8]) -> Option<Box<dyn Protocol>> {
    (side == Side::Request && begins_request(bytes)).then(|| Box::<FastCgi>::default() as _)
}

fn pair<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let mut length = || match *bytes.first()? {
        0..0x80 => bytes.split_off_first().map(|&length| usize::from(length)),
        _ => Some((u32::from_be_bytes(bytes.split_off(..4)?.try_into().ok()?) & 0x7fff_ffff) as usize),
    };
    let (name, value) = (length()?, length()?);
    Some((bytes.split_off(..name)?, bytes.split_off(..value)?))
}

/// From the variables of CGI.
pub fn head<'a>(variables: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Head<'a> {
    let mut head = Head::default();
    for (name, value) in variables {
        match name {
            b"REQUEST_METHOD" => head.method = value,
            b"REQUEST_URI" => head.target = value,
            b"SCRIPT_NAME" if head.target.is_empty() => head.target = value,
            b"HTTP_TRACEPARENT" => head.traceparent = value,
            _ => {}
        }
    }
    head
}

fn status(mut output: &[u8]) -> &[u8] {
    while let Some((header @ [_, ..], length)) = line(output) {
        if let Some(status) = header.strip_prefix(b"Status: ") {
            return status;
        }
        output = &output[length as usize..];
    }
    b"200"
}

impl Protocol for FastCgi {
    fn parse(&mut self, side: Side, bytes: &[u8], is_cut: bool, out: &mut Vec<Message>) -> Step {
        let Some((&[version, kind, _, _, high, low, padding, _], rest)) = bytes.split_first_chunk() else {
            return Step::More;
        };
        let length = usize::from(u16::from_be_bytes([high, low]));
        let (content, is_whole) = (&rest[..length.min(rest.len())], rest.len() >= length);
        match (side, kind, &mut self.parameters) {
            _ if version != 1 => return Step::Lost,
            (Side::Request, BEGIN_REQUEST, _) => self.parameters = Some(Vec::new()),
            (Side::Request, PARAMS, Some(_)) if !is_whole && !is_cut => return Step::More,
            (Side::Request, PARAMS, Some(parameters)) => {
                parameters.extend(content);
                let mut rest = &parameters[..];
                let head = head(std::iter::from_fn(|| pair(&mut rest)));
                if !head.target.is_empty() || length == 0 || !is_whole || parameters.len() > MOST_PARAMETER_BYTES {
                    out.push(Message::Begin(head.begin(0)));
                    (self.parameters, self.awaits_status) = (None, true);
                }
            }
            (Side::Request, ABORT_REQUEST, _) => out.push(Message::Abandoned(0)),
            (Side::Answer, STDOUT, _) if self.awaits_status && content.len() < length.min(128) && !is_cut => {
                return Step::More;
            }
            (Side::Answer, STDOUT, _) if std::mem::take(&mut self.awaits_status) => {
                out.push(Message::Replied(0, web::reply(status(content))));
            }
            (Side::Answer, END_REQUEST, _) => out.push(Message::End(0)),
            _ => {}
        }
        Step::Took((HEADER_BYTES + length + usize::from(padding)) as u64)
    }

    fn resume(&mut self, side: Side, bytes: &[u8]) -> bool {
        if side == Side::Request { begins_request(bytes) } else { matches!(bytes, [1, END_REQUEST | STDOUT | 7, ..]) }
    }

    fn finish_by_tail(&mut self, tail: &[u8], out: &mut Vec<Message>) -> bool {
        let is_over = matches!(tail, [.., 1, END_REQUEST, _, _, 0, 8, 0, _, _, _, _, _, _, _, _, _]);
        out.extend(is_over.then_some(Message::End(0)));
        is_over
    }

    fn bytes(&self) -> usize {
        self.parameters.as_ref().map_or(0, Vec::len)
    }
}
