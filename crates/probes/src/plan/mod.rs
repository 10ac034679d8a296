//! From rules to the sites of one file.

mod candidates;
mod code;
mod landing_pads;
mod lookup;
mod reads;
mod runtimes;

use std::{collections::BTreeMap, os::unix::fs::MetadataExt, path::Path, sync::Arc};

pub use candidates::Candidate;
use code::{Code, Exit};
use dawdle_elf::{Catalog, Convention, DebugSearch, ElfFile, Function, Origin, Usdt};
use lookup::{is_called, stem};
use reads::{Arguments, Reads};

use crate::{
    Fetch, Mistake, Role, Rules, SavedCall, Site,
    arch::Place,
    site::{Action, Use},
    syntax::{Point, Probe},
};

/// A name that fits more functions than this, as a template's may, is refused.
const MAX_FUNCTIONS: usize = 200;

#[derive(Clone)]
pub struct File {
    pub elf: Arc<ElfFile>,
    pub origin: Origin,
}

#[derive(Default)]
pub struct Plan {
    pub sites: Vec<Site>,
    /// What the user should know.
    pub notes: Vec<String>,
}

pub struct Planner {
    rules: Rules,
    search: DebugSearch,
    keeps_raw_names: bool,
    /// By rule, whether some file has had it.
    found: Vec<bool>,
}

/// The making of one file's plan.
struct Draft<'a> {
    rules: &'a Rules,
    catalog: &'a Catalog,
    code: Code<'a>,
    file_name: String,
    keeps_raw_names: bool,
    /// Of fields that have been looked up.
    offsets: BTreeMap<(String, String), Option<u64>>,
    plan: Plan,
}

impl File {
    pub fn identity(&self) -> Option<(u64, u64)> {
        self.elf.on_disk()?.metadata().ok().map(|status| (status.dev(), status.ino()))
    }

    fn name(&self) -> String {
        self.origin.path.file_name().unwrap_or_default().to_string_lossy().into()
    }

    fn is_for(&self, probe: &Probe) -> bool {
        let Some(wanted) = probe.file.as_deref() else { return true };
        let is_same =
            std::fs::metadata(wanted).is_ok_and(|status| Some((status.dev(), status.ino())) == self.identity());
        let rest = self.name().strip_prefix(wanted).map(|rest| rest.is_empty() || rest.starts_with(['.', '-']));
        is_same || self.origin.path == Path::new(wanted) || rest == Some(true)
    }
}

impl Planner {
    pub fn new(rules: Rules, search: DebugSearch, keeps_raw_names: bool) -> Planner {
        Planner { found: vec![false; rules.all.len()], rules, search, keeps_raw_names }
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
                    .spot
                    .mistake(format!("{} functions have this name; give a fuller one", functions.len())));
            }
            has_go |= functions.iter().any(|function| function.convention == Convention::Go);
            let role = self.rules.all[index].role;
            functions.iter().try_for_each(|function| draft.add_function(index, role, probe, function, &entries))?;
            for note in notes.into_iter().filter(|note| catalog.code_at(note.address).is_some()) {
                let reads = draft.reads(probe, &Arguments::Usdt(note))?;
                draft.add(Place::nop(note.address), note.semaphore, Action::Apply(role, index), reads);
            }
            found.push(index);
        }
        runtimes::add(&mut draft, &functions, has_calls, has_go);
        let plan = draft.finish();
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

