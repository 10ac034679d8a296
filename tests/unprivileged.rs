//! The perf engine, as a user without privileges gets it.

use crate::harness::{DAWDLE, Event, Lab, MS, NOBODY, Recording, assert_near, calls, weight};

/// With a copy of dawdle that any user may run.
fn lab(source: &str, flags: &str) -> Option<Lab> {
    let lab = Lab::for_users(&["gcc", "setpriv"])?;
    lab.run(&format!("cp {DAWDLE} ."));
    if source == "requests.c" {
        lab.build_with_library(source, flags)
    } else {
        lab.build(source, flags)
    }
    Some(lab)
}

pub fn as_nobody(line: &str) -> String {
    format!("setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups {line}")
}

/// A user's recorder cannot raise its own priority, so it is started with one: other work must not keep it from its CPU.
fn record(lab: &Lab, arguments: &str) -> Recording {
    let stdout = lab.run(&format!("nice -n -20 {}", as_nobody(&format!("./dawdle record {arguments}"))));
    let recording = Recording { stdout, ..lab.read() };
    assert_eq!(recording.stats["engine"], "perf");
    recording
}

#[test]
fn stacks_are_whole_and_it_says_what_root_would_add() {
    let Some(lab) = lab("shapes.c", "") else { return };
    for shape in ["plain", "realigned", "signals"] {
        let recording = record(&lab, &format!("-- ./shapes {shape}"));
        let samples = recording.of("cpu", &["leaf"]);
        // A handler's other stack is beyond any copy.
        let is_right = |sample: &&Event| {
            sample.end == "root" && calls(&sample.stack, &["main"]) || sample.end == "copy_ended" && shape == "signals"
        };
        assert!(samples.len() >= 40 && samples.iter().all(is_right), "{shape}: {:?}", samples.first());
    }
    let said = lab.attempt(&as_nobody("./dawdle record -- true")).stderr;
    assert_eq!(said.lines().filter(|line| line.contains("perf engine") && line.contains("sudo would add")).count(), 1);
    assert!(lab.run("dawdle report").replace('\n', " ").contains("sudo dawdle record"));
}

#[test]
fn time_in_the_kernel_keeps_its_weight() {
    let Some(lab) = lab("calls.c", "") else { return };
    let recording = record(&lab, "-- ./calls mixed");
    let samples = recording.of("cpu", &[]);
    let unseen: Vec<_> =
        samples.iter().copied().filter(|sample| sample.kernel_stack == ["[kernel, not sampled]"]).collect();
    assert!(unseen.iter().all(|sample| sample.end == "not_sampled" && sample.rest["level"] == "kernel"));
    assert_near("the kernel", weight(unseen), recording.truth("cpu") - 400 * MS, 0.15);
    assert_near("all", weight(samples), recording.truth("cpu"), 0.1);
    assert!(
        ["", "--by function"]
            .iter()
            .all(|by| lab.run(&format!("dawdle report {by}")).contains("[kernel, not sampled]"))
    );
    record(&lab, "--cpu-only -- true");
    assert!(lab.run("dawdle stats").contains("time in the kernel is not counted"));
}

#[test]
fn sleeps_have_their_stacks_with_and_without_frame_pointers() {
    for (flags, unwind) in [("", "auto"), ("-fno-omit-frame-pointer", "auto"), ("-fno-omit-frame-pointer", "fp")] {
        let Some(lab) = lab("waits.c", flags) else { return };
        let recording = record(&lab, &format!("--unwind {unwind} -- ./waits sleeps"));
        let sleeps = recording.sleeps(&["main", "sleeps", "doze"]);
        assert_eq!(sleeps.len(), 10, "{flags} {unwind}: {:?}", recording.of("wait", &[]));
        assert!(sleeps.iter().all(|sleep| sleep.weight_ns >= 40 * MS), "{sleeps:?}");
        // The scheduler gives only a total of the time queued, which neighbouring waits share.
        let queued_ns: u64 = sleeps.iter().filter_map(|sleep| sleep.rest["queued_ns"].as_u64()).sum();
        assert!(weight(sleeps.iter().copied()) - queued_ns > 360 * MS, "{sleeps:?}");
        assert!(unwind == "fp" || sleeps.iter().all(|sleep| sleep.end == "root"));
        assert_near("waits", weight(recording.of("wait", &[])), recording.truth("to") - recording.truth("from"), 0.1);
    }
}

#[test]
fn short_waits_and_preemptions_add_up() {
    let Some(lab) = lab("waits.c", "") else { return };
    for mode in ["pingpong", "crowded"] {
        let recording = record(&lab, &format!("-- ./waits {mode}"));
        let players = || recording.events.iter().filter(|event| event.thread == "player");
        assert_near(mode, weight(players()), recording.truth("wall"), 0.15);
        assert!(mode != "crowded" || players().any(|event| event.rest["state"] == "preempted"));
    }
}

#[test]
fn a_deadlock_shows_in_a_process_that_was_running_before() {
    let Some(lab) = lab("waits.c", "") else { return };
    let target = lab.start(&as_nobody("./waits deadlock"));
    let recording = record(&lab, &format!("-p {} -d 0.5", target.pid()));
    let stuck = recording.sleeps(&["deadlock", "take_both"]);
    assert!(stuck.len() == 2 && stuck.iter().all(|wait| wait.rest["open"] == true && wait.weight_ns >= 400 * MS));
    let idle = lab.run("dawdle export --format folded --idle only");
    assert!(idle.contains("event_loop") && !idle.contains("take_both"), "{idle}");
}

