//! The processes being recorded, followed through fork, exec and exit.

use std::{
    cell::LazyCell,
    fs::File,
    io,
    rc::Rc,
    sync::{Arc, Weak},
};

use dawdle_elf::{Root, RootId};
use dawdle_perf::{Mapping, SideBand};
use dawdle_profile::Activity;
use rustc_hash::FxHashMap;

use crate::{
    Task,
    activities::Variables,
    address_space::{AddressSpace, Source},
    jit::JitNames,
    labels::OtelKeys,
    modules::{Contents, Modules, Whereabouts, is_journal, open_mapped},
    moved_text,
    perf_data::Binaries,
    place::Cgroup,
    procfs,
    requests::Requests,
};

/// An address in no known mapping has `/proc` read again at most this often.
const RELOAD_INTERVAL_NS: u64 = 1_000_000_000;

const MAX_PREPARED_AT_ONCE: usize = 64;

/// Whose side-band is followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Watch {
    /// That of the targets and their descendants.
    Families,
    /// Everyone's, since any process may become a target. Files are opened only for those that are.
    Candidates,
    /// Everyone is a target.
    Everyone,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Life {
    Running,
    MayHaveEnded,
    /// Kept for one more sweep, for its last events.
    Ended,
}

pub(crate) struct Process {
    pub pid: u32,
    /// One that was alive lately; the first thread may not be.
    pub tid: u32,
    pub space: AddressSpace,
    /// The engine's name for this process and program, once an event has shown it.
    pub image: Option<u64>,
    pub root: Arc<Root>,
    pub jit: JitNames,
    pub variables: Variables,
    pub otel_keys: OtelKeys,
    pub requests: Requests,
    pub cgroup: Cgroup,
    /// When it was last heard of, once its first thread has exited or it has been replaced.
    pub ended_at: Option<u64>,
    /// Its mappings have all been looked through for variables and journals.
    is_surveyed: bool,
    is_target: bool,
    /// Every mapping is known.
    is_loaded: bool,
    loaded_at: u64,
    life: Life,
}

/// What every process needs when it changes.
pub(crate) struct Shared {
    pub modules: Modules,
    /// The journals that have turned up, each with its process.
    pub journals: Vec<(u32, File)>,
    pub last_version: u32,
    own_root: Arc<Root>,
    roots: FxHashMap<RootId, Weak<Root>>,
}

pub(crate) struct Processes {
    pub shared: Shared,
    watch: Watch,
    by_pid: FxHashMap<u32, Process>,
    /// Those that have ended or been replaced since the last sweep.
    retired: Vec<Process>,
}

impl Shared {
    /// From now on an id may be another process's than the one in `/proc`, which is therefore left alone.
    pub fn go_offline(&mut self, binaries: Binaries) {
        self.own_root = binaries.root.clone();
        self.modules.recorded = Some(binaries);
    }

    fn is_offline(&self) -> bool {
        self.modules.recorded.is_some()
    }

    fn root_of(&mut self, tid: u32) -> Option<Arc<Root>> {
        if self.is_offline() {
            return None;
        }
        let root = Root::of(tid).ok()?;
        let known = self.roots.entry(root.identity().ok()?).or_default();
        let root = known.upgrade().unwrap_or_else(|| Arc::new(root));
        *known = Arc::downgrade(&root);
        root.note_user(tid);
        Some(root)
    }
}

impl Process {
    fn new(pid: u32, root: Arc<Root>, is_target: bool) -> Process {
        let (space, jit, variables, otel_keys, requests) = Default::default();
        Process {
            pid,
            tid: pid,
            space,
            image: None,
            root,
            jit,
            variables,
            otel_keys,
            requests,
            cgroup: Cgroup::default(),
            ended_at: None,
            is_surveyed: false,
            is_target,
            is_loaded: false,
            loaded_at: 0,
            life: Life::Running,
        }
    }

