//! The files in the agent's folder: writing them, mending those that were cut short, and deleting the old.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Write},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::PathBuf,
};

use dawdle_backends::{HeldFolder, Shipper};
use dawdle_profile::{Damage, Error, Profile, Writer};
use dawdle_text::{plain, quoted};
use rustc_hash::FxHashMap;

use super::{
    claim::Claim,
    file_name::{FLIGHTS, FileName},
};
use crate::{clock::unix_ns, config::Config, metrics::health::Health};

/// A profile is closed when it has this part of the size cap, and room is kept for two such.
pub const FILES_IN_CAP: u64 = 16;
/// Saved flights may have this part. They neither crowd the profiles out, nor go when those do.
const FLIGHTS_IN_CAP: u64 = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum FileKind {
    Profiles,
    Flights,
}

pub struct Store {
    claim: Claim,
    max_size: u64,
    max_age_ns: u64,
    /// By their starts. `None` after a failed write.
    open: FxHashMap<(FileKind, u64), Option<File>>,
    is_failing: bool,
    /// It gets each profile that is whole, the oldest first, and no saved flight.
    shipper: Shipper,
    health: Health,
}

impl Store {
    pub fn new(claim: Claim, config: &Config, health: &Health, shipper: Shipper) -> Store {
        let (max_size, max_age_ns) = (config.max_size, config.max_age.as_nanos() as u64);
        Store {
            claim,
            max_size,
            max_age_ns,
            open: FxHashMap::default(),
            is_failing: false,
            shipper,
            health: health.clone(),
        }
    }

    /// Closes the files that a killed agent left open.
    pub fn recover(&mut self) {
        for kind in [FileKind::Profiles, FileKind::Flights] {
            for name in self.own_files(kind).into_iter().filter(|name| name.end_unix_ns().is_none()) {
                self.mend(kind, name);
            }
        }
        self.prune();
    }

    /// False if this write failed, or an earlier one to the file.
    pub fn append(&mut self, kind: FileKind, started_unix_ns: u64, bytes: &[u8]) -> bool {
        let name = FileName::open(started_unix_ns, self.claim.tag);
        let file =
            self.open.remove(&(kind, started_unix_ns)).map_or_else(|| Some(self.create(kind, name)), |it| it.map(Ok));
        let written = file.map(|file| file.and_then(|mut file| file.write_all(bytes).map(|()| file)));
        let file = written.and_then(|written| written.inspect_err(|error| self.fail(kind, name, error)).ok());
        let (is_written, len) = (file.is_some(), bytes.len() as u64);
        self.health
            .change(|health| *if is_written { &mut health.folder_bytes } else { &mut health.unwritten_bytes } += len);
        self.open.insert((kind, started_unix_ns), file);
        is_written
    }

    pub fn finish(&mut self, kind: FileKind, started_unix_ns: u64, length_ns: u64) {
        let name = FileName::open(started_unix_ns, self.claim.tag);
        match self.open.remove(&(kind, started_unix_ns)).flatten().map(|file| file.sync_data()) {
            Some(Ok(())) => {
                if self.close(kind, name, length_ns) && std::mem::take(&mut self.is_failing) {
                    log::info!("files are being written again");
                }
            }
            failure => {
                failure.and_then(Result::err).inspect(|error| self.fail(kind, name, error));
                self.mend(kind, name);
            }
        }
        self.health.change(|health| health.is_failing_to_write = self.is_failing);
        self.prune();
    }

    /// Deletes the files that are past the caps. The folder is looked at anew, since people delete files too.
    pub fn prune(&mut self) {
        let flights = self.prune_kind(FileKind::Flights, self.max_size / FLIGHTS_IN_CAP);
        let room = self.max_size.saturating_sub(flights + self.max_size / FILES_IN_CAP * 2);
        let bytes = flights + self.prune_kind(FileKind::Profiles, room);
        self.health.change(|health| health.folder_bytes = bytes);
    }

