//! The files that a live process has code from.

use std::{ops::Range, sync::Arc};

use dawdle_elf::{DebugSearch, ElfFile, Origin, Root};
use dawdle_unwind::Method;

use super::modules::{Contents, FileAccess, Modules};

pub struct MappedFile {
    pub file: Arc<ElfFile>,
    pub origin: Origin,
    pub addresses: Range<u64>,
    /// Adding it to one of those gives the file's own address.
    pub bias: u64,
}

/// One for each mapping that can be opened, the program's first as a rule.
pub fn mapped_files(pid: u32) -> Vec<MappedFile> {
    let Ok(root) = Root::of(pid).map(Arc::new) else { return Vec::new() };
    let mut modules = Modules::new(Method::Auto, DebugSearch::default(), None);
    let mappings = dawdle_procfs::code_mappings(pid).into_iter().filter(|mapping| mapping.file.inode != 0);
    let open = |mapping: dawdle_events::Mapping| match modules.contents(&mapping, &FileAccess { tid: pid, root: &root })
    {
        Contents::Module { module, bias } => {
            let (file, origin) = (module.file.clone().ok()?, module.origin.clone());
            Some(MappedFile { file, origin, addresses: mapping.start..mapping.end, bias })
        }
        Contents::Generated => None,
    };
    mappings.filter_map(open).collect()
}
