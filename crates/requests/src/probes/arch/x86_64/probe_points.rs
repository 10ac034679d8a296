//! Which of a function's instructions get the probes.

use iced_x86::{Code, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::{
    flow::Body,
    instructions::{Effects, is_call, is_idle, jump_target},
    operands::can_be_probed,
};
use crate::probes::arch::isa::{Followed, ProbePoint, Way};

/// From the thread pointer.
const STACK_GUARD: u64 = 0x28;
const LONGEST_INSTRUCTION: u64 = 15;
/// Of the instructions that a call may have run before it meets the probe on its entry.
const MAX_PROLOGUE: usize = 16;
const ARGUMENTS: [Register; 6] =
    [Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8, Register::R9];

fn sets_frame_pointer(one: &Instruction) -> bool {
    one.mnemonic() == Mnemonic::Mov && [one.op0_register(), one.op1_register()] == [Register::RBP, Register::RSP]
}

fn builds_frame(one: &Instruction) -> bool {
    one.code() == Code::Push_r64 || one.op0_register() == Register::RSP || sets_frame_pointer(one)
}

impl Body {
    fn clear_of_breakpoints(&self, first: &Instruction, keeps_arguments: bool) -> Option<ProbePoint> {
        let (mut effects, mut depth, mut is_in_prologue, mut places) = (Effects::new(), 0i64, true, Vec::new());
        let run = Vec::from_iter(self.run_from(first.ip()).take(MAX_PROLOGUE));
        for (before, one) in run.iter().zip(&run[1..]) {
            let is_harmless = before.flow_control() == FlowControl::Next
                && effects.stays_local(before)
                && !(keeps_arguments && effects.writes(before, &ARGUMENTS));
            let Some(growth) = effects.stack_growth(before).filter(|_| is_harmless) else { break };
            depth += growth;
            is_in_prologue &= builds_frame(before);
            // Code that was not followed may jump to anywhere but the prologue.
            if self.reached[&one.ip()].predecessors.len() > 1
                || self.has_hidden_code && !(is_in_prologue && builds_frame(one))
            {
                break;
            }
            let is_usual = sets_frame_pointer(before) || is_in_prologue && !builds_frame(one);
            let goes_on = match jump_target(one) {
                Some(target) => target > one.ip() && self.piece_range(target) == self.piece_range(one.ip()),
                None => one.flow_control() == FlowControl::Next || one.op0_kind() == OpKind::NearBranch64,
            };
            places.extend(self.place(one, depth).filter(|_| goes_on && !is_usual));
        }
        places.into_iter().min_by_key(|place| place.is_stepped)
    }

    /// The reached instructions that lie one after the other from `address`.
    fn run_from(&self, address: u64) -> impl Iterator<Item = &Instruction> {
        std::iter::successors(self.at(address), |one| self.at(one.next_ip()))
    }

    /// `None` if the byte that a probe replaces is data too, or part of another instruction.
    fn place(&self, one: &Instruction, depth: i64) -> Option<ProbePoint> {
        let mut near = self.reached.range(one.ip().saturating_sub(LONGEST_INSTRUCTION)..one.ip());
        let is_shared = self.covers_data(one) || near.any(|(_, other)| other.instruction.next_ip() > one.ip());
        (can_be_probed(one) && !is_shared).then(|| ProbePoint::of(one, depth))
    }
}

impl Followed for Body {
    fn entry(&self, is_go: bool, keeps_arguments: bool) -> Option<ProbePoint> {
        let is_in_check = |one: &&Instruction| match one.mnemonic() {
            Mnemonic::Cmp | Mnemonic::Jbe | Mnemonic::Jb | Mnemonic::Nop => true,
            _ => one.op0_register() == Register::R12,
        };
        let is_guard = |one: &&Instruction| one.memory_base() == Register::R14 && one.mnemonic() == Mnemonic::Cmp;
        let mut guarded = self.run_from(self.start).take_while(is_in_check).skip_while(|one| !is_guard(one));
        let passed = guarded.find(|one| is_go && jump_target(one).is_some()).map(Instruction::next_ip);
        let first = self.run_from(passed.unwrap_or(self.start)).find(|one| !is_idle(one))?;
        let later = if is_go { None } else { self.clear_of_breakpoints(first, keeps_arguments) };
        later.or_else(|| self.place(first, 0))
    }

    fn ways_out(&self) -> (Vec<(ProbePoint, Way)>, bool) {
        let (mut ways, mut is_complete) = (Vec::new(), !self.has_hidden_exits);
        for (&address, node) in &self.reached {
            let one = &node.instruction;
            let is_framed = self.depths.get(&address).is_some_and(|depth| depth.is_some_and(|depth| depth != 0));
            let place = self.place(one, 0).filter(|_| !is_framed);
            let (way, place) = match (one.flow_control(), self.escapes.contains(&address)) {
                (FlowControl::Return, _) => (Way::Return, place),
                (FlowControl::IndirectBranch, true) if is_framed => continue,
                (FlowControl::ConditionalBranch, true) => (Way::Escape, None),
                (_, true) => (Way::Escape, place),
                (_, false) => {
                    ways.extend(place.zip(jump_target(one).map(Way::Jump)));
                    continue;
                }
            };
            is_complete &= place.is_some();
            ways.extend(place.map(|place| (place, way)));
        }
        (ways, is_complete)
    }

    /// The branch of the stack protector's check, if only the epilogue lies between that and the return at `address`.
    /// The kernel emulates a branch and steps a return, which in a virtual machine can cost ten times as much.
    fn before_return(&self, address: u64) -> Option<ProbePoint> {
        let only_before = |address: u64| match self.reached.get(&address)?.predecessors[..] {
            [before] => self.at(before).filter(|one| one.next_ip() == address && !self.has_hidden_code),
            _ => None,
        };
        let (mut one, mut depth) = (only_before(address)?, 0i64);
        while one.flow_control() == FlowControl::Next {
            depth += match one.code() {
                Code::Pop_r64 => 8,
                Code::Add_rm64_imm8 | Code::Add_rm64_imm32 if one.op0_register() == Register::RSP => {
                    one.immediate(1) as i64
                }
                _ if one.mnemonic() == Mnemonic::Mov && one.op0_register().full_register() != Register::RSP => 0,
                _ => return None,
            };
            one = only_before(one.ip())?;
        }
        let check = only_before(one.ip())?;
        let is_guard = check.segment_prefix() == Register::FS && check.memory_displacement64() == STACK_GUARD;
        self.place(one, depth).filter(|_| is_guard && one.mnemonic() == Mnemonic::Jne)
    }

    fn after_call(&self, address: u64) -> Option<ProbePoint> {
        let node = self.reached.get(&address)?;
        let mut before = node.predecessors.iter().filter_map(|&before| self.at(before));
        self.place(&node.instruction, -8).filter(|_| before.any(|one| is_call(one) && one.next_ip() == address))
    }
}
