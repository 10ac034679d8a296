//! A status of 200 is not yet a success.

use std::fs;

use dawdle_backends::{Destination, Otlp};

use super::{
    SECRET, Sender,
    clickhouse::totals,
    cluster::{self, Cluster, destination},
    mock::{CLICKHOUSE_OK, Mock, raw, reply},
    relay::{self, Fate},
    shop,
};
use crate::harness::{Lab, eventually};

/// Each way to fail after a 200 and these rows, and the words for it. A length of 96 passes for rows of 8 or 12 bytes.
fn failures(rows: &[u8]) -> Vec<(Vec<u8>, &'static str)> {
    let after_rows = |text: &str| [rows, text.as_bytes()].concat();
    let old =
        format!("{:<95}\n", "Code: 252, e.displayText() = DB::Exception: Too many parts, e.what() = DB::Exception");
    let new = "Code: 252. DB::Exception: Too many parts. (TOO_MANY_PARTS) (version 24.8.1.1)\n";
    let tagged = format!("\r\n__exception__\r\nabcdefghij\r\n{new}{} abcdefghij\r\n__exception__\r\n", new.len());
    let unfinished = |body: Vec<u8>| {
        let chunk = [format!("{:x}\r\n", body.len()).as_bytes(), &body, b"\r\n"].concat();
        raw(&format!("{CLICKHOUSE_OK}\nTransfer-Encoding: chunked\nConnection: close"), chunk)
    };
    vec![
        (reply(&format!("{CLICKHOUSE_OK}\nX-ClickHouse-Exception-Code: 252"), rows), "and then fails: Code: 252"),
        (reply(CLICKHOUSE_OK, after_rows(&old)), "Too many parts"),
        (reply(CLICKHOUSE_OK, after_rows(new)), "Too many parts"),
        (unfinished(after_rows(&format!("__exception__\r\n{new}"))), "Too many parts"),
        (unfinished(after_rows(&tagged)), "Too many parts"),
        (reply(CLICKHOUSE_OK, after_rows(&tagged)), "Too many parts"),
        (raw(&format!("{CLICKHOUSE_OK}\nTransfer-Encoding: chunked\nConnection: close"), ""), "cannot be read"),
        (raw(&format!("{CLICKHOUSE_OK}\nContent-Length: 999\nConnection: close"), rows), "cannot be read"),
        (
            raw(&format!("{CLICKHOUSE_OK}\nConnection: close"), "").strip_suffix(b"\r\n").unwrap().into(),
            "no reply from",
        ),
        (reply("200 OK\nContent-Type: text/html", "<h1>Log in</h1>"), "does not answer as ClickHouse does"),
    ]
}

/// The profile must stay in the spool while `server` answers, and the log say `words`.
fn assert_is_kept(lab: &Lab, server: Destination, words: &str) {
    let sender = Sender::start(lab, vec![server], u64::MAX);
    sender.await_words(words);
    eventually("it counts as a failure", || sender.health().retries > 0);
    let health = sender.health();
    assert_eq!((health.waiting_profiles, health.sent_profiles, health.refused_requests), (1, 0, 0), "{words}");
}

#[test]
fn an_insert_that_fails_after_a_200_stays_in_the_spool() {
    let Some(lab) = Lab::without_root(&[]) else { return };
    fs::write(lab.path("password"), SECRET).unwrap();
    let down = Mock::always(reply("503 Service Unavailable", ""));
    Sender::start(&lab, vec![destination(&lab, down.address)], u64::MAX).shipper.offer(&shop(&lab, "a", 1, "1", 10));
    let chatter = (reply(CLICKHOUSE_OK, "Ok.\n"), "does not answer as ClickHouse does");
    for (answer, words) in failures(b"").into_iter().chain([chatter]) {
        assert_is_kept(&lab, destination(&lab, Mock::always(answer).address), words);
    }
    let up = Mock::always(reply(&format!("{CLICKHOUSE_OK}\nX-ClickHouse-Exception-Code: 0"), ""));
    assert_eq!(Sender::start(&lab, vec![destination(&lab, up.address)], u64::MAX).send(&[]).sent_profiles, 1);
}

