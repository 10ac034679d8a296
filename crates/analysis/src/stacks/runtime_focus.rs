//! The frames that matter in a stack that has a runtime's: the user's own code, and what that called.

use super::{library::Step, origin::Origin};

/// A script that has so many frames of others below its top level only starts them.
const LAUNCHED_FRAMES: usize = 6;
const INNERMOST_OF_OTHERS: usize = 3;

/// `all` is root first, and so is the result. `None` if it has no runtime's frames.
pub(super) fn shown(all: &[Step]) -> Option<Vec<Step>> {
    let is_source =
        |step: &&Step| matches!(step.origin, Origin::Own | Origin::TopLevel | Origin::Package | Origin::Standard);
    let innermost = all.iter().rposition(|step| is_source(&step))?;
    let sources = Vec::from_iter(all.iter().filter(is_source).copied());
    let is_own = |step: &Step| matches!(step.origin, Origin::Own | Origin::TopLevel);
    let last_own = sources.iter().rposition(is_own);
    let mut shown = Vec::from_iter(sources.iter().copied().filter(is_own));
    match last_own {
        Some(last) if sources[last].origin == Origin::Own || sources.len() - last <= LAUNCHED_FRAMES => {
            shown.extend(sources.get(last + 1))
        }
        // The program is itself an installed package, or its framework is at work.
        _ => {
            let others = &sources[last_own.map_or(0, |last| last + 1)..];
            let end = others
                .iter()
                .rposition(|step| step.origin == Origin::Package)
                .map_or(others.len(), |last| others.len().min(last + 2));
            shown = others[end.saturating_sub(INNERMOST_OF_OTHERS)..end].to_vec();
        }
    }
    let below = &all[innermost + 1..];
    let marker = below.iter().find(|step| step.origin == Origin::Marker);
    let named = || below.iter().filter(|step| step.is_named && step.origin != Origin::Glue);
    let is_all_glue = below.iter().filter(|step| step.origin == Origin::Glue).count() > 1
        && sources[sources.len() - 1].origin == Origin::Standard;
    let in_extension = named().find(|step| !step.is_library).or(below.iter().find(|step| !step.is_library));
    // Deep inside a framework, which built-in function it called is beside the point.
    let is_near =
        shown.last().is_some_and(|last| sources.iter().rev().take(3).any(|source| source.function == last.function));
    shown.extend(marker.or(in_extension).or(named().next().filter(|_| is_near && !is_all_glue)));
    Some(shown)
}
