//! Explanations as the page draws them: with their times, and with paths in place of lists of names.

use std::{collections::BTreeMap, ops::Range};

use dawdle_analysis::{CallFacts, Explanation, PartKind, Reason, Site, WaitedOn, roll_up, words::story};
use dawdle_profile::{End, Stint};
use dawdle_text::{percent, time};
use serde::Serialize;

use crate::stacks::{FrameKind, Stacks};

pub(super) const MOST_PARTS: usize = 12;
/// Of the side that served a call, with the least share of it that is shown: one in so many.
const MOST_SERVED_PARTS: usize = 4;
const SERVED_ONE_IN: u64 = 25;
/// Spans are joined across gaps of less than the request's latency over this, which is about a pixel.
const RESOLUTION: u64 = 400;

/// From and to, since the start of the request.
pub(super) type Span = (u64, u64);

#[derive(Serialize)]
pub(super) struct Explained {
    name: u32,
    pid: u32,
    activity: String,
    trace: Option<String>,
    /// As `dawdle explain` tells it.
    text: String,
    start: u64,
    pub latency: u64,
    typical: Option<u64>,
    outcome: &'static str,
    stints: Vec<Stints>,
    parts: Vec<Part>,
}

#[derive(Serialize)]
struct Stints {
    tid: u32,
    spans: Vec<Span>,
}

#[derive(Serialize)]
struct Occupation {
    doing: Option<PartKind>,
    tid: Option<u32>,
    thread: Option<String>,
    path: u32,
    gist: u32,
    line: Option<String>,
    state: Option<&'static str>,
    idle: bool,
    open: bool,
    /// It follows "waiting for".
    waited_on: Option<String>,
    /// It follows "throttled by".
    quota: Option<String>,
    ready: bool,
    is_woken: bool,
    spans: Vec<Span>,
    cause: Option<Box<Cause>>,
    /// Of a call whose other side was recorded.
    server: Option<String>,
    served: Vec<Part>,
}

#[derive(Serialize)]
struct Part {
    #[serde(flatten)]
    occupation: Occupation,
    ns: u64,
    exact: bool,
    samples: u64,
    command: Option<String>,
}

#[derive(Serialize)]
struct Cause {
    #[serde(flatten)]
    occupation: Occupation,
    kind: &'static str,
    pid: Option<u32>,
    activity: Option<String>,
    name: Option<String>,
    activities: usize,
    passed_over: usize,
    transaction: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Tail {
    name: u32,
    typical: u64,
    tail: u64,
    excess: u64,
    less: u64,
    examined: usize,
    parts: Vec<Part>,
}

impl Explained {
    pub fn of(all_stints: &[Stint], group: &str, explanation: &Explanation, stacks: &mut Stacks) -> Explained {
        let facts = &explanation.request;
        let name = stacks.frame(FrameKind::Group, group);
        let mut packer = Packer { stacks, lifetime: facts.start_ns..facts.start_ns.saturating_add(facts.latency_ns) };
        let mut stints = BTreeMap::<u32, Vec<Range<u64>>>::new();
        all_stints.iter().for_each(|stint| stints.entry(stint.tid).or_default().push(stint.from_ns..stint.to_ns));
        Explained {
            name,
            pid: facts.pid,
            activity: facts.activity.clone(),
            trace: facts.trace_id.clone(),
            text: as_text(group, explanation),
            start: facts.offset_ns,
            latency: facts.latency_ns,
            typical: explanation.typical_ns,
            outcome: facts.outcome,
            stints: stints.into_iter().map(|(tid, ranges)| Stints { tid, spans: packer.spans(&ranges) }).collect(),
            parts: packer.parts(&explanation.parts),
        }
    }
}

fn as_text(group: &str, Explanation { request, parts, .. }: &Explanation) -> String {
    let title = if request.source.is_some() { story::title(group, &request.activity) } else { group.into() };
    let told = roll_up(parts).into_iter().take(MOST_PARTS).filter(|part| part.ns >= request.latency_ns / 100);
    told.fold(format!("{title}   {}\n", time(request.latency_ns)), |text, part| {
        let lines = story::of(&part, 100).join(&format!("\n{:18}", ""));
        format!("{text}{:>9}{:>7}  {lines}\n", time(part.ns), percent(part.ns, request.latency_ns))
    })
}

/// Since the start of `whole`, and joined across gaps of less than its length over `resolution`.
pub(super) fn joined(ranges: &[Range<u64>], whole: &Range<u64>, resolution: u64) -> Vec<Span> {
    let offset = |ns: u64| ns.clamp(whole.start, whole.end) - whole.start;
    let mut spans = Vec::from_iter(ranges.iter().map(|range| (offset(range.start), offset(range.end))));
    spans.retain(|(from, to)| from < to);
    spans.sort_unstable();
    spans.dedup_by(|(from, to), (_, last_to)| {
        let is_joined = from.saturating_sub(*last_to) <= (whole.end - whole.start) / resolution;
        *last_to = if is_joined { (*last_to).max(*to) } else { *last_to };
        is_joined
    });
    spans
}

impl Tail {
    pub fn of(tail: &dawdle_analysis::Tail, stacks: &mut Stacks) -> Tail {
        Tail {
            name: stacks.frame(FrameKind::Group, &tail.name),
            typical: tail.typical_ns,
            tail: tail.tail_ns,
            excess: tail.excess_ns,
            less: tail.less_ns,
            examined: tail.examined,
            // A mean request has no times.
            parts: Packer { stacks, lifetime: 0..0 }.parts(&tail.parts),
        }
    }
}

struct Packer<'a> {
    stacks: &'a mut Stacks,
    lifetime: Range<u64>,
}

