//! Finding the files that were mapped in a recording, which may be old or from another machine.
//!
//! A file is believed only if it has the recorded build id, or lacking one, is provably the same file on the same disk.

use std::{
    fs::{self, File, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use dawdle_assemble::{RecordedFiles, VDSO};
use dawdle_elf::{DebugSearch, ElfFile, Error, JitSymbols, Root, hex, inode_generation, open_regular};
use dawdle_events::{FileId, Mapping};
use rustc_hash::FxHashMap;

use crate::format::description::BUILD_ID_BYTES;

const MAX_LISTED_FILES: usize = 2000;
/// Memory that has a path and no file behind it.
const ANONYMOUS: [&str; 5] = ["//anon", "/dev/zero", "/anon_hugepage", "/SYSV", "/memfd:"];

/// What a record says of a mapped file. Numbers that it lacks are 0.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Identity {
    path: PathBuf,
    build_id: Vec<u8>,
    file: FileId,
    generation: u64,
}

pub(crate) struct Binaries {
    root: Arc<Root>,
    /// The user says that the root is the recorded machine's.
    is_vouched_for: bool,
    search: DebugSearch,
    /// The recording was over by then.
    written: Option<SystemTime>,
    pub(super) is_other_host: bool,
    pub(super) is_same_kernel: bool,
    pub(super) has_monotonic_times: bool,
    /// Its code is for an architecture that dawdle does not know.
    pub is_foreign: bool,
    build_ids: FxHashMap<PathBuf, Vec<Vec<u8>>>,
    identities: Vec<Identity>,
    numbers: FxHashMap<Identity, u64>,
}

/// perf keeps 20 bytes of a longer id, and used to fill a shorter one up with zeros.
pub(super) fn is_same_id(actual: &[u8], recorded: &[u8]) -> bool {
    let kept = &actual[..actual.len().min(BUILD_ID_BYTES)];
    !kept.is_empty() && recorded.strip_prefix(kept).is_some_and(|rest| rest.iter().all(|&byte| byte == 0))
}

/// Why a file without a recorded build id is not believed.
#[derive(Debug, thiserror::Error)]
enum Doubt {
    #[error("it is not here, and its build id was not recorded")]
    Missing,
    #[error("it cannot be opened ({0})")]
    Unopenable(io::ErrorKind),
    #[error(
        "its build id was not recorded, and the file here may be another (`dawdle import --symfs /` takes it on trust)"
    )]
    MayBeAnother,
}

fn refusal(reason: impl Into<String>) -> Error {
    io::Error::other(reason.into()).into()
}

impl Binaries {
    pub(super) fn new(root: Option<&Path>, search: DebugSearch, written: Option<SystemTime>) -> io::Result<Binaries> {
        Ok(Binaries {
            root: Arc::new(root.map_or_else(Root::own, Root::at)?),
            is_vouched_for: root.is_some(),
            search,
            written,
            is_other_host: false,
            is_same_kernel: false,
            has_monotonic_times: false,
            is_foreign: false,
            build_ids: FxHashMap::default(),
            identities: Vec::new(),
            numbers: FxHashMap::default(),
        })
    }

    pub(super) fn add_build_id(&mut self, path: PathBuf, id: Vec<u8>) {
        let ids = self.build_ids.entry(path).or_default();
        if !ids.contains(&id) && id.iter().any(|&byte| byte != 0) && ids.len() < MAX_LISTED_FILES {
            ids.push(id);
        }
    }

    /// Gives the mapping a number of our own for an inode, by which [`Binaries::open`] knows its file.
    pub(super) fn adopt(&mut self, mut mapping: Mapping, build_id: &[u8], generation: u64) -> Mapping {
        if mapping.path.as_os_str() == VDSO && mapping.end <= 1 << 32 {
            mapping.path = "[vdso32]".into();
        }
        let starts = |prefix: &&str| mapping.path.as_os_str().as_encoded_bytes().starts_with(prefix.as_bytes());
        let has_file = starts(&"[vdso") || starts(&"/") && !ANONYMOUS.iter().any(starts);
        let identity =
            Identity { path: mapping.path.clone(), build_id: build_id.into(), file: mapping.file, generation };
        mapping.file = FileId::default();
        if has_file || !build_id.is_empty() {
            mapping.file.inode = *self.numbers.entry(identity).or_insert_with_key(|identity| {
                self.identities.push(identity.clone());
                self.identities.len() as u64
            });
        }
        mapping
    }

    /// A file that is named after a process, unless it may be that of another with this id.
    fn open_left_behind(&self, path: &Path) -> Option<File> {
        let file = self.root.open(path).ok()?;
        let is_later = file.metadata().ok()?.created().is_ok_and(|created| self.is_later(created));
        (self.is_vouched_for || !self.is_other_host && !is_later).then_some(file)
    }

    fn identity(&self, mapping: &Mapping) -> Option<&Identity> {
        self.identities.get((mapping.file.inode as usize).checked_sub(1)?)
    }

    fn is_later(&self, time: SystemTime) -> bool {
        self.written.is_some_and(|written| time > written)
    }

