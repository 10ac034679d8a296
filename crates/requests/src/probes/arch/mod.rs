//! Everything that knows registers and instructions. An architecture is a folder that fills in an [`Isa`].

mod aarch64;
mod isa;
#[cfg(test)]
mod sample;
mod x86_64;

use dawdle_unwind::arch::Machine;
pub use isa::{Comeback, Followed, Image, Isa, ProbePoint, Way};
pub use x86_64::operands::POINTER_ROTATION;

pub const ISA: Isa = match Machine::NATIVE {
    Machine::X86_64 => x86_64::ISA,
    Machine::Aarch64 => aarch64::ISA,
};
