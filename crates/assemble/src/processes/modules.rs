//! The files that targets have mapped, each opened once, with its unwind table.

use std::{
    cell::{Cell, OnceCell, RefCell, RefMut},
    fs::File,
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
};

use dawdle_elf::{CachedFile, DebugSearch, ElfFile, Origin, Root, TlsAccess, open_regular};
use dawdle_events::{FileId, Mapping};
use dawdle_profile::ModuleId;
use dawdle_runtimes::{Runtime, Unsupported};
use dawdle_unwind::{Method, UnwindTable};
use rustc_hash::FxHashMap;

use super::{
    recorded::RecordedFiles,
    variable::{Holds, variables_in},
};

/// A module that no process has mapped for this many sweeps is closed.
const IDLE_SWEEPS: u32 = 10;
/// Past this many rows in all tables they are dropped, and lowered again as they are needed.
const MAX_CACHED_ROWS: usize = 4 << 20;
pub const VDSO: &str = "[vdso]";

pub(crate) struct Module {
    /// Never 0, and never used again.
    pub number: u32,
    pub origin: Origin,
    /// Or why it could not be opened.
    pub file: Result<Arc<ElfFile>, String>,
    /// Its id in the profile, once a frame needs one.
    pub stored_as: Cell<Option<ModuleId>>,
    /// Which of the profiles of a continuous recording that is.
    pub stored_in: Cell<u32>,
    pub has_reported_problem: Cell<bool>,
    table: OnceCell<RefCell<UnwindTable>>,
    variables: OnceCell<Vec<(Holds, TlsAccess)>>,
    runtime: OnceCell<Option<Rc<dyn Runtime>>>,
    idle_sweeps: Cell<u32>,
    /// The last thread through which its file was to be opened again.
    last_user: Cell<u32>,
}

/// What an executable mapping holds.
pub(crate) enum Contents {
    /// A JIT compiler's code, or anything else that is no ELF file.
    Generated,
    /// Adding `bias` to an address gives the file's own address, or its offset if it could not be opened.
    Module { module: Rc<Module>, bias: u64 },
}

/// Where a mapped file may be found.
pub(crate) struct FileAccess<'a> {
    pub tid: u32,
    pub root: &'a Arc<Root>,
}

pub(crate) struct Modules {
    pub method: Method,
    search: DebugSearch,
    /// A thread-local variable that has the activity.
    activity_variable: Option<String>,
    pub has_found_variable: bool,
    /// Where the files of an imported recording are found. With it, no process is asked.
    pub recorded: Option<Rc<RefCell<dyn RecordedFiles>>>,
    /// The files that have been opened lately, once somebody wants to know.
    pub opened: Option<Vec<(Arc<ElfFile>, Origin)>>,
    pub max_cached_rows: usize,
    /// Why the frames of some runtimes are missing, until the profile has been told.
    pub unsupported: Vec<String>,
    by_file: FxHashMap<FileId, Rc<Module>>,
    last_number: u32,
    /// By an earlier recording in this process.
    lost_before: u64,
}

impl Module {
    /// A live process has the file mapped, and so leads to it if it has been closed.
    pub fn note_user(&self, mapping: &Mapping, file_access: &FileAccess<'_>) {
        if self.last_user.get() != file_access.tid
            && let Some(file) = self.file.as_ref().ok().and_then(|file| file.cached()).filter(|file| file.is_closed())
        {
            self.last_user.set(file_access.tid);
            file.add_opener(opener(mapping, file_access));
        }
    }

    pub fn problem(&self) -> Option<String> {
        match &self.file {
            Ok(file) => file.problem().or_else(|| self.table.get()?.borrow().problem().map(String::from)),
            Err(reason) => Some(reason.clone()),
        }
    }
}

impl Modules {
    pub fn new(method: Method, search: DebugSearch, activity_variable: Option<String>) -> Modules {
        Modules {
            method,
            search,
            activity_variable,
            has_found_variable: false,
            recorded: None,
            opened: None,
            max_cached_rows: MAX_CACHED_ROWS,
            unsupported: Vec::new(),
            by_file: FxHashMap::default(),
            last_number: 0,
            lost_before: dawdle_elf::lost_files(),
        }
    }

