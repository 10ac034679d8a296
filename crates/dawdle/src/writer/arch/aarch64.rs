//! AArch64, where the thread pointer is in `tpidr_el0`.
#![allow(unsafe_code)]

use std::{
    arch::asm,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

/// From the thread pointer to `dawdle_thread`.
#[inline(always)]
pub fn thread_offset() -> u64 {
    let offset;
    // SAFETY: this reads a word that the linker or the loader has filled in.
    unsafe {
        asm!(
            "adrp {0}, :gottprel:dawdle_thread",
            "ldr {0}, [{0}, #:gottprel_lo12:dawdle_thread]",
            out(reg) offset,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    offset
}

#[inline(always)]
pub fn thread_address() -> u64 {
    let pointer: u64;
    // SAFETY: this only reads the register. It is not `nomem`, since a fiber may go on in another thread after a call.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(pure, readonly, nostack, preserves_flags)) };
    pointer.wrapping_add(thread_offset())
}

/// Adds to a counter that only this thread and its signal handlers write. No plain instruction does that here.
#[inline(always)]
pub fn add_unlocked(counter: &AtomicU64, amount: u64) {
    counter.fetch_add(amount, Relaxed);
}
