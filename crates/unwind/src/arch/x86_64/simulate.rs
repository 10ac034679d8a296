//! Rules for code that has none: follow the instructions to a `ret`, and see where the return address comes from.
//!
//! This covers PLTs, C runtime stubs, libraries built without unwind tables (musl) and most hand-written assembly.

use std::{collections::VecDeque, ops::Range};

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind};
use rustc_hash::FxHashSet;

use super::idioms::{code_at, decode, follows_call, may_start_function};
use crate::{
    arch::{
        registers::{CALLEE_SAVED, FP, REGISTER_COUNT, Register, SP},
        symbolic::{MAX_INSTRUCTIONS, MAX_INSTRUCTIONS_TO_RETURN, MAX_PATHS, Stores, Value, Waypoints},
    },
    bytes::Section,
    cursor::CodeAddress,
    rule::{Base, Location, Rule, Step},
};

/// Unrolled assembly makes few calls. A long search that passes more has run on through other functions.
const MAX_CALLS_IN_LONG_SEARCH: usize = 64;
/// The result of a longer search is kept, so that later ones can end where it began.
const INSTRUCTIONS_BETWEEN_WAYPOINTS: usize = 512;
const MAX_WAYPOINTS: usize = 4096;
const MAX_BYTES_BACK: u64 = 2048;
const MAX_STARTS: usize = 96;
const FUNCTION_ALIGNMENT: u64 = 16;
const RAX: usize = 0;
const SYS_EXIT: i64 = 60;

/// One way through the code.
#[derive(Clone)]
struct Path {
    pc: u64,
    registers: [Value; REGISTER_COUNT],
    stores: Stores,
    /// The stack pointer at each call.
    called_at: Vec<Value>,
    /// No call or branch has been passed.
    straight: bool,
}

enum Next {
    Go,
    Fork(u64),
    /// Passed a call, which may never return: other paths are better evidence.
    Later,
    Done(Option<Rule>),
}

pub(crate) fn simulate_return(code: &[Section], place: CodeAddress, waypoints: &mut Waypoints) -> Option<Rule> {
    // Without a call before it, a return address is not one, and nothing that follows from it can be trusted.
    if !place.interrupted && !follows_call(code, place.pc) {
        return None;
    }
    let start =
        Path { called_at: Vec::from_iter((!place.interrupted).then_some(Value::Sum(SP, 0))), ..Path::at(place.pc) };
    let mut search = Search { waypoints: Some(waypoints), ..Search::new(code, MAX_INSTRUCTIONS_TO_RETURN, None) };
    let (rule, followed) = (search.explore(start), search.followed);
    let found = waypoint(rule);
    if followed > if found.is_some() { INSTRUCTIONS_BETWEEN_WAYPOINTS } else { MAX_INSTRUCTIONS_TO_RETURN - 1 } {
        if waypoints.len() == MAX_WAYPOINTS {
            waypoints.clear();
        }
        waypoints.insert(place.pc, found);
    }
    rule
}

/// The rule at the instruction at `pc`, by a path that passes no call outside `function`. It draws on `allowance`.
pub(super) fn simulate_within(
    code: &[Section],
    function: &Range<u64>,
    pc: u64,
    waypoints: &Waypoints,
    allowance: &mut usize,
) -> Option<Step> {
    let mut search =
        Search { waypoints: Some(waypoints), passes_calls_in: function.clone(), ..Search::new(code, *allowance, None) };
    let rule = search.explore(Path::at(pc));
    *allowance -= search.followed;
    waypoint(rule)
}

/// In a C compiler's code, the stack is aligned at calls and not on entry.
pub(crate) fn simulate_entry(code: &[Section], place: CodeAddress) -> Option<Rule> {
    if !place.interrupted && !follows_call(code, place.pc) {
        return None;
    }
    // Without a call to check a start by, only an aligned one is believed.
    let is_start = |&at: &u64| (at % FUNCTION_ALIGNMENT == 0 || !place.interrupted) && may_start_function(code, at);
    let starts = (place.pc.saturating_sub(MAX_BYTES_BACK)..=place.pc).rev().filter(is_start).take(MAX_STARTS);
    let reach = |start| match Search::new(code, MAX_INSTRUCTIONS / 4, Some(place)).explore(Path::at(start))? {
        // A path from the middle of the function fails this.
        Rule::Step(step) if place.interrupted || step.cfa.offset % 16 == 0 => Some((start, step)),
        _ => None,
    };
    // A false start in the middle of the prologue sees only some of the pushes.
    let likelihood = |&(start, step): &(u64, Step)| (start % FUNCTION_ALIGNMENT == 0, step.cfa.offset);
    starts.filter_map(reach).max_by_key(likelihood).map(|(_, step)| Rule::Step(step))
}

