//! What an import is given, and what it tells.

use std::{io::Write, path::PathBuf};

use dawdle_elf::DebugSearch;
use dawdle_unwind::Method;

pub struct ImportOptions {
    pub method: Method,
    pub search: DebugSearch,
    /// The recorded machine's root folder. A file in it is believed where the recording has no build id to check.
    pub symfs: Option<PathBuf>,
    /// The recorded kernel's symbols.
    pub kallsyms: Option<PathBuf>,
    /// Where to print the raw events.
    pub raw_dump: Option<Box<dyn Write>>,
}

#[derive(Clone, Copy)]
pub enum ImportProgress {
    Reading { bytes: u64, total_bytes: Option<u64>, events: u64 },
    Naming,
}

pub struct Imported {
    pub samples: u64,
    pub waits: u64,
    pub file_bytes: u64,
    /// What is wrong with the recording. The profile says the same.
    pub damage: Vec<String>,
    /// Why the kernel's frames have no names.
    pub kernel_problem: Option<String>,
}
