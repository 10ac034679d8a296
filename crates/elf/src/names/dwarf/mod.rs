//! Inlined frames, files and lines.
#![allow(clippy::arc_with_non_send_sync, reason = "gimli shares by Arc, also within one thread")]

mod entries;
pub(crate) mod problem;
mod scopes;
mod sections;
mod spelling;
mod split;
mod types;

use std::{collections::HashMap, ops::Range, sync::Arc};

use addr2line::Context;
use dawdle_unwind::Bytes;
use entries::{Entry, Tree};
use gimli::{DebugInfoOffset, DwLang, Dwarf, Reader, SectionId, constants as dw};
use problem::Problem;
use scopes::Speller;
use sections::{is_unused, section};
use split::SplitUnits;

use super::{
    demangle::{demangle, is_mangled},
    name::{MAX_NAME_BYTES, Name},
};
use crate::{
    binary::file::ElfFile,
    debug_files::search::{DebugSearch, Origin, SupplementLink},
};

const MAX_INLINED: usize = 128;
const CPP: [DwLang; 6] = [
    dw::DW_LANG_C_plus_plus,
    dw::DW_LANG_C_plus_plus_03,
    dw::DW_LANG_C_plus_plus_11,
    dw::DW_LANG_C_plus_plus_14,
    dw::DW_LANG_C_plus_plus_17,
    dw::DW_LANG_C_plus_plus_20,
];

pub(crate) struct DebugInfo {
    contexts: Contexts,
    split_units: SplitUnits,
    tree: Tree,
    speller: Speller,
    problem: Option<Problem>,
}

impl DebugInfo {
    pub(crate) fn read(file: &Arc<ElfFile>, origin: &Origin, search: &DebugSearch) -> Result<DebugInfo, Problem> {
        let supplement = search.supplement(file, &origin.root);
        let missing = SupplementLink::of(file).filter(|_| supplement.is_none());
        let dwarf = Arc::new(load(file, supplement.as_ref())?);
        let unit_ranges = unit_ranges(&dwarf).unwrap_or_default();
        Ok(DebugInfo {
            tree: Tree::new(dwarf.clone()),
            contexts: Contexts { dwarf, unit_ranges, units: HashMap::new(), all_units: None },
            split_units: SplitUnits::new(origin, search),
            speller: Speller::default(),
            problem: missing.map(|link| Problem::NoSupplement(link.path)),
        })
    }

    /// The first fault met so far.
    pub(crate) fn problem(&self) -> Option<&Problem> {
        self.problem.as_ref().or(self.split_units.problem.as_ref())
    }

    /// The functions at `address`, outermost first. One that has no name here has an empty one.
    /// `symbol_at` gives the demangled symbol at an address.
    pub(crate) fn names(&mut self, address: u64, symbol_at: &dyn Fn(u64) -> Option<String>) -> Vec<Name> {
        self.find(address, symbol_at).map_err(|error| _ = self.problem.get_or_insert(error.into())).unwrap_or_default()
    }

    fn find(&mut self, address: u64, symbol_at: &dyn Fn(u64) -> Option<String>) -> gimli::Result<Vec<Name>> {
        let Some(context) = self.contexts.at(address)? else { return Ok(Vec::new()) };
        let (mut frames, mut names) = (self.split_units.complete(context.find_frames(address))?, Vec::new());
        while let Some(frame) = frames.next()? {
            // A split unit's skeleton does not give the language.
            let language = frame.function.as_ref().and_then(|name| name.language);
            let is_cpp = language.is_none_or(|language| CPP.contains(&language));
            let symbol = frame.function.and_then(|function| function.name.text_at(0, MAX_NAME_BYTES));
            let lacks_scopes = is_cpp && symbol.as_deref().is_some_and(|symbol| !is_mangled(symbol));
            let entry = frame.dw_die_offset.and_then(|offset| {
                self.tree.entry(self.split_units.complete(context.find_dwarf_and_unit(address))?, offset)
            });
            let defined_in = entry.as_ref().and_then(Entry::defined_in);
            let qualified = entry.filter(|_| lacks_scopes).and_then(|entry| {
                // A linkage name that is not mangled comes from an `asm` label.
                let entry = Some(entry).filter(|entry| entry.linkage_name().is_none())?;
                entry.language().filter(|language| CPP.contains(language)).or(language)?;
                let outermost = (entry.tag() == dw::DW_TAG_subprogram).then(|| symbol_at(address)).flatten();
                outermost.or_else(|| self.speller.function(&entry, symbol_at))
            });
            let file =
                frame.location.as_ref().and_then(|location| location.file).filter(|file| file.len() <= MAX_NAME_BYTES);
            names.truncate(MAX_INLINED - 1);
            names.push(Name {
                function: qualified.or_else(|| symbol.as_deref().map(demangle)).unwrap_or_default(),
                defined_in,
                file: file.map(String::from),
                line: frame.location.and_then(|location| location.line),
            });
        }
        names.reverse();
        Ok(names)
    }
}

