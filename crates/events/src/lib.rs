//! The raw events that sources hand to the assembler, and nothing else.
//!
//! [`Input`] is all of them: a [`RawEvent`] is a sample, a wait or a waker with its stacks, a [`RequestEvent`] is a
//! step in a request's life, a [`Transfer`] is a read or a write on a socket, and [`SideBand`] is a change to a process.
//!
//! It must not know how any of them is captured, or what becomes of it.
//!
//! This crate is a part of the `dawdle` command, and promises no stable API.
#![forbid(unsafe_code)]

mod event;
mod input;
mod request;
mod runtime;
mod side_band;
mod stack;
mod stack_copy;
mod transfer;

pub use event::{Evidence, RawContext, RawEvent, RawKind, RawLabels, RawWait, Slot, Task, Throttling};
pub use input::Input;
pub use request::{Origin, Reply, RequestChange, RequestEvent};
pub use runtime::{Carried, CodeCopy, Readying, RuntimeFrame, RuntimeStack, RuntimeWork};
pub use side_band::{FileId, Mapping, SideBand};
pub use stack::{BlockedStacks, RawStack, Rest, Unfinished};
pub use stack_copy::StackCopy;
pub use transfer::{Position, Role, Transfer};
