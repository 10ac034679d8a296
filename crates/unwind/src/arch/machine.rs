//! The architectures.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    X86_64,
    Aarch64,
}

impl Default for Machine {
    fn default() -> Machine {
        Machine::NATIVE
    }
}

impl Machine {
    pub const ALL: [Machine; 2] = [Machine::X86_64, Machine::Aarch64];
    pub const NATIVE: Machine = if cfg!(target_arch = "aarch64") { Machine::Aarch64 } else { Machine::X86_64 };

    /// Whether a call leaves its return address in a register, and not on the stack.
    pub fn has_link_register(self) -> bool {
        self == Machine::Aarch64
    }

    /// The bits of a return address that are the address. Pointer authentication puts a signature in the others.
    pub fn address_mask(self) -> u64 {
        let on_this_stack = 0u8;
        match self {
            Machine::X86_64 => u64::MAX,
            // The kernel may be built for fewer bits than the usual 48. It puts stacks at the top of them.
            _ if self == Machine::NATIVE => u64::MAX >> (&raw const on_this_stack).addr().leading_zeros(),
            Machine::Aarch64 => (1 << 48) - 1,
        }
    }
}
