//! Explanations as the page draws them: with their times, and with paths in place of lists of names.

use std::{collections::BTreeMap, ops::Range};

use dawdle_analysis::{Explanation, PartKind, Reason, Site};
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
    woken_by: Option<Box<Cause>>,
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
    pub fn of(request: &Request, explanation: &Explanation, stacks: &mut Stacks) -> Explained {
        let facts = &explanation.request;
        let name = stacks.frame(FrameKind::Group, &facts.name);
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
            occupation: Occupation {
                doing: Some(part.kind),
                tid: part.tid,
                thread: part.thread.clone(),
                ..self.occupation(&part.site, &part.spans, &part.cause)
            },
            ns: part.ns,
            exact: part.exact,
            samples: part.samples,
            woken_by: self.cause(&part.woken_by),
        };
        parts.iter().take(MOST_PARTS).map(pack).collect()
    }

    fn cause(&mut self, reason: &Option<Box<Reason>>) -> Option<Box<Cause>> {
        let reason = reason.as_deref()?;
        // Who then sends it more to do is beside the point.
        let cause = if reason.is_idle_in_transaction() { &None } else { &reason.cause };
        Some(Box::new(Cause {
            occupation: Occupation {
                doing: reason.doing,
                tid: reason.tid,
                thread: reason.thread.clone(),
                ..self.occupation(&reason.site, std::slice::from_ref(&reason.during), cause)
            },
            kind: reason.kind,
            pid: reason.pid,
            activity: reason.activity.clone(),
            name: reason.name.clone(),
            activities: reason.activities,
            passed_over: reason.passed_over,
            transaction: reason.earlier.iter().filter(|_| reason.in_transaction).map(|it| it.name.clone()).collect(),
        }))
    }

    /// Of no thread as yet.
    fn occupation(&mut self, site: &Site, ranges: &[Range<u64>], cause: &Option<Box<Reason>>) -> Occupation {
        Occupation {
            doing: None,
            tid: None,
            thread: None,
            path: self.stacks.named_path(&site.focus, site.end.is_some_and(|end| end != End::Root.word())),
            gist: self.stacks.named_path(&site.gist, false),
            state: site.state,
            idle: site.idle,
            open: site.open,
            spans: self.spans(ranges),
            cause: self.cause(cause),
        }
    }
}
