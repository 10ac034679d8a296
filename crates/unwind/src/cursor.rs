//! Where a walk stands, what it reads, and why it ends.

use crate::{arch::Registers, rule::RuleSource};

/// The stopped thread's memory.
pub trait Memory {
    fn word(&self, address: u64) -> Option<u64>;

    /// As it is now, where other words may have been read a while ago.
    fn uncached_word(&self, address: u64) -> Option<u64> {
        self.word(address)
    }
}

/// An instruction that was about to run, or a return address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CodeAddress {
    pub pc: u64,
    pub interrupted: bool,
}

impl CodeAddress {
    /// The address to look up. A return address may lie past its function's end, so it steps back into the call.
    pub fn address(self) -> u64 {
        self.pc.wrapping_sub(u64::from(!self.interrupted))
    }
}

/// A frame that has been found and not yet stepped out of.
#[derive(Clone, Copy, Debug)]
pub struct Cursor {
    pub place: CodeAddress,
    pub registers: Registers,
    pub found_by: RuleSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// Within the instruction that was running or calling, so fit for looking up a name.
    pub address: u64,
    pub found_by: RuleSource,
}

/// Why a walk ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Root,
    NoUnwindInfo,
    /// The stack could not be read.
    Unreadable,
    /// A rule needs a register that an earlier one did not restore.
    RegisterLost,
    /// The rules led to something that is no caller: an address outside all code, or a frame below its callee.
    BadFrame,
    TooDeep,
}
