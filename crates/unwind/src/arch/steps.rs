//! The usual steps from a frame to its caller.

use super::{
    machine::Machine,
    registers::{CALLEE_SAVED, FP, GO_G_AMONG_SAVED, LINK, Register, SP},
};
use crate::rule::{Base, Cfa, Location, Step};

impl Location {
    pub const IN_LINK_REGISTER: Location = Location::Is(Base::Register(LINK), 0);

    /// Where the return address is while a function has not touched it.
    pub(crate) fn after_call(machine: Machine) -> Location {
        if machine.has_link_register() { Location::IN_LINK_REGISTER } else { Location::At(Base::Cfa, -8) }
    }
}

impl Cfa {
    /// The word at `offset` from it. At the bottom of a large frame, that is nearer to its register.
    pub(crate) fn slot(&self, offset: i64) -> Option<Location> {
        let from_register = offset.checked_add(self.offset.into()).filter(|_| self.then_add.is_none());
        (offset.try_into().ok().map(|offset| Location::At(Base::Cfa, offset)))
            .or_else(|| Some(Location::At(Base::Register(self.register), from_register?.try_into().ok()?)))
    }
}

impl Step {
    /// A frame with the return address on top, whose CFA is `register + offset`. Of the saved registers only the frame
    /// pointer is known.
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

    /// At x86-64's `ret`.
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

    /// Where from the CFA the frame has its record: the caller's frame pointer, and the return address above that.
    pub fn frame_record(&self) -> Option<i16> {
        let Location::At(Base::Cfa, at) = self.saved[0] else { return None };
        (self.return_address == Location::At(Base::Cfa, at.checked_add(8)?)).then_some(at)
    }

    /// By the record that the frame pointer points to. On AArch64 the frame may go on above that, so the caller's stack
    /// pointer is a guess.
    pub fn frame_pointer() -> Step {
        Step::called(FP, 16, Location::At(Base::Cfa, -16))
    }
}