#[test]
fn a_statement_or_a_query_that_fails_after_a_200_is_an_error() {
    let Some(lab) = Lab::without_root(&[]) else { return };
    for (command, rows) in [("schema --apply", &[][..]), ("fetch", &[1, 0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0])] {
        for (answer, words) in failures(rows) {
            let server = Mock::always(answer);
            let done = lab.attempt(&format!("dawdle {command} --clickhouse-url http://{}", server.address));
            assert!(done.status == Some(1) && done.stderr.contains(words), "{command}, {words}: {}", done.stderr);
            assert_eq!((server.heads().len(), lab.path("profile.dawdle").exists()), (1, false));
        }
    }
    let replicated = Mock::always(reply(CLICKHOUSE_OK, "shard1\treplica1\tOK\t0\t0\n"));
    lab.run(&format!("dawdle schema --apply --clickhouse-url http://{}", replicated.address));
}

/// A reply of one chunk or none, as a gateway that speaks HTTP/1.0 passes it on, less its last bytes.
fn unframed<const CUT: usize>(reply: &[u8]) -> Vec<u8> {
    let after = |bytes: &[u8], mark: &[u8]| bytes.windows(mark.len()).position(|at| at == mark).unwrap() + mark.len();
    let chunks = &reply[after(reply, b"\r\n\r\n")..];
    let (length, rest) = chunks.split_at(after(chunks, b"\r\n"));
    raw(CLICKHOUSE_OK, &rest[..usize::from_str_radix(str::from_utf8(length).unwrap().trim(), 16).unwrap() - CUT])
}

#[test]
fn a_cut_between_rows_is_noticed_and_a_name_is_no_exception() {
    let Some(lab) = cluster::lab() else { return };
    let cluster = Cluster::start(&lab, 1).with_tables();
    let lookalike = "Code: 1. DB::Exception: no (version 1)\n";
    let mut odd = super::begin(&lab, "odd.dawdle", "b", 3, &[("service", lookalike)]);
    odd.on_thread(1, 1, lookalike).request(lookalike, 1, 0, 1000, 1).samples("main", 1);
    odd.finish();
    let files = [shop(&lab, "a", 2, "1", 10), lab.path("odd.dawdle")];
    Sender::start(&lab, vec![destination(&lab, cluster.address(0))], u64::MAX).send(&files);
    let fetch = |first: fn(&[u8]) -> Vec<u8>| {
        let mut first = Some(first);
        let relay = relay::start(cluster.address(0), move |_| Fate::Rewritten(first.take().unwrap_or(unframed::<0>)));
        lab.attempt(&format!("dawdle fetch --clickhouse-url http://{relay} --clickhouse-password-file password"))
    };
    let cut = fetch(unframed::<12>);
    assert!(cut.stderr.contains("was cut") && !lab.path("profile.dawdle").exists(), "{}", cut.stderr);
    let whole = fetch(unframed::<0>);
    assert_eq!(whole.status, Some(0), "{}", whole.stderr);
    assert_eq!(totals(&lab, &["profile.dawdle"], ""), totals(&lab, &["a-2.dawdle", "odd.dawdle"], ""));
}

#[test]
fn what_answers_in_place_of_an_otlp_receiver_loses_nothing() {
    let Some(lab) = Lab::without_root(&[]) else { return };
    let otlp = |answer| {
        let url = format!("http://{}", Mock::always(answer).address);
        Destination::Otlp(Otlp::new(&url.parse().unwrap(), None, None, 4 << 20).unwrap())
    };
    let down = otlp(reply("503 Service Unavailable", ""));
    Sender::start(&lab, vec![down], u64::MAX).shipper.offer(&shop(&lab, "a", 1, "1", 10));
    for answer in [
        reply("200 OK\nContent-Type: text/html", "<h1>Log in</h1>"),
        reply("200 OK\nContent-Type: text/html", ""),
        // As protobuf, this is a number in a field that a reader skips.
        reply("200 OK\nContent-Type: text/plain", "hi"),
        reply("200 OK\nContent-Type: application/x-protobuf", "Welcome!"),
        reply("403 Forbidden\nContent-Type: Text/HTML; charset=utf-8", "<h1>Log in</h1>"),
        reply("407 Proxy Authentication Required", ""),
    ] {
        assert_is_kept(&lab, otlp(answer), "not as an OTLP receiver does");
    }
    assert_eq!(Sender::start(&lab, vec![otlp(reply("200 OK", ""))], u64::MAX).send(&[]).sent_profiles, 1);
}
