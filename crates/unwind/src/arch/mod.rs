//! Everything that knows registers and instructions. An architecture is a folder that provides the names below.
//!
//! All of them are built everywhere, so that a recording from one machine can be unwound on another.

pub mod aarch64;
mod abi;
mod machine;
mod registers;
mod steps;
mod symbolic;
mod verifier;
mod x86_64;

use std::ops::Range;

pub use abi::{Abi, PAGE_BYTES};
pub(crate) use abi::{GoAbi, STACK_ALIGNMENT};
pub use machine::Machine;
pub(crate) use registers::GO_G;
pub use registers::{CALLEE_SAVED, FIRST_ARGUMENT, FP, LINK, REGISTER_COUNT, Register, RegisterSet, Registers, SP};
pub(crate) use symbolic::{Switched, Waypoints};
use verifier::Rows;
pub(crate) use verifier::Verifier;
pub(crate) use x86_64::plt::{PLT_ENTRY_BYTES, plt};

use crate::{
    bytes::Section,
    cursor::CodeAddress,
    rule::{Emit, Rule, Step},
};

/// Makes each function a method that calls its namesake in that module of the machine's folder.
macro_rules! by_machine {
    ($($(#[$doc:meta])* $visible:vis fn $module:ident::$name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        impl Machine {
            $($(#[$doc])* $visible fn $name(self, $($argument: $type),*) -> $result {
                match self {
                    Machine::X86_64 => x86_64::$module::$name($($argument),*),
                    Machine::Aarch64 => aarch64::$module::$name($($argument),*),
                }
            })*
        }
    };
}

by_machine! {
    pub fn abi::abi() -> &'static Abi;

    /// The parts of `span` that can be reached from its start, sorted. Behind a computed jump, that may be all of it.
    pub fn extent::reachable_code(code: &[Section], span: Range<u64>) -> Vec<Range<u64>>;
    /// The addresses of up to `most` instructions that are likely to run from `start` on, in `code` at `address`. A loop
    /// is gone round once, and no other branch is taken.
    pub fn extent::likely_path(code: &[u8], address: u64, start: u64, most: usize) -> Vec<u64>;

    /// Where the long jumps in `code` lead, and whatever else has such bytes. `address` is that of its start.
    pub fn jumps::far_jump_targets(code: &[u8], address: u64) -> Vec<u64>;
    /// The variables that `code` reads, and whatever else has such bytes.
    pub fn jumps::addresses_loaded(code: &[u8], address: u64) -> Vec<u64>;
    /// Where a Go function that starts with `code` has the branch of its check for room on the stack.
    pub fn jumps::go_stack_check_jump(code: &[u8]) -> Option<u64>;

    /// If a function that keeps a frame pointer has none set up at the instruction in `code`, how far above the stack
    /// pointer its caller's is.
    pub fn idioms::frameless_depth(code: u64) -> Option<u64>;
    /// The start-up stub at `entry`, if that is what it is: old linkers give libraries an entry point too.
    pub(crate) fn idioms::entry_point(code: &[Section], entry: u64) -> Option<Range<u64>>;
    pub(crate) fn idioms::is_musl_entry(code: &[Section], entry: u64) -> bool;
    /// At its start or, for an interrupted thread, anywhere in it.
    pub(crate) fn idioms::is_signal_trampoline(code: &[Section], place: CodeAddress) -> bool;
    /// Coroutine libraries start a stack with the address of a function as its return address.
    pub(crate) fn idioms::is_planted_return(code: &[Section], function_start: u64) -> bool;
    /// Where a fiber of Boost.Context's `make_fcontext` returns to. PHP, brpc and others have copies of that function.
    pub(crate) fn idioms::is_fiber_exit(code: &[Section], address: u64) -> bool;

    /// The rule at `place`, if some path from there leaves the function in a way that shows it.
    pub(crate) fn simulate::simulate_return(code: &[Section], place: CodeAddress, known: &mut Waypoints) -> Option<Rule>;
    /// The rule in a function that never returns, such as the one that calls `main`: find the function's start, and
    /// follow the instructions from there. It takes a C compiler's code.
    pub(crate) fn simulate::simulate_entry(code: &[Section], place: CodeAddress) -> Option<Rule>;
    /// The rule at `place` in the function that begins at `start`, if its frame there has a fixed size.
    pub(crate) fn simulate::simulate_from(code: &[Section], start: u64, place: CodeAddress) -> Option<Rule>;
    /// Emits the rules that replace wrong ones, and says whether a return to the function's end cannot be from a call.
    fn verify::verify(verifier: &mut Verifier<'_>, function: Range<u64>, bytes: &[u8], rows: &Rows, emit: Emit<'_>) -> bool;

    /// In a Go function whose stack pointer is `depth` below where it was at the entry.
    pub(crate) fn go_stacks::go_frame(depth: i32) -> Option<Step>;
    /// The same, where the function of this name has since left that stack.
    pub(crate) fn go_stacks::switched_go_frame(name: &str, depth: i32) -> Option<Step>;
    /// The instructions that run on another stack. `in_table` has the addresses at which the depth in Go's table changes,
    /// as it does in a prologue. `None` if the code cannot be read.
    pub(crate) fn go_stacks::switched_code(code: &[Section], function: Range<u64>, in_table: &[u64])
        -> Option<Vec<(Range<u64>, Switched)>>;
    /// The offset of `m.curg`, which differs between versions: `systemstack` compares with it just before it switches.
    pub(crate) fn go_stacks::curg_in_m(code: &[Section], systemstack: Range<u64>) -> Option<u16>;
}
