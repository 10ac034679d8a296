//! Correcting a function's CFI where the stack pointer drifts from it.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind};
use rustc_hash::FxHashMap;

use super::{idioms::sets_stack_pointer, simulate::simulate_within};
use crate::{
    arch::{
        registers::{FP, SP},
        symbolic::Waypoints,
        verifier::{Rows, Verifier},
    },
    rule::{Emit, Entry, Location, Rule, RuleSource, Step},
};

/// How far the stack pointer has moved without the CFI saying so.
#[derive(Clone, Copy, PartialEq)]
enum Drift {
    By(i32),
    /// It was aligned, or moved by an amount in a register.
    Unknown,
    /// It was set outright, which is more often a way back to the CFI's frame than a way out of it.
    Set,
}

const NO_DRIFT: Drift = Drift::By(0);

impl Drift {
    fn contradicts(self) -> bool {
        self != NO_DRIFT && self != Drift::Set
    }
}

/// An instruction, with the CFI's rule if that is of an ordinary frame.
#[derive(Clone, Copy)]
struct Line<'a> {
    instruction: Instruction,
    rule: Option<&'a Step>,
    drift: Drift,
}

pub(crate) fn verify(
    verifier: &mut Verifier<'_>,
    function: Range<u64>,
    bytes: &[u8],
    rows: &Rows,
    emit: Emit<'_>,
) -> bool {
    let (mut is_doubtful, mut last) = (false, None);
    for line in lines(bytes, function.start, rows) {
        let returns_from_frame = line.instruction.mnemonic() == Mnemonic::Ret
            && line.rule.is_some_and(|rule| (rule.cfa.register, rule.cfa.offset) != (SP, 8));
        is_doubtful |= line.drift != NO_DRIFT || returns_from_frame;
        last = Some(line.instruction);
    }
    if is_doubtful {
        correct(verifier, &function, &Vec::from_iter(lines(bytes, function.start, rows)), rows.len() == 1, emit);
    }
    // The last byte must not be one at which a thread can be interrupted, unless that is a `ret`.
    let is_told_apart = |last: Instruction| last.mnemonic() == Mnemonic::Ret || last.len() > 1;
    last.is_some_and(|last| is_told_apart(last) && !last.is_invalid() && last.mnemonic() != Mnemonic::Call)
        && rows.last().and_then(ordinary).is_some()
}

/// Works backwards from the instructions whose frame is beyond doubt. With `has_one_rule`, nobody has described the
/// function. Otherwise a compiler probably has, and only its inline assembly is in doubt.
fn correct(verifier: &mut Verifier<'_>, function: &Range<u64>, lines: &[Line<'_>], has_one_rule: bool, emit: Emit<'_>) {
    let before = |index: usize| index.checked_sub(1).map(|index| &lines[index].instruction);
    let mut known = Waypoints::from_iter([(function.end, None)]);
    for (index, line) in lines.iter().enumerate() {
        known.extend(anchor(line, before(index), has_one_rule).map(|rule| (line.instruction.ip(), rule)));
    }
    for (index, line) in lines.iter().enumerate().rev() {
        let Line { instruction, rule, drift } = *line;
        let found = known.get(&instruction.ip()).copied().unwrap_or_else(|| {
            simulate_within(verifier.code, function, instruction.ip(), &known, &mut verifier.instructions_left)
                .filter(|found| instruction.mnemonic() != Mnemonic::Call || has_returned(line, found))
        });
        known.insert(instruction.ip(), found);

        // Where corosensei comes back from a coroutine, its trampoline's CFI has already made up for this `pop`.
        let may_be_made_up_for = !has_one_rule
            && instruction.mnemonic() == Mnemonic::Pop
            && before(index).is_some_and(|at| at.flow_control() == FlowControl::IndirectCall || ends_run(at));
        let better = match (rule, found) {
            (Some(rule), Some(found)) if differ(rule, &found, drift) && !may_be_made_up_for => Rule::Step(found),
            (Some(_), None) if has_one_rule && drift.contradicts() => Rule::Unknown,
            _ => continue,
        };
        emit(instruction.ip()..instruction.next_ip(), Some(Entry { rule: better, source: RuleSource::Code }));
    }
}

fn ordinary((_, entry): &(Range<u64>, Option<Entry>)) -> Option<&Step> {
    match &entry.as_ref()?.rule {
        Rule::Step(step) if step.is_of_call() => Some(step),
        _ => None,
    }
}

fn ends_run(instruction: &Instruction) -> bool {
    use FlowControl::{Exception, IndirectBranch, Interrupt, Return, UnconditionalBranch};
    matches!(instruction.flow_control(), Return | UnconditionalBranch | IndirectBranch | Exception | Interrupt)
}

