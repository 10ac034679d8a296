//! Rules for code that has none: follow the instructions to a `ret`, and see where the return address comes from.
//!
//! This covers PLTs, the vDSO, libraries built without unwind tables (musl) and most hand-written assembly. A path that
//! runs past a call that never returns, into the next function, finds nothing: the call has spoilt the link register.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use super::{
    abi::abi,
    idioms::follows_call,
    instruction::{self, Access, BYTES, Instruction, LR, Operation},
};
use crate::{
    arch::{
        registers::{CALLEE_SAVED, LINK, Register, SP},
        symbolic::{MAX_INSTRUCTIONS, MAX_INSTRUCTIONS_TO_RETURN, MAX_PATHS, Stores, Value, Waypoints},
    },
    bytes::Section,
    cursor::CodeAddress,
    rule::{Base, Location, Rule, Step},
};

const MAX_INSTRUCTIONS_BACK: u64 = 512;
const LAST_CALLER_SAVED: usize = 18;
const FRAME_SIZE_REGISTERS: [u8; 4] = [12, 13, 16, 17];
const CALL_NUMBER: usize = 8;
const SYS_EXIT: i64 = 93;
/// `stp x16, x30, [sp, #-16]!`, four instructions before the jump by which a PLT enters the dynamic linker.
const PUSHES_FOR_BINDING: u32 = 0xa9bf_7bf0;

/// One way through the code.
#[derive(Clone)]
struct Path {
    pc: u64,
    /// By DWARF number.
    registers: [Value; 32],
    stores: Stores,
    /// No call or branch has been passed.
    straight: bool,
}

pub(crate) fn simulate_return(code: &[Section], place: CodeAddress, _: &mut Waypoints) -> Option<Rule> {
    let mut start = Path::at(place.pc);
    if !place.interrupted {
        // Without a call before it, a return address is not one, and nothing that follows from it can be trusted.
        follows_call(code, place.pc).then(|| start.call())?;
        start.straight = true;
    } else {
        start.recall_constants(code);
    }
    explore(code, start, None, &mut { MAX_INSTRUCTIONS_TO_RETURN })
}

/// The rule at the instruction at `pc`. It draws on `allowance`.
pub(super) fn simulate_within(code: &[Section], pc: u64, allowance: &mut usize) -> Option<Rule> {
    explore(code, Path::at(pc), None, allowance)
}

/// The function starts at the nearest place from which its return address is saved on the way to `place`.
pub(crate) fn simulate_entry(code: &[Section], place: CodeAddress) -> Option<Rule> {
    let before =
        (1..MAX_INSTRUCTIONS_BACK).map_while(|back| Instruction::at(code, place.pc.checked_sub(back * BYTES)?));
    let ends = before.filter(|one| !one.falls_through() || one.is_call() || one.operation == Operation::Hint);
    let mut rules = ends.filter_map(|one| simulate_from(code, one.next(), place));
    let has_saved = |rule: &Rule| matches!(rule, Rule::Step(Step { return_address: Location::At(..), .. }));
    rules.find(has_saved).filter(|_| place.interrupted || follows_call(code, place.pc))
}

pub(crate) fn simulate_from(code: &[Section], start: u64, place: CodeAddress) -> Option<Rule> {
    explore(code, Path::at(start), Some(place.pc), &mut { MAX_INSTRUCTIONS })
}

/// Follows paths until one leaves the function or, with a `goal`, gets there.
fn explore(code: &[Section], start: Path, goal: Option<u64>, allowance: &mut usize) -> Option<Rule> {
    let (mut paths, mut seen) = (VecDeque::from([start]), FxHashSet::default());
    while let Some(mut path) = paths.pop_front() {
        while *allowance > 0 && seen.insert(path.pc) {
            *allowance -= 1;
            if goal == Some(path.pc) {
                return path.since_entry().map(Rule::Step);
            }
            let Some(one) = Instruction::at(code, path.pc) else { break };
            path.pc = one.next();
            let found = match one.operation {
                Operation::Jump(target) => {
                    path.pc = target;
                    continue;
                }
                Operation::JumpIf(pc) => {
                    path.straight = false;
                    paths.truncate(MAX_PATHS);
                    paths.push_front(Path { pc, ..path.clone() });
                    continue;
                }
                // It may never return, so other paths are better evidence.
                Operation::Call(_) => {
                    path.call();
                    paths.push_back(path);
                    break;
                }
                // What a thread's start function returns to.
                Operation::SystemCall if path.straight && path.registers[CALL_NUMBER] == Value::Constant(SYS_EXIT) => {
                    Some(Rule::Outermost)
                }
                Operation::Return(register) => path.leave(register, 0),
                // A tail call. Through any other register it may be a switch.
                Operation::JumpTo(16 | 17) => {
                    let pushed = Instruction::at(code, one.address.wrapping_sub(4 * BYTES));
                    path.leave(LR, if pushed.is_some_and(|it| it.word == PUSHES_FOR_BINDING) { 16 } else { 0 })
                }
                Operation::JumpTo(_) => {
                    let Some(case) = first_case(code, &one) else { break };
                    (path.pc, path.straight) = (case, false);
                    continue;
                }
                Operation::Trap => None,
                _ => {
                    path.execute(&one);
                    continue;
                }
            };
            if found.is_some() && goal.is_none() {
                return found;
            }
            break;
        }
    }
    None
}

