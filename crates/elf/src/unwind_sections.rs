//! Where in an ELF file its unwind information is.

use std::sync::Arc;

use dawdle_unwind::{Section, Sections, go::GoTable};
use gimli::{BaseAddresses, EhFrameHdr, Reader};
use object::{LittleEndian as LE, elf};

use crate::ElfFile;

const PT_GNU_SFRAME: u32 = 0x6474_e554;
/// Of `text` in the Go runtime's `moduledata`.
const GO_MODULE_TEXT_OFFSET: u64 = 176;

impl ElfFile {
    /// `debug` is the separate debug file, which may hold the `.debug_frame`.
    pub fn unwind_sections(self: &Arc<Self>, debug: Option<&Arc<ElfFile>>) -> Sections {
        let eh_frame_hdr = self.section_or_segment(".eh_frame_hdr", elf::PT_GNU_EH_FRAME);
        let debug_frame = self.section(".debug_frame").or_else(|| debug?.section(".debug_frame"));
        Sections {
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
            has_interpreter: self.segments.iter().any(|segment| segment.kind == elf::PT_INTERP),
        }
    }

    pub fn sframe(self: &Arc<Self>) -> Option<Section> {
        self.section_or_segment(".sframe", PT_GNU_SFRAME)
    }

    pub(crate) fn go_table(self: &Arc<Self>) -> Option<GoTable> {
        let named = [".gopclntab", ".data.rel.ro.gopclntab"].iter().find_map(|name| self.section(name));
        let table = named.or_else(|| self.unnamed_go_table())?;
        // Go 1.26 no longer fills in the header's field.
        let text_start = self
            .pointer_at(table.address.wrapping_add(GoTable::TEXT_START_OFFSET as u64))
            .or_else(|| self.pointer_at(self.header(".go.module")?.address.wrapping_add(GO_MODULE_TEXT_OFFSET)))?;
        GoTable::new(&table.bytes, text_start)
    }

    /// An external linker folds the table of a position-independent Go program into `.data.rel.ro`.
    fn unnamed_go_table(self: &Arc<Self>) -> Option<Section> {
        self.header(".go.buildinfo")?;
        let (section, mut offset, mut found) = (self.header(".data.rel.ro")?, 0, None);
        self.for_each_record(section, |word: &object::U64<LE>| {
            found = found.or(GoTable::starts(&word.get(LE).to_le_bytes()).then_some(offset));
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
                if relocation.r_offset.get(LE) == address && relocation.r_type(LE, false) == elf::R_X86_64_RELATIVE {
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
