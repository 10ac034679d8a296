//! What `explain` tells.

use std::ops::Range;

use dawdle_profile::{Event, StackId, UserStack};
use serde::Serialize;

use crate::{
    requests::summary::RequestFacts,
    stacks::{focus::focus, idle::is_contended},
    view::View,
};

const GIST_FRAMES: usize = 3;
const LOCK_FRAMES: usize = 9;

/// In the order in which they claim an instant at which several threads have the activity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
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
    /// No thread had the request then, and the one that took it up is the cause.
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
    /// They add up to the latency, the largest first.
    pub parts: Vec<Part>,
}

#[derive(Debug, Serialize)]
pub struct Part {
    pub kind: PartKind,
    pub ns: u64,
    pub exact: bool,
    pub samples: u64,
    pub tid: Option<u32>,
    pub thread: Option<String>,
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
#[derive(Debug, Default, Serialize)]
pub struct Site {
    /// Root first.
    pub stack: Vec<String>,
    pub end: Option<&'static str>,
    /// The frames that matter.
    pub focus: Vec<String>,
    /// The few of those that say the most.
    #[serde(skip)]
    pub gist: Vec<String>,
    /// Of a wait.
    pub state: Option<&'static str>,
    pub idle: bool,
    /// A wait that nothing ended, unless it was the end of the process.
    pub open: bool,
}

/// A thread and what it was doing, or without ids, a timer or an interrupt.
#[derive(Debug, Default, Serialize)]
pub struct Reason {
    pub kind: &'static str,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub thread: Option<String>,
    pub activity: Option<String>,
    /// Of the request with that activity.
    pub name: Option<String>,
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

#[derive(Debug, Serialize)]
pub struct Release {
    pub activity: String,
    pub name: Option<String>,
}

impl Reason {
    /// It holds what the transaction has taken, and waits to be told what to do next.
    pub fn is_idle_in_transaction(&self) -> bool {
        self.in_transaction && self.activity.is_none() && self.doing == Some(PartKind::Wait)
    }
}

/// The innermost frames. Where a lock is taken through many layers, the outermost that names it, and the last.
fn gist(focus: &[String]) -> Vec<String> {
    let [near, shown] = [LOCK_FRAMES, GIST_FRAMES].map(|count| focus.len().saturating_sub(count));
    match (focus[near..shown].iter().find(|name| is_contended(name)), focus.last()) {
        (Some(lock), Some(last)) => vec![lock.clone(), "…".into(), last.clone()],
        _ => focus[shown..].to_vec(),
    }
}

impl Site {
    pub(super) fn of(view: &View, stack: Option<UserStack>, event: Option<Event>) -> Site {
        let Some(stack) = stack else { return Site::default() };
        let focus: Vec<String> = focus(view, stack, StackId::EMPTY).into_iter().map(|label| label.text(view)).collect();
        Site {
            stack: view.names_of(stack.frames).into_iter().map(String::from).collect(),
            end: Some(stack.end.word()),
            gist: gist(&focus),
            focus,
            state: event.and_then(|event| Some(event.wait()?.state.word())),
            open: event.is_some_and(|event| view.never_ended(&event)),
            idle: event.is_some_and(|event| view.is_idle(&event)),
        }
    }
}