    fn open_by_id(&self, path: &Path, id: &[u8]) -> Result<Arc<ElfFile>, Error> {
        let here = match path.as_os_str() == VDSO {
            true => own_vdso(),
            false => self.root.open(path).map_err(Error::from).and_then(ElfFile::open),
        };
        let lack = match here {
            Ok(file) if is_same_id(file.build_id(), id) => return Ok(file),
            Err(Error::Unsupported) => return Err(Error::Unsupported),
            Err(Error::Io(error)) if error.kind() == io::ErrorKind::NotFound => "it is not here".into(),
            Err(Error::Io(error)) => format!("it cannot be opened ({})", error.kind()),
            _ => "the one here is another build".into(),
        };
        let cached = self.search.in_perf_cache(id);
        let cached = cached.iter().flat_map(|place| [place.join("elf"), place.join("vdso"), place.clone()]);
        let given = self.search.folders.iter().flat_map(|folder| {
            let listed = fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_LISTED_FILES);
            [folder.join(path.strip_prefix("/").unwrap_or(path))].into_iter().chain(listed.map(|entry| entry.path()))
        });
        // A debug file has the id too, and does not say where in the file the code was.
        let is_copy = |file: &Arc<ElfFile>| is_same_id(file.build_id(), id) && file.section(".text").is_some();
        let mut copies = cached.chain(given).filter_map(|path| ElfFile::open(open_regular(&path).ok()?).ok());
        copies.find(is_copy).ok_or_else(|| {
            refusal(format!(
                "{lack}, and perf's cache has no copy with build id {}; put one in DIR, and run \
                 `dawdle import --debug-dir DIR`",
                hex(id)
            ))
        })
    }

    fn open_by_place(&self, identity: &Identity) -> Result<Arc<ElfFile>, Error> {
        if identity.path.as_os_str() == VDSO && self.is_same_kernel {
            return own_vdso();
        }
        let last_change = |status: &Metadata| status.modified().ok().max(status.created().ok());
        self.open_unchanged(identity, last_change)
            .map_err(|lack| refusal(format!("{lack}; record with `perf record --buildid-all` to have a copy kept")))
            .and_then(ElfFile::open)
    }

    fn open_unchanged(&self, identity: &Identity, changed: fn(&Metadata) -> Option<SystemTime>) -> Result<File, Doubt> {
        let file = self.root.open(&identity.path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Doubt::Missing,
            kind => Doubt::Unopenable(kind),
        })?;
        let status = file.metadata().map_err(|error| Doubt::Unopenable(error.kind()))?;
        // A new file often gets the inode number of the one that it replaces, but not its generation.
        let generation = inode_generation(&file).filter(|_| identity.generation != 0);
        let is_same = status.ino() == identity.file.inode
            && generation.map_or(!self.is_other_host, |generation| u64::from(generation) == identity.generation)
            && !changed(&status).is_some_and(|time| self.is_later(time));
        match is_same || self.is_vouched_for {
            true => Ok(file),
            false => Err(Doubt::MayBeAnother),
        }
    }
}

impl RecordedFiles for Binaries {
    fn root(&self) -> Arc<Root> {
        self.root.clone()
    }

    fn is_foreign(&self) -> bool {
        self.is_foreign
    }

    fn open(&self, mapping: &Mapping) -> Result<Arc<ElfFile>, Error> {
        let identity = self.identity(mapping).ok_or(Error::NotElf)?;
        let listed = self.build_ids.get(&identity.path).map_or(&[][..], Vec::as_slice);
        match (&identity.build_id[..], listed) {
            // Several files had this path in turn, or perf noted no id because no sample began in this one.
            ([], [] | [_, _, ..]) => self.open_by_place(identity),
            ([], [id]) => self.open_by_id(&identity.path, id),
            (id, _) => self.open_by_id(&identity.path, id),
        }
    }

    /// Its writer may have gone on after the recording.
    fn open_jitdump(&self, mapping: &Mapping) -> Option<JitSymbols> {
        let identity = self.identity(mapping)?;
        let file = match identity.file.inode {
            0 => self.open_left_behind(&identity.path)?,
            _ => self.open_unchanged(identity, |status| status.created().ok()).ok()?,
        };
        Some(JitSymbols::jitdump(file, self.has_monotonic_times.then_some(0)))
    }

    fn perf_map(&self, pid: u32) -> Option<File> {
        self.open_left_behind(Path::new(&format!("/tmp/perf-{pid}.map")))
    }
}

fn own_vdso() -> Result<Arc<ElfFile>, Error> {
    ElfFile::from_bytes(dawdle_procfs::own_vdso().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_may_be_padded_or_cut_but_not_missing() {
        let padded = [&[7; 16][..], &[0; 4]].concat();
        assert!(is_same_id(&[7; 16], &padded) && is_same_id(&[7; 32], &[7; 20]));
        assert!(!is_same_id(&[7; 16], &[7; 20]) && !is_same_id(&[7; 20], &[7; 16]) && !is_same_id(&[], &[0; 20]));
    }
}
