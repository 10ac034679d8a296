//! Seeded scenes of threads, locks, queues and event loops, in which it is known who held each request up.
//!
//! A party is a request in a function. Every party on the way from a request's part to its root cause must have truly
//! kept the one before it waiting, for some of the time that it is blamed for.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
    ops::Range,
};

use dawdle_profile::{Activity, RequestSource, SubjectKind, Wake};
use fastrand::Rng;

use crate::{
    Choice, Part, Reason, explain,
    made_up::{By, Timeline, futex, on},
};

const SCENES_OF_EACH_KIND: u64 = 1000;

/// Who kept whom waiting: the victim, the culprit, the culprit's function, and when.
#[derive(Default)]
struct Truth(Vec<(u64, u64, &'static str, Range<u64>)>);

impl Truth {
    fn holds(&self, victim: u64, reason: &Reason) -> bool {
        let culprit = reason.activity.as_ref().map_or(0, |id| id.parse().unwrap());
        self.0.iter().any(|(its_victim, its_culprit, function, during)| {
            let is_then = during.start * 1000 <= reason.during.end && reason.during.start <= during.end * 1000;
            let is_there = reason.doing.is_none()
                || reason.site.stack.is_empty()
                || reason.site.stack.iter().any(|name| name == function);
            (*its_victim, *its_culprit) == (victim, culprit) && is_then && is_there
        })
    }
}

/// From 0.1 ms to about 50, evenly in the logarithm.
fn length(random: &mut Rng) -> u64 {
    let least = 100 << random.u32(..8);
    random.u64(least..4 * least)
}

/// Runs or sleeps.
fn spend(timeline: &mut Timeline, sleeps: bool, tid: u32, activity: u64, during: Range<u64>, function: &str) {
    if sleeps {
        timeline.wait(
            tid,
            activity,
            during,
            &format!("main > serve > {function} > sleep"),
            on(SubjectKind::Unknown),
            By::Timer,
        );
    } else {
        timeline.run(tid, activity, during, &format!("main > serve > {function}"));
    }
}

#[derive(Clone, Copy)]
enum Stage {
    Begins,
    Arrives,
    Leaves,
}

/// Threads work outside a mutex, a semaphore or a pool, and then inside it. An arrival may take it ahead of the queue.
fn locks(random: &mut Rng, timeline: &mut Timeline, truth: &mut Truth) {
    let (threads, permits, barges, shares_futex) =
        (random.u32(2..12), [1, 1, 2, 4][random.usize(..4)], random.bool(), random.bool());
    let site = ["main > serve > mutex_lock", "main > serve > sem_wait", "main > serve > pool_get > cond_wait"]
        [random.usize(..3)];
    let (mut due, mut stages) = (
        BinaryHeap::from_iter((1..=threads).map(|tid| Reverse((random.u64(..5000), tid)))),
        vec![(Stage::Begins, 0); 13],
    );
    let (mut free, mut queue, mut holds, mut waits, mut last) =
        (permits, VecDeque::<(u32, u64)>::new(), Vec::new(), Vec::new(), 0);
    while let Some(Reverse((now, tid))) = due.pop() {
        let (stage, activity) = stages[tid as usize];
        let mut enters = None;
        match stage {
            Stage::Begins if last >= 40 => continue,
            Stage::Begins => {
                let until = now + length(random);
                last += 1;
                timeline.begin(last, ["cart", "search"][random.usize(..2)], now);
                spend(timeline, random.bool(), tid, last, now..until, "outside");
                stages[tid as usize] = (Stage::Arrives, last);
                due.push(Reverse((until, tid)));
            }
            Stage::Arrives if free > 0 => (free, enters) = (free - 1, Some(tid)),
            Stage::Arrives => queue.push_back((tid, now)),
            Stage::Leaves => {
                stages[tid as usize].0 = Stage::Begins;
                due.push(Reverse((now + 1, tid)));
                match queue.pop_front() {
                    None => free += 1,
                    Some((next, since)) => {
                        let (its, key) = (stages[next as usize].1, if shares_futex { 1 } else { 1 + next });
                        timeline.wait(next, its, since..now, site, futex(key), By::Thread(tid, activity));
                        waits.push((its, since..now));
                        enters = Some(next);
                        // A request that has worked outside until just now gets there first.
                        let idle = (1..=12).find(|&other| {
                            other > threads
                                && due.iter().all(|it| it.0.1 != other)
                                && queue.iter().all(|it| it.0 != other)
                        });
                        if let Some(barger) =
                            idle.filter(|&other| barges && random.u8(..4) == 0 && stages[other as usize].1 == 0)
                        {
                            let since = now.saturating_sub(8 * length(random));
                            last += 1;
                            timeline.begin(last, "search", since);
                            spend(timeline, random.bool(), barger, last, since..now, "outside");
                            (stages[barger as usize].1, enters) = (last, Some(barger));
                            queue.push_back((next, now));
                        }
                    }
                }
            }
        }
        if let Some(holder) = enters {
            let (until, its) = (now + length(random), stages[holder as usize].1);
            spend(timeline, random.bool(), holder, its, now..until, "inside");
            holds.push((its, now..until));
            stages[holder as usize].0 = Stage::Leaves;
            due.push(Reverse((until, holder)));
        }
    }
    for (victim, waited) in waits {
        let held = holds.iter().filter(|(_, held)| held.start < waited.end && waited.start < held.end);
        truth.0.extend(held.map(|(holder, held)| (victim, *holder, "inside", held.clone())));
    }
}

/// One thread hands requests to workers, which serve them in order. Between requests, a worker may tidy up and sleep.
fn queues(random: &mut Rng, timeline: &mut Timeline, truth: &mut Truth) {
    let (mut workers, mut now) = (vec![(0, Vec::new()); random.usize(1..4)], 0);
    for activity in 1..=30 {
        now += length(random);
        timeline.begin(activity, ["cart", "search"][random.usize(..2)], now);
        timeline.run(1, activity, now..now + 50, "main > accept");
        now += 50;
        let (index, (free_at, jobs)) = workers.iter_mut().enumerate().min_by_key(|(_, worker)| worker.0).unwrap();
        let (tid, from) = (index as u32 + 2, now.max(*free_at));
        if *free_at < now {
            timeline.wait(tid, 0, *free_at..now, "main > take", futex(1), By::Thread(1, activity));
        }
        let ahead = jobs.iter().filter(|(.., during): &&(u64, _, Range<u64>)| during.end > now);
        truth.0.extend(ahead.map(|(other, function, during)| (activity, *other, *function, during.clone())));
        let (served, tidied) = (from + 2 * length(random), if random.u8(..4) == 0 { length(random) } else { 0 });
        spend(timeline, random.bool(), tid, activity, from..served, "work");
        spend(timeline, false, tid, 0, served..served + tidied, "tidy");
        jobs.extend([(activity, "work", from..served), (0, "tidy", served..served + tidied)]);
        *free_at = served + tidied;
    }
}

/// What shows when a parked request can go on.
#[derive(Clone, Copy)]
enum Sign {
    Call,
    Wake,
    Nothing,
}

/// A loop begins requests, parks each until its backend is done, and finishes it. A backend serves one request.
fn event_loop(random: &mut Rng, timeline: &mut Timeline, truth: &mut Truth) {
    let (sign, mut arrival) = ([Sign::Call, Sign::Wake, Sign::Nothing][random.usize(..3)], 0);
    let mut ready = BinaryHeap::new();
    for activity in 1..=25 {
        arrival += 2 * length(random);
        ready.push(Reverse((arrival, activity, true)));
    }
    let (mut now, mut done) = (0, Vec::<(u64, Range<u64>)>::new());
    while let Some(Reverse((since, activity, is_new))) = ready.pop() {
        let (backend, served) = (100 + activity as u32, 100 + activity);
        if since > now {
            let by = if is_new { By::Thread(99, 0) } else { By::Thread(backend, served) };
            timeline.wait(1, 0, now..since, "main > run > epoll_wait", on(SubjectKind::Events), by);
            now = since;
        }
        let until = now + length(random) / [1, 20][random.usize(..2)];
        if is_new {
            timeline.begin(activity, ["cart", "search"][random.usize(..2)], now).source = RequestSource::Probe;
            let answered = until + 4 * length(random);
            timeline.begin(served, "backend", until);
            spend(timeline, random.bool(), backend, served, until..answered, "answer");
            match sign {
                Sign::Call => timeline.call(activity, "backend", until..answered, Some(served)),
                Sign::Wake => timeline.request(activity).wakes.push(Wake {
                    stack: Default::default(),
                    tid: backend,
                    time_ns: answered * 1000,
                    activity: Activity::Id(served),
                }),
                Sign::Nothing => {}
            }
            truth.0.push((activity, served, "answer", until..answered));
            ready.push(Reverse((answered, activity, false)));
        } else {
            let ahead = done.iter().filter(|(_, during)| during.end > since);
            truth.0.extend(ahead.map(|(other, during)| (activity, *other, "handle", during.clone())));
        }
        timeline.run(1, activity, now..until, "main > run > handle");
        done.push((activity, std::mem::replace(&mut now, until)..until));
    }
}

/// The first party that is blamed and innocent, if any. Counts those that are rightly named.
fn innocent<'a>(truth: &Truth, victim: u64, part: &'a Part, named: &mut usize) -> Option<&'a Reason> {
    let (mut victim, mut next) = (victim, part.cause.as_deref());
    while let Some((reason, _)) = next.map(Reason::past_fellows).filter(|(reason, _)| reason.thread.is_some()) {
        // A thread that had nothing to do is not blamed, and leads to whoever gave it work.
        if !reason.site.idle {
            if !truth.holds(victim, reason) {
                return Some(reason);
            }
            victim = reason.activity.as_ref().map_or(0, |id| id.parse().unwrap());
            *named += 1;
        }
        next = reason.cause.as_deref();
    }
    None
}