pub(crate) fn simulate_from(code: &[Section], start: u64, place: CodeAddress) -> Option<Rule> {
    // The cold part of a function has a start of its own, and no prologue.
    let is_aligned = |rule: &Rule| place.interrupted || matches!(rule, Rule::Step(step) if step.cfa.offset % 16 == 0);
    Search::new(code, MAX_INSTRUCTIONS, Some(CodeAddress { interrupted: false, ..place }))
        .explore(Path::at(start))
        .filter(is_aligned)
}

/// Behind a call there is padding, or an aligned `push`: the call may never return, and another function follow.
fn may_end_function(code: &[Section], after_call: u64) -> bool {
    decode(code, after_call).is_some_and(|next| {
        next.mnemonic() == Mnemonic::Nop
            || next.mnemonic() == Mnemonic::Push && after_call.is_multiple_of(FUNCTION_ALIGNMENT)
    })
}

/// One look through the code.
struct Search<'a> {
    code: &'a [Section],
    most_instructions: usize,
    goal: Option<CodeAddress>,
    waypoints: Option<&'a Waypoints>,
    /// A path ends at a call outside this code.
    passes_calls_in: Range<u64>,
    followed: usize,
}

impl Search<'_> {
    fn new(code: &[Section], most_instructions: usize, goal: Option<CodeAddress>) -> Search<'_> {
        Search { code, most_instructions, goal, waypoints: None, passes_calls_in: 0..u64::MAX, followed: 0 }
    }

    /// Follows paths until one leaves the function or, with a `goal`, gets there.
    fn explore(&mut self, start: Path) -> Option<Rule> {
        let Search { code, goal, .. } = *self;
        let (mut paths, mut seen, mut effects) =
            (VecDeque::from([start]), FxHashSet::default(), InstructionInfoFactory::new());
        let mut calls = 0;
        while let Some(mut path) = paths.pop_front() {
            while self.followed < self.most_instructions && seen.insert(path.pc) {
                self.followed += 1;
                if goal.is_some_and(|goal| goal.pc == path.pc) {
                    return path.since_entry();
                }
                if let Some(known) = self.waypoints.and_then(|waypoints| waypoints.get(&path.pc)) {
                    match known.as_ref().and_then(|step| path.leave_by(step)) {
                        Some(rule) => return Some(rule),
                        None => break,
                    }
                }
                let Some(instruction) = decode(code, path.pc) else { break };
                path.pc = instruction.next_ip();
                match path.run(code, &instruction, &mut effects) {
                    Next::Go => {}
                    Next::Fork(pc) => {
                        paths.truncate(MAX_PATHS);
                        paths.push_front(Path { pc, ..path.clone() });
                    }
                    Next::Later if !self.passes_calls_in.contains(&instruction.ip()) => break,
                    Next::Later if goal.is_some_and(|goal| goal.interrupted) && may_end_function(code, path.pc) => {
                        break;
                    }
                    Next::Later if self.followed > MAX_INSTRUCTIONS && calls >= MAX_CALLS_IN_LONG_SEARCH => break,
                    Next::Later => {
                        calls += 1;
                        paths.push_back(path);
                        break;
                    }
                    Next::Done(Some(rule)) if goal.is_none() => return Some(rule),
                    Next::Done(_) => break,
                }
            }
        }
        None
    }
}

/// The rule, if it is one that a search can end at.
fn waypoint(rule: Option<Rule>) -> Option<Step> {
    if let Rule::Step(step) = rule? { Some(step).filter(Step::is_of_call) } else { None }
}

fn number(register: iced_x86::Register) -> Option<usize> {
    const DWARF: [usize; REGISTER_COUNT] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    let full = register.full_register();
    full.is_gpr64().then(|| DWARF[full.number()])
}

impl Path {
    fn at(pc: u64) -> Path {
        let registers = std::array::from_fn(|n| Value::Sum(Register(n as u8), 0));
        Path { pc, registers, stores: Stores::default(), called_at: Vec::new(), straight: true }
    }