impl Packer<'_> {
    fn spans(&self, ranges: &[Range<u64>]) -> Vec<Span> {
        joined(ranges, &self.lifetime, RESOLUTION)
    }

    fn parts(&mut self, parts: &[dawdle_analysis::Part]) -> Vec<Part> {
        roll_up(parts).iter().take(MOST_PARTS).map(|part| self.part(part)).collect()
    }

    fn part(&mut self, part: &dawdle_analysis::Part) -> Part {
        let occupation = Occupation {
            doing: Some(part.kind),
            tid: part.tid,
            thread: part.thread.clone(),
            ready: part.is_ready,
            is_woken: part.woken_by.is_some(),
            ..self.occupation(&part.site, &part.spans, part.call.as_ref(), part.cause.as_deref())
        };
        Part { occupation, ns: part.ns, exact: part.exact, samples: part.samples, command: part.command.clone() }
    }

    fn cause(&mut self, reason: &Reason) -> Cause {
        let (reason, passed_over) = reason.past_fellows();
        // Whoever sends it the next statement is beside the point, unless that is a request.
        let cause = reason.cause.as_deref().filter(|cause| !reason.is_idle_in_transaction() || cause.name.is_some());
        Cause {
            occupation: Occupation {
                doing: reason.doing,
                tid: reason.tid,
                thread: reason.thread.clone(),
                is_woken: reason.is_woken,
                ..self.occupation(&reason.site, std::slice::from_ref(&reason.during), reason.call.as_deref(), cause)
            },
            kind: reason.kind,
            pid: reason.pid,
            activity: reason.activity.clone(),
            name: reason.name.clone(),
            activities: reason.activities,
            passed_over,
            transaction: reason.earlier.iter().filter(|_| reason.in_transaction).map(|it| it.name.clone()).collect(),
        }
    }

    fn served(&mut self, call: &CallFacts) -> Vec<Part> {
        let least_ns = call.parts.iter().fold(0u64, |total, part| total.saturating_add(part.ns)) / SERVED_ONE_IN;
        let mut parts = roll_up(&call.parts);
        parts.retain(|part| part.kind != PartKind::Unknown && part.ns >= least_ns);
        parts.iter().take(MOST_SERVED_PARTS).map(|part| self.part(part)).collect()
    }

    /// Of no thread as yet.
    fn occupation(
        &mut self,
        site: &Site,
        ranges: &[Range<u64>],
        call: Option<&CallFacts>,
        cause: Option<&Reason>,
    ) -> Occupation {
        let answer = |call: &CallFacts| {
            let several = if call.count > 1 { format!("{} × ", call.count) } else { String::new() };
            format!("{} to answer {several}{}", call.process.as_ref().unwrap_or(&call.peer), call.name)
        };
        let quota = |it: &Reason| Some(story::quota(it.cgroup.as_ref()?, it.quota_ns?, it.period_ns?));
        let served = call.map(|call| self.served(call)).unwrap_or_default();
        Occupation {
            doing: None,
            tid: None,
            thread: None,
            path: self.stacks.named_path(&site.focus, site.end.is_some_and(|end| end != End::Root.word())),
            gist: self.stacks.named_path(&site.gist, false),
            line: site.line.as_deref().map(story::with_one_folder).map(String::from),
            state: site.state,
            idle: site.idle,
            open: site.open,
            waited_on: call.map(answer).or(site.waited_on.as_ref().map(WaitedOn::words)),
            quota: cause.and_then(quota),
            ready: false,
            is_woken: false,
            spans: self.spans(ranges),
            cause: cause.filter(|_| served.is_empty()).map(|cause| Box::new(self.cause(cause))),
            server: call.and_then(|call| call.process.clone()),
            served,
        }
    }
}
