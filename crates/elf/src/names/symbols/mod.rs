//! Function symbols by address.

pub(crate) mod folded;

use std::{cell::RefCell, collections::HashMap, ops::Range, sync::Arc};

use dawdle_unwind::{Bytes, Section, arch::Machine};
use folded::{Binding, Function};
use gimli::Reader;
use object::{LittleEndian as LE, elf};

use super::name::MAX_NAME_BYTES;
use crate::binary::file::ElfFile;

/// More symbols than this for one address are not compared.
const MAX_ALIASES: usize = 64;
/// How far back a function may start and still enclose later symbols.
const MAX_NESTED: usize = 8;
const MAX_SYMBOLS: usize = 8 << 20;
const MAX_COMMENT_BYTES: usize = 64 << 10;

/// Packed, since there can be millions.
#[derive(Clone, Copy)]
#[repr(Rust, packed)]
struct Symbol {
    address: u64,
    len: u32,
    name: u32,
    binding: Binding,
}

/// One `.symtab` or `.dynsym`. Names stay in the file until they are asked for.
pub(crate) struct SymbolTable {
    symbols: Vec<Symbol>,
    names: Bytes,
    /// A table that lists every function bounds a symbol without a size by the next one.
    is_complete: bool,
    linker_can_fold: bool,
    code: Vec<Range<u64>>,
    /// For the symbols without a size that have been asked about: the code that belongs to each.
    extents: RefCell<HashMap<u64, Vec<Range<u64>>>>,
}

/// What else is known of the code at an address, for a symbol that has no size.
#[derive(Clone, Copy, Default)]
pub(crate) struct Evidence<'a> {
    pub machine: Machine,
    /// By its unwind entry.
    pub function_start: Option<u64>,
    /// The file's executable segments, if it is at hand.
    pub code: &'a [Section],
}

impl SymbolTable {
    pub(crate) fn read(file: &Arc<ElfFile>, kind: u32, is_complete: bool) -> Option<SymbolTable> {
        let section = file.sections.iter().find(|section| section.kind == kind)?;
        let names = file.contents_of(file.sections.get(section.link as usize)?)?.bytes;
        let (mut symbols, mut in_source_file) = (Vec::new(), false);
        file.for_each_record(section, |symbol: &elf::Sym64<LE>| {
            // The symbols that the linker made local come after a file without a name.
            if symbol.st_type() == elf::STT_FILE {
                in_source_file = symbol.st_name.get(LE) != 0;
            }
            let in_code = || file.sections.get(usize::from(symbol.st_shndx.get(LE))).is_some_and(|home| home.is_code);
            // Assembly often leaves its functions without a type.
            let is_function = matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC)
                || symbol.st_type() == elf::STT_NOTYPE && symbol.st_bind() != elf::STB_LOCAL;
            if is_function && in_code() && symbols.len() < MAX_SYMBOLS {
                let len = symbol.st_size.get(LE).try_into().unwrap_or(0);
                let binding = match symbol.st_bind() {
                    elf::STB_WEAK => Binding::Weak,
                    elf::STB_LOCAL if in_source_file && symbol.st_visibility() == elf::STV_DEFAULT => Binding::Static,
                    _ => Binding::Other,
                };
                symbols.push(Symbol { address: symbol.st_value.get(LE), len, name: symbol.st_name.get(LE), binding });
            }
        });
        symbols.sort_unstable_by_key(|symbol| symbol.address);
        symbols.shrink_to_fit();
        let code = file.sections.iter().filter(|s| s.is_code).map(|s| s.address..s.address.saturating_add(s.len));
        let (linker_can_fold, extents) = (linker_can_fold(file), RefCell::default());
        Some(SymbolTable { symbols, names, is_complete, linker_can_fold, code: code.collect(), extents })
    }

    /// The function that holds `address`.
    pub(crate) fn function(&self, address: u64, evidence: Evidence) -> Option<Function> {
        let (before, after) = self.symbols.split_at(self.symbols.partition_point(|symbol| symbol.address <= address));
        let mut starts = before.chunk_by(|a, b| { a.address } == { b.address }).rev().take(MAX_NESTED).peekable();
        let nearest = *starts.peek()?;
        let span = nearest[0].address..after.first().map_or(u64::MAX, |next| next.address);
        if nearest.iter().all(|symbol| symbol.len == 0) && self.reaches(span, address, evidence) {
            return self.choose(nearest.iter());
        }
        let holds = |symbol: &&Symbol| address - symbol.address < u64::from(symbol.len);
        starts.find_map(|aliases| self.choose(aliases.iter().filter(holds)))
    }

    /// Whether a symbol without a size holds `address`. `span` goes from it to the next symbol.
    fn reaches(&self, span: Range<u64>, address: u64, evidence: Evidence) -> bool {
        if let Some(function) = evidence.function_start.filter(|&function| function >= span.start) {
            return function == span.start;
        }
        // Compilers and `strip -x` leave out local symbols, so there may be any number of functions before the next.
        let section = self.code.iter().find(|section| section.contains(&span.start) && section.contains(&address));
        let Some(section) = section.filter(|_| self.is_complete) else { return false };
        let mut extents = self.extents.borrow_mut();
        let follow = || evidence.machine.reachable_code(evidence.code, span.start..span.end.min(section.end));
        extents.entry(span.start).or_insert_with(follow).iter().any(|range| range.contains(&address))
    }

    fn choose<'a>(&self, mut symbols: impl Iterator<Item = &'a Symbol>) -> Option<Function> {
        let with_name = |symbol: &Symbol| Some((self.names.text_at(symbol.name as usize, MAX_NAME_BYTES)?, *symbol));
        let mut named: Vec<_> = symbols.by_ref().take(MAX_ALIASES).filter_map(with_name).collect();
        named.retain(|(name, _)| !name.is_empty());
        // `read` and not `__GI___libc_read`.
        let plainness = |name: &str| (name.bytes().take_while(|&b| b == b'_').count(), name.len());
        named.sort_unstable_by(|(a, _), (b, _)| (plainness(a), a).cmp(&(plainness(b), b)));
        // Folded functions have one size. Labels in assembly have none.
        let len = named.first()?.1.len;
        named.truncate(if len == 0 { 1 } else { MAX_ALIASES });
        let same_size = named.into_iter().filter(|(_, symbol)| { symbol.len } == len);
        let same_size: Vec<_> = same_size.map(|(name, symbol)| (name, symbol.binding)).collect();
        folded::choose(&same_size, self.linker_can_fold, symbols.next().is_some())
    }
}

