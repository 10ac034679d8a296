//! Where a file keeps its thread-local variables, and where the Go runtime keeps a goroutine's labels.

use std::sync::Arc;

use object::{LittleEndian as LE, elf};

use super::file::ElfFile;
use crate::arch;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TlsVariable {
    pub len: u64,
    pub access: TlsAccess,
}

/// A slot is an ELF address at which the loader leaves the answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TlsAccess {
    /// From the thread pointer.
    Offset(i64),
    /// The slot has an offset from the thread pointer.
    OffsetIn { slot: u64, addend: u64 },
    /// The slot has a module's number, and the variable is at `offset` in each thread's block for that module.
    ModuleIn { slot: u64, offset: u64 },
    /// The slot's second word is either an offset from the thread pointer, or points to a module's number and an offset.
    DescriptorIn { slot: u64, addend: u64 },
}

/// Offsets that lead from the thread pointer to the running goroutine's pprof labels. Go promises none of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GoLabels {
    /// 0 if it is only in its register.
    pub g: i32,
    pub current_g_in_m: u16,
    pub labels_in_g: u16,
    /// Before Go 1.24 they are a map, and from then on a slice.
    pub is_map: bool,
}

impl ElfFile {
    /// The thread-local variable of this name, if this file defines one.
    pub fn tls_variable(self: &Arc<Self>, name: &str) -> Option<TlsVariable> {
        self.tls_variable_in(&[elf::SHT_DYNSYM, elf::SHT_SYMTAB], name)
    }

    /// The same without the cost of reading a whole symbol table.
    pub fn exported_tls_variable(self: &Arc<Self>, name: &str) -> Option<TlsVariable> {
        self.tls_variable_in(&[elf::SHT_DYNSYM], name)
    }

    fn tls_variable_in(self: &Arc<Self>, tables: &[u32], name: &str) -> Option<TlsVariable> {
        let block = self.segments.iter().find(|segment| segment.kind == elf::PT_TLS)?;
        let (table, (index, offset, len)) =
            tables.iter().find_map(|&table| Some((table, self.tls_symbol(table, name)?)))?;
        if !self.is_program() {
            return Some(TlsVariable {
                len,
                access: self.library_access((table == elf::SHT_DYNSYM).then_some(index), offset)?,
            });
        }
        let start = (arch::psabi(self.machine).tls_block)(block.address, block.memory_len, block.alignment.max(1))?;
        Some(TlsVariable { len, access: TlsAccess::Offset(start.wrapping_add_unsigned(offset)) })
    }

    /// The 26 of Go 1.26.
    pub fn go_version(self: &Arc<Self>) -> Option<u32> {
        let version = self.section(".go.buildinfo")?.bytes.text_at(33, 16)?;
        version.strip_prefix("go1.")?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    }

    /// `None` for a Go whose layout is not known.
    pub fn go_labels(self: &Arc<Self>) -> Option<GoLabels> {
        let minor = self.go_version()?;
        let labels_in_g = match minor {
            18..=20 => 360,
            21 | 22 | 25 => 344,
            23 | 24 | 26 => 352,
            _ => return None,
        };
        let psabi = arch::psabi(self.machine);
        let code = self.loaded_from(self.go_table()?.function_named(psabi.go_g_loader)?.start)?.bytes;
        let g = (psabi.go_g_offset)(&code)?;
        Some(GoLabels { g, current_g_in_m: if minor < 25 { 192 } else { 184 }, labels_in_g, is_map: minor < 24 })
    }

    /// Not a library: it is loaded at a fixed address, or says that it is a position-independent executable.
    fn is_program(&self) -> bool {
        let mut is_pie = false;
        if let Some(dynamic) = self.header(".dynamic") {
            self.for_each_record(dynamic, |entry: &[object::U64<LE>; 2]| {
                is_pie |=
                    entry[0].get(LE) == elf::DT_FLAGS_1 as u64 && entry[1].get(LE) & u64::from(elf::DF_1_PIE) != 0;
            });
        }
        is_pie
            || self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD).all(|segment| segment.address != 0)
    }

    /// Its index, its offset in the block and its size.
    fn tls_symbol(self: &Arc<Self>, table: u32, name: &str) -> Option<(u32, u64, u64)> {
        let section = self.sections.iter().find(|section| section.kind == table)?;
        let names = self.contents_of(self.sections.get(section.link as usize)?)?.bytes;
        let (mut index, mut found) = (0, None);
        self.for_each_record(section, |symbol: &elf::Sym64<LE>| {
            let is_defined = symbol.st_type() == elf::STT_TLS && symbol.st_shndx.get(LE) != elf::SHN_UNDEF;
            let is_meant = |text: String| text == name || crate::names::demangle::demangle(&text) == name;
            if is_defined
                && found.is_none()
                && names
                    .text_at(symbol.st_name.get(LE) as usize, crate::names::name::MAX_NAME_BYTES)
                    .is_some_and(is_meant)
            {
                found = Some((index, symbol.st_value.get(LE), symbol.st_size.get(LE)));
            }
            index += 1;
        });
        found
    }

    /// From a relocation for the variable, or for any place in the library's own block.
    fn library_access(&self, symbol: Option<u32>, offset: u64) -> Option<TlsAccess> {
        let (psabi, mut access) = (arch::psabi(self.machine), None);
        for section in [".rela.dyn", ".rela.plt"].iter().filter_map(|name| self.header(name)) {
            self.for_each_record(section, |relocation: &elf::Rela64<LE>| {
                let (slot, target) = (relocation.r_offset.get(LE), relocation.r_sym(LE, false));
                let addend = if target == 0 { offset.wrapping_sub(relocation.r_addend.get(LE) as u64) } else { 0 };
                access = access.or(match relocation.r_type(LE, false) {
                    _ if target != 0 && Some(target) != symbol => None,
                    kind if kind == psabi.tls_offset => Some(TlsAccess::OffsetIn { slot, addend }),
                    kind if kind == psabi.tls_module => Some(TlsAccess::ModuleIn { slot, offset }),
                    kind if kind == psabi.tls_descriptor => Some(TlsAccess::DescriptorIn { slot, addend }),
                    _ => None,
                });
            });
        }
        access
    }
}
