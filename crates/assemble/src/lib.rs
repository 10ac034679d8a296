//! Raw events in, profile out: processes and their mappings, finishing stacks, waits, and naming.
//!
//! An engine gives an [`Assembler`] its events and side-band in time order. If it walks stacks itself, it is a
//! [`Mirror`], and is given in return the tables that its unfinished walks were missing.
#![forbid(unsafe_code)]

mod activities;
mod address_space;
mod assembler;
mod frames;
mod jit;
mod kernel_stacks;
mod labels;
mod mirror;
mod modules;
mod naming;
mod processes;
pub mod procfs;
mod raw;
mod rename;
mod request_log;
mod requests;
mod threads;
mod unwinder;
mod waits;
mod walker_check;

pub use activities::{Holds, Variable};
pub use assembler::{Assembler, Options, Progress};
pub use mirror::{Mirror, MirroredCode, MirroredMapping};
pub use processes::Watch;
pub use raw::{
    Call, JournalEntry, RawContext, RawEvent, RawKind, RawLabels, RawStack, RawWait, Rest, StackCopy, Task, Unfinished,
};
pub use rename::{Renamed, name_again};