/// Opening every compilation unit costs tens of megabytes for glibc alone, and a profile touches few. So a unit that
/// refers to no other is opened by itself.
struct Contexts {
    dwarf: Arc<Dwarf<Bytes>>,
    /// From `.debug_aranges`, sorted. Empty unless it lists every unit that has code.
    unit_ranges: Vec<(Range<u64>, usize)>,
    /// By offset; `None` for a unit that needs the others.
    units: HashMap<usize, Option<Context<Bytes>>>,
    all_units: Option<Context<Bytes>>,
}

impl Contexts {
    fn at(&mut self, address: u64) -> gimli::Result<Option<&Context<Bytes>>> {
        if !self.unit_ranges.is_empty() {
            let before = &self.unit_ranges[..self.unit_ranges.partition_point(|(range, _)| range.start <= address)];
            let Some(&(_, offset)) = before.last().filter(|(range, _)| address < range.end) else { return Ok(None) };
            if let Some(unit) = self.units.entry(offset).or_insert_with(|| open_alone(&self.dwarf, offset)) {
                return Ok(Some(unit));
            }
        }
        if self.all_units.is_none() {
            // If this fails, it is not tried again for every frame.
            self.all_units = Some(Context::from_dwarf(Dwarf::default())?);
            self.all_units = Some(Context::from_arc_dwarf(self.dwarf.clone())?);
        }
        Ok(self.all_units.as_ref())
    }
}

/// clang writes no `.debug_aranges` unless asked, so a program of mixed origin has it for some units only.
fn unit_ranges(dwarf: &Dwarf<Bytes>) -> Option<Vec<(Range<u64>, usize)>> {
    let (mut headers, mut ranges, mut listed) =
        (dwarf.debug_aranges.headers(), Vec::new(), std::collections::HashSet::new());
    while let Some(header) = headers.next().ok()? {
        let (mut entries, unit) = (header.entries(), header.debug_info_offset().0);
        listed.insert(unit);
        while let Some(entry) = entries.next().ok()? {
            ranges.extend(
                (entry.address() != 0 && entry.length() != 0).then(|| (entry.address()..entry.range().end, unit)),
            );
        }
    }
    let mut units = dwarf.units();
    while let Some(header) = units.next().ok()?.filter(|_| !ranges.is_empty()) {
        if !listed.contains(&header.offset().0)
            && dwarf.unit_ranges(&dwarf.unit(header).ok()?).ok()?.next().ok()?.is_some()
        {
            return None;
        }
    }
    ranges.sort_unstable_by_key(|(range, _)| range.start);
    Some(ranges)
}

fn open_alone(dwarf: &Dwarf<Bytes>, offset: usize) -> Option<Context<Bytes>> {
    use gimli::{DW_FORM_GNU_ref_alt, DW_FORM_indirect, DW_FORM_ref_addr, DW_FORM_ref_sup4, DW_FORM_ref_sup8, Section};
    let header = dwarf.debug_info.header_from_offset(DebugInfoOffset(offset)).ok()?;
    let abbreviations = dwarf.abbreviations(&header).ok()?;
    let mut entries = header.entries_raw(&abbreviations, None).ok()?;
    while !entries.is_empty() {
        let Some(abbreviation) = entries.read_abbreviation().ok()? else { continue };
        let leads_out = [DW_FORM_ref_addr, DW_FORM_GNU_ref_alt, DW_FORM_ref_sup4, DW_FORM_ref_sup8, DW_FORM_indirect];
        if abbreviation.attributes().iter().any(|attribute| leads_out.contains(&attribute.form())) {
            return None;
        }
        entries.skip_attributes(abbreviation.attributes()).ok()?;
    }
    let unit = dwarf.debug_info.reader().from_offset(offset).ok()?.split(header.length_including_self()).ok()?;
    let alone = Dwarf {
        debug_info: unit.into(),
        debug_abbrev: dwarf.debug_abbrev.clone(),
        debug_addr: dwarf.debug_addr.clone(),
        debug_line: dwarf.debug_line.clone(),
        debug_line_str: dwarf.debug_line_str.clone(),
        debug_str: dwarf.debug_str.clone(),
        debug_str_offsets: dwarf.debug_str_offsets.clone(),
        ranges: dwarf.ranges.clone(),
        sup: dwarf.sup().map(|shared| Arc::new(Dwarf { debug_str: shared.debug_str.clone(), ..Dwarf::default() })),
        ..Dwarf::default()
    };
    Context::from_dwarf(alone).ok()
}

pub(crate) fn load(file: &Arc<ElfFile>, supplement: Option<&Arc<ElfFile>>) -> gimli::Result<Dwarf<Bytes>> {
    let used = |file, id: SectionId| if is_unused(id) { Ok(Bytes::default()) } else { section(file, id.name()) };
    let mut dwarf = Dwarf::load(|id| used(file, id))?;
    if let Some(supplement) = supplement {
        dwarf.load_sup(|id| used(supplement, id))?;
    }
    Ok(dwarf)
}
