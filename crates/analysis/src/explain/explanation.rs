//! What `explain` tells.

use std::ops::Range;

use dawdle_profile::{Event, StackId, UserStack};
use serde::Serialize;

use crate::{
    requests::summary::RequestFacts,
    stacks::{focus::focus, idle::is_contended, subject::WaitedOn},
    view::{View, thread_family},
};

const GIST_FRAMES: usize = 3;
const LOCK_FRAMES: usize = 9;

/// In the order in which they claim an instant at which several threads have the activity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PartKind {
    Cpu,
    Queued,
    Wait,
    Unscheduled,
    Socket,
    Unknown,
}

impl PartKind {
    pub(super) fn is_on_no_thread(self) -> bool {
        matches!(self, PartKind::Unscheduled | PartKind::Socket)
    }
}

#[derive(Debug, Serialize)]
pub struct Explanation {
    #[serde(flatten)]
    pub request: RequestFacts,
    /// The median of the requests with its name.
    pub typical_ns: Option<u64>,
    /// The time of which nothing was recorded, or whose cause no evidence leads to.
    pub unexplained_ns: u64,
    /// They add up to the latency, the largest first.
    pub parts: Vec<Part>,
}

/// The time in which a request, or one that served its call, was parked with no sign of why.
fn blank_ns(part: &Part) -> u64 {
    match &part.call {
        Some(call) => call.parts.iter().fold(0, |total, part| blank_ns(part).saturating_add(total)),
        None if part.kind == PartKind::Unscheduled && part.cause.is_none() && part.site.stack.is_empty() => part.ns,
        None => 0,
    }
}

impl Explanation {
    pub(super) fn new(request: RequestFacts, typical_ns: Option<u64>, parts: Vec<Part>) -> Explanation {
        let unexplained = |part: &Part| match (part.kind, part.cause.as_deref()) {
            _ if part.kind == PartKind::Cpu => 0.0,
            _ if part.call.is_some() => blank_ns(part) as f64,
            // An idle thread is only the way to whoever woke it.
            (_, Some(Reason { site: Site { idle: true, .. }, ns, cause, .. })) => {
                part.ns as f64
                    * (1.0
                        - part.share * cause.as_ref().map_or(0.0, |it| (it.ns as f64 / (*ns).max(1) as f64).min(1.0)))
            }
            (PartKind::Unscheduled, None) if !part.site.stack.is_empty() => 0.0,
            (_, Some(cause)) if cause.kind != "unknown" => part.ns as f64 * (1.0 - part.share),
            _ => part.ns as f64,
        };
        Explanation { request, typical_ns, unexplained_ns: parts.iter().map(unexplained).sum::<f64>() as u64, parts }
    }
}

/// The calls of one name to one peer.
#[derive(Clone, Debug, Serialize)]
pub struct CallFacts {
    pub name: String,
    pub count: usize,
    pub peer: String,
    /// Of the serving side, where that was recorded and kept.
    pub pid: Option<u32>,
    pub process: Option<String>,
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Part {
    pub kind: PartKind,
    pub ns: u64,
    pub exact: bool,
    pub samples: u64,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub thread: Option<String>,
    /// On a command's critical path: the program, and the files that its command line names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// No thread had the request, although it could go on.
    #[serde(rename = "ready")]
    pub is_ready: bool,
    pub call: Option<CallFacts>,
    /// How much of it the cause accounts for.
    #[serde(skip)]
    pub share: f64,
    /// How many parts it is the sum of.
    #[serde(skip)]
    pub rolled_up: usize,
    #[serde(flatten)]
    pub site: Site,
    pub cause: Option<Box<Reason>>,
    /// For unscheduled time: the thread that made the request's future ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub woken_by: Option<Box<Reason>>,
    /// When it was, in no order. Time that was shared out by samples has none.
    #[serde(skip)]
    pub spans: Vec<Range<u64>>,
}

/// Where a thread was.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Site {
    /// Root first.
    pub stack: Vec<String>,
    pub end: Option<&'static str>,
    /// The frames that matter.
    pub focus: Vec<String>,
    /// Of the innermost of the user's own functions in a runtime, as `FILE:LINE`.
    pub line: Option<String>,
    #[serde(skip)]
    pub function_of_line: Option<String>,
    /// The few of those that say the most.
    #[serde(skip)]
    pub gist: Vec<String>,
    /// Of a wait.
    pub state: Option<&'static str>,
    pub idle: bool,
    /// A wait that nothing ended, unless it was the end of the process.
    pub open: bool,
    pub waited_on: Option<WaitedOn>,
}

