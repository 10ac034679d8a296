//! A part and its causes in words: a line for each step on the way to the root.

use dawdle_text::{count, counted, fit, fit_name, percent, time};

use super::chain;
use crate::explain::{
    explanation::{CallFacts, Part, PartKind, Reason, Site},
    roll_up::{roll_up, roll_up_to},
};

/// A cause that accounts for less than this many percent of the time says for how long.
const WHOLE_PERCENT: u64 = 80;
/// One that accounts for less than one in so many is not told.
const SLIGHT_ONE_IN: u64 = 12;
/// A part of the serving side is told if it is at least one in so many of the call.
const TOLD_ONE_IN: u64 = 6;
/// Where none is, its work is spread out, and is added up to parts of this size.
const SPREAD_ONE_IN: u64 = 3;
/// A call that is made again and again also costs its caller's own time, and so is told sooner.
const MANY_CALLS: usize = 10;
const REPEATED_TOLD_ONE_IN: u64 = 25;
const MOST_TOLD: usize = 3;

const BUSY_WITH: &str = "while its thread was busy with";

struct Story {
    columns: usize,
    lines: Vec<String>,
}

/// The lines of a part.
pub fn of(part: &Part, columns: usize) -> Vec<String> {
    let mut story = Story { columns, lines: Vec::new() };
    story.part(part, "");
    story.lines
}

/// On one line.
pub fn in_a_sentence(part: &Part) -> String {
    let lines = of(&Part { samples: 0, ..part.clone() }, 200);
    let joined = lines.iter().fold(String::new(), |text, line| {
        let is_open = text.is_empty() || text.ends_with(" was") || text.ends_with(" run") || text.ends_with("after");
        format!("{text}{}{}", if is_open { " " } else { ", " }, line.trim())
    });
    joined.trim().into()
}

pub fn title(name: &str, activity: &str) -> String {
    format!("{} #{activity}", fit_name(name, 70)).trim_start().into()
}

pub fn quota(cgroup: &str, quota_ns: u64, period_ns: u64) -> String {
    format!("the CPU quota of {} ({} in each {})", fit(cgroup, 80), time(quota_ns), time(period_ns))
}

impl Story {
    fn part(&mut self, part: &Part, lead: &str) {
        let command = part.command.as_ref().map(|command| match part.rolled_up {
            1 => format!("{}: ", fit(command, 60)),
            several => format!("{} × {}: ", count(several as u64), fit(command, 60)),
        });
        let lead = format!("{lead}{}", command.unwrap_or_default());
        if let Some(call) = &part.call {
            return self.call(call, &part.site, part.ns, part.cause.as_deref(), &lead);
        }
        let aside = match (part.rolled_up, part.samples) {
            _ if part.command.is_some() => String::new(),
            (1, 0) => String::new(),
            (1, samples) => format!(" ({})", counted(samples, "sample")),
            (parts, _) => format!(" and what it calls ({})", counted(parts as u64, "part")),
        };
        let aside = if part.rolled_up > 1 && part.site.focus.is_empty() && part.command.is_none() {
            format!(" in {} other places", count(part.rolled_up as u64))
        } else {
            aside
        };
        let site = if part.command.is_some() && part.kind != PartKind::Wait { &Site::default() } else { &part.site };
        let doing = self.doing(part.kind, site, part.is_ready, part.cause.as_deref(), lead.len() + aside.len());
        self.lines.push(format!("{lead}{doing}{aside}"));
        let ns = part.cause.as_ref().map_or(0, |cause| (cause.ns as f64 / part.share.max(1e-9)) as u64);
        self.follow(link(part.kind, part.woken_by.is_some()), part.cause.as_deref(), ns);
    }

