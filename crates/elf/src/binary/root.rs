//! Opening files as another process sees them.

use std::{
    fs::File,
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use rustix::fs::{Mode, OFlags, ResolveFlags};

use super::{
    file_cache::CachedFile,
    regular_file::{HANDLE, reopen_regular},
};

/// A process's root folder. It stays usable after the process has gone, unless descriptors are short.
#[derive(Clone, Debug)]
pub struct Root(CachedFile);

/// A mount, an inode and when that was made, since a later container may get both numbers.
pub type RootId = (u64, u64, i64, u32);

fn open_handle(path: &Path) -> io::Result<File> {
    Ok(rustix::fs::open(path, HANDLE, Mode::empty())?.into())
}

fn link_to_root(pid: u32) -> PathBuf {
    format!("/proc/{pid}/root").into()
}

impl Root {
    pub fn own() -> io::Result<Root> {
        Root::at(Path::new("/"))
    }

    pub fn at(folder: &Path) -> io::Result<Root> {
        let folder = folder.to_owned();
        Ok(Root(CachedFile::new(open_handle(&folder)?, move || open_handle(&folder))))
    }

    pub fn of(pid: u32) -> io::Result<Root> {
        Root::at(&link_to_root(pid))
    }

    /// A live process has this root, and so leads to it if it has been closed.
    pub fn note_user(&self, pid: u32) {
        if self.0.is_closed() {
            self.0.add_opener(move || open_handle(&link_to_root(pid)));
        }
    }

    /// Equal for the same folder on the same mount.
    pub fn identity(&self) -> io::Result<RootId> {
        use rustix::fs::{AtFlags, StatxFlags};
        let wanted = StatxFlags::INO | StatxFlags::MNT_ID | StatxFlags::BTIME;
        let status = rustix::fs::statx(self.0.get().map_err(io::Error::other)?, "", AtFlags::EMPTY_PATH, wanted)?;
        Ok((status.stx_mnt_id, status.stx_ino, status.stx_btime.tv_sec, status.stx_btime.tv_nsec))
    }

    /// Opens a regular file. Neither `..` nor a link leads out of this root.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        reopen_regular(&self.resolve(path, HANDLE)?)
    }

    /// The same for a file that is kept.
    pub fn open_cached(&self, path: &Path) -> io::Result<CachedFile> {
        let (root, path) = (self.clone(), path.to_owned());
        Ok(CachedFile::new(root.open(&path)?, move || root.open(&path)))
    }

    /// The names in a folder.
    pub(crate) fn list(&self, path: &Path) -> io::Result<impl Iterator<Item = String>> {
        let folder = rustix::fs::Dir::new(self.resolve(path, OFlags::DIRECTORY | OFlags::CLOEXEC)?)?;
        Ok(folder.map_while(Result::ok).map(|entry| entry.file_name().to_string_lossy().into_owned()))
    }

    fn resolve(&self, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        let confined = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        Ok(rustix::fs::openat2(self.0.get().map_err(io::Error::other)?, path, flags, Mode::empty(), confined)?)
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, io::Read, os::unix::fs::symlink};

    use super::*;

    #[test]
    fn links_stay_inside_and_fifos_are_refused() {
        let outer = tempfile::tempdir().unwrap();
        let inner = outer.path().join("root");
        fs::create_dir(&inner).unwrap();
        fs::write(outer.path().join("secret"), "outside").unwrap();
        fs::write(inner.join("secret"), "inside").unwrap();
        symlink("../secret", inner.join("up")).unwrap();
        symlink(outer.path().join("secret"), inner.join("absolute")).unwrap();
        rustix::fs::mknodat(rustix::fs::CWD, inner.join("fifo"), rustix::fs::FileType::Fifo, Mode::RWXU, 0).unwrap();
        let root = Root::at(&inner).unwrap();

        let mut text = String::new();
        root.open(Path::new("/up")).unwrap().read_to_string(&mut text).unwrap();
        assert_eq!(text, "inside");
        assert_eq!(root.open(Path::new("/absolute")).unwrap_err().kind(), io::ErrorKind::NotFound);
        assert!(root.open(Path::new("/fifo")).unwrap_err().to_string().contains("not a regular file"));
    }
}
