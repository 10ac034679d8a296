//! Two functions to time probes on: one begins with an instruction that the kernel emulates, and one with one that it
//! steps. x86-64.
#![allow(unsafe_code)]

// SAFETY: it restores the register and returns, as a C function must.
#[unsafe(naked)]
pub extern "C" fn emulated() {
    std::arch::naked_asm!("push r15", "pop r15", "ret");
}

// SAFETY: it only returns.
#[unsafe(naked)]
pub extern "C" fn stepped() {
    std::arch::naked_asm!("ret");
}
