//! Cut and corrupt files give what is intact with a warning, or a plain error.

use std::fs;

use super::{
    builder::{Builder, CODE, USER_MARKER, USUAL},
    lab,
};
use crate::harness::{Done, Lab};

/// With the number of samples, unless it was refused.
fn read(lab: &Lab, bytes: &[u8]) -> (Done, Option<u64>) {
    fs::write(lab.path("perf.data"), bytes).unwrap();
    let done = lab.attempt("timeout 60 dawdle import --debug-dir fixtures --kallsyms fixtures/kallsyms");
    if done.status == Some(0) {
        // Whatever went in, what comes out is a sound profile.
        let stats = lab.attempt("dawdle stats --json && dawdle report >/dev/null");
        assert!(stats.status == Some(0) && !stats.stderr.contains("it has no end"), "{}", stats.stderr);
        let stats: serde_json::Value = serde_json::from_str(&stats.stdout).unwrap();
        assert_eq!(stats["complete"], !done.stderr.contains("is not whole"));
        return (done, stats["samples"].as_u64());
    }
    assert!(done.status == Some(1) && done.stderr.contains("perf.data"), "{:?} {}", done.status, done.stderr);
    (done, None)
}

fn fixture(lab: &Lab, name: &str) -> Vec<u8> {
    fs::read(lab.path("fixtures").join(name)).unwrap()
}

#[test]
fn a_cut_file_gives_what_came_before_the_cut() {
    let lab = lab();
    let bytes = fixture(&lab, "deferred.data");
    let (whole, mut before) = (read(&lab, &bytes).1, None);
    for len in [0, 7, 8, 15, 16, 103].into_iter().chain((104..bytes.len()).step_by(257)).chain([bytes.len() - 1]) {
        let (done, samples) = read(&lab, &bytes[..len]);
        assert!(
            samples >= before && (samples.is_none() || done.stderr.contains("is not whole")),
            "{len}: {}",
            done.stderr
        );
        before = samples;
    }
    assert!(before == whole && whole > Some(100));
}

#[test]
fn a_file_whose_perf_was_killed_has_its_samples() {
    let lab = lab();
    let mut bytes = fixture(&lab, "deferred.data");
    let whole = read(&lab, &bytes).1;
    let [start, len] = [40, 48].map(|at| u64::from_le_bytes(*bytes[at..].first_chunk().unwrap()) as usize);
    bytes.truncate(start + len);
    bytes[48..56].fill(0);
    let (done, samples) = read(&lab, &bytes);
    assert!(samples == whole && done.stderr.contains("perf was killed"), "{}", done.stderr);
    assert!(lab.run("dawdle export --format jsonl").contains("from_left"));
}

fn plain_file() -> Vec<u8> {
    let mut file = Builder::new(false);
    let clock = file.event("cpu-clock", (1, 0), USUAL);
    file.process(7, "app", "/opt/app");
    (1..=100).for_each(|time| file.sample(clock, 2, 7, time, &[USER_MARKER, CODE + time], &[]));
    file.bytes
}

#[test]
fn reading_goes_on_after_a_hole() {
    let (lab, mut bytes) = (lab(), plain_file());
    // Each sample takes 72 bytes: this is from within the 51st to within the 53rd.
    let at = bytes.len() - 50 * 72 + 30;
    bytes[at..at + 150].fill(0);
    let (done, samples) = read(&lab, &bytes);
    assert!(samples == Some(97) && done.stderr.contains("216 bytes"), "{samples:?} {}", done.stderr);
}

#[test]
fn no_corruption_brings_a_panic_or_a_hang() {
    let (lab, mut draws) = (lab(), fastrand::Rng::with_seed(1));
    let mut random = |below: usize| draws.usize(..below);
    let rounds = std::env::var("CORRUPTIONS").map_or(25, |rounds| rounds.parse().unwrap());
    let files = ["copies.data", "piped.data", "switches.data"].map(|name| fixture(&lab, name));
    for file in files.into_iter().chain([plain_file()]) {
        let mut readable = 0;
        for _ in 0..rounds {
            let mut bytes = file.clone();
            for _ in 0..1 + random(6) {
                let (at, len) = (random(bytes.len() - 8), [1, 2, 8][random(3)]);
                bytes[at..at + len].fill([0, 0xff, 0x7f, random(256) as u8][random(4)]);
            }
            readable += usize::from(read(&lab, &bytes).1.is_some());
        }
        assert!(readable > rounds / 2);
    }
}
