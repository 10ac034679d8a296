//! Two functions to time probes on: one begins with an instruction that the kernel emulates, and one with one that it
//! steps.
#![allow(unsafe_code)]

// SAFETY: it leaves the registers as they were and returns, as a C function must.
#[unsafe(naked)]
pub extern "C" fn emulated() {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!("push r15", "pop r15", "ret");
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!("ret");
}

// SAFETY: it changes nothing, and returns.
#[unsafe(naked)]
pub extern "C" fn stepped() {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!("ret");
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!("mov x9, x9", "ret");
}
