//! Where in an ELF file its unwind information is.

use std::{ops::Range, sync::Arc};

use dawdle_unwind::{Section, Sections, go::GoTable};
use gimli::{BaseAddresses, EhFrameHdr, Reader};
use object::{LittleEndian as LE, elf};

use super::file::ElfFile;
use crate::arch;

const PT_GNU_SFRAME: u32 = 0x6474_e554;
/// Of `text` in the Go runtime's `moduledata`.
const GO_MODULE_TEXT_OFFSET: u64 = 176;
/// How the symbols begin of functions that start a fiber and have a false caller. greenlet's is whatever shares the
/// stack at the time, folly's is a return address on another stack, and that of Tencent's libco lies past the stack's end.
const FIBER_ENTRIES: [&str; 3] = [
    "_ZN8greenlet12UserGreenlet15inner_bootstrap",
    "_ZN5folly6fibers9FiberImpl9fiberFunc",
    "_ZL13CoRoutineFuncP13stCoRoutine_t",
];
/// A larger table of names is not searched for those, since the recorder waits meanwhile.
const MAX_SEARCHED_NAME_BYTES: u64 = 8 << 20;
const MAX_FIBER_ENTRIES: usize = 16;

impl ElfFile {
    /// `debug` is the separate debug file, which may hold the `.debug_frame`.
    pub fn unwind_sections(self: &Arc<Self>, debug: Option<&Arc<ElfFile>>) -> Sections {
        let eh_frame_hdr = self.section_or_segment(".eh_frame_hdr", elf::PT_GNU_EH_FRAME);
        let debug_frame = self.section(".debug_frame").or_else(|| debug?.section(".debug_frame"));
        Sections {
            machine: self.machine,
            sframe: self.sframe(),
            eh_frame: self.section(".eh_frame").or_else(|| self.eh_frame_named_by(eh_frame_hdr.as_ref()?)),
            eh_frame_hdr,
            debug_frame: debug_frame.map(|section| section.bytes),
            go: self.go_table(),
            code: self
                .segments
                .iter()
                .filter(|s| s.is_code)
                .filter_map(|s| self.segment_contents(s))
                .take(16)
                .collect(),
            entry_point: self.entry_point,
            fiber_entries: self.fiber_entries(),
            has_interpreter: self.segments.iter().any(|segment| segment.kind == elf::PT_INTERP),
        }
    }

    fn fiber_entries(self: &Arc<Self>) -> Vec<Range<u64>> {
        let mut found = Vec::new();
        let names_of = |table: &_| {
            let table = self.sections.iter().find(|section| section.kind == *table)?;
            let names = self.sections.get(table.link as usize)?;
            let is_small = table.len.max(names.len) <= MAX_SEARCHED_NAME_BYTES;
            Some((table, self.contents_of(Some(names).filter(|_| is_small)?)?.bytes))
        };
        let Some((table, names)) = [elf::SHT_SYMTAB, elf::SHT_DYNSYM].iter().find_map(names_of) else { return found };
        self.for_each_record(table, |symbol: &elf::Sym64<LE>| {
            let (start, len, name) = (symbol.st_value.get(LE), symbol.st_size.get(LE), symbol.st_name.get(LE) as usize);
            let is_named = |entry: &&str| {
                names.array_at::<16>(name).is_some_and(|first| entry.as_bytes().starts_with(&first))
                    && names.text_at(name, entry.len()).is_some_and(|text| text == *entry)
            };
            if symbol.st_type() == elf::STT_FUNC
                && len > 0
                && found.len() < MAX_FIBER_ENTRIES
                && FIBER_ENTRIES.iter().any(is_named)
            {
                found.push(start..start.saturating_add(len));
            }
        });
        found
    }

    pub fn sframe(self: &Arc<Self>) -> Option<Section> {
        self.section_or_segment(".sframe", PT_GNU_SFRAME)
    }

    pub fn go_table(self: &Arc<Self>) -> Option<GoTable> {
        let named = [".gopclntab", ".data.rel.ro.gopclntab"].iter().find_map(|name| self.section(name));
        let table = named.or_else(|| self.unnamed_go_table())?;
        // Go 1.26 no longer fills in the header's field.
        let text_start = self
            .pointer_at(table.address.wrapping_add(GoTable::TEXT_START_OFFSET as u64))
            .or_else(|| self.pointer_at(self.header(".go.module")?.address.wrapping_add(GO_MODULE_TEXT_OFFSET)))?;
        GoTable::new(&table.bytes, text_start, self.machine)
    }

    /// An external linker folds the table of a position-independent Go program into `.data.rel.ro`.
    fn unnamed_go_table(self: &Arc<Self>) -> Option<Section> {
        self.header(".go.buildinfo")?;
        let (section, mut offset, mut found) = (self.header(".data.rel.ro")?, 0, None);
        self.for_each_record(section, |word: &object::U64<LE>| {
            found = found.or(GoTable::starts(&word.get(LE).to_le_bytes(), self.machine).then_some(offset));
            offset += 8;
        });
        self.loaded_from(section.address.wrapping_add(found?))
    }

    /// The non-null pointer that the loader leaves at `address`.
    fn pointer_at(self: &Arc<Self>, address: u64) -> Option<u64> {
        let mut pointer = self.loaded_from(address)?.bytes.u64_at(0)?;
        for section in self.sections.iter().filter(|section| section.kind == elf::SHT_RELA).take(4) {
            if pointer != 0 {
                break;
            }
            self.for_each_record(section, |relocation: &elf::Rela64<LE>| {
                if relocation.r_offset.get(LE) == address
                    && relocation.r_type(LE, false) == arch::psabi(self.machine).relative
                {
                    pointer = relocation.r_addend.get(LE) as u64;
                }
            });
        }
        (pointer != 0).then_some(pointer)
    }

    fn section_or_segment(self: &Arc<Self>, name: &str, kind: u32) -> Option<Section> {
        let segment = || self.segment_contents(self.segments.iter().find(|segment| segment.kind == kind)?);
        self.section(name).or_else(segment).filter(|section| !section.bytes.is_empty())
    }

    /// For a file without section headers.
    fn eh_frame_named_by(self: &Arc<Self>, header: &Section) -> Option<Section> {
        let bases = BaseAddresses::default().set_eh_frame_hdr(header.address);
        self.loaded_from(EhFrameHdr::from(header.bytes.clone()).parse(&bases, 8).ok()?.eh_frame_ptr().direct().ok()?)
    }
}
