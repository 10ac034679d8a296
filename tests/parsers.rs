//! The fuzz targets, on their samples, on what the fuzzer once found, and on seeded changes to the samples.

#[path = "../fuzz/src/lib.rs"]
#[allow(dead_code, reason = "only the fuzzer sows a corpus")]
pub mod targets;

use std::cell::Cell;

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed, TestRunner},
};
use targets::Target;

/// Each is written over the input or put into it.
fn patch() -> impl Strategy<Value = Vec<u8>> {
    let extremes = [&[0][..], &[0; 8], &[0xff], &[0xff; 8], &[0xff, 0xff, 0xff, 0x7f], &[0x80; 7], b"(", b"*", b"\n"];
    prop_oneof![vec(any::<u8>(), 1..3), select(extremes.map(Vec::from).to_vec())]
}

fn check(target: &Target, cases: u32) {
    let samples = (target.samples)();
    assert!(samples.iter().all(|sample| (target.run)(sample)));
    target.regressions().iter().for_each(|input| _ = (target.run)(input));

    let changes = vec((any::<Index>(), patch(), prop::bool::weighted(0.1)), 1..4);
    let config = Config { rng_seed: RngSeed::Fixed(1), cases, failure_persistence: None, ..Config::default() };
    let accepted = Cell::new(0);
    let outcome = TestRunner::new(config).run(&(0..samples.len(), changes), |(number, changes)| {
        let mut input = samples[number].clone();
        for (at, patch, is_inserted) in changes {
            let at = at.index(input.len());
            input.splice(at..input.len().min(at + if is_inserted { 0 } else { patch.len() }), patch);
        }
        accepted.update(|count| count + u32::from((target.run)(&input)));
        Ok(())
    });
    outcome.unwrap();
    assert!(accepted.get() > cases / 10, "only {} got past the parser", accepted.get());
}

#[test]
fn sframe_is_lowered_in_order_and_walked_to_an_end() {
    check(&targets::SFRAME, 400);
}

#[test]
fn a_perf_data_is_refused_or_makes_a_sound_profile() {
    check(&targets::PERF_DATA, 200);
}

#[test]
fn any_journal_makes_a_sound_profile() {
    check(&targets::JOURNAL, 300);
}

#[test]
fn any_bytes_on_a_socket_make_a_sound_profile() {
    check(&targets::SOCKETS, 3000);
}

#[test]
fn probes_are_refused_or_planned() {
    check(&targets::PROBES, 400);
}

#[test]
fn a_profile_that_opens_can_be_analysed_and_exported() {
    check(&targets::PROFILE, 300);
}
