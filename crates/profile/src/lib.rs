//! The event model and the profile file. `docs/reference/format.md` describes the bytes.
//!
//! A [`Writer`] interns strings, frames and stacks, and hands [`Record`]s to a [`Sink`]: a [`FileSink`] encodes them, and a
//! [`MemorySink`] keeps them. A [`Profile`] is what was written, with its events and requests packed.
//!
//! It must not know how events are captured, or any processor's registers.
//!
//! This crate is a part of the `dawdle` command, and promises no stable API.
#![forbid(unsafe_code)]

mod copy;
pub mod counter;
mod file;
mod functions;
pub mod marker;
mod merge;
mod model;
mod packed;
mod profile;
mod sink;
mod summed;
mod write;

pub use copy::Copier;
pub use counter::Counters;
pub use file::{
    damage::{Damage, Error},
    encode::FileSink,
    wire::MAX_SPAN_NS,
};
pub use functions::{FunctionId, Functions};
pub use merge::Merger;
pub use model::{
    activity::Activity,
    code::{Frame, Module, ModuleNotes, Name},
    event::{Event, Kind, Quota, Subject, Thread, Throttled, UserStack, Wait, Waker},
    ids::{FrameId, ModuleId, StackId, StringId, ThreadId},
    info::Info,
    latencies::Latencies,
    milestone::{Change, Milestone},
    request::{Call, Park, Request, RequestId, Socket, Stint, Trace, Wake},
    words::{End, Language, Level, ModuleKind, Outcome, RequestSource, State, SubjectKind, WakerKind},
};
pub use packed::{
    events::Events,
    requests::{RequestHead, Requests},
};
pub use profile::Profile;
pub use sink::{
    Record, Sink,
    memory::{Additions, MemorySink},
};
pub use write::{FileWriter, Writer};

/// A build id, as tools print one.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
