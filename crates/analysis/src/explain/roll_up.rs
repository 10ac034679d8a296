//! Small parts added up under the caller that they share, so that work which is spread over many functions shows.

use std::collections::BTreeMap;

use super::explanation::{Part, PartKind, Site, gist};

/// A part of less than one in so many is small.
const SMALL_ONE_IN: u64 = 20;

/// The largest first. They still add up to the same.
pub fn roll_up(parts: &[Part]) -> Vec<Part> {
    roll_up_to(parts, SMALL_ONE_IN)
}

pub(crate) fn roll_up_to(parts: &[Part], small_one_in: u64) -> Vec<Part> {
    let least_ns = parts.iter().fold(0u64, |total, part| total.saturating_add(part.ns)) / small_one_in;
    let (mut rolled, mut small) = (Vec::new(), BTreeMap::<_, Vec<&Part>>::new());
    // A goroutine does one thing on many threads. And a reader cannot tell apart waits for a CPU that have no cause.
    let mut alike = BTreeMap::<_, Vec<&Part>>::new();
    for (index, part) in parts.iter().enumerate() {
        let is_for_cpu = part.kind == PartKind::Queued && part.cause.is_none() && part.call.is_none();
        let goes_by_place = (part.kind == PartKind::Cpu || is_for_cpu) && part.command.is_none();
        alike.entry(if goes_by_place { Ok((part.kind, &part.site.focus)) } else { Err(index) }).or_default().push(part);
    }
    let parts = Vec::from_iter(alike.into_values().map(|same| match same[..] {
        [only] => only.clone(),
        _ => Part { site: same[0].site.clone(), rolled_up: 1, ..sum(&same, 0) },
    }));
    for part in &parts {
        let is_plain = part.call.is_none() && part.cause.as_ref().is_none_or(|cause| cause.cgroup.is_none());
        let program = part.command.as_ref().and_then(|command| command.split(' ').next());
        if part.ns < least_ns && is_plain && (program.is_some() || !part.site.focus.is_empty()) {
            small.entry((part.kind, program)).or_default().push(part);
        } else {
            rolled.push(part.clone());
        }
    }
    for ((kind, program), parts) in small {
        let left = if program.is_some() { parts } else { gather(parts, 0, least_ns, &mut rolled) };
        match left[..] {
            [_, _, ..] if program.is_some() || kind == PartKind::Cpu || kind == PartKind::Queued => {
                let depth = if program.is_some() { 0 } else { shared_depth(&left) };
                rolled.push(Part { command: program.map(String::from), ..sum(&left, depth) });
            }
            _ => rolled.extend(left.into_iter().cloned()),
        }
    }
    rolled.sort_by_key(|part| std::cmp::Reverse(part.ns));
    rolled
}

fn shared_depth(parts: &[&Part]) -> usize {
    let shared = |part: &&Part| part.site.focus.iter().zip(&parts[0].site.focus).take_while(|(a, b)| a == b).count();
    parts.iter().map(shared).min().unwrap_or(0)
}

/// The parts share `depth` frames. Sums those under the innermost callers at which they are no longer small, and
/// returns the others.
fn gather<'a>(parts: Vec<&'a Part>, depth: usize, least_ns: u64, rolled: &mut Vec<Part>) -> Vec<&'a Part> {
    let is_enough = |parts: &[&Part]| parts.iter().fold(0u64, |total, part| total.saturating_add(part.ns)) >= least_ns;
    if !is_enough(&parts) {
        return parts;
    }
    let (depth, mut by_callee) = (depth.max(shared_depth(&parts)), BTreeMap::<_, Vec<&Part>>::new());
    parts.into_iter().for_each(|part| by_callee.entry(part.site.focus.get(depth)).or_default().push(part));
    let mut left = by_callee.remove(&None).unwrap_or_default();
    by_callee.into_values().for_each(|parts| left.extend(gather(parts, depth + 1, least_ns, rolled)));
    if depth > 0 && is_enough(&left) {
        rolled.push(sum(&std::mem::take(&mut left), depth));
    }
    left
}

/// It has no cause, since its parts may each have their own.
fn sum(parts: &[&Part], depth: usize) -> Part {
    let (first, is_one) = (parts[0], |same: fn(&Part, &Part) -> bool| parts.iter().all(|part| same(part, parts[0])));
    let focus = first.site.focus[..depth].to_vec();
    let waited_on = first.site.waited_on.clone().filter(|_| is_one(|a, b| a.site.waited_on == b.site.waited_on));
    let on_one_thread = is_one(|a, b| a.tid == b.tid);
    Part {
        ns: parts.iter().fold(0, |total, part| part.ns.saturating_add(total)),
        exact: parts.iter().all(|part| part.exact),
        samples: parts.iter().map(|part| part.samples).sum(),
        tid: first.tid.filter(|_| on_one_thread),
        thread: first.thread.clone().filter(|_| on_one_thread),
        site: Site { gist: gist(&focus), focus, end: first.site.end, waited_on, ..Site::default() },
        spans: parts.iter().flat_map(|part| part.spans.clone()).collect(),
        rolled_up: parts.len(),
        cause: None,
        woken_by: None,
        ..first.clone()
    }
}
