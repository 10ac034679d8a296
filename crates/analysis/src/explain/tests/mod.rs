//! Blame on made-up timelines: single cases here, and thousands of random ones in `simulation`.

mod simulation;

use dawdle_profile::{RequestSource, Socket, SubjectKind, Wake};

use crate::{
    Choice, Explanation, Filter, Part, PartKind, View, diagnose, explain,
    made_up::{By, Timeline, futex, on},
    roll_up,
    words::story,
};

const MS: u64 = 1000;
const LOCK: &str = "main > serve > mutex_lock";
const POLL: &str = "main > run > epoll_wait";

fn explained(view: &View, activity: u64) -> Explanation {
    explain(view, Choice::Activity(activity), 1).0.remove(0)
}

fn largest(timeline: Timeline, activity: u64) -> Part {
    explained(&timeline.view(), activity).parts.remove(0)
}

#[test]
fn a_holder_is_blamed_only_from_the_release_before_it() {
    let mut timeline = Timeline::new(1);
    timeline.begin(1, "victim", 0);
    timeline.wait(1, 1, 0..100 * MS, LOCK, futex(1), By::Thread(3, 0));
    // Thread 2 holds the lock and wakes thread 4, which loses it to thread 3.
    timeline.run(2, 0, 0..70 * MS, "main > serve > rebuild");
    timeline.wait(4, 0, 0..70 * MS, LOCK, futex(1), By::Thread(2, 0));
    timeline.run(3, 0, 0..70 * MS, "main > serve > outside");
    timeline.run(3, 0, 70 * MS..100 * MS, "main > serve > inside");
    let cause = largest(timeline, 1).cause.unwrap();
    assert_eq!((cause.tid, cause.site.stack.last().unwrap().as_str()), (Some(2), "rebuild"));
    assert!((68..=70).contains(&(cause.ns / 1_000_000)), "{cause:?}");
}

#[test]
fn a_job_waits_for_the_one_before_it_however_long_the_worker_takes_between_them() {
    const JOIN: &str = "main > serve > future_get > cond_wait";
    let mut timeline = Timeline::new(1);
    timeline.begin(1, "victim", 10 * MS);
    timeline.wait(1, 1, 10 * MS..100 * MS, JOIN, futex(1), By::Thread(3, 0));
    timeline.wait(2, 0, 0..95 * MS, JOIN, futex(2), By::Thread(3, 0));
    timeline.run(3, 0, 0..95 * MS, "main > work > slow_job");
    timeline.run(3, 0, 95 * MS..100 * MS, "main > work > quick_job");
    assert_eq!(largest(timeline, 1).cause.unwrap().site.stack.last().unwrap(), "slow_job");
}

#[test]
fn throttling_is_the_quotas_doing_whoever_had_the_cpu() {
    let mut timeline = Timeline::new(1);
    timeline.begin(1, "victim", 0);
    timeline.queue(1, 1, 0..90 * MS, (2, 90 * MS), 86 * MS);
    timeline.run(2, 0, 0..90 * MS, "main > neighbour");
    let parts = explained(&timeline.view(), 1).parts;
    let causes = Vec::from_iter(parts.iter().map(|part| (part.ns / 1_000_000, part.cause.as_ref().unwrap().kind)));
    assert_eq!(causes, [(86, "quota"), (4, "thread")]);
}

#[test]
fn a_thread_that_had_the_cpu_for_a_moment_is_no_cause() {
    let mut timeline = Timeline::new(1);
    timeline.begin(1, "victim", 0);
    timeline.queue(1, 1, 0..90 * MS, (2, 50), 0);
    let request = explained(&timeline.view(), 1);
    assert!(request.parts[0].cause.is_none() && request.unexplained_ns == 90_000_000, "{request:?}");
}

#[test]
fn a_loops_time_is_split_where_the_answer_arrived() {
    let mut timeline = Timeline::new(1);
    timeline.begin(1, "victim", 0).source = RequestSource::Socket;
    timeline.run(1, 1, 0..MS, "main > run > proxy");
    timeline.call(1, "GET /slow", MS..60 * MS, None);
    timeline.begin(2, "hog", MS);
    timeline.run(1, 2, MS..100 * MS, "main > run > render");
    timeline.run(1, 1, 100 * MS..101 * MS, "main > run > proxy");
    let parts = explained(&timeline.view(), 1).parts;
    assert!(
        parts[0].ns == 59_000_000 && parts[0].cause.is_none() && parts[0].call.as_ref().unwrap().name == "GET /slow"
    );
    assert!(
        parts[1].ns == 40_000_000
            && parts[1].is_ready
            && parts[1].cause.as_ref().unwrap().name.as_deref() == Some("hog")
    );
}

