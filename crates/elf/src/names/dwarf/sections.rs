//! The sections that gimli is given.

use std::sync::Arc;

use dawdle_unwind::Bytes;
use gimli::{Reader, SectionId};

use crate::binary::file::ElfFile;

/// These describe variables and macros, and are often the largest to inflate.
pub(super) fn is_unused(id: SectionId) -> bool {
    matches!(id, SectionId::DebugLoc | SectionId::DebugLocLists | SectionId::DebugMacro | SectionId::DebugMacinfo)
}

pub(super) fn section(file: &Arc<ElfFile>, name: &str) -> gimli::Result<Bytes> {
    if file.header(name).is_none() {
        return Ok(Bytes::default());
    }
    file.section(name).map(|section| section.bytes).filter(|bytes| !bytes.is_empty()).ok_or(gimli::Error::Io)
}
