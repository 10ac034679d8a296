//! Raw events in, profile out: processes and their mappings, finishing stacks, waits, and naming.
//!
//! An engine gives an [`Assembler`] its events and side-band in time order. If it walks stacks itself, it is a
//! [`Mirror`], and is given in return the tables that its unfinished walks were missing.
//!
//! This crate is a part of the `dawdle` command, and promises no stable API.
#![forbid(unsafe_code)]

mod activities;
mod address_space;
mod assembler;
mod frames;
mod jit;
mod kernel_stacks;
mod labels;
mod mapped;
mod mirror;
mod modules;
mod moved_text;
mod naming;
mod perf_data;
mod perf_sample;
mod place;
mod processes;
pub mod procfs;
mod random;
mod raw;
mod raw_dump;
mod reads;
mod rename;
mod request_log;
mod request_names;
mod requests;
mod shared_callers;
mod stitcher;
mod survey;
mod task_names;
mod threads;
mod transactions;
mod unwinder;
mod waits;
mod walker_check;

pub use activities::{Holds, Variable};
pub use assembler::{Assembler, Endless, Options, Progress};
pub use mapped::mapped_files;
pub use mirror::{Mirror, MirroredCode, MirroredMapping};
pub use perf_data::{Error as ImportError, ImportOptions, ImportProgress, Imported, PerfData};
pub use perf_sample::SampledStacks;
pub use place::{Labeller, PlaceLabels};
pub use processes::Watch;
pub use random::Random;
pub use raw::{
    Call, JournalEntry, Probed, RawContext, RawEvent, RawKind, RawLabels, RawStack, RawWait, Rest, Sighting, Slot,
    StackCopy, Task, Unfinished,
};
pub use rename::{Renamed, missing_supplement, name_again};
pub use survey::{FileSurvey, ProcessSurvey, survey_file, survey_process};
pub use task_names::TaskNames;
