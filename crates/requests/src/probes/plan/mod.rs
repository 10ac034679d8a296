//! From rules to the sites of one file.

pub(crate) mod candidates;
mod code;
pub(crate) mod draft;
mod landing_pads;
mod lookup;
mod plaintext;
mod points;
mod reads;
mod runtimes;

use std::path::Path;

use code::Code;
use dawdle_elf::{Catalog, Convention, DebugSearch, Function, Usdt};
use draft::{Draft, File, Plan};
use lookup::{ends_in, is_called, listed, stem, without_type_arguments};
use reads::Arguments;

use super::{
    arch::ProbePoint,
    near::suggestion,
    role::Role,
    rules::{Rule, Rules},
    site::Action,
    syntax::{
        cursor::Mistake,
        tree::{Point, Probe},
    },
};

/// A name that fits more functions than this, as a template's may, is refused.
const MAX_FUNCTIONS: usize = 200;

pub struct Planner {
    rules: Rules,
    search: DebugSearch,
    keeps_raw_names: bool,
    is_for_plaintext: bool,
    /// By rule, whether some file has had it.
    found: Vec<bool>,
}

impl Planner {
    pub fn new(rules: Rules, search: DebugSearch, keeps_raw_names: bool) -> Planner {
        Planner { found: vec![false; rules.all.len()], rules, search, keeps_raw_names, is_for_plaintext: false }
    }

    pub fn for_plaintext(search: DebugSearch) -> Planner {
        Planner { is_for_plaintext: true, ..Planner::new(plaintext::rules(), search, false) }
    }

    /// The files that the rules name, which can be probed before they are loaded.
    pub fn named_files(&self) -> impl Iterator<Item = &Path> {
        self.rules.all.iter().flat_map(|rule| &rule.choices).filter_map(|probe| probe.file.as_deref().map(Path::new))
    }

    pub fn plan(&mut self, file: &File) -> Result<Plan, Mistake> {
        let catalog = self.catalog(file);
        let has_calls = self.rules.all.iter().any(|rule| rule.role == Role::Request);
        let probes = self.rules.all.iter().flat_map(|rule| &rule.choices);
        let stems: Vec<&str> = probes
            .flat_map(|probe| probe.beside.as_deref().into_iter().chain([probe.point.name()]))
            .map(stem)
            .chain(runtimes::stems())
            .collect();
        let functions = catalog.functions(|symbol| stems.iter().any(|stem| symbol.contains(stem)));
        let notes = file.elf.usdt_probes();
        let look_up = |probe: &Probe| -> (Vec<&Function>, Vec<&Usdt>) {
            match &probe.point {
                _ if !file.is_for(probe) => Default::default(),
                _ if probe.beside.iter().any(|other| !functions.iter().any(|one| one.name == *other)) => {
                    Default::default()
                }
                Point::Usdt { provider, name } => {
                    let is_meant = |note: &&Usdt| note.name == *name && provider.iter().all(|is| *is == note.provider);
                    (Vec::new(), notes.iter().filter(is_meant).collect())
                }
                point => (functions.iter().filter(|one| is_called(&one.name, point.name())).collect(), Vec::new()),
            }
        };
        let chosen = self.rules.all.iter().enumerate().filter_map(|(index, rule)| {
            let mut choices = rule.choices.iter().map(|probe| (index, probe, look_up(probe)));
            choices.find(|(.., (functions, notes))| functions.len() + notes.len() > 0)
        });
        let chosen = Vec::from_iter(chosen);
        let requested = chosen.iter().filter(|(index, ..)| self.rules.all[*index].role == Role::Request);
        let entries = Vec::from_iter(requested.flat_map(|(.., (functions, _))| functions).map(|one| one.code.start));

        let (mut draft, mut has_go, mut found) = (self.draft(&catalog, file), false, Vec::new());
        for (index, probe, (functions, notes)) in chosen {
            if functions.len() > MAX_FUNCTIONS {
                return Err(probe
                    .span
                    .mistake(format!("{} functions have this name; give a fuller one", functions.len())));
            }
            has_go |= functions.iter().any(|function| function.convention == Convention::Go);
            let role = self.rules.all[index].role;
            functions.iter().try_for_each(|function| draft.add_function(index, role, probe, function, &entries))?;
            for note in notes.into_iter().filter(|note| catalog.code_at(note.address).is_some()) {
                let reads = draft.reads(probe, &Arguments::Usdt(note))?;
                draft.add(ProbePoint::nop(note.address), note.semaphore, Action::Apply(role, index), reads);
            }
            found.push(index);
        }
        runtimes::add(&mut draft, &functions, has_calls, has_go);
        let mut plan = draft.finish();
        if self.is_for_plaintext {
            plaintext::mark(&mut plan);
        }
        found.into_iter().for_each(|index| self.found[index] = true);
        Ok(plan)
    }

