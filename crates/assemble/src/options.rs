//! How to assemble.

use std::{cell::RefCell, io::Write, rc::Rc};

use dawdle_elf::{DebugSearch, KernelSymbols};
use dawdle_unwind::Method;

use crate::processes::{cgroup::Labeller, recorded::RecordedFiles, table::Watch};

pub struct Options {
    pub method: Method,
    pub search: DebugSearch,
    pub watch: Watch,
    /// A thread-local variable of the target's that has its activity.
    pub activity_variable: Option<String>,
    pub kernel_symbols: KernelSymbols,
    /// The engine is a [`Mirror`](crate::Mirror).
    pub has_mirror: bool,
    /// Where to print the raw events.
    pub raw_dump: Option<Box<dyn Write>>,
    pub continuous: Option<Continuous>,
    /// For an import, whose processes are gone or were elsewhere. With it, no process is asked anything.
    pub recorded: Option<Rc<RefCell<dyn RecordedFiles>>>,
}

/// For a recording without an end.
pub struct Continuous {
    /// The labels that each process's events get.
    pub labeller: Labeller,
    /// Requests that take this long are kept.
    pub slow_ns: Option<u64>,
    /// Or else frames are named by symbols alone, which takes far less memory.
    pub reads_debug_info: bool,
}