/// Compilers make a switch's table of distances from one of its cases, whose address an `adr` gives just before the jump.
fn first_case(code: &[Section], jump: &Instruction) -> Option<u64> {
    let mut before = (1..=4).map_while(|back| Instruction::at(code, jump.address.checked_sub(back * BYTES)?));
    before.find_map(|one| match one.operation {
        Operation::Address { address, .. } if one.word >> 31 == 0 && address >= jump.next() => Some(address),
        _ => None,
    })
}

impl Path {
    fn at(pc: u64) -> Path {
        let original = |number| abi().register(number as u32).map_or(Value::Unknown, |it| Value::Sum(it, 0));
        Path { pc, registers: std::array::from_fn(original), stores: Stores::default(), straight: true }
    }

    /// The size of a large frame is put in a scratch register, a few instructions before it is used.
    fn recall_constants(&mut self, code: &[Section]) {
        for number in FRAME_SIZE_REGISTERS {
            let before = (1..=16).map_while(|back| Instruction::at(code, self.pc.checked_sub(back * BYTES)?));
            let last = before.take_while(|one| one.falls_through() && !one.is_call()).find(|one| one.writes(number));
            if let Some(Operation::Constant { value, .. }) = last.map(|one| one.operation) {
                self.registers[usize::from(number)] = Value::Constant(value);
            }
        }
    }

    fn get(&self, number: u8) -> Value {
        self.registers[usize::from(number)]
    }

    fn of(&self, register: Register) -> Value {
        self.get(abi().dwarf_numbers[usize::from(register.0)])
    }

    fn call(&mut self) {
        self.registers[..=LAST_CALLER_SAVED].fill(Value::Unknown);
        (self.registers[usize::from(LR)], self.straight) = (Value::Unknown, false);
    }

    fn execute(&mut self, one: &Instruction) {
        let result = match one.operation {
            Operation::Memory(access) => return self.access(access),
            Operation::Add { from, amount: 0, .. } => self.get(from),
            Operation::Add { from, amount, .. } => self.get(from).plus(amount),
            Operation::AddRegister { from, other, subtracts, .. } => match self.get(other) {
                Value::Constant(amount) => self.get(from).plus(if subtracts { amount.wrapping_neg() } else { amount }),
                _ => Value::Unknown,
            },
            Operation::Constant { value, .. } => Value::Constant(value),
            _ => Value::Unknown,
        };
        if let Some(written) = (0..=instruction::SP).find(|&number| one.writes(number)) {
            self.registers[usize::from(written)] = result;
        }
    }

    fn access(&mut self, Access { is_load, registers, is_whole, base, offset, moves_base }: Access) {
        let start = self.get(base);
        for (register, further) in registers.into_iter().zip([0, 8]) {
            let Some(register) = register else { continue };
            let slot = offset.filter(|_| is_whole).map_or(Value::Unknown, |offset| start.plus(offset + further));
            match is_load {
                true => self.registers[usize::from(register)] = self.stores.load(slot),
                false => self.stores.store(slot, self.get(register)),
            }
        }
        if moves_base != 0 {
            self.registers[usize::from(base)] = start.plus(moves_base);
        }
    }

    /// The rule here, if this path began at the function's start.
    fn since_entry(&self) -> Option<Step> {
        let Value::Sum(SP, pushed @ ..=0) = self.of(SP) else { return None };
        let step = Step::called(SP, pushed.checked_neg()?.try_into().ok()?, Location::Lost);
        let locate = |register| match self.stores.address_of(Value::Sum(register, 0)) {
            Some(Value::Sum(SP, at)) => step.cfa.slot(at),
            _ => (self.of(register) == Value::Sum(register, 0)).then_some(Location::Same),
        };
        let return_address =
            locate(LINK).map(|it| if it == Location::Same { Location::IN_LINK_REGISTER } else { it })?;
        Some(Step { return_address, saved: CALLEE_SAVED.map(|it| locate(it).unwrap_or(Location::Lost)), ..step })
    }

