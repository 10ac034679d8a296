//! The frames and tasks of languages' runtimes: finding a runtime in a file, and naming and placing its frames.
//!
//! [`detect`] gives a [`Runtime`] for a file that has one, and that a [`Attached`] for each process. An engine's walker
//! gets [`Tables`], and gives references, which [`Attached::merge`] turns into [`Source`]s among the native frames.
//! A runtime is one folder, and one line in `detect`.
//!
//! It must not know of BPF, of `/proc` or of how a profile is stored. All that it reads of a process is untrusted.
//!
//! This crate is a part of the `dawdle` command, and promises no stable API.
#![forbid(unsafe_code)]

mod generated;
pub mod go;
pub mod hotspot;
mod memory;
mod others;
pub mod python;
mod runtime;
pub mod v8;

use std::{path::Path, rc::Rc, sync::Arc};

use dawdle_elf::ElfFile;
pub use generated::{MOST_GENERATED_FRAMES, Stepped, Stepping};
pub use runtime::{Attached, Merged, Placed, Runtime, Source, Tables, Task, Unsupported};

type Detected = Option<Result<Rc<dyn Runtime>, Unsupported>>;

/// `function_start` finds a function by its unwind entry.
pub fn detect(file: &Arc<ElfFile>, path: &Path, function_start: &dyn Fn(u64) -> Option<u64>) -> Detected {
    python::detect(file, path, function_start)
        .or_else(|| hotspot::detect(file, path))
        .or_else(|| v8::detect(file, path))
        .or_else(|| go::detect(file, path))
        .or_else(|| others::detect(path))
}
