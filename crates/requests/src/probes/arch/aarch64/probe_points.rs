//! Which of a function's instructions get the probes.

use dawdle_unwind::arch::aarch64::instruction::{BYTES, FP, Instruction, LR, Operation, SP};

use super::flow::Body;
use crate::probes::{
    arch::isa::{Followed, ProbePoint, Way},
    fetch::Rewind,
};

/// Of the instructions that a call may have run before it meets the probe on its entry.
const MAX_PROLOGUE: usize = 16;
/// `ldr x16, [x28, #16]`
const LOADS_STACK_GUARD: u32 = 0xf940_0b90;

fn builds_frame(one: &Instruction) -> bool {
    match one.operation {
        Operation::Memory(access) => access.base == SP && !access.is_load,
        _ => one.writes(SP) || one.writes(FP),
    }
}

impl Body {
    /// The reached instructions that lie one after the other from `address`, but for hints.
    fn run_from(&self, address: u64) -> impl Iterator<Item = &Instruction> {
        std::iter::successors(self.at(address), |one| self.at(one.next()))
            .filter(|one| one.operation != Operation::Hint)
    }

    /// The kernel refuses system instructions, exclusive accesses, and branches that check a signature.
    fn place(&self, one: &Instruction, depth: i64) -> Option<ProbePoint> {
        let is_refused = matches!(one.word >> 24, 0xd4 | 0xd5 | 0xd7)
            || one.word >> 24 & 0x3f == 0x08
            || one.word >> 24 == 0xd6 && one.word & 0xfc00 != 0
            || one.operation == Operation::Trap;
        let is_emulated = one.is_call()
            || one.target().is_some()
            || !one.falls_through()
            || matches!(one.operation, Operation::Address { .. } | Operation::Literal { .. });
        let place = ProbePoint { address: one.address, depth, is_stepped: !is_emulated, rewind: Rewind::Never };
        (!is_refused && !self.data.contains(&one.address)).then_some(place)
    }

    /// The instruction that frees the frame stands in for a return that the kernel refuses.
    fn place_return(&self, one: &Instruction) -> Option<ProbePoint> {
        self.place(one, 0).or_else(|| {
            let before = self.at(one.address.wrapping_sub(BYTES)).filter(|it| it.falls_through() && !it.writes(0))?;
            let is_only_way = self.reached[&one.address].predecessors == 1 && before.target().is_none();
            self.place(before, -before.stack_growth()?).filter(|_| is_only_way && !before.is_call())
        })
    }

    fn clear_of_breakpoints(&self, keeps_arguments: bool) -> Option<ProbePoint> {
        let (mut depth, mut is_in_prologue, mut places) = (0i64, true, Vec::new());
        let run = Vec::from_iter(self.run_from(self.start).take(MAX_PROLOGUE));
        for (before, one) in run.iter().zip(run.iter().skip(1)) {
            let is_harmless = before.falls_through()
                && before.target().is_none()
                && !matches!(before.operation, Operation::Memory(access) if access.base != SP)
                && before.operation != Operation::SystemCall
                && !before.writes(LR)
                && !(keeps_arguments && (0..8).any(|argument| before.writes(argument)));
            let Some(growth) = before.stack_growth().filter(|_| is_harmless) else { break };
            depth += growth;
            let is_usual = before.writes(FP) || is_in_prologue && builds_frame(before) && !builds_frame(one);
            is_in_prologue &= builds_frame(before);
            // Code that was not followed may jump to anywhere but the prologue.
            let is_joined = self.reached.range(before.next()..=one.address).any(|(_, node)| node.predecessors > 1);
            if is_joined || self.has_doubts && !(is_in_prologue && builds_frame(one)) {
                break;
            }
            let goes_on = one.falls_through()
                && one.target().is_none_or(|target| target > one.address && !self.escapes.contains(&one.address));
            places.extend(self.place(one, depth).filter(|_| goes_on && !is_usual));
        }
        places.into_iter().min_by_key(|place| place.is_stepped)
    }
}

impl Followed for Body {
    fn entry(&self, is_go: bool, keeps_arguments: bool) -> Option<ProbePoint> {
        let first = self.run_from(self.start).next()?;
        if !is_go {
            return self.clear_of_breakpoints(keeps_arguments).or_else(|| self.place(first, 0));
        }
        // A large frame is checked with two branches, and made through x20.
        let is_in_check = |one: &&Instruction| first.word == LOADS_STACK_GUARD && !one.writes(SP) && !one.writes(20);
        let last = self
            .run_from(self.start)
            .take(MAX_PROLOGUE)
            .take_while(is_in_check)
            .filter(|it| it.target().is_some())
            .last();
        self.place(last.map_or(Some(first), |branch| self.at(branch.next()))?, 0)
    }

    fn ways_out(&self) -> (Vec<(ProbePoint, Way)>, bool) {
        let (mut ways, mut is_complete) = (Vec::new(), !self.has_hidden_exits);
        for one in self.reached.values().map(|node| &node.instruction) {
            let (way, place) = match (one.operation, self.escapes.contains(&one.address)) {
                (Operation::Return(_), _) => (Way::Return, self.place_return(one)),
                (Operation::JumpIf(_), true) => (Way::Escape, None),
                (_, true) => (Way::Escape, self.place(one, 0)),
                (_, false) => {
                    ways.extend(self.place(one, 0).zip(one.target().map(Way::Jump)));
                    continue;
                }
            };
            is_complete &= place.is_some();
            ways.extend(place.map(|place| (place, way)));
        }
        (ways, is_complete)
    }

    fn after_call(&self, address: u64) -> Option<ProbePoint> {
        self.at(address.wrapping_sub(BYTES)).filter(|before| before.is_call())?;
        self.place(self.at(address)?, 0)
    }
}