/// GNU ld cannot, and the others leave their names.
fn linker_can_fold(file: &Arc<ElfFile>) -> bool {
    let comment = file.section(".comment").map(|section| section.bytes).filter(|text| text.len() <= MAX_COMMENT_BYTES);
    let comment = comment.and_then(|text| Some(text.to_string_lossy().ok()?.into_owned())).unwrap_or_default();
    comment.contains("Linker: ") || comment.contains("mold ") || file.header(".note.gnu.gold-version").is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `asm` returns at 0x218.
    fn name(is_complete: bool, address: u64, function_start: Option<u64>) -> Option<String> {
        let symbols = [(0x100, 0x20, 0), (0x100, 0x20, 7), (0x200, 0, 12), (0x300, 0x100, 16), (0x310, 4, 22)];
        let table = SymbolTable {
            symbols: symbols.map(|(address, len, name)| Symbol { address, len, name, binding: Binding::Other }).into(),
            names: b"__read\0read\0asm\0outer\0inner\0".to_vec().into(),
            is_complete,
            linker_can_fold: true,
            code: vec![0..0x280, 0x280..0x1000],
            extents: RefCell::default(),
        };
        let code = [Section { address: 0x200, bytes: [&[0x90; 0x18][..], &[0xc3], &[0x90; 0x100]].concat().into() }];
        table
            .function(address, Evidence { machine: Machine::X86_64, function_start, code: &code })
            .map(|function| function.name)
    }

    #[test]
    fn an_address_past_a_symbol_does_not_get_its_name() {
        assert_eq!(name(true, 0x11f, None).unwrap(), "read");
        assert_eq!(name(true, 0x120, None), None);
        assert_eq!(name(true, 0x50, None), None);
    }

    #[test]
    fn a_symbol_without_a_size_needs_other_evidence() {
        assert_eq!(name(false, 0x210, None), None);
        assert_eq!(name(false, 0x210, Some(0x200)).unwrap(), "asm");
        assert_eq!(name(true, 0x218, None).unwrap(), "asm");
        assert_eq!(name(true, 0x219, None), None);
        assert_eq!(name(true, 0x210, Some(0x208)), None);
        assert_eq!(name(true, 0x290, None), None);
    }

    #[test]
    fn a_function_goes_on_after_a_symbol_inside_it() {
        assert_eq!(name(true, 0x312, None).unwrap(), "inner");
        assert_eq!(name(true, 0x320, None).unwrap(), "outer");
    }
}