    /// Those that had to be closed, and were gone when they were needed again.
    pub fn lost_files(&self) -> u64 {
        dawdle_elf::lost_files() - self.lost_before
    }

    pub fn table<'a>(&self, module: &'a Module) -> Option<RefMut<'a, UnwindTable>> {
        let is_foreign = self.recorded.as_ref().is_some_and(|files| files.borrow().is_foreign());
        let file = module.file.as_ref().ok().filter(|_| !is_foreign)?;
        let table = module.table.get_or_init(|| {
            let debug = self.search.find_with_frames(file, &module.origin);
            RefCell::new(UnwindTable::new(file.unwind_sections(debug.as_ref()), self.method))
        });
        Some(table.borrow_mut())
    }

    pub fn variables<'a>(&mut self, module: &'a Module) -> &'a [(Holds, TlsAccess)] {
        let named = self.activity_variable.as_deref();
        let found =
            module.variables.get_or_init(|| module.file.iter().flat_map(|file| variables_in(file, named)).collect());
        self.has_found_variable |= found.iter().any(|(holds, _)| matches!(holds, Holds::Id64 | Holds::Id32));
        found
    }

    pub fn runtime(&mut self, module: &Module) -> Option<Rc<dyn Runtime>> {
        let detect = || {
            let function_start = |address| self.table(module)?.function_start(address);
            let found = dawdle_runtimes::detect(module.file.as_ref().ok()?, &module.origin.path, &function_start)?;
            found.map_err(|Unsupported(why)| self.unsupported.push(why)).ok()
        };
        module.runtime.get_or_init(detect).clone()
    }

    pub fn contents(&mut self, mapping: &Mapping, file_access: &FileAccess<'_>) -> Contents {
        let Some(module) = self.module(mapping, file_access) else { return Contents::Generated };
        let start = match &module.file {
            Ok(file) => file.address_of_mapping(mapping.offset, mapping.end - mapping.start),
            Err(_) => None,
        };
        Contents::Module { bias: start.unwrap_or(mapping.offset).wrapping_sub(mapping.start), module }
    }

    pub fn all(&self) -> impl Iterator<Item = &Rc<Module>> {
        self.by_file.values()
    }

    /// Closes the files that are no longer in use, and bounds the memory of the tables.
    pub fn sweep(&mut self) {
        self.by_file.retain(|_, module| {
            module.idle_sweeps.set(if Rc::strong_count(module) > 1 { 0 } else { module.idle_sweeps.get() + 1 });
            module.idle_sweeps.get() < IDLE_SWEEPS
        });
        let tables = || self.by_file.values().filter_map(|module| module.table.get());
        if tables().map(|table| table.borrow().cached_rows()).sum::<usize>() > self.max_cached_rows {
            tables().for_each(|table| table.borrow_mut().forget_regions());
        }
    }

    fn module(&mut self, mapping: &Mapping, file_access: &FileAccess<'_>) -> Option<Rc<Module>> {
        if is_anonymous(mapping) || is_journal(mapping) {
            return None;
        }
        // An open file keeps its inode number from being used again, and a closed one is unchanged only if it is found.
        let known = self.by_file.get(&mapping.file).cloned();
        let is_unchanged = |module: &Rc<Module>| {
            module.note_user(mapping, file_access);
            module.file.as_ref().is_ok_and(|file| file.is_unchanged())
        };
        if known.as_ref().is_some_and(|module| self.recorded.is_some() || is_unchanged(module)) {
            return known;
        }
        let file = match (&self.recorded, mapping.file.inode) {
            (Some(files), _) => files.borrow().open(mapping),
            (None, 0) => ElfFile::from_bytes(dawdle_procfs::own_vdso().unwrap_or_default()),
            _ => open_cached(mapping, file_access).map_err(Into::into).and_then(ElfFile::open),
        };
        let path = without_deleted_mark(&mapping.path);
        let file = match file {
            // A program or library has its code behind its headers; a JIT compiler's file of code has no headers.
            Err(dawdle_elf::Error::NotElf) if mapping.offset == 0 || path != mapping.path => return None,
            Err(_) if known.as_ref().is_some_and(|module| module.file.is_err() && module.origin.path == path) => {
                return known;
            }
            file => file.map_err(|error| error.to_string()),
        };
        self.last_number += 1;
        let module = Rc::new(Module {
            number: self.last_number,
            origin: Origin { path, root: file_access.root.clone() },
            file,
            stored_as: Cell::new(None),
            stored_in: Cell::new(0),
            has_reported_problem: Cell::new(false),
            table: OnceCell::new(),
            variables: OnceCell::new(),
            runtime: OnceCell::new(),
            idle_sweeps: Cell::new(0),
            last_user: Cell::new(0),
        });
        if let (Some(opened), Ok(file)) = (&mut self.opened, &module.file) {
            opened.push((file.clone(), module.origin.clone()));
        }
        self.by_file.insert(mapping.file, module.clone());
        Some(module)
    }
}

