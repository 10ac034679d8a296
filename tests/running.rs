//! Running time is the scheduler's, however the ticks fall. The programs measure their own truth.

use rustix::process::Signal;

use crate::{
    harness::{Event, Lab, MS, Recording, assert_near, weight},
    unprivileged::as_nobody,
};

fn lab() -> Option<Lab> {
    Lab::new(&["gcc"]).inspect(|lab| lab.build("timers.c", ""))
}

fn assert_ran(recording: &Recording, function: &str, tolerance: f64) {
    assert_near(function, weight(recording.of("cpu", &[function])), recording.truth(function), tolerance);
}

/// Each function has 450 samples, give or take 20.
#[test]
fn ticks_do_not_keep_step_with_a_loop_of_their_own_period() {
    let Some(lab) = lab() else { return };
    for engine in ["bpf", "perf"] {
        let recording = lab.record(&format!("--engine {engine} -F 1000 -- ./timers loop"));
        ["first", "second"].iter().for_each(|function| assert_ran(&recording, function, 0.2));
        assert_near(engine, weight(recording.of("cpu", &[])), recording.truth("all"), 0.04);
    }
}

#[test]
fn timer_slack_does_not_pull_a_sleeping_loop_out_of_sight() {
    let Some(lab) = lab() else { return };
    assert_ran(&lab.record("-- ./timers naps"), "first", 0.1);
}

/// No thread has samples enough for its total to be put right, so the ticks themselves must fall fairly.
#[test]
fn work_after_a_long_timeout_is_sampled_like_any_other() {
    let Some(lab) = lab() else { return };
    for arguments in ["-- ./timers timeouts", "--cpu-only -- ./timers timeouts", "-- ./timers beside"] {
        let recording = lab.record(arguments);
        assert_ran(&recording, "first", 0.13);
        let samples = recording.assert_whole(&["time_out", "first"]);
        // The timer that took a sample is no part of it.
        assert!(samples.iter().all(|sample| sample.kernel_stack.is_empty() == (sample.rest["level"] == "user")));
        let in_timers = samples.iter().filter(|sample| sample.kernel_stack.concat().contains("hrtimer"));
        assert!(in_timers.count() < samples.len() / 20, "{:?}", samples.first());
        if arguments.ends_with("beside") {
            assert_ran(&recording, "second", 0.03);
        }
    }
}

#[test]
fn time_whose_samples_were_lost_keeps_its_weight() {
    let Some(lab) = Lab::new(&["gcc"]).inspect(|lab| lab.build("shapes.c", "")) else { return };
    let target = lab.start("./shapes endless");
    let ran = || lab.run(&format!("cut -d ' ' -f 1 /proc/{}/schedstat", target.pid())).trim().parse::<u64>().unwrap();
    let wait_for = |ns| {
        let until = ran() + ns;
        crate::harness::eventually("the target has run", || ran() > until);
    };
    target.signal(Signal::STOP);
    let recorder = lab.attach(&format!("-F 10000 -p {}", target.pid()));
    let before = ran();
    recorder.signal(Signal::STOP);
    target.signal(Signal::CONT);
    wait_for(2500 * MS);
    recorder.signal(Signal::CONT);
    wait_for(300 * MS);
    target.signal(Signal::STOP);
    recorder.interrupt();
    let recording = lab.read();
    assert!(recording.stats["lost"]["ring_full"].as_u64() > Some(1000), "{}", recording.stats);
    assert_near("all", weight(recording.of("cpu", &[])), ran() - before, 0.02);
    assert!(recording.events.iter().any(|event| event.end == "not_sampled" && event.weight_ns > 100 * MS));
}

#[test]
fn the_threads_of_io_uring_are_recorded() {
    let Some(lab) = Lab::new(&["gcc"]).inspect(|lab| lab.build("uring.c", "-luring")) else { return };
    for engine in ["bpf", "perf"] {
        let recording = lab.record(&format!("--engine {engine} -- ./uring"));
        let mut samples = recording.of("cpu", &[]);
        samples.retain(|sample| sample.thread.starts_with("iou-wrk"));
        assert_near(engine, weight(samples.iter().copied()), recording.truth("workers"), 0.1);
        samples.retain(|sample| sample.end != "not_sampled");
        let astray = samples.iter().find(|sample| sample.end != "root" || !sample.stack.is_empty());
        assert!(astray.is_none() && samples.len() > 200, "{engine}: {astray:?}");
    }
}

#[test]
fn a_starved_thread_waits_for_a_cpu_on_both_engines() {
    let Some(lab) = Lab::for_users(&["gcc", "setpriv"]).inspect(|lab| lab.build("timers.c", "")) else { return };
    lab.run(&format!("cp {} .", crate::harness::DAWDLE));
    for line in [as_nobody("./dawdle record -- ./timers starved"), "dawdle record -- ./timers starved".into()] {
        let recording = Recording { stdout: lab.run(&line), ..lab.read() };
        let (waits, mut queued_ns) = (recording.of("wait", &[]), 0);
        // Its last sleep is not in the program's own figure.
        let mut waits = Vec::from_iter(waits.iter().filter(|wait| wait.thread == "starved"));
        let queued = |wait: &Event| wait.rest["queued_ns"].as_u64().unwrap_or(0);
        let last_sleep = waits.iter().rposition(|wait| wait.number("duration_ns") - queued(wait) > 250 * MS);
        waits.truncate(last_sleep.unwrap());
        for wait in waits {
            queued_ns += wait.weight_ns * queued(wait) / wait.number("duration_ns");
        }
        assert!(recording.truth("queued") > 500 * MS);
        assert_near(&line, queued_ns, recording.truth("queued"), 0.15);
    }
}

#[test]
fn a_set_user_id_program_is_recorded_by_root_and_named_to_others() {
    let Some(lab) = Lab::for_users(&["gcc", "setpriv"]).inspect(|lab| lab.build("shapes.c", "")) else { return };
    lab.run(&format!("cp {} . && cp shapes raised && chown 1 raised && chmod 4755 raised", crate::harness::DAWDLE));
    let command = "-- sh -c './raised plain; ./shapes plain'";
    for engine in ["bpf", "perf"] {
        let recording = lab.record(&format!("--engine {engine} {command}"));
        let mut whole = recording.assert_whole(&["main", "plain", "leaf"]);
        whole.retain(|sample| sample.thread == "raised");
        assert_near(engine, 2 * weight(whole), weight(recording.of("cpu", &["leaf"])), 0.25);
    }
    lab.run("rm profile.dawdle");
    let said = lab.attempt(&as_nobody(&format!("./dawdle record {command}"))).stderr;
    for text in [said, lab.run("dawdle report")].map(|text| Vec::from_iter(text.split_whitespace()).join(" ")) {
        assert!(text.contains("raised changed its user") && text.contains("its children are missing"), "{text}");
    }
    assert_eq!(lab.read().stats["lost"]["privileged_programs"], 1);
}
