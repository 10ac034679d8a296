//! Sending profiles to real servers on loopback, and fetching them back.

mod answers;
mod clickhouse;
pub mod cluster;
mod debuginfod;
mod mock;
pub mod otlp;
mod proxies;
mod relay;
mod retries;

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use dawdle_backends::{Destination, Health, Shipper};
use dawdle_profile::Info;

use crate::{
    harness::{Lab, MS, eventually},
    made_up::{MadeUp, SECOND},
};

pub const SECRET: &str = "hunter2-s3cret";

/// The agent's side of the sending, for files whose every event is known.
pub struct Sender {
    shipper: Shipper,
    log: Arc<Mutex<String>>,
}

impl Sender {
    pub fn start(lab: &Lab, destinations: Vec<Destination>, most_bytes: u64) -> Sender {
        let log = Arc::new(Mutex::new(String::new()));
        let shared = log.clone();
        let write = move |line: &str| *shared.lock().unwrap() += &format!("{line}\n");
        let make = |path: &std::path::Path| std::fs::create_dir_all(path).and_then(|()| std::fs::File::open(path));
        Sender { shipper: Shipper::start(destinations, &lab.path("spool"), make, most_bytes, write).unwrap(), log }
    }

    fn health(&self) -> Health {
        self.shipper.health().remove(0).1
    }

    /// Waits until the first destination has nothing left to take.
    pub fn send(&self, profiles: &[PathBuf]) -> Health {
        profiles.iter().for_each(|profile| self.shipper.offer(profile));
        eventually("the spool is empty", || self.health().waiting_profiles == 0);
        self.health()
    }

    fn log(&self) -> String {
        let log = self.log.lock().unwrap().clone();
        assert!(!log.contains(SECRET), "{log}");
        log
    }

    fn await_words(&self, words: &str) {
        eventually(&format!("the log has `{words}`"), || self.log().contains(words));
    }
}

/// It leaves the spool free for the next.
impl Drop for Sender {
    fn drop(&mut self) {
        std::mem::take(&mut self.shipper).close(Duration::from_secs(60));
        if std::thread::panicking() {
            eprintln!("{}", self.log.lock().unwrap());
        } else {
            eventually("the senders are gone", || Arc::strong_count(&self.log) == 1);
        }
    }
}

/// Ten seconds of `host`, from some minutes ago, with these labels on what is added next.
fn begin(lab: &Lab, file: &str, host: &str, minutes_ago: u64, labels: &[(&str, &str)]) -> MadeUp {
    let now_ns = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    let info = Info { host: host.into(), started_unix_ns: now_ns - minutes_ago * 60 * SECOND, ..Info::default() };
    let mut profile = MadeUp::with(info, lab, file, 1, 10);
    profile.labelled(labels);
    profile
}

/// The shop runs for `render_ms` in `render`, and a cache for 100 ms. Both have requests.
fn shop(lab: &Lab, host: &str, minutes_ago: u64, version: &str, render_ms: u64) -> PathBuf {
    let file = format!("{host}-{minutes_ago}.dawdle");
    let mut profile =
        begin(lab, &file, host, minutes_ago, &[("host", host), ("service", "shop"), ("version", version)]);
    profile.samples("main serve render+escape@7", render_ms).samples("main serve 0x2000", 50).waits(
        "main log",
        20,
        3 * MS,
    );
    profile.request("GET /cart", 1, SECOND, MS, 99).events("main serve cart", [SECOND], None);
    profile.request("GET /cart", 2, 2 * SECOND, 400 * MS, 1).events("main serve fsync", [2 * SECOND], Some(399 * MS));
    profile.on_thread(20, 21, "cache").labelled(&[("host", host), ("service", "cache")]);
    profile.request("GET", 1, 0, MS / 10, 500).samples("main lookup", 100);
    profile.finish();
    lab.path(&file)
}
