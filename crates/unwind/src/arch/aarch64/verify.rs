//! Correcting the CFI of a function that builds a frame under a bare `.cfi_startproc`.

use std::ops::Range;

use super::{
    instruction::{Instruction, LR, SP},
    simulate::simulate_within,
};
use crate::{
    arch::verifier::{Rows, Verifier},
    rule::{Base, Cfa, Emit, Entry, Location, Rule, RuleSource, Step},
};

/// A return address cannot lie above the CFA. glibc's `_dl_runtime_resolve` says that it does, because it leaves out the
/// 16 bytes that the PLT has pushed.
fn with_plts_push(step: Step) -> Step {
    let moved = |location| match location {
        Location::At(Base::Cfa, offset) => Location::At(Base::Cfa, offset.saturating_sub(16)),
        other => other,
    };
    let cfa = Cfa { offset: step.cfa.offset.saturating_add(16), ..step.cfa };
    match cfa.offset {
        // All has been popped.
        0 => {
            Step { cfa, return_address: Location::IN_LINK_REGISTER, saved: step.saved.map(|_| Location::Same), ..step }
        }
        _ => Step { cfa, return_address: moved(step.return_address), saved: step.saved.map(moved), ..step },
    }
}

pub(crate) fn verify(
    verifier: &mut Verifier<'_>,
    function: Range<u64>,
    bytes: &[u8],
    rows: &Rows,
    emit: Emit<'_>,
) -> bool {
    let instructions = || Instruction::sweep(bytes, function.start);
    let is_bare = |(_, entry): &(_, Option<Entry>)| {
        matches!(entry, Some(Entry { rule: Rule::Step(step), .. })
            if step.cfa.offset == 0 && step.return_address == Location::IN_LINK_REGISTER)
    };
    if rows.iter().all(is_bare) {
        // A function that never returns may call without saving anything, and nothing is known of its callers.
        for one in instructions().skip_while(|one| !one.writes(SP) && !one.writes(LR)) {
            let rule = simulate_within(verifier.code, one.address, &mut verifier.instructions_left);
            let (rule, source) = (rule.unwrap_or(Rule::Unknown), RuleSource::Code);
            let is_first = one.writes(SP) && rule == Rule::Unknown && one.address == function.start;
            if !is_first && !is_bare(&(0..0, Some(Entry { rule, source }))) {
                emit(one.address..one.next(), Some(Entry { rule, source }));
            }
        }
    }
    let is_above_cfa = |(_, entry): &(_, Option<Entry>)| matches!(entry, Some(Entry { rule: Rule::Step(step), .. }) if step.return_address == Location::At(Base::Cfa, 8));
    let lacks_plts_push = rows.iter().any(is_above_cfa);
    for (range, entry) in rows.iter().filter(|_| lacks_plts_push) {
        if let Some(Entry { rule: Rule::Step(step), source }) = *entry {
            emit(range.clone(), Some(Entry { rule: Rule::Step(with_plts_push(step)), source }));
        }
    }
    let last = Instruction::sweep(&bytes[bytes.len().saturating_sub(4)..], 0).next();
    last.is_some_and(|last| !last.is_call())
}
