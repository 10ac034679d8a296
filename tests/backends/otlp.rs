//! The protocol's rules, against a receiver that does what it is told.

use std::{collections::BTreeMap, fs, path::PathBuf};

use dawdle_backends::{Destination, Otlp};
use serde::Deserialize;

use super::{SECRET, Sender, begin, cluster, shop};
use crate::{
    exports::{consumers, has_consumers},
    harness::{Lab, MS, Running, eventually},
};

pub struct Receiver<'a> {
    lab: &'a Lab,
    pub url: String,
    _running: Running,
}

#[derive(Debug, Deserialize)]
pub struct Seen {
    verb: String,
    time: f64,
    path: String,
    pub headers: BTreeMap<String, String>,
    bytes: usize,
    hash: String,
    weights: BTreeMap<String, u64>,
}

fn lab() -> Option<Lab> {
    has_consumers().and_then(|()| Lab::without_root(&["openssl"]))
}

impl<'a> Receiver<'a> {
    /// `receiver.py` has the script's words.
    pub fn start(lab: &'a Lab, scheme: &str, script: &str) -> Receiver<'a> {
        fs::write(lab.path("headers"), format!("Authorization: Bearer {SECRET}\r\nX-Scope-OrgID: tenant-7\r\n"))
            .unwrap();
        let line = format!(
            "{}/bin/python -B $PROGRAMS/../backends/receiver.py {scheme} {script} 2>complaints",
            consumers().display()
        );
        let (_running, port) = lab.greeted_by(&line);
        Receiver { lab, url: format!("{scheme}://127.0.0.1:{port}"), _running }
    }

    fn destination(&self, ca_file: Option<&str>, max_request_bytes: usize) -> Destination {
        let (headers, ca_file) = (self.lab.path("headers"), ca_file.map(|name| self.lab.path(name)));
        Destination::Otlp(
            Otlp::new(&self.url.parse().unwrap(), Some(&headers), ca_file.as_deref(), max_request_bytes).unwrap(),
        )
    }

    fn sender(&self) -> Sender {
        Sender::start(self.lab, vec![self.destination(None, 4 << 20)], u64::MAX)
    }

    pub fn seen(&self) -> Vec<Seen> {
        let lines = fs::read_to_string(self.lab.path("received")).unwrap_or_default();
        lines
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// In the requests that it took, the time under keys that begin so.
    pub fn taken_ns(&self, start: &str) -> u64 {
        let weights = self.seen().into_iter().filter(|seen| seen.verb == "200").flat_map(|seen| seen.weights);
        weights.filter(|(key, _)| key.starts_with(start)).map(|(_, ns)| ns).sum()
    }
}

fn shops<const N: usize>(lab: &Lab) -> [PathBuf; N] {
    std::array::from_fn(|at| shop(lab, "a", 9 - at as u64, "1", 10))
}

/// 20,000 samples in 400 functions, of which half are at one instant.
fn large(lab: &Lab) -> PathBuf {
    let mut profile = begin(lab, "large.dawdle", "a", 1, &[("service", "large")]);
    for number in 0..5000 {
        profile.samples(&format!("main spread{number}"), 2).events(&format!("main tied{number}"), [MS; 2], None);
    }
    profile.finish();
    lab.path("large.dawdle")
}

/// `server.pem` for 127.0.0.1, its authority `ca.pem`, and `other.pem`.
pub fn make_certificates(lab: &Lab) {
    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    lab.run(&format!(
        "{new} -subj /CN=ours -keyout ca.key -out ca.pem && {new} -subj /CN=other -keyout other.key -out other.pem && \
         {new} -subj /CN=receiver -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 \
         -addext basicConstraints=CA:FALSE -keyout key -out certificate && cat key certificate > server.pem"
    ));
}

#[test]
fn tls_trusts_only_the_given_authority() {
    let Some(lab) = lab() else { return };
    make_certificates(&lab);
    let (mut receiver, [file]) = (Receiver::start(&lab, "https", "200"), shops(&lab));
    let url = receiver.url.clone();
    for (host, ca_file, words) in [
        ("127.0.0.1", None, "as the CA file"),
        ("127.0.0.1", Some("other.pem"), "as the CA file"),
        ("localhost", Some("ca.pem"), "not valid for name"),
    ] {
        receiver.url = url.replace("127.0.0.1", host);
        let sender = Sender::start(&lab, vec![receiver.destination(ca_file, 4 << 20)], u64::MAX);
        sender.shipper.offer(&file);
        sender.await_words(words);
    }
    receiver.url = url;
    assert_eq!(
        Sender::start(&lab, vec![receiver.destination(Some("ca.pem"), 4 << 20)], u64::MAX).send(&[]).sent_profiles,
        1
    );
    let [seen] = &receiver.seen()[..] else { panic!("{:?}", receiver.seen()) };
    assert_eq!(seen.path, "/v1development/profiles");
    let headers =
        ["authorization", "x-scope-orgid", "content-type", "content-encoding"].map(|name| &seen.headers[name]);
    assert_eq!(headers, [&format!("Bearer {SECRET}"), "tenant-7", "application/x-protobuf", "gzip"]);
    let weights = ["shop cpu escape", "cache cpu lookup", "shop off_cpu"].map(|key| receiver.taken_ns(key) / MS);
    assert_eq!(weights, [10, 100, 459]);
}

#[test]
fn what_may_be_retried_is_and_not_too_soon() {
    let Some(lab) = lab() else { return };
    let receiver = Receiver::start(&lab, "http", "429:2 200 503:date 200 502 200 504 200 drop 200 307 200");
    let sender = receiver.sender();
    let health = sender.send(&shops::<6>(&lab));
    assert_eq!((health.sent_profiles, health.retries, health.refused_requests), (6, 6, 0));
    let seen = receiver.seen();
    assert_eq!(seen.len(), 12);
    for (pair, least_seconds) in seen.chunks(2).zip([2.0, 2.0, 0.5, 0.5, 0.5, 0.5]) {
        assert!(pair[0].hash == pair[1].hash && pair[0].path == pair[1].path, "{pair:?}");
        assert!(pair[1].time - pair[0].time >= least_seconds, "{pair:?}");
    }
    assert!(sender.log().contains("429 Too Many Requests: no: [secret]") && sender.log().contains("not followed"));
}

#[test]
fn what_is_refused_is_counted_and_never_sent_again() {
    let Some(lab) = lab() else { return };
    let receiver = Receiver::start(&lab, "http", "400 401 413 500 partial:2 huge partial:0 200");
    let sender = receiver.sender();
    let health = sender.send(&shops::<8>(&lab));
    assert_eq!((health.sent_profiles, health.retries, health.refused_requests, receiver.seen().len()), (2, 0, 6, 8));
    for words in [
        "400 Bad Request: no: [secret]",
        "Check the headers",
        "rejected 2 of",
        "larger than 4 MiB",
        "warns: no: [secret]",
    ] {
        assert!(sender.log().contains(words), "{words}");
    }
}

#[test]
fn a_large_profile_is_split_and_goes_on_after_a_restart() {
    let Some(lab) = lab() else { return };
    let receiver = Receiver::start(&lab, "http", "200 200 503");
    let sender = Sender::start(&lab, vec![receiver.destination(None, 80_000)], u64::MAX);
    sender.shipper.offer(&large(&lab));
    sender.await_words("503");
    drop(sender);
    assert!(receiver.seen().iter().all(|seen| seen.bytes <= 80_000) && receiver.taken_ns("large") < 20_000 * MS);

    let receiver = Receiver::start(&lab, "http", "limit:30000");
    let health = receiver.sender().send(&[]);
    assert_eq!((health.sent_profiles, health.refused_requests, receiver.taken_ns("large cpu")), (1, 0, 20_000 * MS));
    assert!(receiver.seen().iter().any(|seen| seen.verb == "413"));
}

#[test]
fn a_server_that_hangs_holds_up_no_other() {
    let Some(lab) = has_consumers().and_then(|()| cluster::lab()) else { return };
    let (cluster, receiver) = (cluster::Cluster::start(&lab, 1).with_tables(), Receiver::start(&lab, "http", "hang"));
    let both = vec![cluster::destination(&lab, cluster.address(0)), receiver.destination(None, 4 << 20)];
    let (sender, [first, second, third]) = (Sender::start(&lab, both, u64::MAX), shops(&lab));
    sender.send(&[first]);
    eventually("the receiver has a request", || !receiver.seen().is_empty());
    assert_eq!((sender.send(&[second, third]).sent_profiles, sender.shipper.health()[1].1.waiting_profiles), (3, 3));
    drop(receiver);
}
