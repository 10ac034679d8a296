//! What unwind data and names a recording would find in a file or a process, by asking the code that it would ask.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use dawdle_elf::{DebugSearch, ElfFile, Namer, Origin, Root, debug_packages, open_regular};
use dawdle_unwind::{Method, Rule, RuleId, RuleSource, Rules, UnwindTable, arch::FP};
use rustc_hash::FxHashSet;

use crate::processes::{
    jit::JitNames,
    modules::{Contents, FileAccess, Modules, is_journal},
};

/// A file's code is tried at up to this many places, evenly spread.
const MOST_PLACES: u64 = 1000;
/// Functions start at multiples of this, so such a place is seldom in the padding between two.
const ALIGNMENT: u64 = 16;
const KERNELS_OWN: [&str; 3] = ["[vsyscall]", "[uprobes]", "[uprobes-trampoline]"];

/// Shares are of the file's code, and not of the time spent in it.
#[derive(Debug, Default)]
pub struct FileSurvey {
    pub path: PathBuf,
    pub build_id: Vec<u8>,
    pub code_bytes: u64,
    /// The share that each table's rules are used for, by its word.
    pub unwind: BTreeMap<&'static str, f64>,
    /// The share whose frames hang from the frame pointer. Only unwind data tells, so it needs enough of that.
    pub frame_pointer_share: Option<f64>,
    pub named_share: f64,
    pub name_sources: Vec<&'static str>,
    pub has_debug_info: bool,
    pub debug_package: Option<String>,
    pub problem: Option<String>,
    /// The language runtime that it holds, or why that one's frames would be missing.
    pub runtime: Option<Result<String, String>>,
}

#[derive(Debug, Default)]
pub struct ProcessSurvey {
    pub files: Vec<FileSurvey>,
    /// Executable memory that is no ELF file's.
    pub generated_bytes: u64,
    /// A perf map or a jitdump would be read.
    pub has_jit_names: bool,
    pub jit_problem: Option<String>,
    /// It has called the library.
    pub has_journal: bool,
}

pub fn survey_file(path: &Path, search: &DebugSearch) -> Result<FileSurvey, dawdle_elf::Error> {
    let opened = open_regular(path)?;
    let is_native = dawdle_elf::is_native(&opened);
    let file = Some(ElfFile::open(opened)?).filter(|_| is_native).ok_or(dawdle_elf::Error::Unsupported)?;
    let origin = Origin { path: path.canonicalize()?, root: Arc::new(Root::own()?) };
    let mut surveys = [survey(&file, &origin, search)];
    add_packages(&mut surveys, &origin.root);
    let [survey] = surveys;
    Ok(survey)
}

/// `progress` is told of each file before it is read.
pub fn survey_process(pid: u32, search: &DebugSearch, progress: &mut dyn FnMut(&Path)) -> io::Result<ProcessSurvey> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task"))?.flatten();
    let mut threads = threads.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    let tid = threads.find(|&tid| !dawdle_procfs::code_mappings(tid).is_empty()).unwrap_or(pid);
    let root = Arc::new(Root::of(tid)?);
    let (file_access, mut modules) =
        (FileAccess { tid, root: &root }, Modules::new(Method::Auto, search.clone(), None));
    let (mut found, mut jit, mut seen) = (ProcessSurvey::default(), JitNames::default(), FxHashSet::default());
    for mapping in dawdle_procfs::code_mappings(tid) {
        jit.notice(&mapping, pid, &file_access);
        match modules.contents(&mapping, &file_access) {
            _ if is_journal(&mapping) => found.has_journal = true,
            _ if KERNELS_OWN.iter().any(|name| mapping.path.as_os_str() == *name) => {}
            Contents::Generated => found.generated_bytes += mapping.end - mapping.start,
            Contents::Module { module, .. } if seen.insert(module.number) => {
                progress(&module.origin.path);
                found.files.push(match &module.file {
                    Ok(file) => survey(file, &module.origin, search),
                    Err(_) => {
                        FileSurvey { path: module.origin.path.clone(), problem: module.problem(), ..Default::default() }
                    }
                });
            }
            Contents::Module { .. } => {}
        }
    }
    jit.catch_up(dawdle_perf::now(), 0, pid, &root);
    (found.has_jit_names, found.jit_problem) = (jit.has_source(), jit.problem().map(String::from));
    add_packages(&mut found.files, &root);
    Ok(found)
}

fn add_packages(files: &mut [FileSurvey], root: &Root) {
    let lacking: Vec<&Path> = files.iter().filter(|file| !file.has_debug_info).map(|file| &*file.path).collect();
    let mut packages = debug_packages(root, &lacking);
    files.iter_mut().for_each(|file| file.debug_package = packages.remove(&file.path));
}

fn survey(file: &Arc<ElfFile>, origin: &Origin, search: &DebugSearch) -> FileSurvey {
    let debug = search.find_with_frames(file, origin);
    let (mut table, mut rules) =
        (UnwindTable::new(file.unwind_sections(debug.as_ref()), Method::Auto), Rules::default());
    let mut namer = Namer::new(file.build_id(), Some(file.clone()), origin, search);
    let code = file.code_ranges();
    let code_bytes = code.iter().fold(0u64, |total, range| total.saturating_add(range.end - range.start));
    let step = code_bytes.div_ceil(MOST_PLACES).next_multiple_of(ALIGNMENT).max(ALIGNMENT);
    let places: Vec<u64> =
        code.into_iter().flat_map(|range| range.step_by(step as usize)).take(2 * MOST_PLACES as usize).collect();

    let (mut by_source, mut framed, mut stepped, mut named) = (BTreeMap::<_, usize>::new(), 0, 0, 0);
    for &address in &places {
        let entry = match table.row_rule(address, &mut rules) {
            RuleId::UNCOVERED => None,
            // DWARF expressions, which the recorder evaluates.
            RuleId::UNLISTED => Some((RuleSource::EhFrame, Rule::Unknown)),
            RuleId(id) => Some(rules.entries()[usize::from(id)]).map(|entry| (entry.source, entry.rule)),
        };
        if let Some((source, rule)) = entry {
            *by_source.entry(source.word()).or_default() += 1;
            // At a function's first instruction, no frame has been set up yet.
            if table.function_start(address) != Some(address) {
                stepped += 1;
                framed += usize::from(
                    source == RuleSource::GoTable
                        || matches!(rule, Rule::Step(step) if step.cfa.register == FP || file.machine.has_link_register() && step.frame_record().is_some()),
                );
            }
        }
        named += usize::from(namer.has_name(address, table.function_start(address)));
        if table.cached_rows() > 1 << 20 {
            table.forget_regions();
        }
    }
    let share = |part: usize, whole: usize| part as f64 / whole.max(1) as f64;
    let runtime = dawdle_runtimes::detect(file, &origin.path, &|_| None);
    FileSurvey {
        runtime: runtime.map(|found| found.map(|runtime| runtime.title()).map_err(|why| why.0)),
        path: origin.path.clone(),
        build_id: file.build_id().into(),
        code_bytes,
        unwind: by_source.into_iter().map(|(word, count)| (word, share(count, places.len()))).collect(),
        frame_pointer_share: (stepped > places.len() / 4).then(|| share(framed, stepped)),
        named_share: share(named, places.len()),
        name_sources: namer.sources(),
        has_debug_info: namer.has_debug_info(),
        debug_package: None,
        problem: namer.problem().or(table.problem().map(String::from)),
    }
}
