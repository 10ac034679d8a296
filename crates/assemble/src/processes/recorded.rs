//! The files of a recording that is over, and may be another machine's.

use std::{fs::File, sync::Arc};

use dawdle_elf::{ElfFile, Error, JitSymbols, Root};
use dawdle_events::Mapping;

pub trait RecordedFiles {
    /// The recorded machine's root folder, as far as this one has it.
    fn root(&self) -> Arc<Root>;

    /// Its code is for an architecture that dawdle does not know, so it has names but no unwind rules.
    fn is_foreign(&self) -> bool;

    fn open(&self, mapping: &Mapping) -> Result<Arc<ElfFile>, Error>;

    fn open_jitdump(&self, mapping: &Mapping) -> Option<JitSymbols>;

    fn perf_map(&self, pid: u32) -> Option<File>;
}
