//! Explanations as the page draws them: with their times, and with paths in place of lists of names.

use std::{collections::BTreeMap, ops::Range};

use dawdle_analysis::{CallFacts, Explanation, PartKind, Reason, Site, WaitedOn, roll_up};
use dawdle_profile::{End, Request};
use serde::Serialize;

use crate::stacks::{FrameKind, Stacks};

pub(super) const MOST_PARTS: usize = 12;
/// Spans are joined across gaps of less than the request's latency over this, which is about a pixel.
const RESOLUTION: u64 = 400;

/// From and to, since the start of the request.
type Span = (u64, u64);

#[derive(Serialize)]
pub(super) struct Explained {
    name: u32,
    pid: u32,
    activity: String,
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
    state: Option<&'static str>,
    idle: bool,
    open: bool,
    /// It follows "waiting for".
    waited_on: Option<String>,
    /// It follows "throttled by".
    quota: Option<String>,
    ready: bool,
    spans: Vec<Span>,
    cause: Option<Box<Cause>>,
}

#[derive(Serialize)]
struct Part {
    #[serde(flatten)]
    occupation: Occupation,
    ns: u64,
    exact: bool,
    samples: u64,
    is_woken: bool,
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
    pub fn of(request: &Request, group: &str, explanation: &Explanation, stacks: &mut Stacks) -> Explained {
        let facts = &explanation.request;
        let name = stacks.frame(FrameKind::Group, group);
        let mut packer = Packer { stacks, lifetime: facts.start_ns..facts.start_ns.saturating_add(facts.latency_ns) };
        let mut stints = BTreeMap::<u32, Vec<Range<u64>>>::new();
        request.stints.iter().for_each(|stint| stints.entry(stint.tid).or_default().push(stint.from_ns..stint.to_ns));
        Explained {
            name,
            pid: facts.pid,
            activity: facts.activity.clone(),
            start: facts.offset_ns,
            latency: facts.latency_ns,
            typical: explanation.typical_ns,
            outcome: facts.outcome,
            stints: stints.into_iter().map(|(tid, ranges)| Stints { tid, spans: packer.spans(&ranges) }).collect(),
            parts: packer.parts(&explanation.parts),
        }
    }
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
        let Range { start, end } = self.lifetime;
        let offset = |ns: u64| ns.clamp(start, end) - start;
        let mut spans = Vec::from_iter(ranges.iter().map(|range| (offset(range.start), offset(range.end))));
        spans.retain(|(from, to)| from < to);
        spans.sort_unstable();
        spans.dedup_by(|(from, to), (_, last_to)| {
            let is_joined = from.saturating_sub(*last_to) <= (end - start) / RESOLUTION;
            *last_to = if is_joined { (*last_to).max(*to) } else { *last_to };
            is_joined
        });
        spans
    }

    fn parts(&mut self, parts: &[dawdle_analysis::Part]) -> Vec<Part> {
        let pack = |part: &dawdle_analysis::Part| Part {
            occupation: self.of_part(part),
            ns: part.ns,
            exact: part.exact,
            samples: part.samples,
            is_woken: part.woken_by.is_some(),
        };
        roll_up(parts).iter().take(MOST_PARTS).map(pack).collect()
    }

    fn of_part(&mut self, part: &dawdle_analysis::Part) -> Occupation {
        Occupation {
            doing: Some(part.kind),
            tid: part.tid,
            thread: part.thread.clone(),
            ready: part.is_ready,
            ..self.occupation(&part.site, &part.spans, part.call.as_ref(), part.cause.as_deref())
        }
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

    /// The largest part of the side that served a call.
    fn server(&mut self, call: &CallFacts) -> Option<Cause> {
        let inner = roll_up(&call.parts).into_iter().next().filter(|part| part.kind != PartKind::Unknown)?;
        let occupation = Occupation { thread: call.process.clone().or(inner.thread.clone()), ..self.of_part(&inner) };
        let (activity, name, transaction) = Default::default();
        Some(Cause {
            occupation,
            kind: "call",
            pid: call.pid,
            activity,
            name,
            activities: 1,
            passed_over: 0,
            transaction,
        })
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
        let quota = |cause: &Reason| {
            let (cgroup, quota_ms, period_ms) =
                (cause.cgroup.as_ref()?, cause.quota_ns? as f64 / 1e6, cause.period_ns? as f64 / 1e6);
            Some(format!("the CPU quota of {cgroup} ({quota_ms} ms in each {period_ms} ms)"))
        };
        Occupation {
            doing: None,
            tid: None,
            thread: None,
            path: self.stacks.named_path(&site.focus, site.end.is_some_and(|end| end != End::Root.word())),
            gist: self.stacks.named_path(&site.gist, false),
            state: site.state,
            idle: site.idle,
            open: site.open,
            waited_on: call.map(answer).or(site.waited_on.as_ref().map(WaitedOn::words)),
            quota: cause.and_then(quota),
            ready: false,
            spans: self.spans(ranges),
            cause: call.and_then(|call| self.server(call)).or_else(|| Some(self.cause(cause?))).map(Box::new),
        }
    }
}
