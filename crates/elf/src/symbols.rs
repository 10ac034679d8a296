//! Function symbols by address.

use std::{ops::Range, sync::Arc};

use dawdle_unwind::Bytes;
use object::{LittleEndian as LE, elf};

use crate::{ElfFile, MAX_NAME_BYTES};

/// More aliases than this for one address are not compared.
const MAX_ALIASES: usize = 16;
/// How far back a function may start and still enclose later symbols.
const MAX_NESTED: usize = 8;
const MAX_SYMBOLS: usize = 8 << 20;

#[derive(Clone, Copy)]
struct Symbol {
    address: u64,
    len: u32,
    name: u32,
}

/// One `.symtab` or `.dynsym`. Names stay in the file until they are asked for.
pub(crate) struct SymbolTable {
    symbols: Vec<Symbol>,
    names: Bytes,
    /// A table that lists every function bounds a symbol without a size by the next one.
    is_complete: bool,
    code: Vec<Range<u64>>,
}

impl SymbolTable {
    pub(crate) fn read(file: &Arc<ElfFile>, kind: u32, is_complete: bool) -> Option<SymbolTable> {
        let section = file.sections.iter().find(|section| section.kind == kind)?;
        let names = file.contents_of(file.sections.get(section.link as usize)?)?.bytes;
        let mut symbols = Vec::new();
        file.for_each_record(section, |symbol: &elf::Sym64<LE>| {
            let in_code = || file.sections.get(usize::from(symbol.st_shndx.get(LE))).is_some_and(|home| home.is_code);
            // Assembly often leaves its functions without a type.
            let is_function = matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC)
                || symbol.st_type() == elf::STT_NOTYPE && symbol.st_bind() != elf::STB_LOCAL;
            if is_function && in_code() && symbols.len() < MAX_SYMBOLS {
                let len = symbol.st_size.get(LE).try_into().unwrap_or(0);
                symbols.push(Symbol { address: symbol.st_value.get(LE), len, name: symbol.st_name.get(LE) });
            }
        });
        symbols.sort_unstable_by_key(|symbol| symbol.address);
        symbols.shrink_to_fit();
        let code = file.sections.iter().filter(|s| s.is_code).map(|s| s.address..s.address.saturating_add(s.len));
        Some(SymbolTable { symbols, names, is_complete, code: code.collect() })
    }

    /// The name of the function that holds `address`; `function_start` is from its unwind entry.
    pub(crate) fn name(&self, address: u64, function_start: Option<u64>) -> Option<String> {
        let before = &self.symbols[..self.symbols.partition_point(|symbol| symbol.address <= address)];
        let mut starts = before.chunk_by(|a, b| a.address == b.address).rev().take(MAX_NESTED);
        let nearest = starts.next()?;
        let start = nearest[0].address;
        let same_section = || self.code.iter().any(|section| section.contains(&start) && section.contains(&address));
        let reaches_without_size = nearest.iter().all(|symbol| symbol.len == 0)
            && function_start.map_or_else(|| self.is_complete && same_section(), |function| function == start);
        let holds = |symbol: &&Symbol| address - symbol.address < u64::from(symbol.len);
        std::iter::once(nearest).chain(starts).find_map(|aliases| {
            let fitting = aliases.iter().take(MAX_ALIASES).filter(|symbol| holds(symbol) || reaches_without_size);
            let names = fitting.filter_map(|symbol| self.names.text_at(symbol.name as usize, MAX_NAME_BYTES));
            // `read` and not `__GI___libc_read`.
            let plainness = |name: &String| (name.bytes().take_while(|&b| b == b'_').count(), name.len(), name.clone());
            names.filter(|name| !name.is_empty()).min_by_key(plainness)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(is_complete: bool) -> SymbolTable {
        let symbols = [(0x100, 0x20, 0), (0x100, 0x20, 7), (0x200, 0, 12), (0x300, 0x100, 16), (0x310, 4, 22)];
        SymbolTable {
            symbols: symbols.map(|(address, len, name)| Symbol { address, len, name }).into(),
            names: b"__read\0read\0asm\0outer\0inner\0".to_vec().into(),
            is_complete,
            code: vec![0..0x280, 0x280..0x1000],
        }
    }

    #[test]
    fn an_address_past_a_symbol_does_not_get_its_name() {
        assert_eq!(table(true).name(0x11f, None).unwrap(), "read");
        assert_eq!(table(true).name(0x120, None), None);
        assert_eq!(table(true).name(0x50, None), None);
    }

    #[test]
    fn a_symbol_without_a_size_needs_other_evidence() {
        assert_eq!(table(false).name(0x210, None), None);
        assert_eq!(table(false).name(0x210, Some(0x200)).unwrap(), "asm");
        assert_eq!(table(true).name(0x210, None).unwrap(), "asm");
        assert_eq!(table(true).name(0x210, Some(0x208)), None);
        assert_eq!(table(true).name(0x290, None), None);
    }

    #[test]
    fn a_function_goes_on_after_a_symbol_inside_it() {
        assert_eq!(table(true).name(0x312, None).unwrap(), "inner");
        assert_eq!(table(true).name(0x320, None).unwrap(), "outer");
    }
}
