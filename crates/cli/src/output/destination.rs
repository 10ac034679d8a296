//! Where an output's path leads. Others may be able to change the folders on the way, even while dawdle is writing,
//! and a link of theirs could aim root's write at any file. So each step is opened, judged, and then held.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{self},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    path::{Path, PathBuf},
};

use anyhow::{anyhow, bail, ensure};
use dawdle_text::plain;
use rustix::{
    fs::{self, AtFlags, CWD, FileType, Mode, OFlags, Stat},
    io::Errno,
    process::geteuid,
};
use tempfile::TempPath;

use crate::commands::record::invoker::Invoker;

const MAX_LINKS: usize = 16;
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// The place of a regular file that does not have its name yet.
pub struct Destination {
    /// As the user gave it.
    pub path: PathBuf,
    /// Only where the file system cannot make a file without a name, which no way of dying leaves behind.
    temporary: Option<TempPath>,
    place: DirEntry,
}

struct DirEntry {
    folder: OwnedFd,
    /// What the folder was called when it was opened.
    folder_path: PathBuf,
    name: OsString,
    /// What has the name now. A link is one of `/proc`'s, to an open descriptor.
    kind: Option<FileType>,
}

/// A device, a pipe or a descriptor such as `/dev/stdout` is not ours to replace, and has no destination.
pub fn open(path: &Path) -> anyhow::Result<(File, Option<Destination>)> {
    let (place, failed) = (DirEntry::find(path)?, |error| write_error(path, error));
    match place.kind {
        None | Some(FileType::RegularFile) => {
            let (file, temporary) = place.new_file().map_err(failed)?;
            Ok((file, Some(Destination { path: path.into(), temporary, place })))
        }
        Some(FileType::Directory) => bail!("{} is a folder. Give -o the name of a file", path.display()),
        Some(kind) => {
            let (file, status) = place.existing_file().map_err(failed)?;
            let is_as_found = FileType::from_raw_mode(status.st_mode) == kind;
            ensure!(
                kind == FileType::Symlink || is_as_found && (kind != FileType::Fifo || is_trusted(&status)),
                "{} is a pipe that another user made. Remove it, or choose another path with -o",
                path.display()
            );
            Ok((file, None))
        }
    }
}

/// Opens a folder, and makes it for this user alone if it is missing. A way there that is refused is an error of the kind
/// [`io::ErrorKind::Other`].
pub fn make_folder(path: &Path) -> io::Result<File> {
    let missing = Vec::from_iter(path.ancestors().take_while(|path| {
        !path.as_os_str().is_empty() && path.symlink_metadata().is_err_and(|why| why.kind() == io::ErrorKind::NotFound)
    }));
    let find = |path| DirEntry::find(path).map_err(|error| io::Error::other(error.to_string()));
    for &step in missing.iter().rev() {
        let place = find(step)?;
        match fs::mkdirat(&place.folder, &place.name, Mode::from_raw_mode(if step == path { 0o700 } else { 0o777 })) {
            Ok(()) | Err(Errno::EXIST) => {}
            Err(error) => return Err(error.into()),
        }
    }
    let (place, flags) = (find(path)?, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC);
    Ok(fs::openat(&place.folder, &place.name, flags, Mode::empty())?.into())
}