#[test]
fn a_task_is_ready_only_until_its_loop_sleeps() {
    let mut timeline = Timeline::new(1);
    timeline.begin(1, "victim", 0).source = RequestSource::Socket;
    timeline.run(1, 1, 0..MS, "main > run > accept");
    timeline.begin(2, "hog", MS);
    timeline.run(1, 2, MS..100 * MS, "main > run > render");
    timeline.park(1, 10 * MS..90 * MS, "serve", true);
    timeline.wait(1, 0, 100 * MS..103 * MS, POLL, on(SubjectKind::Events), By::Timer);
    timeline.run(1, 1, 103 * MS..104 * MS, "main > run > answer");
    let part = largest(timeline, 1);
    assert_eq!((part.ns, part.cause.unwrap().name.as_deref()), (99_000_000, Some("hog")));
}

#[test]
fn a_repeated_call_is_told_however_many_larger_parts_there_are() {
    let mut timeline = Timeline::new(1);
    timeline.begin(1, "page", 0);
    timeline.wait(1, 1, 0..100 * MS, "main > ask > recv", on(SubjectKind::Server), By::Thread(2, 2));
    timeline.call(1, "GET /orders", 0..100 * MS, Some(2));
    timeline.begin(2, "GET /orders", 0);
    (0..3).for_each(|at| timeline.run(2, 2, at * 30 * MS..(at + 1) * 30 * MS, &format!("main > step_{at}")));
    for during in (90..100).map(|at| at * MS..(at + 1) * MS) {
        timeline.wait(2, 2, during.clone(), "main > query > recv", on(SubjectKind::Server), By::Thread(3, 0));
        timeline.call(2, "SELECT", during, None);
    }
    let told = story::in_a_sentence(&largest(timeline, 1));
    assert!(told.contains("10 × SELECT"), "{told}");
}

#[test]
fn a_parked_future_leads_to_its_waker_and_not_to_its_thread() {
    let mut timeline = Timeline::new(1);
    timeline.begin(1, "victim", 0).wakes.push(Wake {
        stack: Default::default(),
        tid: 2,
        time_ns: 80_000_000,
        activity: Default::default(),
    });
    timeline.run(1, 1, 0..MS, "main > poll");
    timeline.run(1, 0, MS..80 * MS, "main > bystander");
    timeline.run(2, 0, 0..80 * MS, "main > fetch");
    timeline.run(1, 1, 80 * MS..81 * MS, "main > poll");
    assert_eq!(largest(timeline, 1).cause.unwrap().site.stack, ["main", "fetch"]);
}

#[test]
fn a_wait_for_an_answer_is_never_idle_and_one_for_work_is() {
    let mut timeline = Timeline::new(1);
    timeline.wait(1, 0, 0..50 * MS, POLL, on(SubjectKind::Answer), By::Thread(9, 0));
    timeline.wait(1, 0, 50 * MS..70 * MS, POLL, on(SubjectKind::Events), By::Thread(9, 0));
    timeline.wait(2, 0, 0..30 * MS, "main > a > b > c > d > take", futex(1), By::Thread(1, 0));
    timeline.begin(1, "job", 30 * MS);
    timeline.run(2, 1, 30 * MS..90 * MS, "main > a > job");
    let view = timeline.view();
    assert_eq!(Vec::from_iter(view.profile.events.waits().map(|wait| view.is_idle(&wait))), [false, true, true]);
}

#[test]
fn a_callbacks_brief_wait_does_not_hide_what_kept_the_loop_busy_before() {
    let mut timeline = Timeline::new(1);
    timeline.begin(2, "hog", 0);
    timeline.run(1, 2, 0..100 * MS, "main > uv_run > render");
    timeline.wait(1, 0, 100 * MS..102 * MS, "main > uv_run > timer > cond_wait", futex(1), By::Thread(3, 0));
    timeline.begin(1, "victim", 0).socket = Some(Socket { tid: 1, ns: 102_000_000 });
    timeline.run(1, 1, 102 * MS..103 * MS, "main > uv_run > serve");
    assert_eq!(largest(timeline, 1).cause.unwrap().name.as_deref(), Some("hog"));
}

