//! What needs x86-64 assembly.
#![allow(unsafe_code)]

use std::{
    arch::{asm, global_asm},
    sync::atomic::AtomicU64,
};

use super::{hooks, thread::Thread};

// `thread_local!` cannot ask for the initial-exec model, which alone puts a variable at one offset from the thread
// pointer in every thread, even in a library loaded by `dlopen`.
//
// The constructor is here because a linker takes from an archive only the objects that define a symbol it needs. Its
// priority puts it before the program's own.
global_asm!(
    ".pushsection .tbss.dawdle_thread, \"awT\", @nobits",
    ".balign {alignment}",
    ".globl dawdle_thread",
    ".hidden dawdle_thread",
    ".type dawdle_thread, @object",
    ".size dawdle_thread, {size}",
    "dawdle_thread:",
    ".zero {size}",
    ".popsection",
    ".pushsection .init_array.00100, \"aw\", @init_array",
    ".balign 8",
    ".quad {on_load}",
    ".popsection",
    alignment = const align_of::<Thread>(),
    size = const size_of::<Thread>(),
    on_load = sym hooks::on_load,
);

/// From the thread pointer to the [`Thread`], in two's complement.
#[inline(always)]
pub fn thread_offset() -> u64 {
    let offset;
    // SAFETY: this reads a word that the linker or the loader has filled in.
    unsafe {
        asm!("mov {}, qword ptr [rip + dawdle_thread@GOTTPOFF]", out(reg) offset, options(pure, nomem, nostack));
    }
    offset
}

impl Thread {
    #[inline(always)]
    pub fn current() -> &'static Thread {
        let mut address = thread_offset();
        // SAFETY: the ABI keeps the thread pointer in the word that it points to. All zeros are a valid `Thread`, and
        // as it is not `Sync` the reference cannot outlive its thread.
        unsafe {
            asm!("add {}, qword ptr fs:[0]", inout(reg) address, options(pure, readonly, nostack));
            &*(address as *const Thread)
        }
    }
}

/// Adds to a counter that only this thread writes. A signal cannot split one instruction, and a lock would cost more
/// than all the rest of a call.
#[inline(always)]
pub fn add_unlocked(counter: &AtomicU64, amount: u64) {
    // SAFETY: to other threads this is a relaxed load and a relaxed store of an atomic.
    unsafe { asm!("add qword ptr [{}], {}", in(reg) counter.as_ptr(), in(reg) amount, options(nostack)) };
}
