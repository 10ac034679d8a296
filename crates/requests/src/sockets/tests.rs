//! Made-up traffic through the real tracker. Each conversation is tried whole, and cut into transfers of a few bytes.

use dawdle_events::{Position, Role, Transfer};
use dawdle_profile::{Counters, Info, MemorySink, Outcome, Profile, SubjectKind, Writer};

use super::{ProcessSockets, Teller};
use crate::{ProcessRequests, RequestLog};

const MS: u64 = 1_000_000;
const IN: bool = false;
const OUT: bool = true;
const GET: &[u8] = b"GET /items/7?token=secret HTTP/1.1\r\nHost: shop\r\n\r\n";
const OK: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

/// Two processes. Each transfer takes a millisecond.
struct Host {
    processes: [(ProcessSockets, ProcessRequests); 2],
    log: RequestLog,
    writer: Writer<MemorySink>,
    time: u64,
}

impl Host {
    fn new() -> Host {
        let writer = Writer::with_sink(MemorySink::default(), &Info::default()).unwrap();
        Host { processes: Default::default(), log: RequestLog::new(0), writer, time: 0 }
    }

    fn with<T>(&mut self, pid: u32, act: impl FnOnce(&mut ProcessSockets, &mut Teller<'_>) -> T) -> T {
        let ((sockets, requests), log, writer) = (&mut self.processes[pid as usize], &mut self.log, &mut self.writer);
        act(sockets, &mut Teller { pid, hides_threads: false, requests, log, writer })
    }

    /// Sockets below 100 were accepted. Of more than `most` bytes, only the head and a tail are known.
    fn next_transfer(&mut self, pid: u32, inode: u32, is_write: bool, bytes: &[u8], most: usize) -> Transfer {
        self.time += MS;
        let head_bytes = bytes.len().min(most);
        let tail = if head_bytes < bytes.len() { &bytes[bytes.len().saturating_sub(32)..] } else { &[] };
        Transfer {
            time: self.time,
            pid,
            tid: pid + 1,
            inode,
            role: if inode < 100 { Role::Accepted } else { Role::Connected },
            address: Some("port 80".into()),
            is_write,
            length: bytes.len() as u32,
            position: Position::Unix(inode % 100),
            bytes: [&bytes[..head_bytes], tail].concat(),
            head_bytes,
            ..Transfer::default()
        }
    }

    fn transfer(&mut self, pid: u32, inode: u32, is_write: bool, bytes: &[u8], most: usize) {
        let transfer = self.next_transfer(pid, inode, is_write, bytes, most);
        self.with(pid, |sockets, teller| sockets.transfer(&transfer, teller));
    }

    fn finish(mut self) -> Profile {
        for (pid, time) in [(0, self.time), (1, self.time)] {
            self.with(pid, |sockets, teller| {
                sockets.finish(time, teller);
                teller.requests.finish(pid, time, teller.log, teller.writer);
            });
        }
        self.log.flush(&mut Counters::default(), &mut self.writer);
        assert_eq!((self.log.socket_bytes, self.log.held.requests, self.log.held.stints), (0, 0, 0));
        self.writer.sink.into_profile()
    }
}

/// Each is a name, a status and anything unusual.
fn served(turns: &[(bool, &[u8])], piece: usize, most: usize) -> Vec<String> {
    let mut host = Host::new();
    for (at, &(is_write, bytes)) in turns.iter().enumerate() {
        // A protocol is told by the first transfer, or by the first few bytes.
        bytes
            .chunks(if at == 0 { usize::MAX } else { piece })
            .for_each(|bytes| host.transfer(0, 1, is_write, bytes, most));
    }
    let profile = host.finish();
    assert!(profile.strings().all(|(_, text)| !text.contains("secret")));
    let describe = |request: &dawdle_profile::Request| {
        let marks = [
            (request.is_error, "!"),
            (request.transaction_ns.is_some(), "T"),
            (request.outcome != Outcome::Done, request.outcome.word()),
        ];
        let words = [profile.string(request.name), profile.string(request.status)].into_iter();
        Vec::from_iter(
            words.chain(marks.into_iter().filter(|mark| mark.0).map(|mark| mark.1)).filter(|word| !word.is_empty()),
        )
        .join(" ")
    };
    profile.requests.in_order().iter().map(describe).collect()
}

#[track_caller]
fn check(turns: &[(bool, &[u8])], expected: &[&str]) {
    for piece in [usize::MAX, 7, 1] {
        assert_eq!(served(turns, piece, usize::MAX), expected, "in pieces of {piece}");
    }
}

#[test]
fn http_with_pipelining_chunks_and_bodies_that_look_like_messages() {
    let post = b"POST /cart HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 50\r\n\r\n";
    let chunked =
        b"HTTP/1.1 503 No\r\nTransfer-Encoding: chunked\r\n\r\n11\r\nHTTP/1.1 200 OK\r\n\r\n0\r\nTrailer: x\r\n\r\n";
    assert_eq!(GET.len(), 50);
    check(
        &[
            (IN, &[GET, b"HEAD / HTTP/1.1\r\n\r\n"].concat()),
            (OUT, &[OK, b"HTTP/1.1 200 OK\r\nContent-Length: 900\r\n\r\n"].concat()),
            (IN, post),
            (OUT, b"HTTP/1.1 100 Continue\r\n\r\n"),
            (IN, GET),
            (OUT, chunked),
            (IN, b"GET /chat HTTP/1.1\r\nUpgrade: websocket\r\n\r\n"),
            (OUT, b"HTTP/1.1 101 Switching\r\n\r\n"),
            (IN, GET),
        ],
        &["GET /items/{id} 200", "HEAD / 200", "POST /cart 503 !", "GET /chat 101"],
    );
}

#[test]
fn a_request_that_is_read_with_the_end_of_a_handshake_is_named() {
    let mut host = Host::new();
    let plaintext = |host: &mut Host, is_write: bool, bytes: &[u8]| {
        let (time, length, head_bytes) = (host.time + 1, bytes.len() as u32, bytes.len());
        let bytes = bytes.into();
        let transfer =
            Transfer { time, tid: 1, session: Some(9), is_write, length, bytes, head_bytes, ..Transfer::default() };
        host.with(0, |sockets, teller| sockets.transfer(&transfer, teller));
    };
    // The last of these are tickets, which the library writes before it gives the request to its caller.
    for (is_write, kind) in [(IN, 22), (OUT, 22), (IN, 20), (OUT, 23)] {
        host.transfer(0, 1, is_write, &[kind, 3, 3, 0, 1, 0], 8);
    }
    plaintext(&mut host, IN, GET);
    host.transfer(0, 1, OUT, &[&[23, 3, 3, 0, 57][..], &[0; 57]].concat(), 8);
    plaintext(&mut host, OUT, OK);
    let profile = host.finish();
    let requests = profile.requests.in_order();
    let found = Vec::from_iter(requests.iter().map(|request| (profile.string(request.name), request.outcome)));
    assert_eq!(found, [("GET /items/{id}", Outcome::Done)]);
}

#[test]
fn an_answer_that_is_too_long_to_follow_ends_with_its_last_bytes() {
    let chunk = [&b"400\r\n"[..], &[b'x'; 1024], b"\r\n"].concat();
    let chunked =
        [&b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"[..], &chunk, &chunk, b"0\r\n\r\n"].concat();
    let mut host = Host::new();
    for (is_write, bytes) in
        [(IN, GET), (OUT, &chunked), (IN, GET), (OUT, b"HTTP/1.0 200 OK\r\n\r\n"), (OUT, &chunk), (OUT, &chunk)]
    {
        host.transfer(0, 1, is_write, bytes, 256);
    }
    host.time += 500 * MS;
    let profile = host.finish();
    assert_eq!(
        Vec::from_iter(profile.requests.in_order().iter().map(|it| (it.outcome, it.latency_ns / MS))),
        [(Outcome::Done, 1), (Outcome::Done, 3)]
    );
}

fn postgres(messages: &[(u8, &[u8])]) -> Vec<u8> {
    messages
        .iter()
        .flat_map(|(kind, body)| [&[*kind][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat())
        .collect()
}

#[test]
fn postgres_with_pipelines_errors_and_statements_from_before() {
    let execute = |name: &[u8]| postgres(&[(b'B', &[b"\0", name, b"\0\0\0\0\0\0\0"].concat()), (b'E', b"\0\0\0\0\0")]);
    let (sync, ready) = (postgres(&[(b'S', b"")]), |status: &[u8]| postgres(&[(b'Z', status)]));
    let turns: [(bool, &[u8]); 6] = [
        (IN, &postgres(&[(b'Q', b"BEGIN\0")])),
        (OUT, &[postgres(&[(b'C', b"BEGIN\0")]), ready(b"T")].concat()),
        (IN, &[postgres(&[(b'P', b"s\0SELECT 'secret'\0\0\0")]), execute(b"s"), execute(b"s"), sync.clone()].concat()),
        (OUT, &[postgres(&[(b'1', b""), (b'E', b"SERROR\0C22012\0Msecret\0\0")]), ready(b"E")].concat()),
        (IN, &[execute(b"old"), sync].concat()),
        (OUT, &[postgres(&[(b'C', b"ROLLBACK\0")]), ready(b"I")].concat()),
    ];
    let expected =
        ["BEGIN T", "SELECT ? 22012 ! T", "SELECT ? T", "ROLLBACK [statement prepared before the recording]"];
    assert_eq!(served(&turns, usize::MAX, usize::MAX), expected);
    assert_eq!(served(&turns, 3, usize::MAX)[..3], expected[..3]);
}

fn mysql(first: u8, payloads: &[&[u8]]) -> Vec<u8> {
    let packet =
        |(payload, number): (&&[u8], u8)| [&(payload.len() as u32).to_le_bytes()[..3], &[number], payload].concat();
    payloads.iter().zip(first..).flat_map(packet).collect()
}

#[test]
fn mysql_with_results_of_both_kinds_and_prepared_statements() {
    let (column, eof) = (&b"\x03def\0\0\0\x01n"[..], &b"\xfe\0\0\x02\0"[..]);
    check(
        &[
            (IN, &mysql(0, &[b"\x03SELECT n FROM t WHERE a = \"secret\""])),
            (OUT, &mysql(1, &[b"\x01", column, eof, b"\0", eof])),
            (IN, &mysql(0, &[b"\x16UPDATE t SET n = ?"])),
            (OUT, &mysql(1, &[b"\0\x07\0\0\0\0\0\x01\0\0\0\0", column, eof])),
            (IN, &mysql(0, &[b"\x17\x07\0\0\0\0\x01\0\0\0secret"])),
            (OUT, &mysql(1, &[b"\0\x01\0\x03\0\0\0"])),
            (IN, &mysql(0, &[b"\x03\0\x01SELECT 1"])),
            (OUT, &mysql(1, &[b"\x01", column, b"\x011", b"\xfe\0\0\x02\0\0\0"])),
            (IN, &mysql(0, &[b"\x03DROP TABLE t"])),
            (OUT, &mysql(1, &[b"\xff\x1b\x04#42S02Unknown table 'secret'"])),
        ],
        &["SELECT n FROM t WHERE a = ?", "UPDATE t SET n = ? T", "SELECT ?", "DROP TABLE t 1051 !"],
    );
}

#[test]
fn redis_with_pipelines_pushes_and_subscriptions() {
    check(
        &[
            (IN, b"*3\r\n$3\r\nset\r\n$1\r\nk\r\n$14\r\n*1\r\n$4\r\nsecret\r\n*2\r\n$4\r\nMGET\r\n$1\r\nk\r\nsecret word\r\n"),
            (OUT, b"+OK\r\n>2\r\n+invalidate\r\n_\r\n*2\r\n$3\r\n+OK\r\n$-1\r\n-ERR unknown secret\r\n"),
            (IN, b"*2\r\n$9\r\nSUBSCRIBE\r\n$1\r\nc\r\n"),
            (OUT, b"*1\r\n:1\r\n"),
        ],
        &["SET", "MGET", "[inline command] ERR !"],
    );
}

#[test]
fn memcached_in_text_and_in_binary() {
    let text: [(bool, &[u8]); 2] = [
        (IN, b"set secret 0 0 5 noreply\r\nget a\r\nget secret\r\nmg k v\r\n"),
        (OUT, b"VALUE secret 0 5\r\nEND\r\n\r\nEND\r\nVA 2\r\nEN\r\n"),
    ];
    check(&text, &["get", "mg"]);
    let header = |magic: u8, key: u8| [&[magic, 0, 0, key, 0, 0, 0, 0, 0, 0, 0, 6][..], &[0; 12], b"secret"].concat();
    check(&[(IN, &header(0x80, 6)), (OUT, &header(0x81, 0))], &["get"]);
}

#[test]
fn fastcgi_and_uwsgi() {
    let record = |kind: u8, content: &[u8]| [&[1, kind, 0, 1, 0, content.len() as u8, 0, 0][..], content].concat();
    let request =
        [record(1, &[0; 8]), record(4, b"\x0e\x03REQUEST_METHODGET\x0b\x0fREQUEST_URI/a.php?x=secret"), record(4, b"")];
    let answer = [record(6, b"Status: 404 No\r\n\r\nsecret"), record(3, &[0; 8])];
    check(&[(IN, &request.concat()), (OUT, &answer.concat())], &["GET /a.php 404"]);
    let variables = b"\x0e\0REQUEST_METHOD\x03\0PUT\x0b\0REQUEST_URI\x04\0/a/1\x0e\0CONTENT_LENGTH\x01\x006";
    check(
        &[(IN, &[&[0, variables.len() as u8, 0, 0][..], variables, b"secret"].concat()), (OUT, OK)],
        &["PUT /a/{id} 200"],
    );
}

#[test]
fn http2_streams_end_in_any_order_even_from_the_middle_of_a_connection() {
    let frame = |kind: u8, flags: u8, stream: u8, payload: &[u8]| {
        [&[0, 0, payload.len() as u8, kind, flags, 0, 0, 0, stream][..], payload].concat()
    };
    // The second repeats the first's path from the table, and the third has one from before that.
    let requests =
        [frame(1, 5, 7, b"\x83\x44\x0d/shop.Cart/Go"), frame(1, 5, 9, b"\x83\xbe"), frame(1, 5, 11, b"\x82\xc5")];
    let answers = [
        frame(1, 5, 11, b"\x8d"),
        frame(1, 4, 9, b"\x88"),
        frame(0, 0, 9, b"secret"),
        frame(1, 5, 9, b"\0\x0bgrpc-status\x0214"),
    ];
    check(
        &[(IN, &requests.concat()), (OUT, &answers.concat()), (IN, &frame(3, 0, 7, &[0; 4]))],
        &["POST /shop.Cart/Go abandoned", "POST /shop.Cart/Go 14 !", "GET [path sent before the recording] 404"],
    );
}

#[test]
fn an_unknown_protocol_has_turns_and_a_log_has_none() {
    check(&[(IN, b"\x01\x02secret"), (OUT, b"\x03\x04"), (IN, b"\x05"), (OUT, b"\x06")], &["port 80", "port 80"]);
    check(&[(IN, b"a line of a log\n"), (IN, b"another\n")], &[]);
    let tls: [(bool, &[u8]); 4] = [
        (IN, b"\x16\x03\x01\0\x01h"),
        (OUT, b"\x16\x03\x03\0\x01h"),
        (IN, b"\x17\x03\x03\0\x01x"),
        (OUT, b"\x17\x03\x03\0\x01y"),
    ];
    assert_eq!(served(&tls, usize::MAX, 8), ["TLS on port 80"]);
}

#[test]
fn a_position_with_many_values_becomes_an_id() {
    let mut host = Host::new();
    for (at, word) in (b'a'..=b'z').flat_map(|a| (b'a'..=b'd').map(move |b| [a, b])).enumerate() {
        let name: &[u8] = if at % 3 == 0 { b"me" } else { &word };
        host.transfer(0, 1, IN, &[b"GET /users/", name, b"/cart HTTP/1.1\r\n\r\n"].concat(), usize::MAX);
        host.transfer(0, 1, OUT, OK, usize::MAX);
    }
    let profile = host.finish();
    let last =
        Vec::from_iter(profile.requests.in_order().iter().rev().take(3).map(|request| profile.string(request.name)));
    assert_eq!(last, ["GET /users/{id}/cart", "GET /users/me/cart", "GET /users/{id}/cart"]);
}

#[test]
fn a_proxys_calls_find_their_requests_and_their_servers() {
    let (mut host, other) = (
        Host::new(),
        &b"GET /other HTTP/1.1\r\ntraceparent: 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01\r\n\r\n"[..],
    );
    let all = usize::MAX;
    // It learns that it is a proxy, and an event loop.
    [(1, IN, GET), (103, OUT, GET), (103, IN, OK), (1, OUT, OK)]
        .into_iter()
        .for_each(|(inode, way, bytes)| host.transfer(0, inode, way, bytes, all));
    host.with(0, |sockets, teller| _ = sockets.waited((4 * MS, 5 * MS), true, 1, SubjectKind::Events, teller));
    [(1, IN, GET), (2, IN, other), (104, OUT, GET), (105, OUT, other)]
        .into_iter()
        .for_each(|(inode, way, bytes)| host.transfer(0, inode, way, bytes, all));
    assert_eq!(
        host.with(0, |sockets, teller| sockets
            .waited((8 * MS, 9 * MS), true, 1, SubjectKind::Events, teller)
            .map(String::from)),
        Some(String::new())
    );
    [(5, IN, other), (5, OUT, OK)].into_iter().for_each(|(inode, way, bytes)| host.transfer(1, inode, way, bytes, all));
    [(105, IN, OK), (2, OUT, OK), (104, IN, OK), (1, OUT, OK)]
        .into_iter()
        .for_each(|(inode, way, bytes)| host.transfer(0, inode, way, bytes, all));
    let profile = host.finish();
    let [_, first, second, upstream] = &profile.requests.in_order()[..] else {
        panic!("{:?}", &profile.requests.in_order()[..])
    };
    let calls = |request: &dawdle_profile::Request| {
        Vec::from_iter(request.calls.iter().map(|call| (profile.string(call.name), call.served_by)))
    };
    assert_eq!(
        (calls(first), calls(second)),
        (vec![("GET /items/{id}", None)], vec![("GET /other", Some(upstream.id))])
    );
    assert_eq!((upstream.parent, upstream.trace.unwrap().id[..2].to_vec()), (Some(second.id), vec![0x0a, 0xf7]));
}

impl Host {
    fn poll(&mut self) {
        let during = (self.time + 1, self.time + 100 * MS);
        self.time = during.1;
        self.with(0, |sockets, teller| _ = sockets.waited(during, true, 1, SubjectKind::Events, teller));
    }
}

#[test]
fn a_thread_with_one_client_is_no_loop_although_it_polls() {
    let mut host = Host::new();
    host.poll();
    host.transfer(0, 1, false, GET, usize::MAX);
    host.poll();
    host.transfer(0, 1, true, OK, usize::MAX);
    let request = host.finish().requests.get(0);
    assert_eq!(request.stints.iter().map(|stint| stint.to_ns - stint.from_ns).sum::<u64>(), request.latency_ns);
}

#[test]
fn a_call_that_a_pool_may_have_made_for_a_waiter_is_nobodys() {
    let (mut host, call) = (Host::new(), b"*2\r\n$3\r\nGET\r\n$1\r\nk\r\n");
    host.poll();
    for (inode, is_write, bytes) in [(1, false, GET), (100, true, call), (2, false, GET), (100, false, b":1\r\n")] {
        host.transfer(0, inode, is_write, bytes, usize::MAX);
    }
    // The pool sends the second request's call from the first one's callback.
    for (inode, is_write, bytes) in [(100, true, &call[..]), (1, true, OK), (100, false, b":1\r\n"), (2, true, OK)] {
        host.transfer(0, inode, is_write, bytes, usize::MAX);
    }
    let requests = host.finish().requests.in_order();
    assert_eq!(Vec::from_iter(requests.iter().map(|request| request.calls.len())), [1, 0]);
    assert!(requests[1].stints.iter().any(|stint| stint.to_ns == requests[1].end_ns() && stint.from_ns < stint.to_ns));
}

#[test]
fn a_wait_that_is_read_after_the_sample_at_its_end_is_still_its_tasks() {
    let mut host = Host::new();
    host.poll();
    host.transfer(0, 1, IN, GET, usize::MAX);
    for key in [8, 16] {
        let time = host.time;
        host.with(0, |sockets, teller| sockets.ran(time..time, 1, key, teller));
        host.poll();
    }
    let wait = host.time + MS..host.time + 300 * MS;
    host.time = wait.end + 1;
    for during in [host.time..host.time, wait] {
        host.with(0, |sockets, teller| sockets.ran(during, 1, 24, teller));
    }
    let answer = Transfer { task: 24, ..host.next_transfer(0, 1, OUT, OK, usize::MAX) };
    host.with(0, |sockets, teller| sockets.transfer(&answer, teller));
    let stints = host.finish().requests.get(0).stints;
    assert!(stints.iter().any(|stint| stint.to_ns - stint.from_ns > 299 * MS), "{stints:?}");
}

#[test]
fn an_answer_that_is_unread_when_its_socket_is_found_closed_still_counts() {
    for (is_answered, outcome) in [(true, Outcome::Done), (false, Outcome::Lost)] {
        let mut host = Host::new();
        let request = Transfer { descriptor: Some(3), ..host.next_transfer(0, 1, IN, GET, usize::MAX) };
        host.with(0, |sockets, teller| sockets.transfer(&request, teller));
        host.time += 600 * MS;
        let time = host.time;
        host.with(0, |sockets, teller| sockets.sweep(time, |_| None, |_| true, teller));
        if is_answered {
            host.transfer(0, 1, OUT, OK, usize::MAX);
        }
        assert_eq!(host.finish().requests.get(0).outcome, outcome);
    }
}
