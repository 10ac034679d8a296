//! What records say of processes and their code.

use std::path::PathBuf;

/// A change to a process.
#[derive(Debug, PartialEq, Eq)]
pub enum SideBand {
    Mapped(Mapping),
    /// The process was made by this other one. New threads are not reported.
    ForkedFrom(u32),
    Execed,
    /// Its first thread has exited; others may live on.
    LeaderExited,
}

/// A file as the kernel knows it; all zero for anonymous memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FileId {
    pub major: u32,
    pub minor: u32,
    pub inode: u64,
}

/// Executable memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    pub file: FileId,
    pub path: PathBuf,
}
