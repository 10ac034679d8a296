//! The few things that stand out in a recording.

use dawdle_text::{counted, fit, fit_name, percent, time};

use super::{chain, story};
use crate::{
    explain::stalls::Stall,
    stacks::subject::Awaited,
    sums::overview::{Overview, Row},
};

const MOST_SENTENCES: usize = 3;
/// Less thread time than this says nothing.
pub const LEAST_NS: u64 = 20_000_000;

/// At most three, the most telling first.
pub fn sentences(overview: &Overview, stalls: &[Stall]) -> Vec<String> {
    let (times, busy_ns) = (&overview.times, overview.times.busy_ns());
    let has = |ns: u64, least_percent: u64| ns >= LEAST_NS && ns / least_percent >= busy_ns / 100;
    let share = |ns| percent(ns, busy_ns);
    let throttled = overview.throttled.first().filter(|it| has(it.ns, 5)).map(|it| {
        format!(
            "Threads were throttled for {} of their time by {}.",
            share(it.ns),
            story::quota(&it.cgroup, it.quota_ns, it.period_ns)
        )
    });
    let stalled = stalls.iter().find(|stall| stall.kind == "loop").map(|stall| {
        format!(
            "The event loop of {} did not turn for {}: it was {}.",
            thread(stall),
            time(stall.ns),
            story::in_a_sentence(&stall.part)
        )
    });
    let is_on_gil = |row: &&Row| row.waited_on.as_ref().is_some_and(|it| it.kind == Awaited::Gil);
    let gil = has(overview.gil_ns, 5).then(|| {
        let cause = overview
            .blocked
            .iter()
            .find(is_on_gil)
            .and_then(|row| row.cause.as_ref().filter(|it| it.holder && it.ns >= row.ns / 2));
        let holder = cause.map(|cause| format!(", mostly while it was held{}", place(&cause.stack)));
        format!("{} of the time was lost waiting for the GIL{}.", share(overview.gil_ns), holder.unwrap_or_default())
    });
    let garbage = (has(overview.garbage_collection_ns, 1) && overview.garbage_collection_ns >= times.running_ns / 10)
        .then(|| {
            format!(
                "Garbage collection takes {} of the running time.",
                percent(overview.garbage_collection_ns, times.running_ns)
            )
        });
    let blocked = overview.blocked.iter().find(|row| !is_on_gil(row)).filter(|row| has(row.ns, 20)).map(|row| {
        let waiting =
            row.waited_on.as_ref().map_or("blocked".into(), |it| format!("waiting for {}", fit(&it.words(), 70)));
        let is_polled =
            row.waited_on.as_ref().is_some_and(|it| matches!(it.kind, Awaited::Child | Awaited::DatabaseLock));
        let cause = row.cause.as_ref().filter(|cause| cause.ns >= row.ns / 2).and_then(|cause| match &cause.thread {
            Some(thread) if cause.holder => Some(format!(", mostly behind {}{}", fit(thread, 32), place(&cause.stack))),
            None if cause.kind == "timer" && !is_polled => Some(", until a timer ran out".into()),
            None if cause.kind == "open" => Some(", and was not over at the end".into()),
            _ => None,
        });
        format!("{} of the time was spent {waiting}{}{}.", share(row.ns), place(&row.stack), cause.unwrap_or_default())
    });
    let queued_ns = overview.throttled.iter().fold(times.queued_ns, |left, it| left.saturating_sub(it.ns));
    let queued =
        has(queued_ns, 25).then(|| format!("Threads that could run had no CPU for {} of the time.", share(queued_ns)));
    let is_hot = |row: &&Row| has(row.ns, 20) || has(row.ns, 5) && row.ns >= times.running_ns / 2;
    let running = overview.running.first().filter(is_hot).filter(|row| !row.stack.is_empty());
    let running = running
        .map(|row| format!("{} of the running time is{}.", percent(row.ns, times.running_ns), place(&row.stack)));
    let mut found = Vec::from_iter(
        [throttled, stalled, gil, blocked, garbage, queued, running].into_iter().flatten().take(MOST_SENTENCES),
    );
    if found.is_empty() {
        found.push(if times.idle_ns / 10 > busy_ns {
            "Nothing stands out: the threads were mostly waiting for work.".into()
        } else {
            "Nothing stands out: no one place has much of the time.".into()
        });
    }
    found
}

/// ` in a > b`
fn place(stack: &[String]) -> String {
    let innermost =
        Vec::from_iter(stack[stack.len().saturating_sub(2)..].iter().map(|name| fit(&chain::without_path(name), 60)));
    if innermost.is_empty() { String::new() } else { format!(" in {}", innermost.join(" > ")) }
}

fn thread(stall: &Stall) -> String {
    fit(stall.part.thread.as_deref().unwrap_or("a thread"), 20)
}

/// Who stalled, and when.
pub fn stall(stall: &Stall) -> [String; 2] {
    let what =
        if stall.kind == "loop" { format!("the event loop of {} did not turn", thread(stall)) } else { thread(stall) };
    let request = stall.request.as_ref().map(|name| format!(", in {}", fit_name(name, 50))).unwrap_or_default();
    let others = if stall.count > 1 {
        format!(", and {} like it", counted(stall.count as u64 - 1, "other"))
    } else {
        String::new()
    };
    [what + &request, format!("at {}{others}", time(stall.offset_ns))]
}