/// The instructions in the order of their addresses, with the drift that falling through or a forward branch brings.
fn lines<'a>(bytes: &'a [u8], start: u64, rows: &'a Rows) -> impl Iterator<Item = Line<'a>> {
    let mut rest = rows;
    let mut rule_at = move |address: u64| {
        while rest.first().is_some_and(|row| row.0.end <= address) {
            rest = &rest[1..];
        }
        rest.first().and_then(ordinary)
    };
    let depth = |rule: Option<&Step>| rule.filter(|rule| rule.cfa.register == SP).map(|rule| rule.cfa.offset);
    let (mut rule, mut drift) = (rule_at(start), NO_DRIFT);
    let (mut at_targets, mut at_switch) = (FxHashMap::default(), NO_DRIFT);
    Decoder::with_ip(64, bytes, start, DecoderOptions::NONE).into_iter().map(move |instruction| {
        if drift == NO_DRIFT && !at_targets.is_empty() {
            drift = at_targets.remove(&instruction.ip()).unwrap_or(drift);
        }
        // No epilogue calls. This was a subroutine that has popped its return address, to be in its caller's frame.
        if instruction.mnemonic() == Mnemonic::Call && matches!(drift, Drift::By(..0)) {
            drift = NO_DRIFT;
        }
        let line = Line { instruction, rule, drift };
        rule = rule_at(instruction.next_ip());
        if drift != NO_DRIFT {
            match instruction.flow_control() {
                FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch => {
                    at_targets.insert(instruction.near_branch_target(), drift);
                }
                // Under a bare rule, the cases of a switch are as far off as the jump to them.
                FlowControl::IndirectBranch if rows.len() == 1 && depth(line.rule) == Some(8) => at_switch = drift,
                _ => {}
            }
        }
        drift = match (depth(line.rule), depth(rule)) {
            _ if ends_run(&instruction) => at_switch,
            (Some(before), Some(after)) => drift_after(&line, before, after),
            _ => NO_DRIFT,
        };
        line
    })
}

/// `before` and `after` are the CFI's distances from the stack pointer to the CFA.
fn drift_after(Line { instruction, drift, .. }: &Line<'_>, before: i32, after: i32) -> Drift {
    let grown = match instruction.mnemonic() {
        Mnemonic::Call => Ok(0),
        Mnemonic::Leave => Err(Drift::Set),
        _ if !sets_stack_pointer(instruction) => Ok(-instruction.stack_pointer_increment()),
        Mnemonic::Sub => instruction.try_immediate(1).map(|by| by as i32).or(Err(Drift::Unknown)),
        Mnemonic::Add => instruction.try_immediate(1).map(|by| (by as i32).wrapping_neg()).or(Err(Drift::Unknown)),
        Mnemonic::Lea if instruction.memory_base() == iced_x86::Register::RSP => {
            let by = (instruction.memory_displacement64() as i32).wrapping_neg();
            if instruction.memory_index() == iced_x86::Register::None { Ok(by) } else { Err(Drift::Unknown) }
        }
        Mnemonic::Mov | Mnemonic::Lea | Mnemonic::Xchg => Err(Drift::Set),
        _ => Err(Drift::Unknown),
    };
    let described = after.wrapping_sub(before);
    match (grown, *drift) {
        (Ok(0) | Err(_), _) if described != 0 => NO_DRIFT,
        (Err(drift), _) => drift,
        (Ok(grown), Drift::By(drift)) => match drift.wrapping_add(grown).wrapping_sub(described) {
            // This was a prologue, and has now built the frame that the CFI had from the start.
            drift if grown > 0 && described == 0 && drift == after.wrapping_sub(8) => NO_DRIFT,
            drift => Drift::By(drift),
        },
        (Ok(_), drift) => drift,
    }
}

/// What is known at an instruction beyond which the code cannot be followed with certainty: the CFI's rule if nothing
/// speaks against it, or that nothing is known.
fn anchor(line: &Line<'_>, before: Option<&Instruction>, has_one_rule: bool) -> Option<Option<Step>> {
    let is_aligned = line.rule.is_none_or(|rule| rule.cfa.register != SP || rule.cfa.offset % 16 == 0);
    let believed = line.rule.copied().filter(|_| !line.drift.contradicts());
    let puts_on_top = |at: &Instruction| {
        at.mnemonic() == Mnemonic::Push
            || at.op0_kind() == OpKind::Memory
                && (at.memory_base(), at.memory_displacement64()) == (iced_x86::Register::RSP, 0)
    };
    match (line.instruction.mnemonic(), line.instruction.flow_control()) {
        (_, FlowControl::IndirectBranch) => Some(believed),
        (Mnemonic::Call, _) if is_aligned && !line.drift.contradicts() => Some(believed),
        (_, FlowControl::IndirectCall) if !has_one_rule => Some(None),
        // A jump in the guise of a return, as in a retpoline.
        (Mnemonic::Ret, _) if believed.is_some_and(|rule| rule.cfa.offset == 16) && before.is_some_and(puts_on_top) => {
            Some(None)
        }
        _ => None,
    }
}

