//! A read lease on a file: whoever opens it for writing waits until the lease is dropped.
#![allow(unsafe_code)]

use std::{fs::File, io, os::fd::AsRawFd};

const F_SETSIG: libc::c_int = 10;

/// A lease belongs to an open file, so this has one of its own.
pub struct Lease(File);

impl Lease {
    /// It fails with [`io::ErrorKind::WouldBlock`] while somebody has the file open for writing.
    pub fn take(file: &File) -> io::Result<Lease> {
        let lease = Lease(reopen(file)?);
        // A writer is announced by a signal. The usual one would end the recorder, and this one is ignored.
        lease.command(F_SETSIG, libc::SIGURG)?;
        lease.command(libc::F_SETLEASE, libc::F_RDLCK)?;
        Ok(lease)
    }

    /// Whether a writer is waiting, or has been let in because it had waited too long.
    pub fn is_broken(&self) -> bool {
        self.command(libc::F_GETLEASE, 0).ok() != Some(libc::F_RDLCK)
    }

    fn command(&self, command: libc::c_int, argument: libc::c_int) -> io::Result<libc::c_int> {
        // SAFETY: the descriptor is open, and these commands take a number and no pointer.
        let result = unsafe { libc::fcntl(self.0.as_raw_fd(), command, argument) };
        if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
    }
}

/// The same file, even if it has no path any more.
pub(super) fn reopen(file: &std::fs::File) -> std::io::Result<std::fs::File> {
    std::fs::File::open(format!("/proc/self/fd/{}", file.as_raw_fd()))
}