    /// The rule here, if this path began at the function's start.
    fn since_entry(&mut self) -> Option<Rule> {
        let Value::Sum(SP, pushed) = *self.sp() else { return None };
        let cfa = i32::try_from(8i64.checked_sub(pushed)?).ok().filter(|cfa| *cfa > 0)?;
        let mut step = Step::called(SP, cfa, Location::Lost);
        step.saved = CALLEE_SAVED.map(|register| {
            let original = Value::Sum(register, 0);
            match self.stores.address_of(original) {
                Some(Value::Sum(SP, at)) => {
                    i16::try_from(at.wrapping_sub(8)).map_or(Location::Lost, |at| Location::At(Base::Cfa, at))
                }
                _ if self.registers[usize::from(register.0)] == original => Location::Same,
                _ => Location::Lost,
            }
        });
        Some(Rule::Step(step))
    }

    fn sp(&mut self) -> &mut Value {
        &mut self.registers[usize::from(SP.0)]
    }

    fn run(&mut self, code: &[Section], instruction: &Instruction, effects: &mut InstructionInfoFactory) -> Next {
        match (instruction.mnemonic(), instruction.flow_control()) {
            // What a thread's start function returns to.
            (Mnemonic::Syscall, _) if self.straight && self.registers[RAX] == Value::Constant(SYS_EXIT) => {
                Next::Done(Some(Rule::Outermost))
            }
            (Mnemonic::Syscall, _) => {
                [RAX, 2, 11].into_iter().for_each(|clobbered| self.registers[clobbered] = Value::Unknown);
                Next::Go
            }
            (Mnemonic::Hlt, _) => Next::Done(None),
            (_, FlowControl::Next) => {
                self.execute(instruction, effects);
                Next::Go
            }
            (_, FlowControl::ConditionalBranch) => {
                self.straight = false;
                Next::Fork(instruction.near_branch_target())
            }
            (_, FlowControl::UnconditionalBranch) => {
                self.pc = instruction.near_branch_target();
                Next::Go
            }
            (_, FlowControl::Call | FlowControl::IndirectCall) => {
                let sp = *self.sp();
                if !self.called_at.contains(&sp) {
                    self.called_at.push(sp);
                }
                self.straight = false;
                for (n, value) in self.registers.iter_mut().enumerate() {
                    if n != usize::from(SP.0) && !CALLEE_SAVED.contains(&Register(n as u8)) {
                        *value = Value::Unknown;
                    }
                }
                Next::Later
            }
            (_, FlowControl::Return) => Next::Done(self.leave(0)),
            // Through the GOT: a tail call. Any other indirect jump may be a switch.
            (_, FlowControl::IndirectBranch) if instruction.is_ip_rel_memory_operand() => {
                Next::Done(self.leave(if enters_lazy_binding(code, instruction) { 16 } else { 0 }))
            }
            _ => Next::Done(None),
        }
    }

    fn execute(&mut self, instruction: &Instruction, effects: &mut InstructionInfoFactory) {
        let target = (instruction.op0_kind() == OpKind::Register).then(|| instruction.op0_register());
        let whole = target.filter(|register| register.is_gpr64()).and_then(number);
        let constant = instruction.try_immediate(1).ok().map(|value| value as i64);
        match (instruction.mnemonic(), whole, constant) {
            (Mnemonic::Push | Mnemonic::Pushfq, ..) => {
                let top = self.sp().plus(-8);
                self.stores.store(top, whole.map_or(Value::Unknown, |n| self.registers[n]));
                *self.sp() = top;
            }
            (Mnemonic::Pop | Mnemonic::Popfq, ..) => self.pop(whole),
            (Mnemonic::Leave, ..) => {
                *self.sp() = self.registers[usize::from(FP.0)];
                self.pop(Some(usize::from(FP.0)));
            }
            (Mnemonic::Add, Some(n), Some(amount)) => self.registers[n] = self.registers[n].plus(amount),
            (Mnemonic::Sub, Some(n), Some(amount)) => self.registers[n] = self.registers[n].plus(amount.wrapping_neg()),
            (Mnemonic::Lea, Some(n), _) => self.registers[n] = self.address(instruction),
            (Mnemonic::Mov, Some(n), None) => self.registers[n] = self.source(instruction),
            (Mnemonic::Mov, _, Some(value)) if target.and_then(number) == Some(RAX) => {
                self.registers[RAX] = Value::Constant(value);
            }
            (Mnemonic::Mov, None, None) if instruction.op0_kind() == OpKind::Memory => {
                self.stores.store(self.address(instruction), self.source(instruction));
            }
            _ => {
                for used in effects.info(instruction).used_registers() {
                    let written = !matches!(used.access(), OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess);
                    if let Some(n) = number(used.register()).filter(|_| written) {
                        self.registers[n] = Value::Unknown;
                    }
                }
            }
        }
    }

    fn source(&self, instruction: &Instruction) -> Value {
        match instruction.op1_kind() {
            OpKind::Memory => self.stores.load(self.address(instruction)),
            _ => self.whole_register(instruction.op1_register()),
        }
    }

