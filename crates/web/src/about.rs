//! What a recording is of, what it could see, and which part of it a page has.

use std::ops::Range;

use dawdle_analysis::{EventKind, Filter, IdleWaits, View};
use dawdle_profile::{Profile, Quota, State, WakerKind};
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct About {
    target: String,
    host: String,
    kernel: String,
    engine: String,
    started_unix_ms: u64,
    from: u64,
    to: u64,
    period: u64,
    unit: Option<String>,
    has_waits: bool,
    has_timeline: bool,
    is_damaged: bool,
    lacks_wakers: bool,
    lacks_queued: bool,
    notices: Vec<String>,
}

/// From the start of the recording, and never empty.
fn range_of(profile: &Profile, filter: &Filter) -> Range<u64> {
    let from = filter.from_ns.unwrap_or(0);
    from..filter.to_ns.unwrap_or(u64::MAX).min(profile.duration_ns()).max(from.saturating_add(1000))
}

impl About {
    /// `view` must have all events: what a filter leaves out is no blind spot of the engine.
    pub fn of(view: &View, filter: &Filter) -> About {
        let (profile, info, range) = (&view.profile, &view.profile.info, range_of(&view.profile, filter));
        let (mut has_ended, mut has_wakers, mut has_queued) = (false, false, false);
        for wait in view.unordered_events().filter_map(|event| event.wait().copied()) {
            if wait.state != State::Preempted && !wait.open {
                has_ended = true;
                has_wakers |= wait.waker.is_some_and(|waker| waker.kind != WakerKind::Unknown);
                has_queued |= wait.queued_ns.is_some();
            }
        }
        About {
            target: info.target.clone(),
            host: info.host.clone(),
            kernel: info.kernel.clone(),
            engine: info.engine.clone(),
            started_unix_ms: info.started_unix_ns / 1_000_000,
            from: range.start,
            to: range.end,
            period: info.period_ns,
            unit: profile.unit.clone(),
            has_waits: info.has_waits,
            has_timeline: profile.has_timeline(),
            is_damaged: !profile.damage.is_empty(),
            lacks_wakers: has_ended && !has_wakers,
            lacks_queued: has_ended && !has_queued,
            notices: damage(profile).chain(summing(profile)).chain(throttling(view)).chain(filters(filter)).collect(),
        }
    }

    /// `view` has the events of the page.
    pub fn note_absence(&mut self, view: &View) {
        if view.events().len() == 0 {
            self.notices.push("There are no samples or waits to show.".into());
        }
    }
}

fn damage(profile: &Profile) -> impl Iterator<Item = String> {
    profile
        .damage
        .iter()
        .take(3)
        .map(|damage| format!("The profile is not whole, and this is what is intact of it: {damage}."))
}

fn throttling(view: &View) -> Option<String> {
    let mut totals = std::collections::BTreeMap::<Quota, u64>::new();
    for (quota, ns) in view.profile.events.waits().filter_map(|event| view.throttled(&event)) {
        totals.entry(quota).and_modify(|total| *total = total.saturating_add(ns)).or_insert(ns);
    }
    let (Quota { cgroup, quota_us, period_us }, ns) = totals.into_iter().max_by_key(|&(_, ns)| ns)?;
    let [waited, quota, period] = [ns, u64::from(quota_us) * 1000, u64::from(period_us) * 1000].map(dawdle_text::time);
    let cgroup = view.profile.string(cgroup);
    Some(format!(
        "{waited} of the time waiting for a CPU was throttling by the quota of {cgroup} ({quota} in each {period})."
    ))
}

fn summing(profile: &Profile) -> impl Iterator<Item = String> {
    profile.notes.iter().filter(|_| !profile.has_timeline()).map(|note| format!("Note: {note}."))
}

/// A page is passed on without the command that made it, so it says what was left out.
pub(super) fn filters(filter: &Filter) -> Option<String> {
    let Filter {
        kind,
        event,
        states,
        pids,
        processes,
        threads,
        functions,
        activities,
        requests,
        labels,
        from_ns,
        to_ns,
        idle,
    } = filter;
    let mut flags = Vec::new();
    let mut add =
        |flag: &str, values: Vec<String>| flags.extend(values.iter().map(|value| format!("--{flag} {value}")));
    let seconds = |ns: &Option<u64>| Vec::from_iter(ns.map(|ns| format!("{}s", ns as f64 / 1e9)));
    add("kind", Vec::from_iter(kind.map(|kind| if kind == EventKind::Cpu { "cpu" } else { "wait" }.into())));
    add("event", Vec::from_iter(event.clone()));
    add("state", states.iter().map(|state| state.word().into()).collect());
    add("pid", pids.iter().map(u32::to_string).collect());
    add("process", processes.clone());
    add("thread", threads.clone());
    add("function", functions.clone());
    add("activity", activities.clone());
    add("request", requests.clone());
    add("label", labels.iter().map(|(key, value)| format!("{key}={value}")).collect());
    add("from", seconds(from_ns));
    add("to", seconds(to_ns));
    match idle {
        IdleWaits::Include => {}
        IdleWaits::Exclude => add("idle", vec!["exclude".into()]),
        IdleWaits::Only => add("idle", vec!["only".into()]),
    }
    (!flags.is_empty()).then(|| format!("This is part of the recording: {}", flags.join(" ")))
}