    pub fn whereabouts(&self) -> Whereabouts<'_> {
        Whereabouts { tid: self.tid, root: &self.root }
    }

    /// For mappings that the kernel does not report, such as a moved one.
    pub fn reload_for_unknown_address(&mut self, time: u64, shared: &mut Shared) {
        if time > self.loaded_at + RELOAD_INTERVAL_NS {
            self.load(time, shared);
        }
    }

    /// Where the engine could not read the activity, or did not yet know where to, the journal may tell.
    pub fn activity(&mut self, tid: u32, read: Activity, is_outdated: bool) -> Activity {
        let is_doubtful = read == Activity::Unknown
            || read == Activity::None && (is_outdated || self.variables.has_unlocated() || self.requests.is_probed);
        let activity = match self.requests.activity_of(tid) {
            _ if !is_doubtful => read,
            Activity::None if self.variables.has_foreign_activity() && !self.requests.is_probed => Activity::Unknown,
            journalled => journalled,
        };
        self.requests.mention(activity);
        activity
    }

    /// An engine that has not been told of this takes events for which it cannot vouch.
    pub fn note_new_variables(&mut self, shared: &mut Shared) {
        shared.last_version += 1;
        (self.space.version, self.variables.since) = (shared.last_version, shared.last_version);
    }

    /// Brings what is known of a target up to date.
    fn prepare(&mut self, time: u64, shared: &mut Shared) {
        if shared.is_offline() {
            return;
        }
        if !self.is_loaded {
            self.load(time, shared);
        }
        self.root.note_user(self.tid);
        if !std::mem::replace(&mut self.is_surveyed, true) {
            let sources: Vec<Rc<Source>> = self.space.pieces().map(|(_, piece)| piece.source.clone()).collect();
            sources.iter().for_each(|source| self.survey(source, shared));
        }
        if self.variables.locate(time, self.tid, &self.space) {
            self.note_new_variables(shared);
        }
    }

    /// Opens the mapping's file, while it and the process are still there.
    fn survey(&mut self, source: &Rc<Source>, shared: &mut Shared) {
        let whereabouts = Whereabouts { tid: self.tid, root: &self.root };
        if is_journal(&source.mapping) {
            self.requests.expect_journal();
            shared.journals.extend(open_mapped(&source.mapping, &whereabouts).map(|file| (self.pid, file)));
        }
        if self.variables.notice(source, &self.space, &mut shared.modules, &whereabouts) {
            self.note_new_variables(shared);
        }
    }

    fn load(&mut self, time: u64, shared: &mut Shared) {
        if shared.is_offline() {
            return;
        }
        self.refresh_root(shared);
        for mapping in moved_text::code_mappings(&self.whereabouts()) {
            self.map(mapping, shared);
        }
        (self.is_loaded, self.loaded_at, self.is_surveyed) = (true, time, false);
    }

    fn refresh_root(&mut self, shared: &mut Shared) {
        if let Some(root) = shared.root_of(self.tid) {
            self.root = root;
        }
    }

    /// The code that is still there under a new mapping, because that is only a copy of it.
    fn copied_by(&self, mapping: &Mapping, shared: &mut Shared) -> Vec<Mapping> {
        let (whereabouts, mut originals) = (self.whereabouts(), Vec::new());
        let live = LazyCell::new(|| moved_text::code_mappings(&self.whereabouts()));
        let covered = self.space.within(mapping.start, mapping.end).filter(|_| moved_text::may_be_copy(mapping));
        for (start, piece) in covered.filter(|(_, piece)| piece.source.mapping.file != mapping.file) {
            let (own, range) = (&piece.source.mapping, start.max(mapping.start)..piece.end.min(mapping.end));
            let Contents::Module { module, .. } = piece.source.contents(&mut shared.modules, &whereabouts) else {
                continue;
            };
            let Some(file) = module.file.as_ref().ok().filter(|file| file.has_code_section()) else { continue };
            // Generated code may take the place of a library that has been unloaded.
            let is_loaded =
                || live.iter().any(|code| code.file == own.file && (code.start..code.end).contains(&range.start));
            if !file.can_be_unloaded() || !shared.is_offline() && is_loaded() {
                originals.extend(moved_text::part(own, range));
            }
        }
        originals
    }

    fn map(&mut self, mapping: Mapping, shared: &mut Shared) -> Option<Rc<Source>> {
        let source = self.space.map(mapping, &mut shared.last_version)?;
        match &shared.modules.recorded {
            Some(binaries) => self.jit.notice_recorded(&source.mapping, self.pid, binaries),
            None => self.jit.notice(&source.mapping, self.pid, &Whereabouts { tid: self.tid, root: &self.root }),
        }
        Some(source)
    }
}

impl Processes {
    pub fn new(watch: Watch, modules: Modules) -> io::Result<Processes> {
        let shared = Shared {
            modules,
            journals: Vec::new(),
            last_version: 0,
            own_root: Arc::new(Root::own()?),
            roots: FxHashMap::default(),
        };
        Ok(Processes { shared, watch, by_pid: FxHashMap::default(), retired: Vec::new() })
    }

    pub fn add_target(&mut self, pid: u32, tid: u32) {
        let process = self.by_pid.entry(pid).or_insert_with(|| Process::new(pid, self.shared.own_root.clone(), true));
        (process.is_target, process.tid) = (true, tid);
    }

    /// Without waiting for their first events, so that their journals are read from the start.
    pub fn prepare_all(&mut self, time: u64) {
        if self.by_pid.len() <= MAX_PREPARED_AT_ONCE {
            self.by_pid.values_mut().for_each(|process| process.prepare(time, &mut self.shared));
        }
    }

    pub fn targets(&self) -> impl Iterator<Item = u32> {
        self.by_pid
            .values()
            .filter(|process| process.is_target && process.life != Life::Ended)
            .map(|process| process.pid)
    }

