//! A folder that is used through its descriptor, since others may change where its path leads.

use std::{
    fs::{File, TryLockError},
    io,
    os::{fd::AsRawFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
};

/// Makes the folder if it is missing, and opens it if the way there can be trusted.
pub type MakeFolder = fn(&Path) -> io::Result<File>;

/// It is locked against other agents.
pub struct HeldFolder {
    /// What it was called when it was opened.
    pub name: PathBuf,
    file: File,
    make: MakeFolder,
}

impl HeldFolder {
    /// It fails with [`io::ErrorKind::WouldBlock`] if another agent has it.
    pub fn open(name: &Path, make: MakeFolder) -> io::Result<HeldFolder> {
        let file = make(name)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::new(io::ErrorKind::WouldBlock, "another agent has the folder"),
            TryLockError::Error(error) => error,
        })?;
        Ok(HeldFolder { name: name.into(), file, make })
    }

    /// Leads into the folder whatever has become of its name, until it is renewed.
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.file.as_raw_fd()).into()
    }

    pub fn exists(&self) -> bool {
        self.file.metadata().is_ok_and(|status| status.nlink() > 0)
    }

    /// Makes it again if somebody has deleted it.
    pub fn renew(&mut self) -> io::Result<()> {
        if !self.exists() {
            *self = HeldFolder::open(&self.name, self.make)?;
        }
        Ok(())
    }
}

impl Drop for HeldFolder {
    /// A child between its fork and its exec shares the lock, which closing would leave with it.
    fn drop(&mut self) {
        _ = self.file.unlock();
    }
}