    fn call(&mut self, call: &CallFacts, site: &Site, ns: u64, cause: Option<&Reason>, lead: &str) {
        let peer = call.process.as_ref().map_or(fit(&call.peer, 50), |process| fit(process, 20));
        let several = if call.count > 1 { format!("{} × ", count(call.count as u64)) } else { String::new() };
        let waiting = format!("{lead}waiting for {peer} to answer");
        // An unknown protocol's calls are named by their peer.
        match fit_name(&call.name, self.columns.saturating_sub(3 + several.len())) {
            _ if call.name.ends_with(&call.peer) && call.count > 1 => {
                self.lines.push(format!("{waiting} {}", counted(call.count as u64, "time")))
            }
            _ if call.name.ends_with(&call.peer) => self.lines.push(waiting),
            name if waiting.len() + several.len() + name.len() < self.columns => {
                self.lines.push(format!("{waiting} {several}{name}"))
            }
            name => self.lines.extend([waiting, format!("   {several}{name}")]),
        }
        if site.line.is_some() {
            self.lines.push(format!("  {}", self.place(site, 2)));
        }
        let is_repeated = |part: &Part| part.call.as_ref().is_some_and(|call| call.count >= MANY_CALLS);
        let is_large = |part: &Part| part.ns >= ns / if is_repeated(part) { REPEATED_TOLD_ONE_IN } else { TOLD_ONE_IN };
        let mut inner = roll_up(&call.parts);
        if !inner.iter().any(is_large) {
            inner = roll_up_to(&call.parts, SPREAD_ONE_IN);
        }
        let mut told = inner.iter().filter(|part| is_large(part) && part.kind != PartKind::Unknown);
        match told.next() {
            Some(part) if part.ns / WHOLE_PERCENT >= ns / 100 => self.part(part, "which was "),
            Some(part) => self.part(part, &format!("which for {} of that was ", percent(part.ns, ns))),
            None if call.count == 1 => self.follow("behind", cause, ns),
            None => {}
        }
        let others = told.enumerate().filter(|(rank, part)| rank + 1 < MOST_TOLD || is_repeated(part));
        for (_, part) in others.take(MOST_TOLD) {
            self.part(part, &format!("and for {} of the time {peer} was ", percent(part.ns, ns)));
        }
    }

    /// What a thread or a request was doing and, where that is known, what it was waiting for.
    fn doing(&self, kind: PartKind, site: &Site, is_ready: bool, cause: Option<&Reason>, used: usize) -> String {
        if let Some(Reason { cgroup: Some(cgroup), quota_ns: Some(quota_ns), period_ns: Some(period_ns), .. }) = cause {
            return format!("throttled by {}", quota(cgroup, *quota_ns, *period_ns));
        }
        let waited_on = site.waited_on.as_ref().map(|it| format!(", waiting for {}", fit(&it.words(), 70)));
        let ending = match (site.state, cause.map(|cause| cause.kind), waited_on) {
            (_, _, Some(_)) if kind == PartKind::Cpu => ", reclaiming memory".into(),
            (_, _, Some(waited_on)) if kind == PartKind::Unscheduled => waited_on,
            _ if kind != PartKind::Wait => String::new(),
            (_, _, waited_on) if site.open => format!("{}, and still was at the end", waited_on.unwrap_or_default()),
            (Some("stopped"), ..) => ", stopped".into(),
            (Some("sleep"), Some("timer"), waited_on) => {
                format!("{}, until a timer ran out", waited_on.unwrap_or_default())
            }
            (_, _, Some(waited_on)) => waited_on,
            (Some("io"), ..) => ", waiting for the disk".into(),
            (_, Some("irq"), _) => ", waiting for a device or the network".into(),
            _ => String::new(),
        };
        let verb = match kind {
            PartKind::Cpu => "running",
            PartKind::Queued => "waiting for a CPU",
            PartKind::Wait if site.idle => "idle",
            PartKind::Wait => "blocked",
            PartKind::Unscheduled if is_ready && site.stack.first().is_some_and(|root| root == "runtime.goexit") => {
                return "waiting in Go's run queue".into();
            }
            PartKind::Unscheduled if is_ready => return "waiting for a thread to take it up".into(),
            PartKind::Unscheduled if !site.stack.is_empty() => "parked",
            PartKind::Unscheduled if cause.is_some() => return "parked, with no thread working on it".into(),
            PartKind::Unscheduled => return "not seen on any thread, with no sign of why".into(),
            PartKind::Socket => return "waiting in its socket to be read".into(),
            PartKind::Unknown => return "not known: too short to have been sampled, or not recorded".into(),
        };
        format!("{verb}{}{ending}", self.place(site, used + verb.len() + ending.len()))
    }

    /// ` in a > b`, leaving `used` columns for other words.
    fn place(&self, site: &Site, used: usize) -> String {
        let frames = site.gist.iter().filter(|name| *name != dawdle_profile::marker::GIL);
        let own = frames.clone().position(|name| Some(name) == site.function_of_line.as_ref());
        let mut frames = Vec::from_iter(frames.map(|name| chain::without_path(name)));
        let source =
            site.line.as_ref().map(|line| format!(" ({})", fit(with_one_folder(line), 60))).unwrap_or_default();
        let columns = self.columns.saturating_sub(used + source.len() + 4).max(48);
        // The function that has the line matters more than what it called.
        while own
            .is_some_and(|own| own + 1 < frames.len() && frames[own..].join(" > ").len() + 4 * own.min(1) > columns)
        {
            frames.pop();
        }
        let line = chain::lines(&frames, false, columns, 1).concat();
        let line = line.trim_start_matches("… > ");
        if line.is_empty() { String::new() } else { format!(" in {line}{source}") }
    }