    pub fn live_targets(&self) -> usize {
        self.by_pid.values().filter(|process| process.is_target && process.ended_at.is_none()).count()
    }

    pub fn all(&self) -> impl Iterator<Item = &Process> {
        self.by_pid.values()
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut Process> {
        self.by_pid.values_mut().chain(&mut self.retired)
    }

    pub fn target(&mut self, pid: u32) -> Option<(&mut Process, &mut Shared)> {
        self.get(pid).filter(|(process, _)| process.is_target)
    }

    /// The process of an event, with its mappings.
    pub fn of_event(&mut self, task: &Task, image: u64, time: u64) -> (&mut Process, &mut Shared) {
        // Its exec, or the end of its pid's last holder, was lost.
        if self.by_pid.get(&task.pid).is_some_and(|process| process.image.is_some_and(|known| known != image)) {
            self.retired.extend(self.by_pid.remove(&task.pid));
        }
        let process =
            self.by_pid.entry(task.pid).or_insert_with(|| Process::new(task.pid, self.shared.own_root.clone(), true));
        (process.is_target, process.tid, process.image) = (true, task.tid, Some(image));
        process.ended_at = process.ended_at.map(|_| time);
        process.prepare(time, &mut self.shared);
        (process, &mut self.shared)
    }

    pub fn get(&mut self, pid: u32) -> Option<(&mut Process, &mut Shared)> {
        Some((self.by_pid.get_mut(&pid)?, &mut self.shared))
    }

    /// True if the mappings of a process with events have changed.
    pub fn apply(&mut self, time: u64, pid: u32, change: SideBand) -> bool {
        let is_followed = |pid| pid != 0 && (self.watch != Watch::Families || self.by_pid.contains_key(&pid));
        let subject = if let SideBand::ForkedFrom(parent) = change { parent } else { pid };
        if !is_followed(subject) {
            // Whoever had the pid before is gone.
            self.retired.extend(self.by_pid.remove(&pid));
            return false;
        }
        let (shared, is_target) = (&mut self.shared, self.watch == Watch::Everyone);
        let process =
            self.by_pid.entry(subject).or_insert_with(|| Process::new(subject, shared.own_root.clone(), is_target));
        let mut successor = Process { loaded_at: time, ..Process::new(pid, process.root.clone(), process.is_target) };
        successor.cgroup = process.cgroup.for_child();
        match change {
            SideBand::Mapped(mapping) => {
                // A candidate's files are not opened, so `/proc` has to tell if it becomes a target.
                process.is_loaded &= process.is_target || !moved_text::may_be_copy(&mapping);
                let originals = if process.is_target { process.copied_by(&mapping, shared) } else { Vec::new() };
                let mut has_changed = false;
                for piece in moved_text::without(mapping, &originals) {
                    if let Some(source) =
                        process.map(piece, shared).filter(|_| process.is_target && !shared.is_offline())
                    {
                        process.survey(&source, shared);
                        has_changed = true;
                    }
                }
                return has_changed && process.image.is_some();
            }
            SideBand::LeaderExited => {
                (process.life, process.ended_at) = (Life::MayHaveEnded, Some(time));
                return false;
            }
            SideBand::ForkedFrom(_) => {
                if process.is_target && !process.is_loaded {
                    process.load(time, shared);
                }
                (successor.space, successor.is_loaded) = (process.space.clone(), process.is_loaded);
                (successor.variables, successor.is_surveyed) = (process.variables.clone(), process.is_surveyed);
                successor.jit = process.jit.for_child(process.pid, &process.root);
                successor.requests.program = process.requests.program.clone();
            }
            SideBand::Execed => {
                process.ended_at = Some(time);
                successor.is_loaded = true;
                successor.refresh_root(shared);
            }
        }
        self.retired.extend(
            self.by_pid.insert(pid, successor).filter(|old| old.jit.has_unnamed() || old.requests.needs_finishing()),
        );
        false
    }

    /// After lost side-band, nothing that is known can be relied on.
    pub fn doubt_all(&mut self) {
        for process in self.by_pid.values_mut() {
            (process.is_loaded, process.life) = (false, Life::MayHaveEnded);
        }
    }

    /// Shows `visit` each process, and says whether it is for the last time.
    pub fn sweep(&mut self, is_final: bool, mut visit: impl FnMut(&mut Process, bool)) {
        self.retired
            .extend(self.by_pid.extract_if(|_, process| is_final || process.life == Life::Ended).map(|(_, gone)| gone));
        self.retired.drain(..).for_each(|mut process| visit(&mut process, true));
        for process in self.by_pid.values_mut() {
            if process.life == Life::MayHaveEnded && (self.shared.is_offline() || !procfs::exists(process.pid)) {
                process.life = Life::Ended;
            }
            visit(process, false);
        }
        self.shared.roots.retain(|_, root| root.strong_count() > 0);
    }
}
