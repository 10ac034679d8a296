//! `--max-overhead`: fewer events, and the same totals. The programs measure their own truth.

use std::sync::Mutex;

use crate::harness::{Event, Lab, MS, Recording, assert_near, weight};

/// Two ping-pongs may pin themselves to the same CPU, and then neither is as busy as its test needs.
static PING_PONG: Mutex<()> = Mutex::new(());

fn lab() -> Option<Lab> {
    Lab::new(&["gcc"]).inspect(|lab| lab.build("governed.c", ""))
}

fn governed(recording: &Recording, word: &str) -> u64 {
    recording.stats["governor"][word].as_u64().unwrap()
}

#[test]
fn fewer_samples_weigh_as_much() {
    let Some(lab) = lab() else { return };
    let recording = lab.record("-F 20000 --max-overhead 2 -- ./governed spin");
    assert_near("running", recording.weight_on("worker", "cpu"), recording.truth("cpu"), 0.15);
    let unthinned = recording.truth("cpu") / 50_000;
    assert!(
        (recording.of("cpu", &[]).len() as u64) < unthinned / 2 && governed(&recording, "longest_period_ns") > 50_000
    );
    assert!(lab.run("dawdle report").contains("to stay within --max-overhead"));
}

#[test]
fn hooks_that_cost_too_much_run_in_slots_that_stand_for_the_rest() {
    let Some(lab) = lab() else { return };
    let _turn = PING_PONG.lock();
    let recording = lab.record("--max-overhead 2 -- nice -n -10 ./governed switch");
    assert!(governed(&recording, "skipped_ns") > 500 * MS, "{}", recording.stats);
    // One long wait, in pieces. Only the last slot can be wrong: it may stand for time after the end, or not have come.
    let joins = recording.of("wait", &["main", "await_workers"]);
    let (joined_ns, lived_ns) = (weight(joins.iter().copied()), recording.truth("wall") / 2);
    let longest_cycle_ns = joins.iter().map(|wait| wait.weight_ns).max().unwrap();
    assert!(joined_ns.abs_diff(lived_ns) < longest_cycle_ns + lived_ns / 20, "{joined_ns} of {lived_ns}: {joins:?}");
    // The workers' waits were in the same slots. How much they ran there depends on what else wanted their CPU.
    let marks = recording.stdout.lines().filter_map(|line| {
        let (time, cpu) = line.split_once(' ')?;
        Some((time.parse::<u64>().ok()?, cpu.parse::<u64>().ok()?))
    });
    let marks = Vec::from_iter(marks);
    let used_by = |time: u64| {
        let after = marks.partition_point(|mark| mark.0 <= time).clamp(1, marks.len() - 1);
        let ((from, before), (to, later)) = (marks[after - 1], marks[after]);
        before + (later - before) * (time.clamp(from, to) - from) / (to - from)
    };
    let waited_in = |slot: &&Event| {
        let slot_ns = slot.number("duration_ns");
        (2 * slot_ns - (used_by(slot.time_ns + slot_ns) - used_by(slot.time_ns))) * (slot.weight_ns / slot_ns)
    };
    assert_near("waits", recording.weight_on("worker", "wait"), joins.iter().map(waited_in).sum(), 0.15);
    assert!(joins.len() >= 3 && joins.iter().all(|wait| wait.end == "root" && wait.rest["open"] == false), "{joins:?}");
    assert!(lab.run("dawdle stats").contains("waits were recorded in slots"));
}

#[test]
fn a_generous_budget_changes_nothing() {
    let Some(lab) = Lab::new(&[]) else { return };
    let recording = lab.record("--max-overhead 100% -F 99 -- sleep 0.5");
    assert_eq!(governed(&recording, "skipped_ns"), 0);
    assert!(
        recording
            .sleeps(&[])
            .iter()
            .any(|wait| wait.weight_ns >= 500 * MS && wait.weight_ns == wait.number("duration_ns"))
    );
}

#[test]
fn a_budget_that_cannot_be_kept_is_refused() {
    let Some(lab) = Lab::without_root(&[]) else { return };
    for (flags, cause) in [
        ("0", "from 0.1 to 100"),
        ("1,5", "from 0.1 to 100"),
        ("NaN", "from 0.1 to 100"),
        ("2 --engine perf", "needs the bpf engine"),
        ("2 --defer always", "Leave one of them out"),
    ] {
        let done = lab.attempt(&format!("dawdle record --max-overhead {flags} -- true"));
        assert!(done.status != Some(0) && done.stderr.contains(cause), "{flags}: {}", done.stderr);
    }
}

#[test]
fn a_long_run_of_short_waits_is_thinned_and_keeps_its_total() {
    let Some(lab) = lab() else { return };
    let _turn = PING_PONG.lock();
    let recording = lab.record("-F 10000 -- nice -n -10 ./governed switch");
    let waits = recording.of("wait", &[]);
    assert!(waits.iter().any(|wait| wait.weight_ns >= 200_000 && wait.rest["duration_ns"].as_u64() < Some(100_000)));
    assert_near("waits", recording.weight_on("worker", "wait"), recording.truth("wall") - recording.truth("cpu"), 0.1);
}

#[test]
fn sockets_that_cost_too_much_are_read_in_turns_and_give_no_count() {
    let Some(lab) = Lab::new(&["redis-server", "redis-benchmark"]) else { return };
    let server = lab.spawn("redis-server --port 0 --unixsocket socket --save ''");
    crate::harness::eventually("Redis listens", || lab.path("socket").exists());
    let _load = lab.spawn("redis-benchmark -s socket -t get -l -q");
    lab.record(&format!("--max-overhead 2 -p {} -d 5", server.pid()));
    let requests = lab.json("dawdle requests --json");
    let group = &requests["groups"][0];
    assert!(group["name"] == "GET" && group["count"].is_null() && group["seen"].as_u64() > Some(1000), "{requests}");
    // No request is paired with an answer from after a pause.
    assert!(
        requests["slowest"].as_array().unwrap().iter().all(|it| it["outcome"] == "done" || it["outcome"] == "open"),
        "{requests}"
    );
    assert!(lab.run("dawdle requests").contains("sockets were not read for"));
}

#[test]
fn without_a_budget_the_periods_are_watched_only_where_the_ticks_are_many() {
    let Some(lab) = Lab::new(&[]) else { return };
    let cpus = std::thread::available_parallelism().unwrap().get();
    for (ticks_a_second, is_watched) in [(2000, false), (46_000, true)] {
        let stats = lab.record(&format!("-F {} -- sleep 0.3", ticks_a_second / cpus)).stats;
        assert_eq!(stats["governor"]["longest_period_ns"].as_u64().is_some_and(|ns| ns > 0), is_watched, "{stats}");
    }
}

#[test]
fn the_parsing_of_pipelined_requests_counts_towards_the_budget() {
    let Some(lab) = Lab::new(&["redis-server", "redis-benchmark", "redis-cli"]) else { return };
    let server = lab.spawn("redis-server --port 0 --unixsocket socket --save '' --logfile log");
    crate::harness::eventually("Redis answers", || lab.attempt("redis-cli -s socket ping").stdout.contains("PONG"));
    // The kernel sees few reads, and each has hundreds of requests.
    let recorder = lab.attach(&format!("--max-overhead 20 -p {}", server.pid()));
    lab.run("redis-benchmark -s socket -c 1 -P 400 -n 2000000 -t get -q");
    recorder.interrupt();
    let groups = lab.json("dawdle requests --json")["groups"].take();
    assert!(groups[0]["count"].is_null() && groups[0]["seen"].as_u64() > Some(0), "{groups}");
}
