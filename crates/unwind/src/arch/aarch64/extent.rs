//! Following control flow: how far a function goes that has neither a size nor an unwind entry, and what runs next.

use std::{collections::BTreeSet, ops::Range};

use super::instruction::{BYTES, Instruction, Operation};
use crate::bytes::Section;

const MAX_INSTRUCTIONS: usize = 1 << 18;

pub(crate) fn reachable_code(code: &[Section], span: Range<u64>) -> Vec<Range<u64>> {
    let (mut pending, mut reached) = (vec![span.start], BTreeSet::new());
    while let Some(address) = pending.pop() {
        let Some(one) = Instruction::at(code, address).filter(|_| span.contains(&address)) else { continue };
        if reached.len() == MAX_INSTRUCTIONS || !reached.insert(address) {
            continue;
        }
        match one.operation {
            // By convention, a jump to another function is through x16 or x17.
            Operation::JumpTo(..16 | 18..) => return vec![span],
            // A label to come back to, as after a switch of stacks.
            Operation::Address { address, is_page: false, .. } | Operation::Call(Some(address)) => {
                pending.push(address)
            }
            _ => pending.extend(one.target()),
        }
        pending.extend(one.falls_through().then(|| one.next()));
    }
    let reached = Vec::from_iter(reached);
    reached.chunk_by(|a, b| a + BYTES == *b).map(|run| run[0]..run[run.len() - 1].saturating_add(BYTES)).collect()
}

pub(crate) fn likely_path(code: &[u8], address: u64, start: u64, most: usize) -> Vec<u64> {
    let mut taken = Vec::new();
    let path = std::iter::successors(Some(start), |&at| {
        let one = Instruction::sweep(code.get(usize::try_from(at.checked_sub(address)?).ok()?..)?, at).next()?;
        match one.operation {
            Operation::Jump(target) => Some(target),
            Operation::JumpIf(target) if target <= at && !taken.contains(&at) => {
                taken.push(at);
                Some(target)
            }
            _ => one.falls_through().then(|| one.next()),
        }
    });
    path.take(most).collect()
}
