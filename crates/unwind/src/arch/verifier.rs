//! Holding a function's CFI against its instructions, and correcting it where they contradict it.
//!
//! Hand-written assembly often pushes registers under a bare `.cfi_startproc`, or has one rule for an interpreter and
//! all its helpers. Such a rule may well lead to a real return address, only not the caller's, so a walk cannot notice.
//! Hence all code is decoded once, as its rules are lowered.

use std::ops::Range;

use gimli::Reader;

use super::machine::Machine;
use crate::{
    bytes::Section,
    cursor::CodeAddress,
    rule::{Emit, Entry, REGION_BITS, Rule},
};

const MAX_FUNCTION_BYTES: u64 = 1 << 20;
/// For one region of code: the functions that reach into it, and the instructions followed in those that are wrong.
const MAX_BYTES: u64 = 2 * MAX_FUNCTION_BYTES + (1 << REGION_BITS);
const MAX_INSTRUCTIONS: usize = 1 << 19;

/// A function's rules, in order.
pub(crate) type Rows = [(Range<u64>, Option<Entry>)];

/// Checks the functions of one region.
pub(crate) struct Verifier<'a> {
    machine: Machine,
    pub(super) code: &'a [Section],
    bytes_left: u64,
    pub(super) instructions_left: usize,
}

impl Verifier<'_> {
    pub fn new(machine: Machine, code: &[Section]) -> Verifier<'_> {
        Verifier { machine, code, bytes_left: MAX_BYTES, instructions_left: MAX_INSTRUCTIONS }
    }

    /// Whether there is time for a function of this size.
    pub fn admits(&mut self, bytes: u64) -> bool {
        let left = self.bytes_left.checked_sub(bytes).filter(|_| bytes <= MAX_FUNCTION_BYTES);
        self.bytes_left = left.unwrap_or(self.bytes_left);
        left.is_some()
    }

    /// Emits the rules that replace wrong ones. `adjoins_next` says that another function starts at this one's end.
    pub fn verify(&mut self, function: Range<u64>, rows: &Rows, adjoins_next: bool, emit: Emit<'_>) -> Option<()> {
        let bytes = self.code.iter().find_map(|segment| {
            let mut bytes = segment.bytes.from_offset(function.start.checked_sub(segment.address)? as usize).ok()?;
            bytes.split((function.end - function.start) as usize).ok()
        })?;
        let (machine, end) = (self.machine, CodeAddress { pc: function.end, interrupted: false });
        let ends_without_call = machine.verify(self, function, &bytes.to_slice().ok()?, rows, emit);
        // A return address is looked up one byte back. If that is here, and no call, the next function was planted.
        let source = rows.last()?.1?.source;
        if adjoins_next && ends_without_call && !machine.is_signal_trampoline(self.code, end) {
            emit(end.address()..end.pc, Some(Entry { rule: Rule::Planted, source }));
        }
        Some(())
    }
}
