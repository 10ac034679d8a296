//! Making a folder one agent's own.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use anyhow::anyhow;
use dawdle_backends::{HeldFolder, MakeFolder};
use dawdle_text::plain;
use rustix::fs::{Access, access};

use super::file_name::FLIGHTS;

/// The folder, and the tag in the names of the files that were written there.
pub struct Claim {
    pub folder: HeldFolder,
    /// On a full disk it may not be made, which is no reason to write no profile.
    pub flights: Option<HeldFolder>,
    pub tag: u32,
    make_folder: MakeFolder,
}

/// The tag is in the name of an empty file, which can be made on a full disk.
fn tag_file(folder: &HeldFolder, tag: u32) -> PathBuf {
    folder.path().join(format!(".agent-{tag:06x}"))
}

impl Claim {
    pub fn new(folder: &Path, make_folder: MakeFolder) -> anyhow::Result<Claim> {
        let name = folder.display();
        let failed = |error: io::Error| match error.kind() {
            io::ErrorKind::WouldBlock => {
                anyhow!("another agent is writing to {name}. Stop it, or choose another folder with -o")
            }
            io::ErrorKind::PermissionDenied => {
                anyhow!("cannot write to {name}: {}. Use sudo, or choose another folder with -o", plain(&error))
            }
            io::ErrorKind::Other => error.into(),
            _ => anyhow!("cannot write to {name}: {}. Choose another folder with -o", plain(&error)),
        };
        let mut claim = Claim::open(folder, make_folder).map_err(failed)?;
        match claim.hold_flights() {
            Err(error) if error.kind() == io::ErrorKind::Other => Err(error.into()),
            _ => Ok(claim),
        }
    }

    /// Makes the folder again, if somebody has deleted it or what was in it.
    pub fn renew(&mut self) -> io::Result<()> {
        self.folder.renew()?;
        _ = File::create_new(tag_file(&self.folder, self.tag));
        Ok(())
    }

    pub fn hold_flights(&mut self) -> io::Result<()> {
        if !self.flights.as_ref().is_some_and(HeldFolder::exists) {
            self.flights = None;
            self.flights = Some(HeldFolder::open(&self.folder.path().join(FLIGHTS), self.make_folder)?);
        }
        Ok(())
    }

    fn open(path: &Path, make_folder: MakeFolder) -> io::Result<Claim> {
        let folder = HeldFolder::open(path, make_folder)?;
        access(folder.path(), Access::WRITE_OK)?;
        let known =
            |entry: fs::DirEntry| u32::from_str_radix(entry.file_name().to_str()?.strip_prefix(".agent-")?, 16).ok();
        let tag = match (fs::read_dir(folder.path())?.flatten().filter_map(known).min(), fastrand::u32(..1 << 24)) {
            (Some(tag), _) => tag,
            (None, tag) => File::create_new(tag_file(&folder, tag)).map(|_| tag)?,
        };
        Ok(Claim { folder, flights: None, tag, make_folder })
    }
}