impl Draft<'_> {
    /// `entries` are those of all functions whose calls are requests.
    fn add_function(
        &mut self,
        rule: usize,
        role: Role,
        probe: &Probe,
        function: &Function,
        entries: &[u64],
    ) -> Result<(), Mistake> {
        let Function { convention, .. } = *function;
        // All rules on one function share its entry, where they apply in their order.
        let keeps_arguments = self.rules_on(probe).any(|(_, other)| other.values().next().is_some());
        let Some(entry) = self.code.entry(function, keeps_arguments) else {
            return Err(probe.spot.mistake(format!(
                "its code in {} is not safe to probe: it starts with data, or with an instruction that the kernel \
                 refuses. Probe its caller",
                self.file_name
            )));
        };
        let reads = self.reads(probe, &Arguments::Registers(convention))?;
        if role != Role::Request && matches!(probe.point, Point::Entry(_)) {
            self.add(entry, None, Action::Apply(role, rule), reads);
            return Ok(());
        }
        let saved = self.saved_call(probe);
        let call = saved.map(|call| SavedCall { saves: true, ..call });
        self.add(entry, None, Action::Enter(rule), Reads { call, ..reads }.framed(entry));

        let exits = self.code.exits(function, entry, if role == Role::Request { entries } else { &[] });
        let needs_callers = !exits.are_all || exits.places.iter().any(|(_, exit)| *exit == Exit::Escape);
        let returns = if needs_callers { self.code.returns_from(function) } else { Vec::new() };
        let probed: Arc<[u64]> = returns.iter().map(|place| place.address).collect();
        let bare = Reads::bare(convention);
        let with_return_address = |place: Place| {
            Reads { key: Some(Fetch::of(crate::arch::SP, place.depth).loaded()), ..bare.clone() }.framed(place)
        };
        if !exits.are_all {
            self.add(entry, None, Action::CheckCaller(rule, probed.clone()), with_return_address(entry));
        }
        for (place, exit) in exits.places {
            match exit {
                Exit::Return if probe.reads_at_return() => self.add_exit(rule, probe, place, convention)?,
                Exit::Return => {
                    let place = self.code.before_return(function, place.address).unwrap_or(place);
                    self.add_exit(rule, probe, place, convention)?;
                }
                Exit::Reenter if role == Role::Request => {
                    self.add(place, None, Action::Reenter, bare.clone().framed(place));
                }
                Exit::Reenter => {
                    let call = saved.map(|call| SavedCall { repeats: true, ..call });
                    self.add(place, None, Action::Repeat(rule), Reads { call, ..bare.clone() }.framed(place));
                }
                Exit::Escape => self.add(place, None, Action::Escape(rule, probed.clone()), with_return_address(place)),
            }
        }
        returns.into_iter().try_for_each(|place| self.add_exit(rule, probe, place, convention))
    }

    fn add_exit(&mut self, rule: usize, probe: &Probe, place: Place, convention: Convention) -> Result<(), Mistake> {
        let reads = self.reads(probe, &Arguments::Saved(convention))?;
        let call = self.saved_call(probe).map(|call| SavedCall { restores: true, ..call });
        self.add(place, None, Action::Exit(rule), Reads { call, ..reads }.framed(place));
        Ok(())
    }

    /// The probes on the same function, each with its rule.
    fn rules_on(&self, probe: &Probe) -> impl Iterator<Item = (usize, &Probe)> {
        let rules = self.rules.all.iter().enumerate();
        let probes = rules.flat_map(|(index, rule)| rule.choices.iter().map(move |probe| (index, probe)));
        probes.filter(|(_, other)| other.point.name() == probe.point.name())
    }

    fn saved_call(&self, probe: &Probe) -> Option<SavedCall> {
        let (first, _) = self.rules_on(probe).next().filter(|_| probe.needs_saved_arguments())?;
        Some(SavedCall { function: first as u8, ..SavedCall::default() })
    }

    /// Uses of one instruction share a site if what they read fits.
    fn add(&mut self, place: Place, semaphore: Option<u64>, action: Action, reads: Reads) {
        let sites = &mut self.plan.sites;
        let here = |site: &&mut Site| site.address == place.address;
        // A return that follows a call ends that call too, at another depth.
        let has_it = |site: &mut Site| {
            let frame = |known: &Use| known.frame.map(|slot| &site.fetches[usize::from(slot)]);
            site.uses.iter().any(|known| known.action == action && frame(known) == reads.frame.as_ref())
        };
        if sites.iter_mut().filter(here).any(has_it) {
            return;
        }
        if !sites.iter_mut().filter(here).any(|site| reads.add_to(site, &action)) {
            let mut site = Site::at(place, semaphore);
            reads.add_to(&mut site, &action);
            sites.push(site);
        }
    }

    fn finish(mut self) -> Plan {
        self.plan.sites.iter_mut().for_each(|site| site.uses.sort_by(|a, b| a.action.cmp(&b.action)));
        self.plan.sites.sort_by_key(Site::begins);
        self.plan.notes.dedup();
        self.plan
    }
}
