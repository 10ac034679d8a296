//! Everything that knows registers and instructions. An architecture is a folder that provides the names below.

mod x86_64;

pub(crate) use x86_64::{
    abi::{INSTRUCTION_ALIGNMENT, STACK_ALIGNMENT},
    go_stacks::{Switched, curg_in_m, switched_code},
    idioms::{entry_point, frameless_step, is_fiber_exit, is_musl_entry, is_planted_return, is_signal_trampoline},
    plt::{PLT_ENTRY_BYTES, plt},
    registers::{GO_G, PC_COLUMN, SIGNAL_PC_SLOT, SIGNAL_SLOTS},
    simulate::{Waypoints, simulate_entry, simulate_from, simulate_return},
    verify::Verifier,
};
pub use x86_64::{
    abi::{NAME, PAGE_BYTES, RETURN_ADDRESS_BYTES, TITLE},
    extent::{likely_path, reachable_code},
    idioms::frameless_depth,
    jumps::{addresses_loaded, far_jump_targets, go_stack_check_jump},
    registers::{
        CALLEE_SAVED, FP, RED_ZONE, REGISTER_COUNT, Register, RegisterSet, Registers, SP, SYSTEM_CALL_ARGUMENTS,
    },
};
