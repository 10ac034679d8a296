//! Reading what `perf record` wrote, and making a profile of it. `docs/reference/perf-data.md` says what becomes of what.
//!
//! [`PerfData`] opens a recording, `format` gives its records in order, and the `importer` turns those into the input
//! of an assembler.
//!
//! The recording is over and may be another machine's, so nothing here may ask `/proc` about a process.
//!
//! This crate is a part of the `dawdle` command, and promises no stable API.
#![forbid(unsafe_code)]

mod binaries;
mod error;
mod format;
mod import;
mod importer;
mod kernel;
mod options;
mod roles;
mod scheduler;
mod tasks;

pub use error::ImportError;
pub use format::container::PerfData;
pub use options::{ImportOptions, ImportProgress, Imported};
