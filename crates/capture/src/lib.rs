//! The live sources of raw events, and the loop that feeds them to an assembler.
//!
//! There are two engines, `bpf` and `perf`. The `recorder` merges an engine's events with journals and probes in time
//! order, for one file or continuously. `budget` keeps the cost within a limit, and `machine` finds what the kernel allows.
//!
//! It must not finish or name stacks, or know what a profile is used for.
//!
//! This crate is a part of the `dawdle` command, and promises no stable API.

mod bpf;
mod budget;
mod calibration;
mod engine;
mod error;
mod machine;
mod notice;
mod perf;
mod probes;
mod recorder;
mod settings;
mod start;

pub use bpf::pacing::GOVERNOR_NOTES;
#[cfg(feature = "replay")]
pub use bpf::replay::{Replayed, replay};
pub use error::Error;
pub use machine::preflight::{cgroup_id, check_bpf};
pub use notice::Notice;
pub use perf::events::{PerfAccess, check_perf};
pub use probes::{
    census::{Seen, census},
    survey::files_of,
};
pub use recorder::{
    Recorder, Status,
    continuous::{Batch, ContinuousRecorder, SharedTables},
};
pub use settings::{Defer, EngineKind, Probing, Settings, Target};
pub use start::try_engine;