    /// For a rule's function, which has been seen to return to `address` by a way that has no probe.
    pub fn plan_return(&self, file: &File, address: u64, rule: usize) -> Option<Plan> {
        let catalog = self.catalog(file);
        let mut draft = self.draft(&catalog, file);
        let (place, probe) = (draft.code.after_seen_call(address)?, &self.rules.all[rule].choices[0]);
        draft.add_exit(rule, probe, place, catalog.convention_at(address)).ok()?;
        Some(draft.finish())
    }

    fn catalog(&self, file: &File) -> Catalog {
        Catalog::new(file.elf.clone(), &file.origin, &self.search)
    }

    fn draft<'a>(&'a self, catalog: &'a Catalog, file: &File) -> Draft<'a> {
        let (offsets, plan) = Default::default();
        let (code, file_name) = (Code::new(catalog), file.name());
        Draft { rules: &self.rules, catalog, code, file_name, keeps_raw_names: self.keeps_raw_names, offsets, plan }
    }
}

impl Planner {
    /// Sorted.
    pub(super) fn names(&self, files: &[File], probe: &Probe, piece: &str) -> Vec<String> {
        let names = files.iter().filter(|file| file.is_for(probe)).flat_map(|file| match probe.point {
            Point::Usdt { .. } => Vec::from_iter(
                file.elf.usdt_probes().iter().map(|note| format!("usdt:{}:{}", note.provider, note.name)),
            ),
            _ => {
                self.catalog(file).functions(|symbol| symbol.contains(piece)).into_iter().map(|one| one.name).collect()
            }
        });
        let mut names = Vec::from_iter(names);
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Gives a flag's function its namespace or package, if no function has just that name and one ends in it.
    pub fn complete_names(&mut self, files: &[File]) -> Result<(), Mistake> {
        for index in 0..self.rules.all.len() {
            let rule = &self.rules.all[index];
            let (probe, wanted) = (&rule.choices[0], rule.choices[0].point.name());
            if rule.group != 0 || matches!(probe.point, Point::Usdt { .. }) {
                continue;
            }
            let names = self.names(files, probe, stem(wanted));
            if names.iter().any(|name| is_called(name, wanted)) {
                continue;
            }
            let mut fuller = Vec::from_iter(names.iter().map(|name| without_type_arguments(name)));
            fuller.retain(|name| ends_in(name, wanted));
            fuller.dedup();
            if fuller.len() > 1 {
                return Err(probe
                    .span
                    .mistake(format!("this may be any of {}. Give more of its name", listed(&fuller))));
            }
            if let (Some(full), Point::Entry(name) | Point::Return(name)) =
                (fuller.pop(), &mut self.rules.all[index].choices[0].point)
            {
                *name = full;
            }
        }
        Ok(())
    }

    /// The first rule that no file has had so far, and whether it names its file. `files` are where to look for its like.
    pub fn missing(&self, files: &[File]) -> Option<(Mistake, bool)> {
        let rule = self.first_missing()?;
        let probe = rule.choices.last()?;
        let looked_in = Vec::from_iter(files.iter().filter(|file| file.is_for(probe)).map(File::name));
        let (names, wanted) = (self.names(files, probe, ""), probe.point.name());
        let near = suggestion(wanted, names.iter().map(String::as_str).filter(|name| *name != wanted));
        let (kind, hint) = match probe.point {
            _ if rule.group != 0 => ("function or probe", " Is the preset for this program?"),
            Point::Usdt { .. } => ("USDT probe", " `dawdle probes` lists them."),
            _ => ("function", " If it is inlined, probe its caller; if it is stripped, install debug symbols."),
        };
        let message = match &looked_in[..] {
            [] => format!(
                "no file {}is loaded that could have this",
                probe.file.clone().map_or(String::new(), |file| file + " ")
            ),
            names => {
                // What is near may be in a library, and beside the point, when the program's own names are gone.
                let program = files.iter().find(|file| file.is_for(probe));
                let is_sure = !near.is_empty() && program.is_none_or(|file| !self.catalog(file).is_stripped());
                format!("there is no such {kind} in {}.{near}{}", listed(names), if is_sure { "" } else { hint })
            }
        };
        Some((probe.span.mistake(message), probe.file.is_some() && !looked_in.is_empty()))
    }

    pub(super) fn first_missing(&self) -> Option<&Rule> {
        self.rules.all.iter().zip(&self.found).find(|(rule, found)| !rule.is_optional && !**found).map(|(rule, _)| rule)
    }

    /// Whether a rule waits for a file that it names.
    pub fn awaits_a_file(&self) -> bool {
        self.rules.all.iter().zip(&self.found).any(|(rule, found)| !found && rule.choices[0].file.is_some())
    }
}