    /// Returns the size of what is left. The newest file goes only by its age.
    fn prune_kind(&self, kind: FileKind, room: u64) -> u64 {
        let with_len = |name| Some((name, fs::symlink_metadata(self.path(kind, name)).ok()?.len()));
        let files = Vec::from_iter(self.own_files(kind).into_iter().filter_map(with_len));
        let newest = files.iter().rposition(|(name, _)| name.end_unix_ns().is_some());
        let (mut total, oldest) = (files.iter().map(|(_, len)| len).sum(), unix_ns().saturating_sub(self.max_age_ns));
        for (index, &(name, len)) in files.iter().enumerate() {
            let is_past = |end: u64| end < oldest || total > room && Some(index) != newest;
            if name.end_unix_ns().is_some_and(is_past) && fs::remove_file(self.path(kind, name)).is_ok() {
                total -= len;
                self.health.change(|health| health.files_deleted += 1);
            }
        }
        total
    }

    /// Ends a file after its last intact chunk, or deletes it if nothing is left.
    fn mend(&mut self, kind: FileKind, name: FileName) {
        let path = self.path(kind, name);
        let Ok(file) = OpenOptions::new().read(true).write(true).custom_flags(libc::O_NOFOLLOW).open(&path) else {
            return;
        };
        match Profile::read_with_bytes(&file) {
            Ok((profile, bytes)) if profile.duration_ns() > 0 => {
                // Without room for the mark of its end, it can still be read.
                if profile.damage.contains(&Damage::Unfinished) {
                    _ = Writer::continuing(Vec::new(), &profile, &bytes).and_then(Writer::finish).and_then(|whole| {
                        let same = whole.iter().zip(&bytes).take_while(|(new, old)| new == old).count();
                        file.set_len(same as u64).and_then(|()| file.write_all_at(&whole[same..], same as u64))
                    });
                }
                self.close(kind, name, profile.duration_ns());
            }
            Ok(_) | Err(Error::Empty | Error::Headless) => _ = fs::remove_file(&path),
            // It is given a length all the same, so that the caps apply to it.
            Err(_) => _ = fs::rename(&path, self.path(kind, name.closed(0))),
        }
    }

    /// Gives a file its last name.
    fn close(&mut self, kind: FileKind, name: FileName, length_ns: u64) -> bool {
        let path = self.path(kind, name.closed(length_ns));
        if kind == FileKind::Profiles {
            self.shipper.expect(&path);
        }
        if let Err(error) = fs::rename(self.path(kind, name), &path) {
            self.fail(kind, name, &error);
            return false;
        }
        self.health.change(|health| health.files_written += 1);
        match kind {
            FileKind::Profiles => self.shipper.offer(&path),
            FileKind::Flights => {
                let path = self.shown_path(kind, name.closed(length_ns));
                log::info!("saved; see dawdle explain {}", quoted(&path.to_string_lossy()))
            }
        }
        true
    }

    fn create(&mut self, kind: FileKind, name: FileName) -> io::Result<File> {
        self.claim.renew()?;
        self.claim.hold_flights().or_else(|error| if kind == FileKind::Flights { Err(error) } else { Ok(()) })?;
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(self.path(kind, name))
    }

    fn fail(&mut self, kind: FileKind, name: FileName, error: &io::Error) {
        self.health
            .change(|health| (health.write_errors, health.is_failing_to_write) = (health.write_errors + 1, true));
        if !std::mem::replace(&mut self.is_failing, true) {
            let is_full = matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
            let fix = if is_full { "Free some space, or lower --max-size. " } else { "" };
            log::warn!(
                "cannot write {}: {}. {fix}The agent goes on, and what it records is lost until it can write again",
                self.shown_path(kind, name).display(),
                plain(error)
            );
        }
    }

    fn own_files(&self, kind: FileKind) -> Vec<FileName> {
        let mut names = self.folder(kind).and_then(|folder| FileName::list(&folder.path()).ok()).unwrap_or_default();
        names.retain(|name| name.tag == self.claim.tag);
        names
    }

    fn folder(&self, kind: FileKind) -> Option<&HeldFolder> {
        if kind == FileKind::Flights { self.claim.flights.as_ref() } else { Some(&self.claim.folder) }
    }

    /// Empty, so that it leads nowhere, while there is no folder for it.
    fn path(&self, kind: FileKind, name: FileName) -> PathBuf {
        self.folder(kind).map(|folder| folder.path().join(name.to_string())).unwrap_or_default()
    }

    fn shown_path(&self, kind: FileKind, name: FileName) -> PathBuf {
        self.claim.folder.name.join(if kind == FileKind::Flights { FLIGHTS } else { "" }).join(name.to_string())
    }
}
