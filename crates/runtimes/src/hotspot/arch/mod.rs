//! What differs in HotSpot's frames between architectures. `bpf/arch/` has their twins in the kernel.
//!
//! A compiled method has no table for the instructions that build its frame and take it down, so those are recognised.

mod aarch64;
mod x86_64;

use dawdle_unwind::arch::{Machine, Register};

/// r13 or x22.
pub const BYTECODE_POINTER: Register = Register(13);
/// From an interpreted frame's pointer.
pub const SENDER_SP_SLOT: i64 = -8;
pub const METHOD_SLOT: i64 = -24;

/// Of [`Instructions`], so many bytes come before the one that was about to run.
pub const CODE_BEFORE: usize = 8;

pub type Instructions = [u8; 64];

/// How much of its frame a function has on the stack. The record is the return address and the saved frame pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Built {
    Nothing,
    OnlyRecord,
    AllButRecord,
    Whole,
}

pub struct Frames {
    /// It has the caller's stack pointer until an interpreted frame has been built: before virtual threads, and since.
    pub sender_sp: [Register; 2],
    pub bytecode_slot: i64,
    pub interpreter_frame_bytes: u64,
    /// Whether this starts the stub to which a virtual thread returns for the frames that are still frozen.
    pub is_return_barrier: fn(u64) -> bool,
    /// The number is how many bytes come before the place at which the frame is complete.
    pub built_at: fn(&Instructions, i32) -> Built,
}

pub const FRAMES: Frames = match Machine::NATIVE {
    Machine::X86_64 => x86_64::FRAMES,
    Machine::Aarch64 => aarch64::FRAMES,
};