#[test]
fn small_parts_are_added_up_under_their_caller() {
    let mut timeline = Timeline::new(1);
    timeline.begin(1, "query", 0);
    (0..50).for_each(|at| timeline.run(1, 1, at * MS..(at + 1) * MS, &format!("main > join > step_{at}")));
    timeline.run(1, 1, 50 * MS..90 * MS, "main > sort");
    let parts = roll_up(&explained(&timeline.view(), 1).parts);
    let sums = Vec::from_iter(parts.iter().map(|part| (part.ns / 1_000_000, part.site.focus.join(" > "))));
    assert_eq!(sums, [(50, "main > join".into()), (40, "main > sort".into())]);
}

#[test]
fn a_holder_is_told_in_however_many_places_it_lost_its_cpu() {
    let mut timeline = Timeline::new(1);
    timeline.begin(1, "victim", 0);
    timeline.wait(1, 1, 0..200 * MS, LOCK, futex(1), By::Thread(2, 0));
    for step in 0..20 {
        let (at, stack) = (step * 10 * MS, format!("main > script > step_{step}"));
        timeline.preempt(2, 0, at..at + 6 * MS, &stack);
        timeline.run(2, 0, at + 6 * MS..at + 10 * MS, &stack);
    }
    let cause = largest(timeline, 1).cause.unwrap();
    assert_eq!((cause.doing, cause.ns / 1_000_000), (Some(PartKind::Queued), 120));
}

#[test]
fn a_call_is_followed_into_work_that_is_spread_over_many_functions() {
    let mut timeline = Timeline::new(1);
    timeline.begin(1, "page", 0);
    timeline.wait(1, 1, 0..100 * MS, "main > ask > recv", on(SubjectKind::Server), By::Thread(2, 2));
    timeline.call(1, "EVAL", 0..100 * MS, Some(2));
    timeline.begin(2, "EVAL", 0);
    (0..10).for_each(|at| timeline.run(2, 2, at * 10 * MS..(at + 1) * 10 * MS, &format!("main > script > step_{at}")));
    let told = story::in_a_sentence(&largest(timeline, 1));
    assert!(told.contains("which was running in main > script and what it calls"), "{told}");
}

#[test]
fn a_loop_that_does_not_turn_is_a_stall_and_a_busy_one_is_not() {
    let mut timeline = Timeline::new(1);
    let mut at = 0;
    for round in 0..40 {
        let (until, stack) =
            if round == 20 { (at + 250 * MS, "main > run > render") } else { (at + 2 * MS, "main > run > serve") };
        timeline.run(1, 0, at..until, stack);
        timeline.wait(1, 0, until..until + MS, POLL, on(SubjectKind::Events), By::Timer);
        at = until + MS;
    }
    // Its waits are so short that some 70 ms pass between two that are kept.
    for at in (0..10_000 * MS).step_by(MS as usize) {
        timeline.run(2, 0, at..at + MS - 15, "main > run > serve");
        timeline.wait(2, 0, at + MS - 15..at + MS, POLL, on(SubjectKind::Events), By::Timer);
    }
    let stalls = diagnose(&timeline.view(), &Filter::default()).stalls;
    let found = Vec::from_iter(
        stalls.iter().map(|it| (it.kind, it.ns / 1_000_000, it.part.kind, it.part.site.focus.last().unwrap().as_str())),
    );
    assert_eq!(found, [("loop", 250, PartKind::Cpu, "render")]);
}

#[test]
fn a_thread_that_selects_is_a_loop_if_it_interleaves_requests() {
    for (at_once, expected) in [(1, vec![]), (2, vec![("loop", 250)])] {
        let (mut timeline, mut at) = (Timeline::new(1), 0);
        for round in 0..40 {
            let activity = 1 + round / (2 * at_once) * at_once + round % at_once;
            if round % (2 * at_once) < at_once {
                timeline.begin(activity, "page", at);
            }
            let until = at + if round == 20 { 250 * MS } else { 2 * MS };
            timeline.run(1, activity, at..until, "main > run > render");
            timeline.wait(1, 0, until..until + MS, "main > run > select", on(SubjectKind::Events), By::Timer);
            at = until + MS;
        }
        let stalls = diagnose(&timeline.view(), &Filter::default()).stalls;
        assert_eq!(Vec::from_iter(stalls.iter().map(|it| (it.kind, it.ns / 1_000_000))), expected);
    }
}