    fn whole_register(&self, register: iced_x86::Register) -> Value {
        number(register).filter(|_| register.is_gpr64()).map_or(Value::Unknown, |n| self.registers[n])
    }

    fn address(&self, instruction: &Instruction) -> Value {
        if instruction.memory_index() != iced_x86::Register::None {
            return Value::Unknown;
        }
        self.whole_register(instruction.memory_base()).plus(instruction.memory_displacement64() as i64)
    }

    fn pop(&mut self, into: Option<usize>) {
        let top = *self.sp();
        *self.sp() = top.plus(8);
        if let Some(n) = into {
            self.registers[n] = self.stores.load(top);
        }
    }

    /// The rule that follows from `step` being the one here.
    fn leave_by(&mut self, step: &Step) -> Option<Rule> {
        let of = |register: Register| self.registers[usize::from(register.0)];
        let cfa = of(step.cfa.register).plus(step.cfa.offset.into());
        let sum = |base, offset: i16| if let Base::Register(base) = base { of(base) } else { cfa }.plus(offset.into());
        let mut restored = self.registers;
        for (register, location) in CALLEE_SAVED.into_iter().zip(step.saved) {
            restored[usize::from(register.0)] = match location {
                Location::Same => of(register),
                Location::At(base, offset) => self.stores.load(sum(base, offset)),
                Location::Is(base, 0) => {
                    if let Base::Register(base) = base {
                        of(base)
                    } else {
                        cfa
                    }
                }
                Location::Is(base, offset) => sum(base, offset),
                Location::Lost | Location::Zero => Value::Unknown,
            };
        }
        self.registers = restored;
        *self.sp() = cfa;
        self.leave(-8)
    }

    /// The rule that follows from the return address lying `above` bytes over the stack pointer.
    fn leave(&mut self, above: i64) -> Option<Rule> {
        let slot = self.sp().plus(above);
        // A call needs 16-byte alignment, so a function never calls from where it returns. A path that does has run
        // past a call that never returns, into the next function.
        if self.called_at.contains(&slot) {
            return None;
        }
        let Value::Sum(base, offset) = slot else { return None };
        let cfa = i32::try_from(offset.checked_add(8)?).ok()?;
        let locate = |value| match value {
            Value::Loaded(from, at) if from == base => {
                i16::try_from(at.checked_sub(cfa.into())?).ok().map(|at| Location::At(Base::Cfa, at))
            }
            Value::Sum(from, at) => i16::try_from(at).ok().map(|at| Location::Is(Base::Register(from), at)),
            _ => None,
        };
        let mut step = Step::called(base, cfa, Location::Lost);
        step.return_address = locate(self.stores.load(slot))?;
        step.saved = CALLEE_SAVED.map(|register| match self.registers[usize::from(register.0)] {
            Value::Sum(from, 0) if from == register => Location::Same,
            value => locate(value).unwrap_or(Location::Lost),
        });
        (base != SP || cfa >= 0).then_some(Rule::Step(step))
    }
}

