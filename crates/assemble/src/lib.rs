//! Raw events in, profile out.
//!
//! An engine or an importer gives an [`Assembler`] its input in time order. The assembler follows processes and their
//! mappings (`processes`), finishes and names stacks (`stacks`), weighs waits and joins them to their wakers (`waits`),
//! and hands the result to a sink. An engine that walks stacks itself is a [`Mirror`], and is given in return the
//! tables that its unfinished walks were missing.
//!
//! It must not know where its input comes from: BPF, perf events, or a `perf.data`.
//!
//! This crate is a part of the `dawdle` command, and promises no stable API.
#![forbid(unsafe_code)]

mod assembler;
mod open_requests;
mod options;
mod output;
mod processes;
mod stacks;
mod store;
mod survey;
mod tasks;
mod waits;

pub use assembler::{Assembler, Progress};
pub use options::{Continuous, Options};
pub use output::Counts;
pub use processes::{
    cgroup::{Labeller, WorkloadLabels},
    live_memory::LiveMemory,
    mapped::mapped_files,
    modules::VDSO,
    recorded::RecordedFiles,
    table::Watch,
    variable::{Holds, Variable},
};
pub use stacks::{
    mirror::{Mirror, MirroredCode, MirroredMapping},
    rename::{Renamed, missing_supplement, name_again},
};
pub use survey::{FileSurvey, ProcessSurvey, survey_file, survey_process};
pub use tasks::Watched;
