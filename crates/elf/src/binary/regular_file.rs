//! Opening a file only if it is a regular one.

use std::{
    fs::File,
    io,
    os::fd::{AsRawFd, OwnedFd},
    path::Path,
};

use rustix::fs::{FileType, Mode, OFlags};

pub(super) const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// Opens `path` if it is a regular file, without blocking on a FIFO or waking a device.
pub fn open_regular(path: &Path) -> io::Result<File> {
    reopen_regular(&rustix::fs::open(path, HANDLE, Mode::empty())?)
}

/// What tells apart the files that have had one inode number, where the file system has it.
#[allow(unsafe_code)]
pub fn inode_generation(file: &File) -> Option<u32> {
    use rustix::ioctl::{Updater, ioctl, opcode};
    const FS_IOC_GETVERSION: rustix::ioctl::Opcode = opcode::read::<u64>(b'v', 1);
    let mut generation = [0u32; 2];
    // SAFETY: the call writes an `int` or a `long`, for which there is room, and any bits are a valid value.
    unsafe { ioctl(file, Updater::<FS_IOC_GETVERSION, _>::new(&mut generation)) }.ok().map(|()| generation[0])
}

pub(super) fn reopen_regular(handle: &OwnedFd) -> io::Result<File> {
    if FileType::from_raw_mode(rustix::fs::fstat(handle)?.st_mode) != FileType::RegularFile {
        return Err(io::Error::other("it is not a regular file"));
    }
    // Non-blocking, or a lease on the file would hold the open up.
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    Ok(rustix::fs::open(format!("/proc/self/fd/{}", handle.as_raw_fd()), flags, Mode::empty())?.into())
}
