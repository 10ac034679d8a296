//! Pieces that a reader would call the same thing, added together.

use std::ops::Range;

use dawdle_profile::{Quota, RequestId, StackId, StringId, Subject, UserStack};
use rustc_hash::FxHashMap;

use super::{
    explanation::PartKind,
    piece::{Edge, Piece},
};
use crate::{
    stacks::{
        focus::{Label, focus, own_chain},
        subject::WaitedOn,
    },
    view::View,
};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Likeness {
    /// The frames that matter. Samples in a function and in the library calls that it makes are one.
    Place(PartKind, Vec<Label>, Option<WaitedOn>),
    /// Whether the request could go on.
    Unscheduled(PartKind, bool),
    /// Wherever a thread is stopped, the quota is the same.
    Throttled(Quota),
    /// By name and peer.
    Call(StringId, StringId),
}

pub(super) struct Merged {
    pub ns: f64,
    pub is_exact: bool,
    pub samples: u64,
    /// The largest piece that has an event, which stands for the rest.
    pub example: Piece,
    /// Of the pieces whose bounds were measured.
    pub spans: Vec<Range<u64>>,
    /// The requests that served its calls, each with the time that was waited for it.
    pub served: Vec<(RequestId, Range<u64>)>,
}

/// Remembers the likeness of each stack.
#[derive(Default)]
pub(super) struct Likenesses(FxHashMap<(PartKind, UserStack, StackId, Subject), Likeness>);

impl Likenesses {
    pub fn of(&mut self, view: &View, piece: &Piece) -> Likeness {
        let (kind, event) = match (piece.edge, piece.event) {
            (Edge::Call(call, _), _) => return Likeness::Call(call.name, call.peer),
            (Edge::Throttled(quota), _) => return Likeness::Throttled(quota),
            (edge, None) => {
                return match piece.parked_in.filter(|_| edge != Edge::Ready) {
                    Some(stack) => Likeness::Place(piece.kind, focus(view, stack, StackId::EMPTY), None),
                    None => Likeness::Unscheduled(piece.kind, edge == Edge::Ready),
                };
            }
            (_, Some(event)) => (piece.kind, event),
        };
        let subject = event.wait().map(|wait| Subject { key: 0, ..wait.subject }).unwrap_or_default();
        let place = || match kind {
            PartKind::Cpu => Likeness::Place(kind, own_chain(view, event.stack), view.waited_on(&event)),
            // Wherever a thread loses the GIL, it is the holder that matters.
            PartKind::Wait if view.is_on_gil(event.stack.frames) => {
                Likeness::Place(kind, Vec::new(), view.waited_on(&event))
            }
            PartKind::Wait => Likeness::Place(kind, focus(view, event.stack, StackId::EMPTY), view.waited_on(&event)),
            _ => Likeness::Place(kind, focus(view, event.stack, StackId::EMPTY), None),
        };
        self.0.entry((kind, event.stack, event.kernel_stack, subject)).or_insert_with(place).clone()
    }
}

/// By key, the largest first.
pub(super) fn merge<K: Ord>(pieces: impl IntoIterator<Item = (K, Piece)>) -> Vec<(K, Merged)> {
    let mut by_key = std::collections::BTreeMap::<K, Merged>::new();
    for (key, piece) in pieces {
        let first = || Merged {
            ns: 0.0,
            is_exact: true,
            samples: 0,
            example: piece.clone(),
            spans: Vec::new(),
            served: Vec::new(),
        };
        let merged = by_key.entry(key).or_insert_with(first);
        merged.spans.extend((piece.is_exact || piece.event.is_none()).then(|| piece.range.clone()));
        merged.served.extend(piece.call().and_then(|call| call.served_by).map(|id| (id, piece.range.clone())));
        merged.ns += piece.ns;
        merged.is_exact &= piece.is_exact;
        merged.samples += u64::from(piece.event.is_some() && !piece.is_exact);
        let rank = |piece: &Piece| {
            ((piece.event.is_some() || piece.parked_in.is_some()) && piece.ns * 8.0 >= merged.example.ns, piece.ns)
        };
        if rank(&piece) > rank(&merged.example) {
            merged.example = piece;
        }
    }
    let mut merged = Vec::from_iter(by_key);
    merged.sort_by(|a, b| b.1.ns.total_cmp(&a.1.ns));
    merged
}