/// `push GOT+8; jmp *GOT+16`: the dynamic linker is entered with two words on top of the return address.
fn enters_lazy_binding(code: &[Section], jump: &Instruction) -> bool {
    let Some([0xff, 0x35, displacement @ ..]) = code_at::<6>(code, jump.ip().wrapping_sub(6)) else { return false };
    jump.ip().wrapping_add_signed(i64::from(i32::from_le_bytes(displacement)) + 8) == jump.ip_rel_memory_address()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(code: &[u8], pc: u64, interrupted: bool) -> Option<Rule> {
        simulate_return(
            &[Section { address: 0, bytes: code.to_vec().into() }],
            CodeAddress { pc, interrupted },
            &mut Waypoints::default(),
        )
    }

    fn step(code: &[u8], pc: u64, interrupted: bool) -> (Register, i32, Location, Location) {
        let Some(Rule::Step(step)) = rule(code, pc, interrupted) else { panic!("no step at {pc}") };
        assert_eq!(step.return_address, Location::At(Base::Cfa, -8));
        (step.cfa.register, step.cfa.offset, step.saved[0], step.saved[1])
    }

    #[test]
    fn every_instruction_of_a_frameless_function() {
        // push %rbx; sub $32,%rsp; call .; add $32,%rsp; pop %rbx; ret
        let code = b"\x53\x48\x83\xec\x20\xe8\0\0\0\0\x48\x83\xc4\x20\x5b\xc3";
        let pushed = Location::At(Base::Cfa, -16);
        for (pc, cfa, rbx) in [(0, 8, Location::Same), (1, 16, pushed), (5, 48, pushed), (15, 8, Location::Same)] {
            assert_eq!(step(code, pc, true), (SP, cfa, Location::Same, rbx), "at {pc}");
        }
        assert_eq!(step(code, 10, false), (SP, 48, Location::Same, pushed));
    }

    #[test]
    fn a_frame_of_unknown_size_hangs_from_rbp() {
        // push %rbp; mov %rsp,%rbp; sub %rax,%rsp; leave; ret
        let code = b"\x55\x48\x89\xe5\x48\x29\xc4\xc9\xc3";
        assert_eq!(step(code, 0, true), (SP, 8, Location::Same, Location::Same));
        assert_eq!(step(code, 4, true), (FP, 16, Location::At(Base::Cfa, -16), Location::Same));
    }

    #[test]
    fn a_long_function_is_followed_to_its_end_only_once() {
        // push %rbx; mov %rsp,%rbx; and $-64,%rsp; many times nop; mov %rbx,%rsp; pop %rbx; ret
        let bytes = [&b"\x53\x48\x89\xe3\x48\x83\xe4\xc0"[..], &[0x90; 20_000], b"\x48\x89\xdc\x5b\xc3"].concat();
        let mut waypoints = Waypoints::default();
        let mut cfa = |bytes: &[u8], pc| {
            let code = [Section { address: 0, bytes: bytes.to_vec().into() }];
            let step = waypoint(simulate_return(&code, CodeAddress { pc, interrupted: true }, &mut waypoints)).unwrap();
            (step.cfa.register, step.cfa.offset, step.saved[1])
        };
        let pushed = Location::At(Base::Cfa, -16);
        assert_eq!(cfa(&bytes, 100), (CALLEE_SAVED[1], 16, pushed));
        assert_eq!(cfa(&bytes[..101], 1), (SP, 16, pushed));
        assert_eq!(cfa(&bytes[..101], 0), (SP, 8, Location::Same));
    }

    #[test]
    fn a_lazy_plt_before_and_after_each_push() {
        // 0: push GOT+8; jmp *GOT+16; nop. 16: jmp *slot; push $0; jmp 0
        let code = b"\xff\x35\x02\x01\0\0\xff\x25\x04\x01\0\0\x0f\x1f\x40\0\xff\x25\x02\x01\0\0\x68\0\0\0\0\xe9\xe0\xff\xff\xff";
        for (pc, cfa) in [(16, 8), (22, 8), (27, 16), (0, 16), (6, 24)] {
            assert_eq!(step(code, pc, true).1, cfa, "at {pc}");
        }
    }

    #[test]
    fn the_function_behind_a_call_that_never_returns_is_not_evidence() {
        // push %rax; call abort. Then another function: ret
        assert_eq!(rule(b"\x50\xe8\0\0\0\0\xc3", 6, false), None);
        assert_eq!(rule(b"\x50\xe8\0\0\0\0\xc3", 1, true), None);
        // The same where that function makes a call of its own: push %rbx; call .; pop %rbx; ret
        assert_eq!(rule(b"\x50\xe8\0\0\0\0\x53\xe8\0\0\0\0\x5b\xc3", 6, false), None);
    }

    #[test]
    fn a_function_that_never_returns_is_read_from_its_start() {
        // ret. Then: push %r12; push %rbx; push %rax; jmp +0; call *%rbx; call exit; nop
        let code =
            [Section { address: 0, bytes: b"\xc3\x41\x54\x53\x50\xeb\0\xff\xd3\xe8\0\0\0\0\x90".to_vec().into() }];
        let Some(Rule::Step(step)) = simulate_entry(&code, CodeAddress { pc: 9, interrupted: false }) else { panic!() };
        assert_eq!(
            (step.cfa.offset, &step.saved[..3]),
            (32, &[Location::Same, Location::At(Base::Cfa, -24), Location::At(Base::Cfa, -16)][..])
        );
    }

    #[test]
    fn a_return_into_thread_exit_is_the_outermost_frame() {
        // call *%r9; mov %eax,%edi; xor %eax,%eax; mov $60,%al; syscall; hlt
        assert_eq!(rule(b"\x41\xff\xd1\x89\xc7\x31\xc0\xb0\x3c\x0f\x05\xf4", 3, false), Some(Rule::Outermost));
    }

    #[test]
    fn switches_and_endless_loops_give_no_rule() {
        assert_eq!(rule(b"\xff\xe0", 0, true), None);
        assert_eq!(rule(b"\xeb\xfe", 0, true), None);
    }
}