#[test]
fn a_request_is_explained_and_nobody_is_blamed() {
    let Some(lab) = lab("requests.c", "") else { return };
    let recording = record(&lab, "-- ./requests convoy");
    assert!(recording.of("cpu", &["rebuild"]).iter().all(|sample| sample.rest["activity"] == "1"));
    let part = &lab.explained("--activity 2")[0]["parts"][0];
    assert!(part["kind"] == "wait" && part["stack"].to_string().contains("acquire"), "{part}");
    assert!(part["ns"].as_u64() > Some(300 * MS) && part["cause"]["tid"].is_null(), "{part}");
    assert!(!(lab.run("dawdle explain") + &lab.run("dawdle report")).contains("too soon"));
}

#[test]
fn the_journal_of_a_running_process_is_found() {
    let Some(lab) = lab("requests.c", "") else { return };
    lab.run("mkfifo -m 666 go");
    let target = lab.start(&as_nobody("./requests late"));
    let (recorder, _) =
        lab.greeted_by(&as_nobody(&format!("sh -c './dawdle record --engine perf -p {} 2>&1; :'", target.pid())));
    lab.run("echo > go");
    crate::harness::eventually("the recording has ended", || {
        lab.attempt("dawdle stats --json").stdout.contains("\"complete\": true")
    });
    drop(recorder);
    assert!(lab.read().of("cpu", &[]).iter().filter(|sample| sample.rest["activity"] == "42").count() > 100);
    assert_eq!(lab.json("dawdle requests --json")["groups"][0]["count"], 750);
}

#[test]
fn a_parent_that_does_little_between_children_is_sampled() {
    let Some(lab) = lab("calls.c", "") else { return };
    let recording = record(&lab, "-- ./calls forks");
    assert_near("the parent", weight(recording.of("cpu", &["between_children"])), recording.truth("own"), 0.25);
}

#[test]
fn what_a_stopped_recorder_misses_is_counted_and_not_put_down_to_the_kernel() {
    let Some(lab) = lab("shapes.c", "") else { return };
    let recording =
        record(&lab, "-- sh -c 'kill -STOP $PPID; ./shapes plain; ./shapes plain; kill -CONT $PPID; ./shapes plain'");
    assert!(recording.stats["lost"]["ring_full"].as_u64() > Some(50), "{}", recording.stats);
    let at = |level: &str| recording.of("cpu", &[]).iter().filter(|sample| sample.rest["level"] == level).count();
    assert!(at("unknown") > 50 && at("kernel") < at("unknown"), "{} and {}", at("unknown"), at("kernel"));
}

#[test]
fn lost_switches_are_counted_and_make_up_no_time() {
    let Some(lab) = lab("waits.c", "") else { return };
    let recording = record(&lab, "-- ./waits gap");
    assert!(recording.stats["lost"]["side_band"].as_u64() > Some(0), "{}", recording.stats);
    let others = || recording.events.iter().filter(|event| event.thread != "player");
    assert!(weight(others().filter(|event| event.kind == "cpu" || event.rest["state"] == "preempted")) < 900 * MS);
    // The two that began in the gap are found asleep after it.
    assert!(others().filter(|event| event.rest["state"] == "sleep" && event.weight_ns > 300 * MS).count() >= 2);
}

#[test]
fn a_dead_process_does_not_wait() {
    let Some(lab) = lab("waits.c", "") else { return };
    let inside = "dawdle record --engine perf -a -d 1.5 2> said & until grep -qs recording said; do sleep 0.05; done; \
                  sleep 0.95; ./waits zombie; wait";
    lab.run(&format!("unshare --pid --fork --mount-proc sh -c '{inside}'"));
    let recording = lab.read();
    let mut long =
        recording.of("wait", &[]).into_iter().filter(|wait| wait.thread == "waits" && wait.weight_ns > 200 * MS);
    assert!(long.all(|wait| wait.rest["state"] != "blocked"));
}

#[test]
fn what_needs_root_says_so() {
    let Some(lab) = lab("shapes.c", "") else { return };
    let roots = lab.start("./shapes endless");
    for (arguments, words) in [
        (format!("-p {}", roots.pid()), "another user's"),
        ("-a".into(), "everything needs root"),
        ("--engine bpf -- true".into(), "the bpf engine needs root"),
        ("--defer always -- true".into(), "--defer always without --unwind fp needs root"),
        ("--engine perf --activity-variable x -- true".into(), "--activity-variable needs the bpf engine"),
    ] {
        let done = lab.attempt(&as_nobody(&format!("./dawdle record {arguments}")));
        assert!(done.status == Some(125) && done.stderr.contains(words), "{arguments}: {}", done.stderr);
    }
}

#[test]
fn little_locked_memory_shortens_the_copies() {
    let Some(lab) = lab("shapes.c", "") else { return };
    // A user of its own, since the allowance is shared by all of a user's rings.
    let done = lab
        .attempt("ulimit -l 0; setpriv --reuid 54321 --regid 54321 --clear-groups ./dawdle record -- ./shapes plain");
    assert!(done.status == Some(0) && done.stderr.contains("ulimit -l"), "{}", done.stderr);
    assert!(lab.read().of("cpu", &["main", "plain", "leaf"]).len() >= 20);
}