impl Destination {
    /// If the last step fails the file keeps a temporary name, which the error tells.
    pub fn give_to(self, file: &File) -> anyhow::Result<()> {
        let (path, folder) = (&self.path, self.place.held_path());
        let link = |name: &Path| Ok(fs::linkat(CWD, in_proc(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?);
        let temporary = match self.temporary {
            Some(temporary) => temporary,
            None => {
                temporary_names().make_in(&folder, link).map_err(|error| write_error(path, error))?.into_temp_path()
            }
        };
        temporary.persist(folder.join(&self.place.name)).or_else(|failure| {
            let kept = self.place.folder_path.join(failure.path.keep()?.file_name().unwrap_or_default());
            bail!("cannot replace {}: {}. The new file is {}", path.display(), plain(&failure.error), kept.display())
        })
    }
}

impl DirEntry {
    fn find(path: &Path) -> anyhow::Result<DirEntry> {
        let failed = |error: Errno| write_error(path, error.into());
        let steps_of = |path: &Path| Vec::from_iter(path.iter().rev().map(OsString::from));
        let (mut folder, mut folder_path) = (fs::open(".", HANDLE, Mode::empty()), PathBuf::new());
        let (mut steps, mut links, mut is_shared) = (steps_of(path), 0, false);
        while let Some(name) = steps.pop() {
            // The working folder may be closed to this user, which a whole path must not mind.
            let here = if name == "/" { fs::open("/", HANDLE, Mode::empty()) } else { folder }.map_err(failed)?;
            let entry = match fs::openat(&here, &name, HANDLE | OFlags::NOFOLLOW, Mode::empty()) {
                Err(Errno::NOENT) if steps.is_empty() => {
                    return Ok(DirEntry { folder: here, folder_path, name, kind: None });
                }
                entry => entry.map_err(failed)?,
            };
            let status = fs::fstat(&entry).map_err(failed)?;
            let kind = FileType::from_raw_mode(status.st_mode);
            is_shared |= fs::fstat(&here).map_err(failed)?.st_mode & Mode::WOTH.bits() != 0;
            if kind == FileType::Symlink && fs::fstatfs(&here).map_err(failed)?.f_type != fs::PROC_SUPER_MAGIC {
                // Colleagues link folders for each other, which is no danger unless anybody could have done it.
                let is_harmless = !steps.is_empty() && !is_shared && !geteuid().is_root();
                ensure!(
                    is_harmless || is_trusted(&status),
                    "{} is a link that another user made. Remove it, or choose another path with -o",
                    folder_path.join(name).display()
                );
                links += 1;
                ensure!(
                    links <= MAX_LINKS,
                    "{} is one of a loop of links. Choose another path with -o",
                    path.display()
                );
                let target = fs::readlinkat(&entry, "", Vec::new()).map_err(failed)?;
                steps.extend(steps_of(OsStr::from_bytes(target.as_bytes()).as_ref()));
                folder = Ok(here);
            } else if steps.is_empty() {
                return Ok(DirEntry { folder: here, folder_path, name, kind: Some(kind) });
            } else {
                folder =
                    if kind == FileType::Symlink { fs::openat(&here, &name, HANDLE, Mode::empty()) } else { Ok(entry) };
                folder_path.push(name);
            }
        }
        Err(failed(Errno::NOENT))
    }

    /// Leads to the folder whatever has become of its name, where there is a `/proc`.
    fn held_path(&self) -> PathBuf {
        Some(in_proc(&self.folder)).filter(|path| path.exists()).unwrap_or_else(|| self.folder_path.join("."))
    }

    fn new_file(&self) -> io::Result<(File, Option<TempPath>)> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        match fs::openat(&self.folder, ".", flags, Mode::RUSR | Mode::WUSR) {
            Ok(file) if in_proc(&file).exists() => Ok((file.into(), None)),
            _ => {
                let (file, temporary) = temporary_names().tempfile_in(self.held_path())?.into_parts();
                Ok((file, Some(temporary)))
            }
        }
    }

    fn existing_file(&self) -> io::Result<(File, Stat)> {
        let follow = if self.kind == Some(FileType::Symlink) { OFlags::empty() } else { OFlags::NOFOLLOW };
        // Opening a FIFO that nobody reads would otherwise hang.
        let flags = OFlags::WRONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | follow;
        let file = fs::openat(&self.folder, &self.name, flags, Mode::empty())?;
        fs::fcntl_setfl(&file, OFlags::APPEND)?;
        let status = fs::fstat(&file)?;
        Ok((file.into(), status))
    }
}

fn is_trusted(status: &Stat) -> bool {
    let invoker = Invoker::from_sudo().map(|invoker| invoker.uid.as_raw());
    [Some(0), Some(geteuid().as_raw()), invoker].contains(&Some(status.st_uid))
}

fn in_proc(file: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn temporary_names() -> tempfile::Builder<'static, 'static> {
    let mut names = tempfile::Builder::new();
    names.prefix(".dawdle-");
    names
}

pub fn write_error(path: &Path, error: io::Error) -> anyhow::Error {
    let fix = match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "Free some space, or choose another disk with -o",
        io::ErrorKind::FileTooLarge => "Raise `ulimit -f`",
        io::ErrorKind::NotFound => "Create its folder, or choose another path with -o",
        _ => "Choose another path with -o",
    };
    anyhow!("cannot write {}: {}. {fix}", path.display(), plain(&error))
}

/// Equal for two names of one file.
pub fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().map(|status| (status.dev(), status.ino())).ok()
}
