//! A stack, with its time on both sides.

use super::noise::Tallies;
use crate::view::Doing;

#[derive(Debug)]
pub struct DiffStack {
    /// Indices into [`Diff::names`]: user functions, root first, after the reason where the stack is cut.
    pub frames: Vec<u32>,
    pub doing: Doing,
    /// [`Diff::change`] gives their times. Merge them first for a node of a flame graph.
    pub tallies: Tallies,
}
