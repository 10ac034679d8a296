//! A file that is replaced whole or not at all.

use std::{
    fs::File,
    io::{self, IsTerminal, Write},
    os::unix::fs::fchown,
    path::Path,
};

use anyhow::ensure;
use dawdle_text::{plain, size};

use super::{
    destination::{self, Destination},
    progress, terminal,
};

/// A file that takes its name only when it is [committed](Output::commit), so that an earlier one survives a failure.
/// Only its owner can read it: stacks and names say a lot about a program.
pub struct Output {
    pub file: File,
    /// A device or a pipe has none.
    destination: Option<Destination>,
}

impl Output {
    /// `owner` is a user and a group to give the file to.
    pub fn create(path: &Path, owner: Option<(u32, u32)>) -> anyhow::Result<Output> {
        ensure!(
            !path.as_os_str().as_encoded_bytes().ends_with(b"/"),
            "{} is a folder. Give -o the name of a file",
            path.display()
        );
        ensure!(path != "-", "a profile goes to a file. For standard output, write -o /dev/stdout");
        let (file, destination) = destination::open(path)?;
        if let Some((user, group)) = owner.filter(|_| destination.is_some())
            && let Err(error) = fchown(&file, Some(user), Some(group))
        {
            terminal::warn(format_args!("{} cannot be given to user {user}: {}", path.display(), plain(&error)));
        }
        Ok(Output { file, destination })
    }

    /// For what is not text.
    pub fn refuse_terminal(self) -> anyhow::Result<Output> {
        ensure!(!self.file.is_terminal(), "a profile cannot be written to a terminal. Give -o the name of a file");
        Ok(self)
    }

    /// Has `write` fill the file, and shows how it grows if that takes long.
    pub fn fill(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let Some(Destination { path: name, .. }) = &self.destination else { return write(&mut &self.file) };
        let written = || size(self.file.metadata().map_or(0, |status| status.len()));
        progress::showing(|| format!("writing {}: {}", name.display(), written()), || write(&mut &self.file))
    }

    /// But for a device, such as `/dev/null`, which keeps nothing that could be mixed up.
    pub fn is_standard_output(&self) -> bool {
        let (Ok(own), Ok(standard)) = (rustix::fs::fstat(&self.file), rustix::fs::fstat(io::stdout())) else {
            return false;
        };
        let is_device = rustix::fs::FileType::from_raw_mode(own.st_mode).is_char_device();
        !is_device && (own.st_dev, own.st_ino) == (standard.st_dev, standard.st_ino)
    }

    pub fn is_regular(&self) -> bool {
        self.destination.is_some()
    }

    /// Gives the file its name. If that fails it keeps its temporary one, which the error tells.
    pub fn commit(self) -> anyhow::Result<()> {
        self.destination.map_or(Ok(()), |destination| destination.give_to(&self.file))
    }
}
