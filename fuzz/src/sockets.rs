//! Whatever passes on a socket, in each protocol, made into requests and calls.
//!
//! Each part of an input is a transfer: a byte of flags, and its bytes.

use dawdle_events::{Position, Role, Transfer};
use dawdle_profile::{Counters, FileWriter, Info};
use dawdle_requests::{ProcessRequests, ProcessSockets, RequestLog, Teller};

use super::{SEPARATOR, parts, profile};

const IS_WRITE: u8 = 1;
const IS_CALL: u8 = 2;
const IS_CUT: u8 = 4;
const IS_AFTER_LOSS: u8 = 0x80;

pub fn run(input: &[u8]) -> bool {
    let mut writer = FileWriter::new(Vec::new(), &Info::default()).unwrap();
    let (mut sockets, mut requests, mut log) =
        (ProcessSockets::default(), ProcessRequests::default(), RequestLog::new(0));
    let teller =
        &mut Teller { pid: 1, hides_threads: false, requests: &mut requests, log: &mut log, writer: &mut writer };
    let mut time = 0;
    for (&flags, bytes) in parts(input).filter_map(<[u8]>::split_first) {
        let has = |flag: u8| flags & flag != 0;
        time += 1_000_000;
        let transfer = Transfer {
            time,
            pid: 1,
            tid: 1 + u32::from(flags >> 3 & 1),
            inode: 1 + u32::from(flags & (IS_CALL | 0x10)),
            descriptor: Some(u32::from(flags & IS_CALL)),
            role: if has(IS_CALL) { Role::Connected } else { Role::Accepted },
            is_write: has(IS_WRITE),
            length: bytes.len() as u32 + if has(IS_CUT) { 1000 } else { 0 },
            position: Position::Unix(1),
            bytes: bytes.into(),
            head_bytes: if has(IS_CUT) { bytes.len() / 2 } else { bytes.len() },
            is_after_loss: has(IS_AFTER_LOSS),
            session: has(0x20).then_some(1),
            ..Transfer::default()
        };
        sockets.transfer(&transfer, teller);
    }
    sockets.finish(time, teller);
    requests.finish(1, time, &mut log, &mut writer);
    log.flush(&mut Counters::default(), &mut writer);
    profile::assert_sound(&writer.finish().unwrap());
    log.done > 0
}

/// For each protocol, a request that makes a call like itself, and the answers.
pub fn samples() -> Vec<Vec<u8>> {
    let exchanges: [(&[u8], &[u8]); 9] = [
        (
            b"POST /a/1 HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n",
            b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok",
        ),
        (
            b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\x08\x01\x05\0\0\0\x01\x82\x44\x85\x60\x64\x96\x94\x7f",
            b"\0\0\x01\x01\x04\0\0\0\x01\x88\0\0\x02\0\x01\0\0\0\x01ok",
        ),
        (
            b"P\0\0\0\x11s\0SELECT 1\0\0\0B\0\0\0\x0d\0s\0\0\0\0\0\0\0E\0\0\0\x09\0\0\0\0\0S\0\0\0\x04",
            b"C\0\0\0\x0dSELECT 1\0Z\0\0\0\x05T",
        ),
        (
            b"\x09\0\0\0\x03SELECT 1",
            b"\x01\0\0\x01\x01\x02\0\0\x02\x01n\x02\0\0\x03\x011\x07\0\0\x04\xfe\0\0\x02\0\0\0",
        ),
        (b"*2\r\n$3\r\nGET\r\n$1\r\nk\r\n", b"%1\r\n+a\r\n*2\r\n$1\r\nb\r\n:1\r\n"),
        (b"get k\r\nms k 1 q\r\nx\r\nmn\r\n", b"VALUE k 0 1\r\nx\r\nEND\r\nMN\r\n"),
        (
            b"\x80\0\0\x01\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\0\0\0\0\0k",
            b"\x81\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0",
        ),
        (
            b"\x01\x01\0\x01\0\x08\0\0\0\x01\0\0\0\0\0\0\x01\x04\0\x01\0\x0f\0\0\x0b\x02REQUEST_URI/a",
            b"\x01\x06\0\x01\0\x0c\0\0Status: 500\n\x01\x03\0\x01\0\x08\0\0\0\0\0\0\0\0\0\0",
        ),
        (b"\0\x26\0\0\x0e\0REQUEST_METHOD\x03\0GET\x0b\0REQUEST_URI\x02\0/a", b"HTTP/1.1 204 No\r\n\r\n"),
    ];
    let sample = |(request, answer): (&[u8], &[u8])| {
        let transfers = [(0, request), (IS_CALL | IS_WRITE, request), (IS_CALL, answer), (IS_WRITE, answer)];
        transfers.map(|(flags, bytes)| [&[flags], bytes].concat()).join(SEPARATOR)
    };
    exchanges.map(sample).into()
}
