//! Pieces that a reader would call the same thing, added together.

use std::ops::Range;

use dawdle_profile::{StackId, UserStack};
use rustc_hash::FxHashMap;

use super::{explanation::PartKind, timeline::Piece};
use crate::{
    stacks::focus::{Label, focus, own_chain},
    view::View,
};

/// A kind of time and the frames that matter. Samples in a function and in the library calls it makes are one.
pub(super) type Likeness = (PartKind, Vec<Label>);

pub(super) struct Merged {
    pub ns: f64,
    pub is_exact: bool,
    pub samples: u64,
    /// The largest piece, which stands for the rest.
    pub example: Piece,
    /// Of the pieces whose bounds were measured.
    pub spans: Vec<Range<u64>>,
}

/// Remembers the likeness of each stack.
#[derive(Default)]
pub(super) struct Likenesses(FxHashMap<(bool, UserStack), Vec<Label>>);

impl Likenesses {
    pub fn of(&mut self, view: &View, piece: &Piece) -> Likeness {
        let Some(stack) = piece.event.map(|event| event.stack) else { return (piece.kind, Vec::new()) };
        let is_running = piece.kind == PartKind::Cpu;
        let labels = || if is_running { own_chain(view, stack) } else { focus(view, stack, StackId::EMPTY) };
        (piece.kind, self.0.entry((is_running, stack)).or_insert_with(labels).clone())
    }
}

/// By key, the largest first.
pub(super) fn merge<K: Ord>(pieces: impl IntoIterator<Item = (K, Piece)>) -> Vec<(K, Merged)> {
    let mut by_key = std::collections::BTreeMap::<K, Merged>::new();
    for (key, piece) in pieces {
        let first = || Merged { ns: 0.0, is_exact: true, samples: 0, example: piece.clone(), spans: Vec::new() };
        let merged = by_key.entry(key).or_insert_with(first);
        merged.spans.extend((piece.is_exact || piece.event.is_none()).then(|| piece.range.clone()));
        merged.ns += piece.ns;
        merged.is_exact &= piece.is_exact;
        merged.samples += u64::from(piece.event.is_some() && !piece.is_exact);
        if piece.ns > merged.example.ns {
            merged.example = piece;
        }
    }
    let mut merged = Vec::from_iter(by_key);
    merged.sort_by(|a, b| b.1.ns.total_cmp(&a.1.ns));
    merged
}
