//! The differences by function, by wait and by request name.

use std::collections::BTreeSet;

use dawdle_profile::Latencies;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{
    inlining::Folded,
    matching::Names,
    noise::{Change, Judge, Tallies, Tally},
    side::Side,
    stack::DiffStack,
};
use crate::view::Doing;

/// A wait is known by this many of the program's innermost functions, and the library function that they called.
const WAIT_FRAMES: usize = 5;
/// A function's change is some callee's, or its own, if that has this share of it.
const MOST_OF_A_CHANGE: f64 = 0.6;
const CALLERS_SHOWN: usize = 3;

/// Running time.
#[derive(Debug, Serialize)]
pub struct FunctionChange {
    pub name: String,
    /// Where it is the innermost user frame.
    #[serde(flatten)]
    pub own: Change,
    pub inclusive: Change,
    /// Its inclusive time changed, and no other row tells of most of that.
    pub is_spread: bool,
    /// The program's functions through which most of the change came, outermost first.
    pub callers: Vec<String>,
    /// Functions of one side whose time is counted here, since it only moved.
    pub includes: Vec<String>,
}

/// Blocked time.
#[derive(Debug, Serialize)]
pub struct WaitChange {
    pub stack: Vec<String>,
    #[serde(flatten)]
    pub change: Change,
}

#[derive(Debug, Serialize)]
pub struct RequestChange {
    pub name: String,
    pub before_count: u64,
    pub after_count: u64,
    /// `None` unless both sides have such requests.
    pub p50: Option<Change>,
    pub p99: Option<Change>,
    /// Per request of this name.
    pub running: Option<Change>,
}

impl FunctionChange {
    /// The one to show.
    pub fn main(&self) -> &Change {
        if self.is_spread { &self.inclusive } else { &self.own }
    }
}

impl RequestChange {
    pub fn measures(&self) -> impl Iterator<Item = (&'static str, Change)> + use<> {
        let all = [("p50", self.p50), ("p99", self.p99), ("running", self.running)];
        all.into_iter().filter_map(|(word, change)| Some((word, change?)))
    }
}

pub(super) struct Sums {
    /// Own and inclusive.
    functions: FxHashMap<u32, [Tallies; 2]>,
    waits: FxHashMap<Vec<u32>, Tallies>,
}

fn running(stacks: &[DiffStack]) -> impl Iterator<Item = &DiffStack> {
    stacks.iter().filter(|stack| stack.doing == Doing::Running)
}

/// The last few of the program's own functions, innermost first.
fn own_frames(frames: &[u32], names: &Names) -> impl Iterator<Item = usize> {
    let is_own = |at: &usize| !names.traits[frames[*at] as usize].is_library;
    let has_names = (0..frames.len()).filter(is_own).any(|at| names.traits[frames[at] as usize].is_named);
    (0..frames.len()).rev().filter(is_own).filter(move |&at| !has_names || names.traits[frames[at] as usize].is_named)
}

fn wait_site(frames: &[u32], names: &Names) -> Vec<u32> {
    let own: Vec<usize> = own_frames(frames, names).take(WAIT_FRAMES).collect();
    let Some(&last) = own.first() else { return frames[frames.len().saturating_sub(WAIT_FRAMES)..].into() };
    let called = frames[last + 1..].iter().find(|&&function| names.traits[function as usize].is_named);
    let mut site: Vec<u32> = own.iter().rev().map(|&at| frames[at]).chain(called.copied()).collect();
    site.dedup();
    site
}

fn words(frames: impl IntoIterator<Item = u32>, names: &Names) -> Vec<String> {
    frames.into_iter().map(|function| names.all[function as usize].clone()).collect()
}

/// Changes first, and then by size.
fn rank(a: &Change, b: &Change) -> std::cmp::Ordering {
    b.is_real().cmp(&a.is_real()).then(b.growth_ns().abs().total_cmp(&a.growth_ns().abs()))
}

impl Sums {
    pub fn of(stacks: &[DiffStack], names: &Names) -> Sums {
        let (mut functions, mut waits) =
            (FxHashMap::<u32, [Tallies; 2]>::default(), FxHashMap::<_, Tallies>::default());
        for stack in running(stacks) {
            let mut once = stack.frames.clone();
            once.sort_unstable();
            once.dedup();
            once.into_iter().for_each(|function| functions.entry(function).or_default()[1].merge(&stack.tallies));
            if let Some(&innermost) = stack.frames.last() {
                functions.entry(innermost).or_default()[0].merge(&stack.tallies);
            }
        }
        for stack in stacks.iter().filter(|stack| stack.doing == Doing::Blocked) {
            waits.entry(wait_site(&stack.frames, names)).or_default().merge(&stack.tallies);
        }
        Sums { functions, waits }
    }

    pub fn comparisons(&self) -> usize {
        self.functions.values().flatten().chain(self.waits.values()).filter(|tallies| tallies.can_tell()).count()
    }

    pub fn waits(&self, names: &Names, judge: &Judge) -> Vec<WaitChange> {
        let row = |(site, tallies): (&Vec<u32>, _)| WaitChange {
            stack: words(site.iter().copied(), names),
            change: judge.change(tallies),
        };
        let mut rows: Vec<WaitChange> = self.waits.iter().map(row).collect();
        rows.sort_by(|a, b| rank(&a.change, &b.change).then_with(|| a.stack.cmp(&b.stack)));
        rows
    }

