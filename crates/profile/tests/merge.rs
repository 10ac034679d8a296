//! Profiles laid end to end.

use std::ops::Range;

use dawdle_profile::*;

const S: u64 = 1_000_000_000;
const BOOT: u64 = 1_700_000_000 * S;

/// Of the seconds `during` after a boot, with one thread that waits throughout in `function`, and a request done in each.
fn made(boot: u64, during: Range<u64>, function: &str) -> Profile {
    let (start_ns, end_ns) = (during.start * S, during.end * S);
    let mut writer =
        Writer::new(Vec::new(), &Info { start_ns, started_unix_ns: boot + start_ns, ..Info::default() }).unwrap();
    let (name, module) = (writer.string(function), writer.module(ModuleKind::Jit, "[jit]", &[]));
    let (frame, thread) =
        (writer.frame(module, 16, None), writer.thread(Thread { pid: 7, tid: 7, ..Thread::default() }));
    writer.names(
        frame,
        Language::Native,
        &[Name { function: name, file: StringId::default(), line: 0, ..Name::default() }],
    );
    let stack = UserStack { frames: writer.stack(StackId::EMPTY, frame), ..UserStack::empty(End::Root) };
    let wait = Wait {
        state: State::Sleep,
        duration_ns: 1,
        queued_ns: Some(0),
        open: true,
        waker: None,
        queued_behind: None,
        ..Wait::default()
    };
    let (kernel_stack, activity, labels) = Default::default();
    let kind = Kind::Wait(wait);
    writer.wait_opened(&Event {
        thread,
        time_ns: start_ns,
        weight_ns: 1,
        stack,
        kernel_stack,
        cpu: None,
        activity,
        labels,
        kind,
    });
    let (mut latencies, mut counters) = (Latencies::default(), Counters::default());
    let request = |activity, start_ns, latency_ns, outcome| Request {
        id: RequestId(activity),
        pid: 7,
        activity,
        name,
        start_ns,
        latency_ns,
        outcome,
        weight: 1,
        ..Request::default()
    };
    for second in during {
        writer.request(&request(second, second * S + 100, 100, Outcome::Done));
        latencies.add(100);
    }
    writer.request(&request(0, S, end_ns - S, Outcome::Open));
    writer.latencies(name, &latencies);
    [counter::UNWINDS, counter::KERNEL_BYTES, "lost.ring_full"].into_iter().for_each(|name| counters.set(name, 10));
    writer.checkpoint(end_ns, &counters);
    Profile::parse(&writer.finish().unwrap()).unwrap()
}

/// With the seconds that are in no profile.
fn merged(wanted: Range<u64>, profiles: &[Profile]) -> (Profile, u64) {
    let mut merger = Merger::new(wanted);
    profiles.iter().for_each(|profile| merger.add(profile));
    let uncovered = merger.uncovered_ns() / S;
    (merger.finish().unwrap(), uncovered)
}

/// Each as its seconds from the start, and its function.
fn waits(profile: &Profile) -> Vec<(Range<u64>, &str)> {
    let describe = |event: Event| {
        let (from, frame) = (event.time_ns - profile.info.start_ns, profile.stack(event.stack.frames).next().unwrap());
        (from / S..(from + event.weight_ns) / S, profile.string(profile.frame(frame).names[0].function))
    };
    profile.events.iter().map(describe).collect()
}

fn requests(profile: &Profile) -> (usize, u64) {
    (profile.requests.len(), profile.latencies.values().map(Latencies::count).sum())
}

#[test]
fn what_was_split_is_joined_even_if_the_wall_clock_was_set() {
    let parts = [made(BOOT, 10..20, "a"), made(BOOT + 3600 * S, 20..30, "a"), made(BOOT + 3600 * S, 30..40, "a")];
    let (all, uncovered) = merged(0..u64::MAX, &parts);
    assert_eq!((waits(&all), requests(&all), uncovered, all.stack_count()), (vec![(0..30, "a")], (31, 30), 0, 2));
    assert_eq!([counter::UNWINDS, counter::KERNEL_BYTES].map(|name| all.counters.get(name)), [30, 10]);
}

#[test]
fn another_boot_follows_by_the_wall_clock_and_keeps_its_own_names() {
    let (all, uncovered) = merged(0..u64::MAX, &[made(BOOT, 100..110, "a"), made(BOOT + 200 * S, 5..10, "b")]);
    assert_eq!((waits(&all), uncovered, all.duration_ns()), (vec![(0..10, "a"), (105..110, "b")], 95, 110 * S));
    assert_eq!(all.requests.in_order().last().map(|request| request.start_ns - all.info.start_ns), Some(109 * S + 100));
}

#[test]
fn a_stuck_request_stays_when_the_last_file_has_none_yet() {
    let mut last = made(BOOT, 20..22, "a");
    last.requests = Requests::default();
    let (all, _) = merged(0..u64::MAX, &[made(BOOT, 10..20, "a"), last]);
    assert_eq!(all.requests.in_order().into_iter().filter(|request| request.outcome == Outcome::Open).count(), 1);
}

#[test]
fn a_range_or_an_overlap_leaves_each_moment_once() {
    let parts = [made(BOOT, 10..20, "a"), made(BOOT, 15..25, "a")];
    let (all, _) = merged(0..u64::MAX, &parts);
    assert_eq!((waits(&all), requests(&all)), (vec![(0..15, "a")], (16, 15)));

    let (part, _) = merged(BOOT + 12 * S..BOOT + 17 * S, &parts[..1]);
    assert_eq!((waits(&part), requests(&part), part.info.started_unix_ns), (vec![(0..5, "a")], (6, 5), BOOT + 12 * S));
    assert_eq!([counter::UNWINDS, "lost.ring_full"].map(|name| part.counters.get(name)), [5, 10]);
    assert!(part.latencies.values().all(|latencies| latencies.is_estimate));
}
