//! Finding the few chains of calls that hold the most time.

use std::{cmp::Reverse, collections::BinaryHeap};

use rustc_hash::FxHashMap;

/// The stacks that end in the same `depth` frames.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Chain {
    pub ns: u64,
    /// Indices of the stacks. Reversed, so that ties go to the first.
    members: Reverse<Vec<usize>>,
    pub depth: usize,
}

impl Chain {
    pub fn members(&self) -> &[usize] {
        &self.members.0
    }
}

/// How far chains are followed towards the root.
#[derive(Clone, Copy)]
pub(crate) struct Reach {
    pub most_frames: usize,
    /// A chain takes in its commonest caller if that has this many percent of it; the other callers go their own ways.
    pub percent: u64,
}

/// The `count` heaviest chains in `stacks`, which are root first. No stack is in two, and each total is exact.
pub(crate) fn heaviest<L: Copy + Eq + std::hash::Hash>(
    stacks: &[(&[L], u64)],
    reach: Reach,
    count: usize,
) -> Vec<Chain> {
    let split = |members: &[usize], depth: usize| {
        let mut by_caller = FxHashMap::<Option<L>, Chain>::default();
        for &member in members {
            let (stack, ns) = stacks[member];
            let caller = stack.len().checked_sub(depth + 1).map(|at| stack[at]);
            let depth = depth + usize::from(caller.is_some());
            let chain = by_caller.entry(caller).or_insert(Chain { ns: 0, members: Reverse(Vec::new()), depth });
            chain.ns = chain.ns.saturating_add(ns);
            chain.members.0.push(member);
        }
        by_caller.into_values().collect::<Vec<Chain>>()
    };
    let mut pool = BinaryHeap::from(split(&Vec::from_iter(0..stacks.len()), 0));
    let mut chosen = Vec::new();
    while chosen.len() < count
        && let Some(chain) = pool.pop()
    {
        let callers = if chain.depth < reach.most_frames { split(chain.members(), chain.depth) } else { Vec::new() };
        let dominates = |caller: &Chain| caller.depth > chain.depth && caller.ns / reach.percent >= chain.ns / 100;
        if callers.iter().any(dominates) {
            pool.extend(callers);
        } else {
            chosen.push(chain);
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_goes_as_far_as_one_caller_dominates() {
        let stacks: [(&[u8], u64); 5] = [(b"max", 3000), (b"mbx", 3000), (b"mcy", 4500), (b"mdy", 500), (b"", 100)];
        let found = heaviest(&stacks, Reach { most_frames: 8, percent: 80 }, 9);
        let shape: Vec<_> = found.iter().map(|chain| (chain.ns, chain.depth, chain.members())).collect();
        assert_eq!(shape, [(6000, 1, &[0, 1][..]), (4500, 3, &[2]), (500, 3, &[3]), (100, 0, &[4])]);
    }
}
