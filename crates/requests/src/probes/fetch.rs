//! What a probe reads when it is hit.

pub const MAX_FETCHES: usize = 8;
pub const MAX_STEPS: usize = 6;
pub const MAX_TEXTS: usize = 4;

/// `base + index * scale + offset`, and then the steps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fetch {
    /// A register's DWARF number, or one of the constants here.
    pub base: u8,
    pub index: u8,
    pub scale: u8,
    pub offset: i64,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// This comes first.
    pub add: i32,
    /// The offset that is being searched for is added too.
    pub adds_guess: bool,
    pub operation: Operation,
    pub bytes: u8,
    pub is_signed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Narrow,
    Load,
}

/// A thread that has just trapped is one byte past the probe. After a one-byte instruction, that is another
/// instruction with other unwind rules, so a walk has to step back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rewind {
    Never,
    Always,
    /// Unless this register is on top of the stack: the kernel has then done the push.
    UnlessPushed(u8),
}

impl Fetch {
    pub const PC: u8 = 32;
    pub const THREAD_POINTER: u8 = 33;
    pub const ZERO: u8 = 34;
    /// Plus the number of a register for arguments: that register as it was at the function's entry.
    pub const SAVED: u8 = 48;

    pub(crate) fn of(base: u8, offset: i64) -> Fetch {
        Fetch { base, index: Fetch::ZERO, scale: 0, offset, steps: Vec::new() }
    }

    pub(crate) fn then(mut self, operation: Operation, bytes: u8, is_signed: bool) -> Fetch {
        self.steps.push(Step { add: 0, adds_guess: false, operation, bytes, is_signed });
        self
    }

    pub(crate) fn loaded(self) -> Fetch {
        self.then(Operation::Load, 8, false)
    }
}
