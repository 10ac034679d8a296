//! Names for PLT stubs, which have no symbols: `memcpy@plt`.

use std::{collections::HashMap, sync::Arc};

use dawdle_unwind::{Bytes, Section};
use gimli::Reader;
use object::{LittleEndian as LE, elf};

use super::file::ElfFile;
use crate::{arch, names::name::MAX_NAME_BYTES};

const MAX_SLOTS: usize = 1 << 20;

pub(crate) struct Plt {
    psabi: &'static arch::Psabi,
    /// Each with the size of its stubs.
    sections: Vec<(Section, usize)>,
    /// From a GOT slot's address to the number of the symbol that it is bound to.
    slots: HashMap<u64, u32>,
    symbols: Bytes,
    names: Bytes,
}

impl Plt {
    pub(crate) fn holds(file: &ElfFile, address: u64) -> bool {
        file.sections.iter().any(|section| is_plt(&section.name) && address.wrapping_sub(section.address) < section.len)
    }

    pub(crate) fn read(file: &Arc<ElfFile>) -> Plt {
        let mut slots = HashMap::new();
        for section in [".rela.plt", ".rela.dyn"].iter().filter_map(|name| file.header(name)) {
            file.for_each_record(section, |relocation: &elf::Rela64<LE>| {
                let binds = arch::psabi(file.machine).binds_symbol.contains(&relocation.r_type(LE, false));
                if binds && slots.len() < MAX_SLOTS {
                    slots.insert(relocation.r_offset.get(LE), relocation.r_sym(LE, false));
                }
            });
        }
        let sections = file.sections.iter().filter(|section| is_plt(&section.name)).take(8);
        let with_stub_len = |header: &super::file::SectionHeader| {
            Some((file.contents_of(header)?, if header.entry_len == 8 { 8 } else { 16 }))
        };
        let bytes = |name| file.section(name).unwrap_or_default().bytes;
        Plt {
            psabi: arch::psabi(file.machine),
            sections: sections.filter_map(with_stub_len).collect(),
            slots,
            symbols: bytes(".dynsym"),
            names: bytes(".dynstr"),
        }
    }

    /// The function that the stub at `address` leads to.
    pub(crate) fn target(&self, address: u64) -> Option<String> {
        let holds = |section: &Section| address.wrapping_sub(section.address) < section.bytes.len() as u64;
        let (section, stub_len) = self.sections.iter().find(|(section, _)| holds(section))?;
        let offset = address.wrapping_sub(section.address) as usize;
        let slots = (self.psabi.plt_slots)(&section.bytes, section.address, offset, *stub_len);
        let symbol = slots.iter().find_map(|slot| self.slots.get(slot))?;
        self.name(*symbol)
    }

    /// The function that the GOT's slot at `address` is bound to.
    pub(crate) fn bound_at(&self, address: u64) -> Option<String> {
        self.name(*self.slots.get(&address)?)
    }

    fn name(&self, symbol: u32) -> Option<String> {
        let name = self.symbols.u32_at(symbol as usize * size_of::<elf::Sym64<LE>>())?;
        self.names.text_at(name as usize, MAX_NAME_BYTES)
    }
}

fn is_plt(name: &str) -> bool {
    matches!(name, ".plt" | ".plt.got" | ".plt.sec" | ".iplt")
}
