//! The stacks in perf's records, as raw events have them.

use dawdle_events::{RawStack, Rest, StackCopy, Unfinished};
use dawdle_profile::Level;
use dawdle_unwind::{
    CodeAddress, Cursor, RuleSource,
    arch::{RegisterSet, Registers, SP},
};

use crate::{
    arch::{DWARF_REGISTERS, PC_REGISTER},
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
    /// A copy of the stack counts only with this architecture's registers: clear those of another first.
    pub fn of(sample: &Sample<'_>) -> SampledStacks {
        let level = Level::ALL.iter().copied().find(|&level| level as u8 == sample.level).unwrap_or(Level::Unknown);
        let is_user = matches!(level, Level::User | Level::GuestUser);
        let Chain { mut kernel, user, deferred } = Chain::split(sample.chain.unwrap_or_default(), is_user);
        if kernel.is_empty() && !is_user {
            kernel.extend(sample.address);
        }
        let address = sample.address.filter(|_| is_user);
        let registers = sample.registers.filter(|_| user.is_empty() || !sample.stack.is_empty());
        let rest = match (deferred, registers.and_then(|registers| start_of_walk(&registers, sample.stack))) {
            // Older kernels give io_uring's workers user registers that point nowhere.
            _ if sample.stack.is_empty() && sample.registers.is_some_and(|it| it.get(PC_REGISTER) == Some(0)) => {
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

fn start_of_walk(sampled: &UserRegisters<'_>, stack: &[u8]) -> Option<Unfinished> {
    let values = DWARF_REGISTERS.map(|number| sampled.get(number));
    let known = values.iter().rev().fold(0, |known, value| known << 1 | RegisterSet::from(value.is_some()));
    let registers = Registers::new(values.map(Option::unwrap_or_default), known);
    let mut memory = StackCopy::default();
    memory.add(registers.get(SP)?, stack);
    let place = CodeAddress { pc: sampled.get(PC_REGISTER)?, interrupted: true };
    Some(Unfinished { cursor: Cursor { place, registers, found_by: RuleSource::Registers }, memory })
}
