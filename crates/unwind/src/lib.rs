//! Section bytes to rules to frames.
//!
//! Each source of unwind information ([`sframe`], DWARF CFI, [Go's tables](go), the machine code itself) is lowered
//! to the same [`Rule`]s and packed into a [`UnwindTable`]. [`walk`] runs that table, and so does the walker in the kernel.
//! It must not do I/O, or know processes: callers bring [`Bytes`] and a [`Memory`].
//!
//! This crate is a part of the `dawdle` command, and promises no stable API.
#![forbid(unsafe_code)]

pub mod arch;
mod bytes;
mod cfi;
mod cursor;
mod fallback;
mod fault;
pub mod go;
mod goroutine;
mod method;
mod rule;
mod search;
pub mod sframe;
mod table;
mod walk;

pub use bytes::{Bytes, Section};
pub use cursor::{CodeAddress, Cursor, Frame, Memory, Stop};
pub use method::Method;
pub use rule::{Base, Entry, GoSwitch, Location, REGION_BITS, Rule, RuleId, RuleSource, Rules, Step};
pub use table::{Row, Sections, UnwindTable};
pub use walk::{Code, Found, MAX_FRAMES, Walk, walk};
