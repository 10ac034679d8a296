//! HTTP/1.0 and 1.1.

use std::collections::VecDeque;

use httparse::{EMPTY_HEADER, Error::TooManyHeaders, Header, Status};

use super::web::{self, Head};
use crate::sockets::protocol::{Message, Protocol, Side, Step, line};

const MOST_HEADERS: usize = 96;
/// Making room for all would take longer than parsing most messages does.
const USUAL_HEADERS: usize = 16;

#[derive(Clone, Copy, Default)]
enum Expecting {
    #[default]
    Head,
    Chunk,
    Trailer,
}

/// The methods whose answers are framed in their own way.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    Head,
    Connect,
    Other,
}

#[derive(Default)]
pub struct Http1 {
    /// By side.
    expecting: [Expecting; 2],
    unanswered: VecDeque<Method>,
}

pub fn recognise(side: Side, bytes: &[u8]) -> Option<Box<dyn Protocol>> {
    (side == Side::Request && begins_request(bytes)).then(|| Box::<Http1>::default() as _)
}

fn begins_request(bytes: &[u8]) -> bool {
    let Some(space) = bytes.iter().take(16).position(|&byte| byte == b' ') else { return false };
    let (method, target) = (&bytes[..space], &bytes[space + 1..]);
    let is_target = [&b"/"[..], b"http://", b"https://", b"* HTTP/1"].iter().any(|start| target.starts_with(start));
    let has_version = line(target).is_none_or(|(rest, _)| rest.ends_with(b" HTTP/1.1") || rest.ends_with(b" HTTP/1.0"));
    web::is_method(method) && (is_target || method == b"CONNECT") && has_version
}

fn value<'a>(headers: &[Header<'a>], name: &str) -> Option<&'a [u8]> {
    let mut parsed = headers.iter().take_while(|header| !header.name.is_empty());
    parsed.find(|header| header.name.eq_ignore_ascii_case(name)).map(|header| header.value)
}

enum Body {
    Bytes(u64),
    Chunked,
    Untold,
}

