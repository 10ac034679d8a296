//! Symbols by their names, as a runtime is known by them.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use object::{LittleEndian as LE, elf};

use super::file::ElfFile;

const LONGEST_NAME: usize = 128;

impl ElfFile {
    /// Those that begin in one of these ways, from all its symbols if it is not stripped.
    pub fn symbols_starting(self: &Arc<Self>, starts: &[&str]) -> BTreeMap<String, Range<u64>> {
        let mut found = BTreeMap::new();
        let table =
            [elf::SHT_SYMTAB, elf::SHT_DYNSYM].iter().find_map(|&kind| self.sections.iter().find(|it| it.kind == kind));
        let names = table.and_then(|table| self.contents_of(self.sections.get(table.link as usize)?));
        let Some((table, names)) = table.zip(names) else { return found };
        self.for_each_record(table, |symbol: &elf::Sym64<LE>| {
            let (at, start) = (symbol.st_name.get(LE) as usize, symbol.st_value.get(LE));
            let may_be = |head: [u8; 12]| starts.iter().any(|it| it.bytes().zip(head).all(|(a, b)| a == b));
            let name = names
                .bytes
                .array_at(at)
                .filter(|&head| may_be(head))
                .and_then(|_| names.bytes.text_at(at, LONGEST_NAME));
            if let Some(name) = name.filter(|name| start != 0 && starts.iter().any(|it| name.starts_with(it))) {
                found.insert(name, start..start.saturating_add(symbol.st_size.get(LE)));
            }
        });
        found
    }

    /// Where the functions or variables of these names lie, for those that the file defines and exports.
    pub fn exports<const N: usize>(self: &Arc<Self>, wanted: [&str; N]) -> [Option<Range<u64>>; N] {
        let mut found = [const { None }; N];
        let Some(table) = self.sections.iter().find(|section| section.kind == elf::SHT_DYNSYM) else { return found };
        let Some(names) = self.sections.get(table.link as usize).and_then(|names| self.contents_of(names)) else {
            return found;
        };
        let longest = wanted.iter().map(|name| name.len() + 1).max().unwrap_or(0);
        self.for_each_record(table, |symbol: &elf::Sym64<LE>| {
            let name = names.bytes.text_at(symbol.st_name.get(LE) as usize, longest);
            let index = name.and_then(|name| wanted.iter().position(|it| *it == name));
            if let Some(index) = index.filter(|_| symbol.st_shndx.get(LE) != elf::SHN_UNDEF) {
                let start = symbol.st_value.get(LE);
                found[index] = Some(start..start.saturating_add(symbol.st_size.get(LE)));
            }
        });
        found
    }
}
