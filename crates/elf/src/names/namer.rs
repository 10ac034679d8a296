//! From an address in one file to its functions, using the best that the file and its debug file have.

use std::{cell::OnceCell, sync::Arc};

use dawdle_unwind::{Section, go::GoTable};
use object::elf::{SHT_DYNSYM, SHT_SYMTAB};

use super::{
    demangle::demangle,
    dwarf::{
        DebugInfo,
        problem::{PROBLEM_SUBJECT, Problem},
    },
    name::Name,
    symbols::{Evidence, SymbolTable, folded::Function},
};
use crate::{
    binary::{file::ElfFile, plt::Plt},
    debug_files::search::{self, DebugSearch, Origin},
};

const MAX_CODE_SEGMENTS: usize = 16;

pub struct Namer {
    file: Option<Arc<ElfFile>>,
    /// The fullest first.
    symbols: Vec<SymbolTable>,
    /// A word for each of them.
    symbol_sources: Vec<&'static str>,
    machine: dawdle_unwind::arch::Machine,
    /// The executable segments.
    code: Vec<Section>,
    go: Option<GoTable>,
    debug_info: Option<DebugInfo>,
    plt: OnceCell<Plt>,
    /// Why there is no `debug_info`.
    problem: Option<Problem>,
}

impl Namer {
    /// Without `file`, only a debug file with this build id can give names.
    pub fn new(build_id: &[u8], file: Option<Arc<ElfFile>>, origin: &Origin, search: &DebugSearch) -> Namer {
        Namer::open(build_id, file, origin, search, true)
    }

    /// It gives no inlined functions or lines, and takes far less memory.
    pub fn without_dwarf(file: Arc<ElfFile>, origin: &Origin, search: &DebugSearch) -> Namer {
        Namer::open(file.build_id(), Some(file.clone()), origin, search, false)
    }

    fn open(
        build_id: &[u8],
        file: Option<Arc<ElfFile>>,
        origin: &Origin,
        search: &DebugSearch,
        reads_dwarf: bool,
    ) -> Namer {
        let has_dwarf = |file: &&Arc<ElfFile>| file.header(".debug_info").is_some();
        let is_whole = file.as_ref().filter(has_dwarf).is_some_and(|file| file.header(".symtab").is_some());
        let debug = if is_whole { None } else { search.find(build_id, file.as_ref(), origin) };
        let both = || debug.iter().chain(&file);

        let mut symbols = Vec::from_iter(both().find_map(|file| SymbolTable::read(file, SHT_SYMTAB, true)));
        let mut symbol_sources = vec!["symtab"; symbols.len()];
        if symbols.is_empty() {
            let embedded = file.as_ref().and_then(search::embedded);
            symbols.extend(embedded.and_then(|embedded| SymbolTable::read(&embedded, SHT_SYMTAB, false)));
            symbol_sources.resize(symbols.len(), "gnu_debugdata");
        }
        symbols.extend(file.as_ref().and_then(|file| SymbolTable::read(file, SHT_DYNSYM, false)));
        symbol_sources.resize(symbols.len(), "dynsym");

        let debug_info =
            both().find(has_dwarf).filter(|_| reads_dwarf).map(|file| DebugInfo::read(file, origin, search));
        let problem = debug_info.as_ref().and_then(|read| read.as_ref().err()).cloned();
        let machine = file.as_ref().map(|file| file.machine).unwrap_or_default();
        let go = file.as_ref().and_then(ElfFile::go_table);
        Namer {
            machine,
            code: file.as_ref().map(code_of).unwrap_or_default(),
            file,
            symbols,
            symbol_sources,
            go,
            debug_info: debug_info.and_then(Result::ok),
            plt: OnceCell::new(),
            problem,
        }
    }

    /// Whether a debug file would add nothing.
    pub fn has_debug_info(&self) -> bool {
        self.debug_info.is_some()
    }

    /// What its names come from.
    pub fn sources(&self) -> Vec<&'static str> {
        let fuller = [self.debug_info.as_ref().map(|_| "dwarf"), self.go.as_ref().map(|_| "gopclntab")];
        fuller.into_iter().flatten().chain(self.symbol_sources.first().copied()).collect()
    }

    /// Whether [`names`](Namer::names) gives any. DWARF, which is slow to read, is asked last.
    pub fn has_name(&mut self, address: u64, function_start: Option<u64>) -> bool {
        symbol(&self.symbols, address, Evidence { machine: self.machine, function_start, code: &self.code }).is_some()
            || !self.names(address, function_start).is_empty()
    }

    /// The first fault met so far.
    pub fn problem(&self) -> Option<String> {
        let of_debug_info = self.debug_info.as_ref().and_then(DebugInfo::problem).or(self.problem.as_ref());
        self.file.as_ref().and_then(|file| file.problem()).or(of_debug_info.map(Problem::to_string))
    }

    /// Whether a [`problem`](Namer::problem) is one that other debug files could mend.
    pub fn is_about_debug_info(problem: &str) -> bool {
        problem.starts_with(PROBLEM_SUBJECT)
    }

    /// The function at `address` and those inlined into it there, outermost first; none if it has no name.
    pub fn names(&mut self, address: u64, function_start: Option<u64>) -> Vec<Name> {
        if let Some(file) = self.file.as_ref().filter(|file| Plt::holds(file, address)) {
            let target = self.plt.get_or_init(|| Plt::read(file)).target(address);
            return vec![Name::bare(target.map_or("[plt]".into(), |target| demangle(&target) + "@plt"))];
        }
        let (symbols, code) = (&self.symbols, &self.code[..]);
        let symbol_name = match symbol(symbols, address, Evidence { machine: self.machine, function_start, code }) {
            // The lines and inlined functions there are those of whichever function was kept.
            Some(Function { name, is_folded: true }) if self.go_name(address).is_none() => {
                return vec![Name::bare(name)];
            }
            function => function.map(|function| Name::bare(function.name)),
        };
        let certain_symbol = |address| {
            let function = symbol(symbols, address, Evidence { machine: self.machine, function_start: None, code })?;
            (!function.is_folded).then_some(function.name)
        };
        let mut names = self.debug_info.as_mut().map(|info| info.names(address, &certain_symbol)).unwrap_or_default();
        match (self.go_name(address).or(symbol_name), names.first_mut()) {
            (Some(name), Some(outermost)) => outermost.function = name.function,
            (Some(name), None) => names.push(name),
            (None, Some(outermost)) if outermost.function.is_empty() => names.clear(),
            (None, _) => {}
        }
        names.retain(|name| !name.function.is_empty());
        names
    }

    fn go_name(&self, address: u64) -> Option<Name> {
        let go = self.go.as_ref()?;
        let function = go.function_at(address)?;
        let (file, line) = go.line(function, address).unzip();
        Some(Name { function: go.name(function)?, defined_in: None, file, line })
    }
}

fn symbol(tables: &[SymbolTable], address: u64, evidence: Evidence) -> Option<Function> {
    tables.iter().find_map(|table| table.function(address, evidence))
}

fn code_of(file: &Arc<ElfFile>) -> Vec<Section> {
    let segments = file.segments.iter().filter(|segment| segment.is_code);
    segments.filter_map(|segment| file.segment_contents(segment)).take(MAX_CODE_SEGMENTS).collect()
}
