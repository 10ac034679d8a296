//! Inlined frames, files and lines.

use std::sync::Arc;

use dawdle_unwind::Bytes;
use gimli::{Dwarf, Reader, SectionId};

use crate::{ElfFile, MAX_NAME_BYTES, Name, demangle::demangle};

const MAX_INLINED: usize = 128;

pub(crate) struct DebugInfo(addr2line::Context<Bytes>);

impl DebugInfo {
    pub(crate) fn read(file: &Arc<ElfFile>, supplement: Option<&Arc<ElfFile>>) -> gimli::Result<DebugInfo> {
        let mut dwarf = Dwarf::load(|id| section(file, id))?;
        if let Some(supplement) = supplement {
            dwarf.load_sup(|id| section(supplement, id))?;
        }
        addr2line::Context::from_dwarf(dwarf).map(DebugInfo)
    }

    /// The functions at `address`, outermost first. One that has no name here has an empty one.
    pub(crate) fn names(&self, address: u64) -> gimli::Result<Vec<Name>> {
        let (mut frames, mut names) = (self.0.find_frames(address).skip_all_loads()?, Vec::new());
        while let Some(frame) = frames.next()? {
            let symbol = frame.function.and_then(|function| function.name.text_at(0, MAX_NAME_BYTES));
            let file =
                frame.location.as_ref().and_then(|location| location.file).filter(|file| file.len() <= MAX_NAME_BYTES);
            names.truncate(MAX_INLINED - 1);
            names.push(Name {
                function: symbol.as_deref().map(demangle).unwrap_or_default(),
                file: file.map(String::from),
                line: frame.location.and_then(|location| location.line),
            });
        }
        names.reverse();
        Ok(names)
    }
}

fn section(file: &Arc<ElfFile>, id: SectionId) -> gimli::Result<Bytes> {
    // These describe variables and macros, and are often the largest to inflate.
    let unused =
        matches!(id, SectionId::DebugLoc | SectionId::DebugLocLists | SectionId::DebugMacro | SectionId::DebugMacinfo);
    if unused || file.header(id.name()).is_none() {
        return Ok(Bytes::default());
    }
    file.section(id.name()).map(|section| section.bytes).filter(|bytes| !bytes.is_empty()).ok_or(gimli::Error::Io)
}