    /// The rule that follows from returning by a register, to a caller whose stack pointer is `above` this one.
    fn leave(&self, register: u8, above: i64) -> Option<Rule> {
        let Value::Sum(base, offset) = self.of(SP).plus(above) else { return None };
        let step = Step::called(base, offset.try_into().ok()?, Location::Lost);
        let locate = |value| match value {
            Value::Loaded(from, at) if from == base => step.cfa.slot(at.checked_sub(offset)?),
            Value::Loaded(from, at) => Some(Location::At(Base::Register(from), at.try_into().ok()?)),
            Value::Sum(from, at) => Some(Location::Is(Base::Register(from), at.try_into().ok()?)),
            _ => None,
        };
        let saved = CALLEE_SAVED.map(|register| match self.of(register) {
            Value::Sum(from, 0) if from == register => Location::Same,
            value => locate(value).unwrap_or(Location::Lost),
        });
        let return_address = locate(self.get(register))?;
        (base != SP || offset >= 0).then_some(Rule::Step(Step { return_address, saved, ..step }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALL: u32 = 0x9400_0100;
    const RET: u32 = 0xd65f_03c0;
    /// paciasp; stp x29, x30, [sp, #-32]!; mov x29, sp; bl; ldp x29, x30, [sp], #32; autiasp; ret
    const FRAMED: [u32; 7] = [0xd503_233f, 0xa9be_7bfd, 0x9100_03fd, CALL, 0xa8c2_7bfd, 0xd503_23bf, RET];

    fn code(words: &[u32]) -> [Section; 1] {
        [Section { address: 0, bytes: Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes())).into() }]
    }

    fn frame(rule: Option<Rule>) -> Option<(i32, Location)> {
        if let Rule::Step(step) = rule? { Some((step.cfa.offset, step.return_address)) } else { None }
    }

    fn at(words: &[u32], index: u64, interrupted: bool) -> Option<Rule> {
        simulate_return(&code(words), CodeAddress { pc: BYTES * index, interrupted }, &mut Waypoints::default())
    }

    #[test]
    fn every_instruction_of_a_function_that_signs_its_return_address() {
        let (linked, saved) = (Some((0, Location::IN_LINK_REGISTER)), Some((32, Location::At(Base::Cfa, -24))));
        let found = Vec::from_iter((0..7).map(|index| frame(at(&FRAMED, index, true))));
        assert_eq!(found, [linked, linked, saved, saved, saved, linked, linked]);
        assert_eq!(frame(at(&FRAMED, 4, false)), saved);
    }

    #[test]
    fn a_plt_on_its_way_into_the_dynamic_linker() {
        // The push; adrp x16; ldr x17, [x16]; add x16, x16, #0; br x17
        let plt = [PUSHES_FOR_BINDING, 0x9000_0010, 0xf940_0211, 0x9100_0210, 0xd61f_0220];
        assert_eq!([0, 1, 4].map(|index| frame(at(&plt, index, true)).unwrap().0), [0, 16, 16]);
    }

    #[test]
    fn a_function_that_never_returns_is_read_from_its_start_and_not_by_the_next() {
        // ret. Then: str x30, [sp, #-16]!; bl; bl
        let words = [&[RET, 0xf81f_0ffe, CALL, CALL][..], &FRAMED].concat();
        assert_eq!(at(&words, 3, false), None);
        let found = simulate_entry(&code(&words), CodeAddress { pc: 3 * BYTES, interrupted: false });
        assert_eq!(frame(found), Some((16, Location::At(Base::Cfa, -16))));
    }

    #[test]
    fn a_large_frame_is_measured_between_its_size_and_its_use() {
        // mov x12, #7664; sub sp, sp, x12; mov x12, #7664; add sp, sp, x12
        let words = [0xd283_be0c, 0xcb2c_63ff, 0xd283_be0c, 0x8b2c_63ff, RET];
        assert_eq!([0, 1, 2, 3].map(|index| frame(at(&words, index, true)).unwrap().0), [0, 0, 7664, 7664]);
    }

    #[test]
    fn a_switch_is_followed_into_its_first_case() {
        // adr x1, +12; add x3, x1, w3, sxtb #2; br x3
        let words = [0x1000_0061, 0x8b23_8823, 0xd61f_0060, RET];
        assert_eq!([0, 2].map(|index| frame(at(&words, index, true))), [Some((0, Location::IN_LINK_REGISTER)); 2]);
    }

    #[test]
    fn a_return_into_thread_exit_is_the_outermost_frame() {
        // blr x1; mov x8, #93; svc #0
        assert_eq!(at(&[0xd63f_0020, 0xd280_0ba8, 0xd400_0001], 1, false), Some(Rule::Outermost));
    }
}
