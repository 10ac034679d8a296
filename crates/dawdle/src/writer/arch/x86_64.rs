//! x86-64, where the thread pointer is in `fs`.
#![allow(unsafe_code)]

use std::{arch::asm, sync::atomic::AtomicU64};

/// From the thread pointer to `dawdle_thread`, in two's complement.
#[inline(always)]
pub fn thread_offset() -> u64 {
    let offset;
    // SAFETY: this reads a word that the linker or the loader has filled in.
    unsafe {
        asm!("mov {}, qword ptr [rip + dawdle_thread@GOTTPOFF]", out(reg) offset, options(pure, nomem, nostack));
    }
    offset
}

#[inline(always)]
pub fn thread_address() -> u64 {
    let mut address = thread_offset();
    // SAFETY: the ABI keeps the thread pointer in the word that it points to.
    unsafe { asm!("add {}, qword ptr fs:[0]", inout(reg) address, options(pure, readonly, nostack)) };
    address
}

/// Adds to a counter that only this thread writes. A signal cannot split one instruction, and a lock would cost more
/// than all the rest of a call.
#[inline(always)]
pub fn add_unlocked(counter: &AtomicU64, amount: u64) {
    // SAFETY: to other threads this is a relaxed load and a relaxed store of an atomic.
    unsafe { asm!("add qword ptr [{}], {}", in(reg) counter.as_ptr(), in(reg) amount, options(nostack)) };
}
