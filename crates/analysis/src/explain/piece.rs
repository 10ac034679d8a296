//! The unit that a request's time is split into.

use std::ops::Range;

use dawdle_profile::{Activity, Call, Event, Quota, StringId, UserStack, Wake};

use super::explanation::PartKind;
use crate::view::View;

/// Some time, and the event that accounts for it.
#[derive(Clone)]
pub(super) struct Piece {
    pub kind: PartKind,
    pub ns: f64,
    /// Its bounds were measured, and it is no share worked out from samples.
    pub is_exact: bool,
    pub tid: Option<u32>,
    pub event: Option<Event>,
    /// Where to look for its cause.
    pub range: Range<u64>,
    pub edge: Edge,
    /// The activity and the name of the request that it is a piece of, if it came from one.
    pub request: Option<(u64, StringId)>,
    /// Where its request's task was parked, for a piece that has no event.
    pub parked_in: Option<UserStack>,
}

/// The evidence that leads on from a piece.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Edge {
    /// Whatever its event has: a waker, or who had the CPU.
    #[default]
    OfEvent,
    Throttled(Quota),
    /// The answer had not arrived. The number is how many such calls its request made.
    Call(Call, usize),
    /// The request could not go on until this.
    Woken(Wake),
    /// It could go on, and its thread had not taken it up.
    Ready,
    None,
}

impl Piece {
    pub fn exact(kind: PartKind, range: Range<u64>, tid: Option<u32>, edge: Edge) -> Piece {
        Piece {
            kind,
            ns: length(&range) as f64,
            is_exact: true,
            tid,
            event: None,
            range,
            edge,
            request: None,
            parked_in: None,
        }
    }

    /// The part of an exact piece that lies in `range`.
    pub fn within(&self, range: &Range<u64>) -> Piece {
        let range = overlap(&self.range, range);
        Piece { ns: self.ns * length(&range) as f64 / length(&self.range).max(1) as f64, range, ..self.clone() }
    }

    pub fn activity(&self) -> Activity {
        self.request.map(|(id, _)| Activity::Id(id)).or(self.event.map(|event| event.activity)).unwrap_or_default()
    }

    pub fn request_name<'a>(&self, view: &'a View) -> Option<&'a str> {
        self.request.map(|(_, name)| view.profile.string(name)).or_else(|| view.request_of(&self.event?))
    }

    pub fn call(&self) -> Option<Call> {
        if let Edge::Call(call, _) = self.edge { Some(call) } else { None }
    }
}

pub(super) fn overlap(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}

pub(super) fn length(range: &Range<u64>) -> u64 {
    range.end.saturating_sub(range.start)
}
