//! The stacks in perf's records, as raw events have them.

use dawdle_events::{RawStack, Rest, StackCopy, Unfinished};
use dawdle_profile::Level;
use dawdle_unwind::{
    CodeAddress, Cursor, RuleSource,
    arch::{Machine, Register, Registers, SP},
};

use crate::{
    arch::sampled_registers,
    sample::{Chain, Sample, UserRegisters},
};

pub struct SampledStacks {
    pub level: Level,
    /// Innermost first.
    pub kernel: Vec<u64>,
    /// [`Rest::NotSampled`] if the sample has nothing of it.
    pub user: RawStack,
}

impl SampledStacks {
    pub fn of(sample: &Sample<'_>, machine: Machine) -> SampledStacks {
        let level = Level::ALL.iter().copied().find(|&level| level as u8 == sample.level).unwrap_or(Level::Unknown);
        let is_user = matches!(level, Level::User | Level::GuestUser);
        let Chain { mut kernel, user, deferred } = Chain::split(sample.chain.unwrap_or_default(), is_user);
        if kernel.is_empty() && !is_user {
            kernel.extend(sample.address);
        }
        let address = sample.address.filter(|_| is_user);
        let registers = sample.registers.filter(|_| user.is_empty() || !sample.stack.is_empty());
        let rest = match (deferred, registers.and_then(|registers| start_of_walk(&registers, sample.stack, machine))) {
            // Older kernels give io_uring's workers user registers that point nowhere.
            _ if sample.stack.is_empty()
                && sample.registers.is_some_and(|it| it.get(sampled_registers(machine).1) == Some(0)) =>
            {
                Rest::NotSampled
            }
            (Some(cookie), _) => Rest::Deferred { cookie },
            _ if registers.is_some_and(|registers| registers.is_32_bit) => Rest::Unsupported,
            (_, Some(start)) => Rest::Unfinished(Box::new(start)),
            _ if !user.is_empty() => Rest::Chain(user),
            _ => address.map_or(Rest::NotSampled, Rest::Address),
        };
        SampledStacks { level, kernel, user: rest.into() }
    }
}

fn start_of_walk(sampled: &UserRegisters<'_>, stack: &[u8], machine: Machine) -> Option<Unfinished> {
    let ((numbers, pc), mut registers) = (sampled_registers(machine), Registers::unknown(machine));
    (0..).zip(numbers).for_each(|(own, number)| registers.set(Register(own), sampled.get(number)));
    let mut memory = StackCopy::default();
    memory.add(registers.get(SP)?, stack);
    let place = CodeAddress { pc: sampled.get(pc)?, interrupted: true };
    Some(Unfinished { cursor: Cursor { place, registers, found_by: RuleSource::Registers }, memory })
}