/// A thread and what it was doing, or without ids, a timer, an interrupt or a quota.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Reason {
    pub kind: &'static str,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub thread: Option<String>,
    pub activity: Option<String>,
    /// Of the request with that activity.
    pub name: Option<String>,
    /// How much of the time it accounts for. Of a part that is made of many waits, that is of the longest.
    pub ns: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cgroup: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub period_ns: Option<u64>,
    /// It had only been ahead in the queue for the same lock, and its cause is the holder.
    #[serde(rename = "fellow")]
    pub is_fellow: bool,
    /// Its own cause is what made it ready.
    #[serde(skip)]
    pub is_woken: bool,
    pub call: Option<Box<CallFacts>>,
    /// How many activities it did this for in turn; `activity` had the most of it.
    pub activities: usize,
    /// Threads between this one and the last that waited at the same place, and are left out.
    pub passed_over: usize,
    /// `None` where nothing was recorded of it meanwhile, and the stack is that with which it ended the wait.
    pub doing: Option<PartKind>,
    /// For a thread that ended a wait: its last requests before this, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<RequestFacts>,
    /// Those are of a transaction that it still had open.
    pub in_transaction: bool,
    /// The request for which it ended the wait, if that is another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub released_by: Option<Release>,
    /// The time that it is the reason for.
    #[serde(skip)]
    pub during: Range<u64>,
    #[serde(flatten)]
    pub site: Site,
    pub cause: Option<Box<Reason>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Release {
    pub activity: String,
    pub name: Option<String>,
}

impl Reason {
    /// The first on the way to the root that was not merely ahead in a queue, and how many were.
    pub fn past_fellows(&self) -> (&Reason, usize) {
        match self.cause.as_deref().filter(|_| self.is_fellow) {
            Some(holder) => (holder, 1 + holder.passed_over),
            None => (self, 0),
        }
    }

    /// It holds what the transaction has taken, and waits to be told what to do next.
    pub fn is_idle_in_transaction(&self) -> bool {
        self.in_transaction && self.activity.is_none() && self.doing == Some(PartKind::Wait)
    }
}

/// The innermost frames. Where a lock is taken through many layers, the outermost that names it, and the last.
pub(super) fn gist(focus: &[String]) -> Vec<String> {
    let [near, shown] = [LOCK_FRAMES, GIST_FRAMES].map(|count| focus.len().saturating_sub(count));
    match (focus[near..shown].iter().find(|name| is_contended(name)), focus.last()) {
        (Some(lock), Some(last)) => vec![lock.clone(), "…".into(), last.clone()],
        _ => focus[shown..].to_vec(),
    }
}

impl Site {
    /// HotSpot's name for what it has stopped all threads for.
    pub fn pause(&self) -> Option<&str> {
        self.stack.iter().find_map(|name| crate::stacks::origin::pause_of(name))
    }

    pub(super) fn of(view: &View, stack: Option<UserStack>) -> Site {
        let Some(stack) = stack else { return Site::default() };
        let focus: Vec<String> = focus(view, stack, StackId::EMPTY).into_iter().map(|label| label.text(view)).collect();
        let names = view.names_of(stack.frames).into_iter().map(String::from).collect();
        let own = view.own_line(stack.frames);
        Site {
            stack: names,
            end: Some(stack.end.word()),
            gist: gist(&focus),
            focus,
            line: own.map(|name| format!("{}:{}", view.profile.string(name.file), name.line)),
            function_of_line: own.map(|name| view.profile.string(name.function).into()),
            ..Site::default()
        }
    }

    pub(super) fn of_park(view: &View, stack: UserStack) -> Site {
        Site { waited_on: view.awaited_by_task(stack.frames), ..Site::of(view, Some(stack)) }
    }

    pub(super) fn of_piece(view: &View, kind: PartKind, event: Option<Event>) -> Site {
        let Some(event) = event else { return Site::default() };
        let idle = view.is_idle(&event);
        Site {
            state: event.wait().map(|wait| wait.state.word()),
            open: view.never_ended(&event),
            idle,
            waited_on: view.waited_on(&event).filter(|_| kind != PartKind::Queued && !idle),
            ..Site::of(view, Some(event.stack))
        }
    }
}

/// What makes two causes the same to a reader: the last thread on the way to the root, and what it did.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Culprit(String, Option<PartKind>, Vec<String>);

impl Culprit {
    pub fn of(cause: &Reason) -> Culprit {
        let mut root = cause;
        // Who kept the culprit from its CPU is another matter.
        while let Some(next) =
            root.cause.as_deref().filter(|next| next.thread.is_some() && root.doing == Some(PartKind::Wait))
            && !root.is_idle_in_transaction()
        {
            root = next;
        }
        if root.is_idle_in_transaction() {
            return Culprit(String::new(), None, root.earlier.iter().map(|request| request.name.clone()).collect());
        }
        let thread = root.thread.as_deref().map(thread_family);
        let is_waiting = root.doing == Some(PartKind::Wait);
        let who = root.name.as_deref().or(thread).unwrap_or(root.kind).into();
        Culprit(who, root.doing.filter(|_| is_waiting), if is_waiting { root.site.focus.clone() } else { Vec::new() })
    }
}
