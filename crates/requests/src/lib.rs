//! Requests: where they come from, and the tracker that makes a profile's requests of that.
//!
//! Every source tells the same [`RequestEvent`](dawdle_events::RequestEvent)s. [`Journals`] reads them from programs
//! that link the library, [`probes`] works them out from uprobes, and [`ProcessSockets`] from the bytes on sockets.
//! A [`ProcessRequests`] follows one process's
//! requests, and the [`RequestLog`] gives them ids, counts them all and chooses those to keep. `names` takes the secrets
//! out of their names.
//!
//! It must not know stacks, or talk to the kernel: an engine places the probes.
//!
//! This crate is a part of the `dawdle` command, and promises no stable API.

mod journal;
mod names;
pub mod probes;
mod sockets;
mod tracker;

pub use journal::Journals;
pub use sockets::{ProcessSockets, tasks::SeenTask, teller::Teller};
pub use tracker::{
    log::{RequestLog, keep_longest_stints},
    process::ProcessRequests,
};
