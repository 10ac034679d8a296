//! Raw events in, profile out: processes and their mappings, finishing stacks, waits, and naming.
//!
//! An engine gives an [`Assembler`] its events and side-band in time order. If it walks stacks itself, it is a
//! [`Mirror`], and is given in return the tables that its unfinished walks were missing.
#![forbid(unsafe_code)]

mod address_space;
mod assembler;
mod frames;
mod jit;
mod kernel_stacks;
mod mirror;
mod modules;
mod naming;
mod processes;
pub mod procfs;
mod raw;
mod rename;
mod threads;
mod unwinder;
mod waits;
mod walker_check;

pub use assembler::{Assembler, Options, Progress};
pub use kernel_stacks::PendingSymbols;
pub use mirror::{Mirror, MirroredCode, MirroredMapping};
pub use processes::Watch;
pub use raw::{RawEvent, RawKind, RawStack, RawWait, Rest, StackCopy, Task, Unfinished};
pub use rename::{Renamed, name_again};
