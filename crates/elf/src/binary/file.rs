//! An ELF file's headers, and its contents on demand.

use std::{
    fs::File,
    io::{self, Read},
    ops::Range,
    os::unix::fs::{FileExt, MetadataExt},
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use dawdle_unwind::{
    Bytes, Section,
    arch::{Machine, PAGE_BYTES},
};
use object::{
    LittleEndian as LE, Pod, elf,
    read::elf::{NoteIterator, ProgramHeader as _},
};

use super::file_cache::{CachedFile, FileLost};

type FileHeader = elf::FileHeader64<LE>;

const MAX_SECTION_BYTES: u64 = 4 << 30;
/// Of symbols or relocations, which are read from end to end.
const MAX_TABLE_BYTES: u64 = 256 << 20;
const MAX_NOTE_BYTES: u64 = 64 << 10;
const MAX_BUILD_ID_BYTES: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is not an ELF file")]
    NotElf,
    #[error("it is not a 64-bit little-endian ELF file")]
    Unsupported,
    #[error("its {0} lie outside the file")]
    Cut(&'static str),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// What a write to a file changes.
type Stamp = (u64, i64, i64);

enum Contents {
    Disk { file: CachedFile, stamp: Mutex<Stamp>, first_page: Vec<u8> },
    Memory(Vec<u8>),
}

#[derive(Clone, Copy)]
pub(crate) struct Segment {
    pub kind: u32,
    pub is_code: bool,
    pub offset: u64,
    pub address: u64,
    pub len: u64,
    pub memory_len: u64,
    pub alignment: u64,
}

pub(crate) struct SectionHeader {
    pub name: String,
    pub kind: u32,
    pub address: u64,
    pub len: u64,
    pub link: u32,
    pub entry_len: u64,
    pub is_code: bool,
    offset: u64,
    is_compressed: bool,
}

pub struct ElfFile {
    contents: Contents,
    pinned: OnceLock<Arc<File>>,
    len: u64,
    changed: AtomicBool,
    flaw: Option<Error>,
    build_id: Vec<u8>,
    /// This one, if the file is for none that is known.
    pub machine: Machine,
    pub(crate) entry_point: u64,
    pub(crate) segments: Vec<Segment>,
    pub(crate) sections: Vec<SectionHeader>,
}

fn stamp(file: &File) -> io::Result<Stamp> {
    file.metadata().map(|status| (status.len(), status.mtime(), status.mtime_nsec()))
}

fn first_page(file: &File, len: u64) -> io::Result<Vec<u8>> {
    let mut page = vec![0; len.min(PAGE_BYTES) as usize];
    file.read_exact_at(&mut page, 0).map(|()| page)
}

impl ElfFile {
    pub fn open(file: impl Into<CachedFile>) -> Result<Arc<ElfFile>, Error> {
        let file = file.into();
        let open = file.get().map_err(io::Error::other)?;
        let opened_as = stamp(&open)?;
        let first_page = first_page(&open, opened_as.0)?;
        Self::parse(Contents::Disk { file, stamp: opened_as.into(), first_page }, opened_as.0)
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Result<Arc<ElfFile>, Error> {
        let len = bytes.len() as u64;
        Self::parse(Contents::Memory(bytes), len)
    }

    fn parse(contents: Contents, len: u64) -> Result<Arc<ElfFile>, Error> {
        let mut file = ElfFile {
            contents,
            pinned: OnceLock::new(),
            len,
            changed: AtomicBool::new(false),
            flaw: None,
            build_id: Vec::new(),
            machine: Machine::NATIVE,
            entry_point: 0,
            segments: Vec::new(),
            sections: Vec::new(),
        };
        let header: FileHeader = file.read_all(0, 1).ok_or(Error::NotElf)?[0];
        if header.e_ident.magic != elf::ELFMAG {
            return Err(Error::NotElf);
        }
        if (header.e_ident.class, header.e_ident.data) != (elf::ELFCLASS64, elf::ELFDATA2LSB) {
            return Err(Error::Unsupported);
        }
        let is_its = |machine: &Machine| machine.abi().elf_machine == header.e_machine.get(LE);
        file.machine = Machine::ALL.into_iter().find(is_its).unwrap_or_default();
        file.entry_point = header.e_entry.get(LE);
        let segments: Vec<elf::ProgramHeader64<LE>> =
            file.read_all(header.e_phoff.get(LE), header.e_phnum.get(LE)).ok_or(Error::Cut("program headers"))?;
        file.segments.extend(segments.iter().map(|segment| Segment {
            kind: segment.p_type(LE),
            is_code: segment.p_type(LE) == elf::PT_LOAD && segment.p_flags(LE) & elf::PF_X != 0,
            offset: segment.p_offset(LE),
            address: segment.p_vaddr(LE),
            len: segment.p_filesz(LE),
            memory_len: segment.p_memsz(LE),
            alignment: segment.p_align(LE),
        }));
        // A program runs without section headers, and its stacks can be walked without them.
        match file.read_sections(&header) {
            Some(sections) => file.sections = sections,
            None => file.flaw = Some(Error::Cut("section headers")),
        }
        file.build_id = file.note(b"GNU", elf::NT_GNU_BUILD_ID).unwrap_or_default();
        file.build_id.truncate(MAX_BUILD_ID_BYTES);
        Ok(Arc::new(file))
    }

    fn read_sections(&self, header: &FileHeader) -> Option<Vec<SectionHeader>> {
        let raw: Vec<elf::SectionHeader64<LE>> = self.read_all(header.e_shoff.get(LE), header.e_shnum.get(LE))?;
        let Some(names) = raw.get(usize::from(header.e_shstrndx.get(LE))) else { return raw.is_empty().then(Vec::new) };
        let names = Bytes::from(self.read(names.sh_offset.get(LE), names.sh_size.get(LE).min(1 << 20))?);
        let describe = |section: &elf::SectionHeader64<LE>| SectionHeader {
            name: names.text_at(section.sh_name.get(LE) as usize, 64).unwrap_or_default(),
            kind: section.sh_type.get(LE),
            address: section.sh_addr.get(LE),
            len: section.sh_size.get(LE),
            link: section.sh_link.get(LE),
            entry_len: section.sh_entsize.get(LE),
            is_code: section.sh_flags.get(LE) & u64::from(elf::SHF_EXECINSTR) != 0,
            offset: section.sh_offset.get(LE),
            is_compressed: section.sh_flags.get(LE) & u64::from(elf::SHF_COMPRESSED) != 0,
        };
        Some(raw.iter().map(describe).collect())
    }

    /// Empty where the file has none.
    pub fn build_id(&self) -> &[u8] {
        &self.build_id
    }

    /// The address and first word of the build id, in a library that could be unloaded and replaced by another.
    pub fn library_fingerprint(&self) -> Option<(u64, u32)> {
        const ID_OFFSET_IN_NOTE: u64 = 16;
        let note = self.header(".note.gnu.build-id").filter(|_| self.can_be_unloaded())?;
        Some((note.address.checked_add(ID_OFFSET_IN_NOTE)?, u32::from_le_bytes(*self.build_id.first_chunk()?)))
    }

    pub fn can_be_unloaded(&self) -> bool {
        // Programs name an interpreter or have nothing to link. glibc names one too, and is never unloaded.
        let has = |kind| self.segments.iter().any(|segment| segment.kind == kind);
        has(elf::PT_DYNAMIC) && !has(elf::PT_INTERP)
    }

    /// Whether it looks like a whole program or library, and not like a copy of the first part of one.
    pub fn has_code_section(&self) -> bool {
        self.sections.iter().any(|section| section.is_code)
    }

    /// What is wrong with the file, though it could be opened.
    pub fn problem(&self) -> Option<String> {
        if self.changed.load(Ordering::Relaxed) {
            return Some("it was overwritten while in use".into());
        }
        if self.cached().is_some_and(CachedFile::is_lost) {
            return Some(FileLost::new().to_string());
        }
        self.flaw.as_ref().map(Error::to_string)
    }

    /// Whether the file is still there, with the contents that it was opened with.
    pub fn is_unchanged(&self) -> bool {
        self.cached().is_none_or(|file| !file.is_lost() && file.try_get().is_some_and(|file| self.is_as_opened(&file)))
    }

    fn is_as_opened(&self, file: &File) -> bool {
        let Contents::Disk { stamp: known, first_page: original, .. } = &self.contents else { return true };
        let (Ok(now), Ok(mut known)) = (stamp(file), known.lock()) else { return false };
        // `touch` changes only the time. The first page has the build id, which stands for the rest.
        let is_only_touched = || {
            now.0 == self.len
                && !self.build_id.is_empty()
                && first_page(file, now.0).is_ok_and(|page| page == *original)
        };
        if now != *known && is_only_touched() {
            *known = now;
        }
        now == *known
    }

    /// The ELF address of the first byte of an executable mapping of `len` bytes at a file offset.
    pub fn address_of_mapping(&self, offset: u64, len: u64) -> Option<u64> {
        // Segments may share a page of the file, so the executable one has the first claim to it.
        let mapped = |segment: &&Segment| {
            let first_page = segment.offset - segment.offset % PAGE_BYTES;
            first_page < offset.saturating_add(len) && offset < segment.offset.saturating_add(segment.len)
        };
        let loaded = || self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD).filter(mapped);
        let segment = loaded().find(|segment| segment.is_code).or_else(|| loaded().next())?;
        Some(segment.address.wrapping_sub(segment.offset).wrapping_add(offset))
    }

    /// Where the file has what it loads at `address`.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        let mut loaded = self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD);
        let segment = loaded.find(|segment| address.wrapping_sub(segment.address) < segment.len)?;
        segment.offset.checked_add(address.wrapping_sub(segment.address))
    }

    /// Where in the file the program starts.
    pub fn entry_offset(&self) -> Option<u64> {
        self.offset_of(self.entry_point)
    }

    /// Where the loader may have put the pages of code, each run with its offset in the file, if it put `offset` at
    /// `address`. Segments may share a page of the file, so there can be several answers.
    pub fn code_beside(&self, address: u64, offset: u64) -> Vec<(Range<u64>, u64)> {
        const MAX_SEGMENTS: usize = 16;
        let page = |number: u64| number - number % PAGE_BYTES;
        let loaded = || self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD).take(MAX_SEGMENTS);
        let holders = loaded().filter(|s| (page(s.offset)..s.offset.saturating_add(s.len)).contains(&offset));
        let bases = holders.map(|s| address.wrapping_sub(s.address.wrapping_sub(s.offset).wrapping_add(offset)));
        let place = |base: u64, code: &Segment| {
            let start = base.wrapping_add(code.address);
            Some((page(start)..start.checked_add(code.len)?.checked_next_multiple_of(PAGE_BYTES)?, page(code.offset)))
        };
        bases.flat_map(|base| loaded().filter(|s| s.is_code).filter_map(move |code| place(base, code))).collect()
    }

    /// From now on the file takes a descriptor for good, so this is for a few. Others use [`ElfFile::cached`].
    pub fn on_disk(&self) -> Option<&File> {
        let file = self.cached()?.get().ok()?;
        Some(self.pinned.get_or_init(|| file))
    }

    /// `None` for one that is only in memory.
    pub fn cached(&self) -> Option<&CachedFile> {
        if let Contents::Disk { file, .. } = &self.contents { Some(file) } else { None }
    }

    /// The addresses of its code: by section if it has sections, since a segment may hold data too.
    pub fn code_ranges(&self) -> Vec<Range<u64>> {
        let sections =
            self.sections.iter().filter(|s| s.is_code && s.kind != elf::SHT_NOBITS).map(|s| (s.address, s.len));
        let segments =
            self.segments.iter().filter(|s| s.is_code && self.sections.is_empty()).map(|s| (s.address, s.len));
        sections.chain(segments).map(|(start, len)| start..start.saturating_add(len.min(self.len))).collect()
    }

    /// A section that has contents, inflated if need be.
    pub fn section(self: &Arc<Self>, name: &str) -> Option<Section> {
        self.contents_of(self.header(name)?)
    }

    pub(crate) fn header(&self, name: &str) -> Option<&SectionHeader> {
        self.sections.iter().find(|header| header.name == name && header.kind != elf::SHT_NOBITS && header.len > 0)
    }

    pub(crate) fn contents_of(self: &Arc<Self>, header: &SectionHeader) -> Option<Section> {
        let stored = self.lazy(header.offset, header.len).filter(|_| header.kind != elf::SHT_NOBITS)?;
        let bytes = if header.is_compressed { super::inflate::section(stored)?.into() } else { stored };
        Some(Section { address: header.address, bytes })
    }

    pub(crate) fn segment_contents(self: &Arc<Self>, segment: &Segment) -> Option<Section> {
        Some(Section { address: segment.address, bytes: self.lazy(segment.offset, segment.len)? })
    }

    /// What the file loads from `address` to the end of that segment.
    pub fn loaded_from(self: &Arc<Self>, address: u64) -> Option<Section> {
        let mut loaded = self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD);
        let segment = loaded.find(|segment| address.wrapping_sub(segment.address) < segment.len)?;
        let skipped = address.wrapping_sub(segment.address);
        Some(Section { address, bytes: self.lazy(segment.offset.checked_add(skipped)?, segment.len - skipped)? })
    }

    pub(crate) fn note(&self, owner: &[u8], kind: u32) -> Option<Vec<u8>> {
        let sections = self.sections.iter().filter(|s| s.kind == elf::SHT_NOTE).map(|s| (s.offset, s.len));
        let segments = self.segments.iter().filter(|s| s.kind == elf::PT_NOTE).map(|s| (s.offset, s.len));
        sections.chain(segments).take(64).find_map(|(offset, len)| {
            let bytes = self.read(offset, len.min(MAX_NOTE_BYTES))?;
            let notes = NoteIterator::<FileHeader>::new(LE, 4, &bytes).ok()?;
            let note = notes.map_while(Result::ok).find(|note| note.name() == owner && note.n_type(LE) == kind)?;
            Some(note.desc().to_vec())
        })
    }

    /// Passes the records of a section to `visit` without keeping them.
    pub(crate) fn for_each_record<T: Pod>(&self, section: &SectionHeader, mut visit: impl FnMut(&T)) {
        const BATCH: u64 = 4096;
        let (record_len, mut done) = (size_of::<T>() as u64, 0);
        let count = section.len.min(MAX_TABLE_BYTES) / record_len;
        while done < count {
            let batch = (count - done).min(BATCH);
            let Some(records) = self.read_all(section.offset.saturating_add(done * record_len), batch as u16) else {
                return;
            };
            records.iter().for_each(&mut visit);
            done += batch;
        }
    }

    /// The checksum that `.gnu_debuglink` gives for a debug file.
    pub(crate) fn crc32(&self) -> Option<u32> {
        const BATCH: u64 = 1 << 20;
        let mut sum = crc32fast::Hasher::new();
        for offset in (0..Some(self.len).filter(|&len| len <= MAX_SECTION_BYTES)?).step_by(BATCH as usize) {
            sum.update(&self.read(offset, BATCH.min(self.len - offset))?);
        }
        Some(sum.finalize())
    }

    fn lazy(self: &Arc<Self>, offset: u64, len: u64) -> Option<Bytes> {
        // A file that is cut short still has the part before the cut.
        let len = len.min(self.len.checked_sub(offset)?).min(MAX_SECTION_BYTES);
        let file = self.clone();
        Some(Bytes::lazy(len as usize, move |at, page| file.read_into(offset + at as u64, page)))
    }

    fn read_all<T: Pod>(&self, offset: u64, count: u16) -> Option<Vec<T>> {
        let bytes = self.read(offset, u64::from(count) * size_of::<T>() as u64)?;
        Some(object::pod::slice_from_all_bytes(&bytes).ok()?.to_vec())
    }

    fn read(&self, offset: u64, len: u64) -> Option<Vec<u8>> {
        offset.checked_add(len).filter(|&end| end <= self.len)?;
        let mut bytes = vec![0; len as usize];
        self.read_into(offset, &mut bytes).then_some(bytes)
    }

    fn read_into(&self, offset: u64, into: &mut [u8]) -> bool {
        match &self.contents {
            Contents::Memory(bytes) => (&bytes[offset as usize..]).read_exact(into).is_ok(),
            Contents::Disk { file, .. } => {
                let Ok(file) = file.get() else { return false };
                let read = file.read_exact_at(into, offset).is_ok();
                // Pages of two versions of a file must never be mixed.
                let unchanged = self.is_as_opened(&file);
                self.changed.fetch_or(!unchanged, Ordering::Relaxed);
                read && unchanged
            }
        }
    }
}

/// Whether an ELF file's code is for this architecture.
pub fn is_native(file: &File) -> bool {
    const MACHINE_OFFSET: u64 = 18;
    let mut machine = [0; 2];
    file.read_exact_at(&mut machine, MACHINE_OFFSET).is_ok()
        && u16::from_le_bytes(machine) == Machine::NATIVE.abi().elf_machine
}
