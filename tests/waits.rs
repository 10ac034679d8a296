//! Waits: how long, in what state, and who ended them. The programs measure their own truth.

use rustix::process::Signal;

use crate::harness::{Lab, MS, Recording, assert_near, calls, eventually, weight};

fn lab() -> Option<Lab> {
    Lab::new(&["gcc"]).inspect(|lab| lab.build("waits.c", ""))
}

#[test]
fn long_sleeps_are_exact_and_ended_by_a_timer() {
    let Some(lab) = lab() else { return };
    let recording = lab.record("-- ./waits sleeps");
    let sleeps = recording.sleeps(&["main", "sleeps", "doze"]);
    assert_eq!(sleeps.len(), 10);
    for sleep in sleeps {
        let duration = sleep.number("duration_ns");
        assert!(
            sleep.weight_ns == duration && duration > 30 * MS && sleep.number("queued_ns") < duration - 30 * MS,
            "{sleep:?}"
        );
        assert!(recording.truth("from") < sleep.time_ns && sleep.time_ns + duration < recording.truth("to"));
        assert!(
            sleep.rest["waker"]["kind"] == "timer"
                && sleep.rest["waker"]["tid"].is_null()
                && sleep.rest["open"] == false
        );
        assert!(sleep.end == "root" && sleep.kernel_stack.last().unwrap().contains("schedule"), "{sleep:?}");
    }
    assert!(lab.record("--cpu-only -- ./waits sleeps").of("wait", &[]).is_empty());
}

/// A kernel may leave out the hook on one switch in a thousand.
#[test]
fn none_of_thousands_of_sleeps_goes_missing() {
    let Some(lab) = lab() else { return };
    let recording = lab.record("-F 5000 -- ./waits naps");
    let blocked = recording.of("wait", &["fidget"]).into_iter().filter(|wait| wait.rest["state"] != "preempted");
    let (found, truth) = (blocked.count() as u64, recording.truth("blockings"));
    // A thread may also block briefly as it starts.
    assert!(found >= truth.min(8000) - 3, "{found} of {truth}: {}", recording.stats);
}

#[test]
fn the_waker_is_the_sender_even_over_loopback() {
    let Some(lab) = lab() else { return };
    for mode in ["socket", "loopback"] {
        let recording = lab.record(&format!("-- ./waits {mode}"));
        let child = recording.truth("child");
        let mut waits = recording.sleeps(&["converse", "listen_to"]);
        waits.retain(|wait| u64::from(wait.pid) != child && wait.weight_ns - wait.number("queued_ns") > 10 * MS);
        let by_child = waits.iter().map(|wait| &wait.rest["waker"]).filter(|waker| {
            let stack: Vec<String> = serde_json::from_value(waker["stack"].clone()).unwrap();
            waker["kind"] == "thread" && waker["tid"] == child && calls(&stack, &["main", "converse", "answer"])
        });
        // A real interrupt may get to a packet first.
        assert!(by_child.count() >= 7, "{waits:?}");
    }
}

#[test]
fn short_waits_are_few_and_add_up() {
    let Some(lab) = lab() else { return };
    let recording = lab.record("-- ./waits pingpong");
    assert!(recording.of("wait", &[]).len() < 20_000);
    assert_near("waits", recording.weight_on("player", "wait"), recording.truth("off_cpu"), 0.2);
    assert_near(
        "all time",
        recording.weight_on("player", "wait") + recording.weight_on("player", "cpu"),
        recording.truth("wall"),
        0.15,
    );
}

#[test]
fn a_preempted_thread_is_queued_and_knows_who_took_its_cpu() {
    let Some(lab) = lab() else { return };
    let recording = lab.record("-- ./waits crowded");
    let mut waits = recording.of("wait", &["crowd"]);
    waits.retain(|wait| wait.rest["state"] == "preempted");
    assert_near("preempted", weight(waits.iter().copied()), recording.truth("off_cpu"), 0.2);
    assert!(
        waits.iter().all(|wait| wait.rest["queued_ns"] == wait.rest["duration_ns"] && wait.rest["waker"].is_null())
    );
    assert!(
        waits
            .iter()
            .any(|wait| wait.rest["queued_behind"]["thread"] == "player"
                && wait.rest["queued_behind"]["tid"] != wait.tid)
    );
}

#[test]
fn a_stopped_process_is_stopped() {
    let Some(lab) = lab() else { return };
    let recording = lab.record("-- ./waits stopped");
    assert!(
        recording
            .of("wait", &["stopped"])
            .iter()
            .any(|wait| wait.rest["state"] == "stopped" && wait.weight_ns > 50 * MS)
    );
}

fn assert_deadlock(recording: &Recording) {
    let duration = recording.stats["duration_ns"].as_u64().unwrap();
    for (function, count, is_idle) in [("take_both", 2, false), ("event_loop", 1, true)] {
        let waits: Vec<_> =
            recording.sleeps(&[function]).into_iter().filter(|wait| wait.rest["open"] == true).collect();
        assert_eq!(waits.len(), count, "{:?}", recording.events);
        assert!(
            waits.iter().all(|wait| wait.end == "root" && wait.rest["idle"] == is_idle && wait.rest["waker"].is_null())
        );
        assert!(waits.iter().all(|wait| wait.weight_ns <= duration && wait.weight_ns > duration / 2));
    }
}

#[test]
fn waits_that_outlast_the_recording_are_open_and_a_deadlock_is_not_idle() {
    let Some(lab) = lab() else { return };
    let target = lab.start("./waits deadlock");
    assert_deadlock(&lab.record(&format!("-p {} -d 1.5", target.pid())));
    let report = lab.run("dawdle report");
    let (blocked, idle) = report.split_once("Blocked").unwrap().1.split_once("Idle").unwrap();
    assert!(blocked.contains("deadlock > take_both > ") && blocked.contains("still waiting at the end"), "{report}");
    assert!(idle.contains("main > event_loop > epoll_"), "{report}");
}

#[test]
fn a_deadlock_shows_in_the_file_of_a_killed_recorder() {
    let Some(lab) = lab() else { return };
    let mut target = lab.start("./waits deadlock");
    let recorder = lab.attach(&format!("-p {}", target.pid()));
    eventually("the file has the waits, with names", || {
        let folded = lab.attempt("dawdle export --format folded").stdout;
        folded.contains("take_both")
            && folded.contains("event_loop")
            && lab.json("dawdle stats --json")["duration_ns"].as_u64() > Some(2000 * MS)
    });
    recorder.signal(Signal::KILL);
    assert_eq!(recorder.finish().0, None);
    assert_deadlock(&lab.read());
    assert!(lab.attempt("dawdle report").stderr.contains("the recorder was killed"));
    assert!(target.0.try_wait().unwrap().is_none());
}