    pub fn functions(
        &self,
        stacks: &[DiffStack],
        names: &Names,
        folded: &Folded,
        judge: &Judge,
    ) -> Vec<FunctionChange> {
        let changes: FxHashMap<u32, [Change; 2]> = self
            .functions
            .iter()
            .map(|(&function, both)| (function, both.each_ref().map(|of| judge.change(of))))
            .collect();
        // Of the functions that changed: the growth by callee, and that of their own and inclusive time by callers.
        let mut callees = FxHashMap::<u32, FxHashMap<u32, f64>>::default();
        let mut callers = FxHashMap::<(u32, bool), FxHashMap<Vec<u32>, f64>>::default();
        for DiffStack { frames, tallies, .. } in running(stacks) {
            let [before, after] = judge.rates(tallies);
            for (at, function) in frames.iter().enumerate() {
                let ([own, inclusive], rest) = (&changes[function], &frames[at + 1..]);
                let mut credit_callers = |is_inclusive| {
                    let chain = own_frames(&frames[..at], names).map(|at| frames[at]).filter(|other| other != function);
                    let chains = callers.entry((*function, is_inclusive)).or_default();
                    *chains.entry(chain.take(CALLERS_SHOWN).collect()).or_default() += after - before;
                };
                if own.is_real() && rest.is_empty() {
                    credit_callers(false);
                }
                if inclusive.is_real() && !rest.contains(function) {
                    credit_callers(true);
                    if let Some(&callee) = rest.first() {
                        *callees.entry(*function).or_default().entry(callee).or_default() += after - before;
                    }
                }
            }
        }
        let row = |(&function, &[own, inclusive]): (&u32, &[Change; 2])| {
            let has_most = |ns: f64| ns / inclusive.growth_ns() >= MOST_OF_A_CHANGE;
            let parts = || callees.get(&function).into_iter().flatten();
            let shown_below: f64 = parts().filter(|(callee, _)| changes[callee][1].is_real()).map(|(_, ns)| ns).sum();
            let is_explained = own.is_real() || has_most(shown_below) || parts().any(|(_, &ns)| has_most(ns));
            let is_spread = inclusive.is_real() && !is_explained;
            let growth_ns = if is_spread { inclusive } else { own }.growth_ns();
            let chain = callers.get(&(function, is_spread)).map(|chains| main_chain(chains, growth_ns));
            FunctionChange {
                name: names.all[function as usize].clone(),
                own,
                inclusive,
                is_spread,
                callers: words(chain.into_iter().flatten().rev(), names),
                includes: words(folded.get(&function).into_iter().flatten().copied(), names),
            }
        };
        let mut rows: Vec<FunctionChange> = changes.iter().map(row).collect();
        rows.sort_by(|a, b| rank(a.main(), b.main()).then_with(|| a.name.cmp(&b.name)));
        rows
    }
}

/// The longest start of the chains that has most of the growth.
fn main_chain(chains: &FxHashMap<Vec<u32>, f64>, growth_ns: f64) -> Vec<u32> {
    let mut found = Vec::new();
    loop {
        let mut shares = FxHashMap::<u32, f64>::default();
        for (chain, ns) in chains.iter().filter(|(chain, _)| chain.len() > found.len() && chain.starts_with(&found)) {
            *shares.entry(chain[found.len()]).or_default() += ns / growth_ns;
        }
        match shares.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((caller, share)) if share >= MOST_OF_A_CHANGE => found.push(caller),
            _ => return found,
        }
    }
}

/// Those that changed first, and then the commonest.
pub(super) fn requests(sides: [&Side; 2], judge: &Judge) -> Vec<RequestChange> {
    let row = |name: &String| {
        let [before, after] = sides.map(|side| side.requests.get(name));
        let count = |of: Option<&(Latencies, Tally)>| of.map_or(0, |(latencies, _)| latencies.count());
        let both = before.zip(after).map(<[_; 2]>::from);
        let percentile = |percent| both.map(|both| judge.percentile(both.map(|(latencies, _)| latencies), percent));
        let running = both.filter(|both| both.iter().any(|(_, tally)| tally.events > 0)).map(|both| {
            let divisors = both.map(|(latencies, _)| latencies.count() as f64);
            let divisor_variance = both.iter().map(|(latencies, _)| latencies.count_variance()).sum();
            Judge { divisors, divisor_variance, ..*judge }.change(&Tallies(both.map(|&(_, tally)| tally)))
        });
        let (before_count, after_count, p50, p99) = (count(before), count(after), percentile(50.0), percentile(99.0));
        RequestChange { name: name.clone(), before_count, after_count, p50, p99, running }
    };
    let names: BTreeSet<&String> = sides.iter().flat_map(|side| side.requests.keys()).collect();
    let mut rows: Vec<RequestChange> = names.into_iter().map(row).collect();
    rows.sort_by_key(|row| {
        let has_changed = row.measures().any(|(_, change)| change.is_real());
        std::cmp::Reverse((has_changed, row.before_count.saturating_add(row.after_count)))
    });
    rows
}