pub(crate) fn is_journal(mapping: &Mapping) -> bool {
    without_deleted_mark(&mapping.path).to_str().and_then(|path| path.strip_prefix("/memfd:"))
        == Some(dawdle::journal::NAME)
}

pub(crate) fn is_anonymous(mapping: &Mapping) -> bool {
    mapping.file.inode == 0 && mapping.path.as_os_str() != VDSO
}

pub(crate) fn is_deleted(path: &Path) -> bool {
    without_deleted_mark(path) != path
}

fn without_deleted_mark(path: &Path) -> PathBuf {
    path.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map_or(path, Path::new).into()
}

/// [`open_mapped`] for a file that is kept.
pub(crate) fn open_cached(mapping: &Mapping, file_access: &FileAccess<'_>) -> io::Result<CachedFile> {
    Ok(CachedFile::new(open_mapped(mapping, file_access)?, opener(mapping, file_access)))
}

/// The cache knows the file by more than its inode number, and so can take one that is no longer mapped by its path.
fn opener(mapping: &Mapping, file_access: &FileAccess<'_>) -> impl Fn() -> io::Result<File> + use<> {
    let (mapping, tid, root) = (mapping.clone(), file_access.tid, file_access.root.clone());
    move || open_mapped(&mapping, &FileAccess { tid, root: &root }).or_else(|_| root.open(&mapping.path))
}

/// Opens the very file that is mapped, and never another that has taken its path or its address.
pub(crate) fn open_mapped(mapping: &Mapping, file_access: &FileAccess<'_>) -> io::Result<File> {
    let has_inode = |file: &File| file.metadata().is_ok_and(|status| status.ino() == mapping.file.inode);
    let link = format!("/proc/{}/map_files/{:x}-{:x}", file_access.tid, mapping.start, mapping.end);
    // Overlay file systems may show another inode number than the one that is mapped.
    let is_still_mapped = || {
        let same = |now: &Mapping| (now.start, now.offset, &now.path) == (mapping.start, mapping.offset, &mapping.path);
        dawdle_procfs::code_mappings(file_access.tid).iter().any(same)
    };
    if let Some(file) = open_regular(Path::new(&link)).ok().filter(|file| has_inode(file) || is_still_mapped()) {
        return Ok(file);
    }
    // That takes privileges. The process's own descriptors do not, and have files that no path leads to.
    let open = |link: &Path| open_regular(link).ok().filter(has_inode);
    let held = || dawdle_procfs::descriptors_of(file_access.tid, &mapping.path).find_map(|link| open(&link));
    let program = open(Path::new(&format!("/proc/{}/exe", file_access.tid)));
    let program = program.or_else(|| is_deleted(&mapping.path).then(held)?);
    match program.map_or_else(|| file_access.root.open(&mapping.path), Ok) {
        Ok(file) if has_inode(&file) => Ok(file),
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(io::Error::other(format!("it cannot be opened: {error}")))
        }
        _ => Err(io::Error::other("it was deleted or replaced, and unmapped, before it could be opened")),
    }
}