fn body(headers: &[Header<'_>]) -> Body {
    let length = || str::from_utf8(value(headers, "content-length")?).ok()?.trim().parse::<u64>().ok();
    match value(headers, "transfer-encoding") {
        Some(codings) if codings.last_chunk::<7>().is_some_and(|last| last.eq_ignore_ascii_case(b"chunked")) => {
            Body::Chunked
        }
        _ => length().map_or(Body::Untold, Body::Bytes),
    }
}

impl Http1 {
    fn request<const HEADERS: usize>(&mut self, bytes: &[u8], is_cut: bool, out: &mut Vec<Message>) -> Step {
        let mut headers = [EMPTY_HEADER; HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let (parsed, method, path) = (request.parse(bytes), request.method, request.path);
        if parsed == Err(TooManyHeaders) && HEADERS < MOST_HEADERS {
            return self.request::<MOST_HEADERS>(bytes, is_cut, out);
        }
        let (Some(method), false) = (method, parsed == Ok(Status::Partial) && !is_cut) else {
            return if parsed.is_ok() { Step::More } else { Step::Lost };
        };
        if parsed.is_err() && !begins_request(bytes) {
            return Step::Lost;
        }
        let target = path.map_or(bytes.get(method.len() + 1..).unwrap_or_default(), str::as_bytes);
        let traceparent = value(&headers, "traceparent").unwrap_or_default();
        let target = line(target).map_or(target, |(first, _)| first);
        out.push(Message::Begin(
            Head { method: method.as_bytes(), target, traceparent, is_cut: path.is_none() }.begin(0),
        ));
        self.unanswered.push_back(match method {
            "HEAD" => Method::Head,
            "CONNECT" => Method::Connect,
            _ => Method::Other,
        });
        let Ok(Status::Complete(head)) = parsed else { return Step::Lost };
        Step::Took((head as u64).saturating_add(match body(&headers) {
            Body::Bytes(length) => length,
            Body::Untold => 0,
            Body::Chunked => {
                self.expecting[Side::Request as usize] = Expecting::Chunk;
                0
            }
        }))
    }

    fn answer<const HEADERS: usize>(&mut self, bytes: &[u8], is_cut: bool, out: &mut Vec<Message>) -> Step {
        let mut headers = [EMPTY_HEADER; HEADERS];
        let mut response = httparse::Response::new(&mut headers);
        let (parsed, code) = (response.parse(bytes), response.code);
        if parsed == Err(TooManyHeaders) && HEADERS < MOST_HEADERS {
            return self.answer::<MOST_HEADERS>(bytes, is_cut, out);
        }
        let (Some(code), false) = (code, parsed == Ok(Status::Partial) && !is_cut) else {
            return if parsed.is_ok() { Step::More } else { Step::Lost };
        };
        if let (100 | 102..=199, Ok(Status::Complete(head))) = (code, parsed) {
            return Step::Took(head as u64);
        }
        let method = self.unanswered.pop_front().unwrap_or(Method::Other);
        out.push(Message::Replied(0, web::reply(&[100, 10, 1].map(|unit| b'0' + (code / unit % 10) as u8))));
        out.extend(value(&headers, "content-type").is_some_and(web::is_event_stream).then_some(Message::Streams(0)));
        let Ok(Status::Complete(head)) = parsed else { return Step::Lost };
        let is_tunnel = code == 101 || method == Method::Connect && code / 100 == 2;
        let length = match body(&headers) {
            _ if is_tunnel || method == Method::Head || code == 204 || code == 304 => 0,
            Body::Bytes(length) => length,
            Body::Untold => return Step::Lost,
            Body::Chunked => {
                self.expecting[Side::Answer as usize] = Expecting::Chunk;
                return Step::Took(head as u64);
            }
        };
        out.push(Message::End(0));
        out.extend(is_tunnel.then_some(Message::Opaque));
        Step::Took((head as u64).saturating_add(length))
    }
}

impl Protocol for Http1 {
    fn parse(&mut self, side: Side, bytes: &[u8], is_cut: bool, out: &mut Vec<Message>) -> Step {
        let expecting = &mut self.expecting[side as usize];
        match (*expecting, side) {
            (Expecting::Head, Side::Request) => self.request::<USUAL_HEADERS>(bytes, is_cut, out),
            (Expecting::Head, Side::Answer) => self.answer::<USUAL_HEADERS>(bytes, is_cut, out),
            (Expecting::Chunk, _) => match httparse::parse_chunk_size(bytes) {
                Ok(Status::Complete((header, 0))) => {
                    *expecting = Expecting::Trailer;
                    Step::Took(header as u64)
                }
                Ok(Status::Complete((header, length))) => Step::Took(length.saturating_add(header as u64 + 2)),
                Ok(Status::Partial) => Step::More,
                Err(_) => Step::Lost,
            },
            (Expecting::Trailer, _) => {
                let Some((trailer, length)) = line(bytes) else { return Step::More };
                if trailer.is_empty() {
                    *expecting = Expecting::Head;
                    out.extend((side == Side::Answer).then_some(Message::End(0)));
                }
                Step::Took(length)
            }
        }
    }

    fn resume(&mut self, side: Side, bytes: &[u8]) -> bool {
        let is_head = if side == Side::Request { begins_request(bytes) } else { bytes.starts_with(b"HTTP/1.") };
        if is_head {
            self.expecting[side as usize] = Expecting::Head;
        }
        is_head
    }

    fn finish_by_tail(&mut self, tail: &[u8], out: &mut Vec<Message>) -> bool {
        let expecting = &mut self.expecting[Side::Answer as usize];
        let is_over =
            !matches!(expecting, Expecting::Head) && (tail == b"0\r\n\r\n" || tail.ends_with(b"\r\n0\r\n\r\n"));
        if is_over {
            *expecting = Expecting::Head;
            out.push(Message::End(0));
        }
        is_over
    }

    fn bytes(&self) -> usize {
        self.unanswered.len()
    }
}
