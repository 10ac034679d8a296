//! A file's functions by name.

use std::{cell::OnceCell, ops::Range, sync::Arc};

use dawdle_unwind::{Bytes, Method, UnwindTable, go::GoTable};
use object::{LittleEndian as LE, elf};

use super::{file::ElfFile, plt::Plt};
use crate::{
    debug_files::search::{self, DebugSearch, Origin},
    names::{demangle::demangle, name::MAX_NAME_BYTES},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Function {
    /// As stacks show it.
    pub name: String,
    /// Empty where the symbol has no size.
    pub code: CodeRange,
    pub convention: Convention,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CodeRange {
    pub start: u64,
    pub end: u64,
}

/// How a function takes its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Convention {
    C,
    Go,
    /// It is a copy that the compiler has specialised.
    Private,
}

/// A file with its debug file.
pub struct Catalog {
    pub file: Arc<ElfFile>,
    pub(crate) debug: Option<Arc<ElfFile>>,
    pub(crate) supplement: Option<Arc<ElfFile>>,
    go: Option<GoTable>,
    plt: OnceCell<Plt>,
}

impl Catalog {
    pub fn new(file: Arc<ElfFile>, origin: &Origin, search: &DebugSearch) -> Catalog {
        let is_whole = file.header(".debug_info").and(file.header(".symtab")).is_some();
        let debug = if is_whole { None } else { search.find(file.build_id(), Some(&file), origin) };
        let supplement = search.supplement(debug.as_ref().unwrap_or(&file), &origin.root);
        Catalog { go: file.go_table(), file, debug, supplement, plt: OnceCell::new() }
    }

    /// Those whose symbol passes `is_wanted` before it is demangled, sorted by name.
    pub fn functions(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Function> {
        let mut found = Vec::new();
        for (name, Range { start, end }) in self.go.iter().flat_map(GoTable::go_functions) {
            if is_wanted(&name) {
                found.push(Function { name, code: CodeRange { start, end }, convention: Convention::Go });
            }
        }
        self.for_each_symbol(elf::STT_FUNC, |symbol, start, len| {
            let has_mark = |marks: &[&str]| symbol.split('.').skip(1).any(|word| marks.contains(&word));
            if is_wanted(symbol) && !has_mark(&["cold"]) && !self.go.as_ref().is_some_and(|go| go.is_go_code(start)) {
                let convention =
                    if has_mark(&["constprop", "isra", "part"]) { Convention::Private } else { Convention::C };
                let code = CodeRange { start, end: start.saturating_add(len) };
                found.push(Function { name: demangle(symbol), code, convention });
            }
        });
        found.sort_unstable();
        found.dedup_by(|a, b| a.code.start == b.code.start && a.name == b.name);
        found
    }

    /// The address of a global variable.
    pub fn variable(&self, name: &str) -> Option<u64> {
        let mut found = Vec::new();
        self.for_each_symbol(elf::STT_OBJECT, |symbol, address, _| found.extend((symbol == name).then_some(address)));
        found.first().copied().filter(|first| found.iter().all(|other| other == first))
    }

    /// What the file has from `address` to the end of its segment.
    pub fn code_at(&self, address: u64) -> Option<Bytes> {
        self.file.segments.iter().find(|s| s.is_code && address.wrapping_sub(s.address) < s.len)?;
        self.bytes_at(address)
    }

    /// The same for code or data.
    pub fn bytes_at(&self, address: u64) -> Option<Bytes> {
        Some(self.file.loaded_from(address)?.bytes)
    }

    /// How the code at `address` makes its calls.
    pub fn convention_at(&self, address: u64) -> Convention {
        if self.go.as_ref().is_some_and(|go| go.is_go_code(address)) { Convention::Go } else { Convention::C }
    }

    /// The symbol of another file that the stub or the GOT's slot at `address` leads to.
    pub fn import_at(&self, address: u64) -> Option<String> {
        let plt = self.plt.get_or_init(|| Plt::read(&self.file));
        plt.target(address).or_else(|| plt.bound_at(address))
    }

    /// The executable segments.
    pub fn code(&self) -> impl Iterator<Item = dawdle_unwind::Section> {
        self.file.segments.iter().filter(|segment| segment.is_code).filter_map(|s| self.file.segment_contents(s))
    }

    /// Whether `address` is in a stub that leads to another file.
    pub fn is_stub(&self, address: u64) -> bool {
        Plt::holds(&self.file, address)
    }

    pub fn unwind_table(&self) -> UnwindTable {
        UnwindTable::new(self.file.unwind_sections(self.debug.as_ref()), Method::Auto)
    }

    /// Whether only the functions that it exports have names.
    pub fn is_stripped(&self) -> bool {
        self.file_with_symbols().is_none()
    }

    fn file_with_symbols(&self) -> Option<Arc<ElfFile>> {
        let full = self.debug.iter().chain([&self.file]).find(|file| file.header(".symtab").is_some());
        full.cloned().or_else(|| search::embedded(&self.file))
    }

    fn for_each_symbol(&self, kind: u8, mut visit: impl FnMut(&str, u64, u64)) {
        let full = self.file_with_symbols();
        for (file, table) in full.iter().map(|file| (file, elf::SHT_SYMTAB)).chain([(&self.file, elf::SHT_DYNSYM)]) {
            let Some(section) = file.sections.iter().find(|section| section.kind == table) else { continue };
            let names = file.sections.get(section.link as usize).and_then(|names| file.contents_of(names));
            let Some(names) = names else { continue };
            file.for_each_record(section, |symbol: &elf::Sym64<LE>| {
                if symbol.st_type() == kind
                    && symbol.st_shndx.get(LE) != elf::SHN_UNDEF
                    && let Some(name) = names.bytes.text_at(symbol.st_name.get(LE) as usize, MAX_NAME_BYTES)
                {
                    visit(&name, symbol.st_value.get(LE), symbol.st_size.get(LE));
                }
            });
        }
    }
}