fn simulate(scene: fn(&mut Rng, &mut Timeline, &mut Truth), least_named_in_each: usize) {
    let (mut named, mut wrong) = (0, Vec::new());
    for seed in 0..SCENES_OF_EACH_KIND {
        let (mut timeline, mut truth) = (Timeline::new(seed), Truth::default());
        scene(&mut Rng::with_seed(seed), &mut timeline, &mut truth);
        for request in explain(&timeline.view(), Choice::Slowest, usize::MAX).0 {
            let total: u64 = request.parts.iter().map(|part| part.ns).sum();
            assert!(
                total.abs_diff(request.request.latency_ns) <= request.parts.len() as u64,
                "seed {seed}: {request:#?}"
            );
            let victim = request.request.activity.parse().unwrap();
            let blamed =
                request.parts.iter().filter_map(|part| Some((part, innocent(&truth, victim, part, &mut named)?)));
            wrong.extend(blamed.map(|(part, reason)| {
                format!(
                    "seed {seed}: {victim} in {:?} at {:?} blames {:?} in {:?} at {:?}",
                    part.site.focus, part.spans, reason.activity, reason.site.focus, reason.during
                )
            }));
        }
    }
    assert!(wrong.is_empty(), "{} of {named} are innocent: {:#?}", wrong.len(), &wrong[..wrong.len().min(8)]);
    // Naming nobody would be never wrong too.
    assert!(named >= least_named_in_each * SCENES_OF_EACH_KIND as usize, "only {named} are named");
}

#[test]
fn no_innocent_is_named_at_a_lock() {
    simulate(locks, 10);
}

#[test]
fn no_innocent_is_named_in_a_queue() {
    simulate(queues, 10);
}

#[test]
fn no_innocent_is_named_on_an_event_loop() {
    simulate(event_loop, 8);
}
