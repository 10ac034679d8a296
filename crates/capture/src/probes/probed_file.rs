//! A file that has probes, for as long as it stays what they were planned for.
//!
//! The kernel knows a probe by its inode and offset. It would plant that in whatever program is written over the file,
//! and run the old instruction there. So a lease holds a writer back until the probes are gone.

use std::{
    io,
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    time::{Duration, Instant},
};

use dawdle_elf::ElfFile;
use dawdle_perf::Uprobes;
use dawdle_requests::probes::File;

use super::{lease::Lease, tracefs::Definition};

/// The device and the inode.
pub type FileIdentity = (u64, u64);
/// Tells a file from an earlier one with the same identity: its size, and when its inode last changed.
pub type FileVersion = (u64, i64, i64);

/// Sites that share a definition. The fields are dropped in this order.
pub struct Batch {
    pub events: Vec<Uprobes>,
    pub _link: OwnedFd,
    pub anchor: Uprobes,
    pub definition: Definition,
}

/// The fields are dropped in this order.
pub struct ProbedFile {
    pub batches: Vec<Batch>,
    /// Some file systems have none.
    lease: Option<Lease>,
    pub file: File,
    pub identity: FileIdentity,
    /// Each probe's offset, and the byte that it replaces.
    pub replaced: Vec<(u64, u8)>,
    /// It has more than the probes that watch a language's runtime.
    pub is_asked_for: bool,
}

/// A file that has lost its probes to a writer.
pub struct RewrittenFile {
    file: File,
    pub identity: FileIdentity,
    since: Instant,
}

pub fn version(file: &File) -> Option<FileVersion> {
    file.elf.on_disk()?.metadata().ok().map(|status| (status.len(), status.ctime(), status.ctime_nsec()))
}

fn lease(file: &File) -> io::Result<Lease> {
    Lease::take(file.elf.on_disk().ok_or(io::ErrorKind::NotFound)?)
}

impl ProbedFile {
    pub fn new(file: &File, identity: FileIdentity) -> ProbedFile {
        let (batches, replaced, is_asked_for) = Default::default();
        ProbedFile { batches, lease: lease(file).ok(), file: file.clone(), identity, replaced, is_asked_for }
    }

    /// Whether it has been written to, or is about to be.
    pub fn is_stale(&mut self) -> bool {
        match &self.lease {
            Some(lease) => lease.is_broken(),
            None => {
                self.lease = lease(&self.file).ok();
                !self.file.elf.is_unchanged()
            }
        }
    }
}

impl RewrittenFile {
    pub fn new(file: &File, identity: FileIdentity) -> RewrittenFile {
        RewrittenFile { file: file.clone(), identity, since: Instant::now() }
    }

    /// How long to leave it before another look. A program is often run as soon as it has been written.
    pub fn patience(&self) -> Duration {
        Duration::from_millis(1).max(self.since.elapsed() / 8)
    }

    pub fn has_writer(&self) -> bool {
        lease(&self.file).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    /// With its present contents, if those are an ELF file.
    pub fn reopen(self) -> Option<File> {
        let elf = ElfFile::open(super::lease::reopen(self.file.elf.on_disk()?).ok()?).ok()?;
        Some(File { elf, ..self.file })
    }
}