/// Whether the code behind a call is of the same frame. If the call never returns, it may be anything.
fn has_returned(line: &Line<'_>, found: &Step) -> bool {
    match (line.rule, line.drift) {
        _ if found.cfa.register != SP => true,
        (Some(rule), Drift::By(drift)) if drift != 0 => {
            [rule.cfa.offset, 8].contains(&found.cfa.offset.wrapping_sub(drift))
        }
        _ => found.cfa.offset % 16 == 0,
    }
}

/// Rules that count from different registers may still describe the same frame.
fn differ(rule: &Step, found: &Step, drift: Drift) -> bool {
    match (rule.cfa.register, found.cfa.register) {
        (ours, theirs) if ours == theirs => rule.cfa != found.cfa,
        (SP, _) => drift.contradicts(),
        (FP, SP) => found.saved[0] == Location::Same && rule.saved[0] != Location::Same,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{arch::Machine, bytes::Section};

    /// The corrections of a function whose CFI has these depths from these addresses on: a depth, or 0 for no rule.
    fn corrections(code: &[u8], depths: &[(u64, i32)]) -> Vec<(u64, i32)> {
        let ends = depths.iter().skip(1).map(|row| row.0).chain([code.len() as u64]);
        let entry =
            |depth| Entry { rule: Rule::Step(Step::called(SP, depth, Location::Same)), source: RuleSource::EhFrame };
        let rows = Vec::from_iter(depths.iter().zip(ends).map(|(&(at, depth), end)| (at..end, Some(entry(depth)))));
        let (sections, mut found) = ([Section { address: 0, bytes: code.to_vec().into() }], Vec::new());
        Verifier::new(Machine::X86_64, &sections).verify(0..code.len() as u64, &rows, false, &mut |range, entry| {
            found
                .insert(0, (range.start, if let Rule::Step(step) = entry.unwrap().rule { step.cfa.offset } else { 0 }));
        });
        found
    }

    /// push %rbx; push %rbp; push %rax; call .; pop %rax; pop %rbp; pop %rbx; ret
    const PUSHES: &[u8] = b"\x53\x55\x50\xe8\0\0\0\0\x58\x5d\x5b\xc3";

    #[test]
    fn right_rules_are_left_alone() {
        assert_eq!(corrections(PUSHES, &[(0, 8), (1, 16), (2, 24), (3, 32), (9, 24), (10, 16), (11, 8)]), []);
        // A retpoline: call 1f; int3; 1: mov %rax,(%rsp); ret
        assert_eq!(corrections(b"\xe8\x01\0\0\0\xcc\x48\x89\x04\x24\xc3", &[(0, 8), (6, 16)]), []);
    }

    #[test]
    fn pushes_under_a_bare_rule() {
        assert_eq!(corrections(PUSHES, &[(0, 8)]), [(1, 16), (2, 24), (3, 32), (8, 32), (9, 24), (10, 16)]);
    }

    #[test]
    fn an_epilogue_that_is_not_described() {
        assert_eq!(corrections(PUSHES, &[(0, 8), (1, 16), (2, 24), (3, 32)]), [(9, 24), (10, 16), (11, 8)]);
    }

    #[test]
    fn one_rule_for_an_interpreter_its_prologue_and_its_helper() {
        // push %rbx; sub $16,%rsp; nop; jmp *%rax. 8: call abort. 13: nop; ret
        let code = b"\x53\x48\x83\xec\x10\x90\xff\xe0\xe8\0\0\0\0\x90\xc3";
        assert_eq!(corrections(code, &[(0, 32)]), [(0, 8), (1, 16), (13, 8), (14, 8)]);
    }

    #[test]
    fn a_wrong_rule_is_dropped_where_the_code_shows_no_better() {
        // push %rbx; jmp *%rax; nop; jmp *%rax
        assert_eq!(corrections(b"\x53\xff\xe0\x90\xff\xe0", &[(0, 8)]), [(1, 0), (3, 0), (4, 0)]);
    }
}
