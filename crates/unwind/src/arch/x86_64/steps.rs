//! The usual steps from a frame to its caller.

use super::registers::{CALLEE_SAVED, FP, GO_G_AMONG_SAVED, Register, SP};
use crate::rule::{Base, Cfa, Location, Step};

impl Step {
    /// In a Go function whose stack pointer is `depth` below where it was at the entry.
    pub(crate) fn go_frame(depth: i32) -> Option<Step> {
        let frame_pointer = if depth > 0 { Location::At(Base::Cfa, -16) } else { Location::Same };
        Some(Step::called(SP, depth.checked_add(8)?, frame_pointer))
    }

    /// A frame made by `call`, whose CFA is `register + offset`. Of the saved registers only rbp is known.
    pub(crate) fn called(register: Register, offset: i32, frame_pointer: Location) -> Step {
        let mut saved = [Location::Lost; CALLEE_SAVED.len()];
        saved[0] = frame_pointer;
        Step {
            cfa: Cfa { register, offset, then_add: None },
            return_address: Location::At(Base::Cfa, -8),
            stack_pointer: Location::Is(Base::Cfa, 0),
            saved,
            interrupts_caller: false,
        }
    }

    /// At a `ret`.
    pub fn returning() -> Step {
        Step { saved: [Location::Same; CALLEE_SAVED.len()], ..Step::called(SP, 8, Location::Same) }
    }

    /// Whether the frame is an ordinary one, with the return address on top of it.
    pub(crate) fn is_of_call(&self) -> bool {
        self.cfa.then_add.is_none()
            && self.return_address == Location::At(Base::Cfa, -8)
            && self.stack_pointer == Location::Is(Base::Cfa, 0)
            && !self.interrupts_caller
    }

    pub(crate) fn with_go_g(mut self, location: Location) -> Step {
        self.saved[GO_G_AMONG_SAVED] = location;
        self
    }

    /// The frame that `push %rbp; mov %rsp,%rbp` makes.
    pub fn frame_pointer() -> Step {
        Step::called(FP, 16, Location::At(Base::Cfa, -16))
    }
}