    /// `effect_ns` is the time that the reason is the cause of.
    fn follow(&mut self, link_words: &str, reason: Option<&Reason>, effect_ns: u64) {
        let Some((reason, fellows)) = reason.map(Reason::past_fellows) else { return };
        let Some(thread) = reason.thread.as_ref().map(|thread| fit(thread, 20)) else { return };
        if let Some(operation) = reason.site.pause() {
            let purpose = if operation.contains("GC") || operation.contains("Collect") {
                "to collect garbage"
            } else {
                "at a safepoint"
            };
            return self
                .lines
                .push(format!("while the JVM had stopped all threads {purpose} ({})", fit(operation, 50)));
        }
        if reason.doing.is_some() && reason.ns < effect_ns / SLIGHT_ONE_IN {
            return;
        }
        let thread = reason.tid.map_or(thread.clone(), |tid| format!("{thread} ({tid})"));
        let (name, several) = (reason.name.as_deref(), reason.activities as u64);
        let who = match &reason.activity {
            _ if several > 1 => {
                let what = name
                    .map_or(counted(several, "thread"), |name| format!("{} × {}", count(several), fit_name(name, 60)));
                format!("{what} in turn, for about {} each", time(reason.ns / several))
            }
            Some(id) => format!("{} on {thread}", title(name.unwrap_or("activity"), id)),
            None => thread,
        };
        let others = if fellows > 0 {
            format!(" {} waiting there, and", counted(fellows as u64, "other"))
        } else {
            String::new()
        };
        let link_words = if reason.site.idle && link_words == BUSY_WITH { "until it was given to" } else { link_words };
        let lead = format!("{link_words}{others} {who}");
        let Some(kind) = reason.doing else {
            self.lines.push(format!("{lead}{}", self.place(&reason.site, lead.len())));
            return self.history(reason);
        };
        self.lines.push(match several {
            2.. => format!("{lead}, each of which was"),
            _ if reason.ns / WHOLE_PERCENT < effect_ns / 100 => {
                format!("{lead}, which for {} of that was", percent(reason.ns, effect_ns))
            }
            _ => format!("{lead}, which was"),
        });
        let cause = reason.cause.as_deref();
        if reason.is_idle_in_transaction() {
            self.history(reason);
            // Whoever sends it the next statement is beside the point, unless that is a request.
            return self.follow("on behalf of", cause.filter(|cause| cause.name.is_some()), reason.ns);
        }
        if let Some(call) = &reason.call {
            return self.call(call, &reason.site, reason.during.end - reason.during.start, cause, "");
        }
        self.lines.push(self.doing(kind, &reason.site, false, cause, 0));
        if kind != PartKind::Wait || cause.is_none_or(|cause| cause.thread.is_none()) {
            self.history(reason);
        }
        // A wait for work is for nothing that the waker's earlier requests could have taken.
        let giver = cause
            .filter(|it| reason.site.idle && !it.in_transaction)
            .map(|it| Reason { earlier: Vec::new(), ..it.clone() });
        self.follow(link(kind, reason.is_woken), giver.as_ref().or(cause), reason.ns / several.max(1));
    }

    /// The requests that may have taken the lock, where the thread's own at the time need not be the one.
    fn history(&mut self, reason: &Reason) {
        if reason.earlier.is_empty() || !reason.in_transaction && reason.activity.is_some() {
            return;
        }
        let lead = match reason.in_transaction {
            true if reason.is_idle_in_transaction() => "idle inside a transaction, in which it had run",
            true => "inside a transaction, in which it had run",
            false => "after",
        };
        let listed = reason.earlier.iter().map(|request| format!("   {}", fit_name(&request.name, self.columns - 3)));
        let until = reason
            .released_by
            .as_ref()
            .and_then(|last| Some(format!("until {}", title(last.name.as_ref()?, &last.activity))));
        let lines = Vec::from_iter([lead.to_owned()].into_iter().chain(listed).chain(until));
        self.lines.extend(lines);
    }
}

pub fn with_one_folder(path: &str) -> &str {
    path.rmatch_indices('/').nth(1).map_or(path, |(at, _)| &path[at + 1..])
}

fn link(effect: PartKind, is_woken: bool) -> &'static str {
    match effect {
        _ if is_woken => "until it was woken by",
        PartKind::Queued => "while the CPU ran",
        PartKind::Unscheduled | PartKind::Socket => BUSY_WITH,
        _ => "behind",
    }
}
