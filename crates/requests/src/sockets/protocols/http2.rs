//! HTTP/2, and gRPC on it.

use dawdle_events::Reply;

use super::{
    hpack::{Entry, Field, Table},
    web::{self, Head},
};
use crate::sockets::protocol::{Begin, Message, Protocol, Side, Step};

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const HEADER_BYTES: usize = 9;
const LONGEST_BLOCK: usize = 1 << 16;
const UNKNOWN_PATH: &str = "[path sent before the recording]";

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RESET: u8 = 3;
const PUSH_PROMISE: u8 = 5;
const CONTINUATION: u8 = 9;

const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;
const PADDED: u8 = 8;
const PRIORITY: u8 = 0x20;

#[derive(Clone, Copy)]
struct Frame {
    length: usize,
    kind: u8,
    flags: u8,
    stream: u32,
}

/// One side's.
#[derive(Default)]
struct Headers {
    table: Table,
    /// The frame that began a block, and the block so far.
    block: Option<(Frame, Vec<u8>)>,
}

#[derive(Default)]
struct Http2 {
    sides: [Headers; 2],
    last_stream: u32,
}

impl Frame {
    fn at(bytes: &[u8]) -> Option<Frame> {
        let &[a, b, c, kind, flags, d, e, f, g] = bytes.first_chunk()?;
        let length = u32::from_be_bytes([0, a, b, c]) as usize;
        Some(Frame { length, kind, flags, stream: u32::from_be_bytes([d, e, f, g]) })
    }

    fn is_plausible(&self) -> bool {
        let is_on_stream = self.stream % 2 == 1 && self.stream < 1 << 31;
        match self.kind {
            DATA => is_on_stream && self.flags & !(END_STREAM | PADDED) == 0 && self.length <= 1 << 16,
            HEADERS => is_on_stream && self.flags & !0x2d == 0 && self.flags & END_HEADERS != 0 && self.length > 0,
            // RST_STREAM, WINDOW_UPDATE, SETTINGS and PING
            RESET | 8 => self.length == 4 && self.flags == 0,
            4 => self.stream == 0 && self.length.is_multiple_of(6) && self.length <= 60 && self.flags <= 1,
            6 => self.stream == 0 && self.length == 8 && self.flags <= 1,
            _ => false,
        }
    }
}

/// The frames of a transfer, if they are plausible and fill it.
fn whole_frames(mut bytes: &[u8]) -> Option<Vec<Frame>> {
    let mut frames = Vec::new();
    while !bytes.is_empty() {
        let frame = Frame::at(bytes).filter(Frame::is_plausible)?;
        bytes = bytes.get(HEADER_BYTES + frame.length..)?;
        frames.push(frame);
    }
    Some(frames)
}

pub fn recognise(side: Side, bytes: &[u8]) -> Option<Box<dyn Protocol>> {
    let has_request = || whole_frames(bytes).is_some_and(|frames| frames.iter().any(|frame| frame.kind == HEADERS));
    (side == Side::Request && (bytes.starts_with(&PREFACE[..16]) || has_request()))
        .then(|| Box::<Http2>::default() as _)
}

/// The part of a frame that belongs to a block of headers.
fn fragment(frame: Frame, mut payload: &[u8]) -> Option<&[u8]> {
    if frame.kind == CONTINUATION {
        return Some(payload);
    }
    let padding = if frame.flags & PADDED != 0 { usize::from(*payload.split_off_first()?) } else { 0 };
    let before = match frame.kind {
        PUSH_PROMISE => 4,
        _ if frame.flags & PRIORITY != 0 => 5,
        _ => 0,
    };
    payload.get(before..payload.len().checked_sub(padding)?)
}

impl Http2 {
    fn tell(&mut self, side: Side, frame: Frame, headers: &[Entry], out: &mut Vec<Message>) {
        let value = |wanted| headers.iter().find(|(field, _)| *field == wanted).map(|(_, value)| &value[..]);
        let key = frame.stream;
        // Further headers on a stream are its trailers.
        if side == Side::Request && key > self.last_stream {
            self.last_stream = key;
            let [method, target, traceparent] =
                [Field::Method, Field::Path, Field::Traceparent].map(|field| value(field).unwrap_or_default());
            let begin = Head { method, target, traceparent, is_cut: false }.begin(key);
            out.push(Message::Begin(if target.is_empty() && method != b"CONNECT" {
                Begin { name: format!("{} {UNKNOWN_PATH}", begin.name).into(), target: 0, ..begin }
            } else {
                begin
            }));
        } else if side == Side::Answer {
            let grpc = value(Field::GrpcStatus).map(|code| Reply::new(code, code != b"0"));
            let reply = grpc.or(value(Field::Status).filter(|status| !status.starts_with(b"1")).map(web::reply));
            out.push(reply.map_or(Message::Progress(key), |reply| Message::Replied(key, reply)));
            out.extend(value(Field::ContentType).is_some_and(web::is_event_stream).then_some(Message::Streams(key)));
            out.extend((frame.flags & END_STREAM != 0).then_some(Message::End(key)));
        }
    }

    fn headers(&mut self, side: Side, frame: Frame, payload: &[u8], out: &mut Vec<Message>) -> Option<()> {
        let own = &mut self.sides[side as usize];
        let (first, mut block) = if frame.kind == CONTINUATION { own.block.take()? } else { (frame, Vec::new()) };
        block.extend(fragment(frame, payload).filter(|more| block.len() + more.len() <= LONGEST_BLOCK)?);
        if frame.flags & END_HEADERS == 0 {
            own.block = Some((first, block));
            return Some(());
        }
        let headers = own.table.decode(&block)?;
        if first.kind == HEADERS {
            self.tell(side, first, &headers, out);
        }
        Some(())
    }
}

impl Protocol for Http2 {
    fn parse(&mut self, side: Side, bytes: &[u8], _is_cut: bool, out: &mut Vec<Message>) -> Step {
        if side == Side::Request && bytes.starts_with(&PREFACE[..HEADER_BYTES]) {
            return Step::Took(PREFACE.len() as u64);
        }
        let Some(frame) = Frame::at(bytes) else { return Step::More };
        match frame.kind {
            HEADERS | PUSH_PROMISE | CONTINUATION => {
                let Some(payload) = bytes[HEADER_BYTES..].get(..frame.length) else { return Step::More };
                if frame.stream == 0 || self.headers(side, frame, payload, out).is_none() {
                    return Step::Lost;
                }
            }
            _ if frame.stream == 0 => {}
            DATA if side == Side::Answer => {
                let is_last = frame.flags & END_STREAM != 0;
                out.push(if is_last { Message::End(frame.stream) } else { Message::Progress(frame.stream) });
            }
            RESET => out.push(Message::Abandoned(frame.stream)),
            _ => {}
        }
        Step::Took((HEADER_BYTES + frame.length) as u64)
    }

    fn resume(&mut self, side: Side, bytes: &[u8]) -> bool {
        // Headers that were missed would have renumbered the table.
        self.sides[side as usize] = Headers::default();
        Frame::at(bytes).is_some_and(|frame| frame.is_plausible())
    }

    fn is_multiplexed(&self) -> bool {
        true
    }

    fn bytes(&self) -> usize {
        self.sides.iter().map(|side| side.table.bytes + side.block.as_ref().map_or(0, |(_, block)| block.len())).sum()
    }
}
