//! Code that a program has copied onto other memory at the same address, as servers do to get huge pages for it.
//!
//! The kernel then calls it anonymous. It is known by where it lies: in the place of a file that is still loaded.

use std::{fs, ops::Range, sync::Arc};

use dawdle_elf::ElfFile;
use dawdle_events::Mapping;

use super::modules::{FileAccess, is_anonymous, is_deleted, open_mapped};

/// Huge pages come as a deleted file.
pub(crate) fn may_be_copy(mapping: &Mapping) -> bool {
    is_anonymous(mapping) && !mapping.path.to_string_lossy().starts_with("[v") || is_deleted(&mapping.path)
}

/// The part of `mapping` that lies within `range`.
pub(crate) fn part(mapping: &Mapping, range: Range<u64>) -> Option<Mapping> {
    let (start, end) = (mapping.start.max(range.start), mapping.end.min(range.end));
    (start < end).then(|| Mapping {
        start,
        end,
        offset: mapping.offset.wrapping_add(start - mapping.start),
        ..mapping.clone()
    })
}

/// What is left of `mapping` around `holes`.
pub(crate) fn without(mapping: Mapping, holes: &[Mapping]) -> Vec<Mapping> {
    holes.iter().fold(vec![mapping], |pieces, hole| {
        pieces
            .iter()
            .flat_map(|piece| [part(piece, 0..hole.start), part(piece, hole.end..u64::MAX)])
            .flatten()
            .collect()
    })
}

/// A live process's executable mappings, with each copy given as the file's code that it replaced.
pub(crate) fn code_mappings(file_access: &FileAccess<'_>) -> Vec<Mapping> {
    let all = dawdle_procfs::mappings(file_access.tid);
    let (program, mut found) = (std::cell::LazyCell::new(|| program_code(file_access, &all)), Vec::new());
    for (index, (mapping, _)) in all.iter().enumerate().filter(|(_, (_, is_code))| *is_code) {
        let mut originals = Vec::new();
        if may_be_copy(mapping) {
            // Every file has data after its code. Generated code is followed by the start of a file, if by any.
            let mut later = all[index + 1..].iter().take(MAX_GAPS).map(|(later, _)| later);
            let next = later.find(|later| later.file.inode != 0 && (later.offset > 0 || !may_be_copy(later)));
            let beside = next
                .filter(|next| next.offset > 0 && next.file != mapping.file)
                .and_then(|next| Some(code_beside(&ElfFile::open(open_mapped(next, file_access).ok()?).ok()?, next)));
            let others = program.iter().chain(beside.iter().flatten()).filter(|code| code.path != mapping.path);
            originals.extend(others.filter_map(|code| part(code, mapping.start..mapping.end)));
        }
        found.extend(without(mapping.clone(), &originals));
        found.extend(originals);
    }
    found
}

/// Between a copy and the rest of its file, there may be other copies and padding.
const MAX_GAPS: usize = 8;

/// All of the program may have been copied, and then only its entry point shows where it is.
fn program_code(file_access: &FileAccess<'_>, all: &[(Mapping, bool)]) -> Vec<Mapping> {
    let find = || {
        let link = format!("/proc/{}/exe", file_access.tid);
        let (path, opened) = (fs::read_link(&link).ok()?, dawdle_elf::open_regular(link.as_ref()).ok()?);
        let mapped = all.iter().find(|(mapping, _)| mapping.path == path).map(|(mapping, _)| mapping.file);
        let file = mapped.or_else(|| dawdle_procfs::file_id(&opened))?;
        let (program, entry) = (ElfFile::open(opened).ok()?, dawdle_procfs::entry_point(file_access.tid)?);
        Some(code_beside(&program, &Mapping { start: entry, end: entry, offset: program.entry_offset()?, file, path }))
    };
    find().unwrap_or_default()
}

/// A packed program has no sections, and unpacks other code onto its own addresses.
fn code_beside(file: &Arc<ElfFile>, mapped: &Mapping) -> Vec<Mapping> {
    let places = file.code_beside(mapped.start, mapped.offset).into_iter().filter(|_| file.has_code_section());
    places.map(|(Range { start, end }, offset)| Mapping { start, end, offset, ..mapped.clone() }).collect()
}
