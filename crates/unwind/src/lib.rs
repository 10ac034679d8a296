//! Section bytes to rules to frames.
//!
//! Each source of unwind information ([`sframe`], DWARF CFI, [Go's tables](go), the machine code itself) is lowered
//! to the same [`Rule`]s and packed into a [`Table`]. [`walk`] runs that table, and so does the walker in the kernel.
//! The crate does no I/O: callers bring [`Bytes`] and a [`Memory`].
//!
//! This crate is a part of the `dawdle` command, and promises no stable API.
#![forbid(unsafe_code)]

pub mod arch;
mod bytes;
mod cfi;
pub mod go;
mod goroutine;
mod rule;
mod search;
pub mod sframe;
mod spots;
mod table;
mod walk;

pub use bytes::{Bytes, Section};
pub use goroutine::GoSwitch;
pub use rule::{Base, Entry, Location, Rule, RuleId, Rules, Source, Step};
pub use table::{Found, Method, REGION_BITS, Row, Sections, Table};
pub use walk::{Code, Cursor, Frame, MAX_FRAMES, Memory, Place, Stop, Walk, walk};
