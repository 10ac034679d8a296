//! What is known of one process.

use std::{
    cell::LazyCell,
    fs::File,
    rc::Rc,
    sync::{Arc, Weak},
};

use dawdle_elf::{Root, RootId};
use dawdle_events::Mapping;
use dawdle_profile::{Activity, Writer};
use dawdle_requests::{ProcessRequests, ProcessSockets, RequestLog, Teller};
use dawdle_runtimes::Attached;
use rustc_hash::FxHashMap;

use super::{
    address_space::{AddressSpace, Vma},
    cgroup::Cgroup,
    jit::JitNames,
    labels::OtelKeys,
    modules::{Contents, FileAccess, Modules, is_journal, open_mapped},
    moved_text,
    runtime::ProcessRuntime,
    thread_locals::Variables,
};

/// An address in no known mapping has `/proc` read again at most this often.
const RELOAD_INTERVAL_NS: u64 = 1_000_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Life {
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
    /// Its name at its last event, or else its parent's.
    pub last_name: [u8; 16],
    pub root: Arc<Root>,
    pub jit: JitNames,
    pub variables: Variables,
    pub runtime: Option<ProcessRuntime>,
    pub otel_keys: OtelKeys,
    pub requests: ProcessRequests,
    pub sockets: ProcessSockets,
    pub cgroup: Cgroup,
    /// When it was last heard of, once its first thread has exited or it has been replaced.
    pub ended_at: Option<u64>,
    /// Its mappings have all been looked through for variables and journals.
    pub is_surveyed: bool,
    pub is_target: bool,
    /// Every mapping is known.
    pub is_loaded: bool,
    pub loaded_at: u64,
    pub life: Life,
}

/// What every process needs when it changes.
pub(crate) struct Shared {
    pub modules: Modules,
    /// The journals that have turned up, each with its process.
    pub journals: Vec<(u32, File)>,
    pub last_version: u32,
    /// Since this was last cleared, one has been seen whose tables are not whole yet.
    pub has_starting_runtime: bool,
    pub own_root: Arc<Root>,
    pub roots: FxHashMap<RootId, Weak<Root>>,
}

impl Shared {
    /// An id may then be another process's than the one in `/proc`, which is therefore left alone.
    pub(super) fn is_offline(&self) -> bool {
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
    pub(super) fn new(pid: u32, root: Arc<Root>, is_target: bool) -> Process {
        let (space, jit, variables, otel_keys, requests) = Default::default();
        Process {
            pid,
            tid: pid,
            space,
            image: None,
            last_name: [0; 16],
            root,
            jit,
            variables,
            runtime: None,
            otel_keys,
            requests,
            sockets: ProcessSockets::default(),
            cgroup: Cgroup::default(),
            ended_at: None,
            is_surveyed: false,
            is_target,
            is_loaded: false,
            loaded_at: 0,
            life: Life::Running,
        }
    }

    /// A thread through which its memory can be read. Any but the first may be gone by now.
    pub fn lasting_tid(&self) -> u32 {
        if self.ended_at.is_none() { self.pid } else { self.tid }
    }

    pub fn file_access(&self) -> FileAccess<'_> {
        FileAccess { tid: self.tid, root: &self.root }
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
            || read == Activity::None
                && (is_outdated || self.variables.has_unlocated() || self.requests.keeps_activities());
        let activity = match self.requests.activity_of(tid) {
            _ if !is_doubtful => read,
            Activity::None if self.variables.has_foreign_activity() && !self.requests.keeps_activities() => {
                Activity::Unknown
            }
            journalled => journalled,
        };
        self.requests.mention(activity);
        if matches!(activity, Activity::Id(id) if self.requests.is_task(id)) { Activity::Unknown } else { activity }
    }

    /// With the way from them to its requests.
    pub fn sockets<'a>(
        &'a mut self,
        log: &'a mut RequestLog,
        writer: &'a mut Writer,
    ) -> (&'a mut ProcessSockets, Teller<'a>) {
        let (pid, hides_threads) = (self.pid, self.variables.has_goroutines());
        (&mut self.sockets, Teller { pid, hides_threads, requests: &mut self.requests, log, writer })
    }

    /// An engine that has not been told of this takes events for which it cannot vouch.
    pub fn note_new_variables(&mut self, shared: &mut Shared) {
        shared.last_version += 1;
        (self.space.version, self.variables.since) = (shared.last_version, shared.last_version);
    }

    /// Brings what is known of a target up to date.
    pub(super) fn prepare(&mut self, time: u64, shared: &mut Shared) {
        if shared.is_offline() {
            return;
        }
        if !self.is_loaded {
            self.load(time, shared);
        }
        self.root.note_user(self.tid);
        if !std::mem::replace(&mut self.is_surveyed, true) {
            let sources: Vec<Rc<Vma>> = self.space.pieces().map(|(_, piece)| piece.source.clone()).collect();
            sources.iter().for_each(|source| self.survey(source, shared));
        }
        let tid = self.lasting_tid();
        let prepared = self.runtime.as_mut().map_or(Ok(false), |runtime| runtime.prepare(tid));
        shared.has_starting_runtime |= self.runtime.as_ref().is_some_and(ProcessRuntime::is_starting);
        let has_tables = prepared.map_err(|why| shared.modules.unsupported.push(why.0)).unwrap_or(false);
        if self.variables.locate(time, self.tid, &self.space) || has_tables {
            self.note_new_variables(shared);
        }
    }

    /// Opens the mapping's file, while it and the process are still there.
    pub(super) fn survey(&mut self, source: &Rc<Vma>, shared: &mut Shared) {
        let file_access = FileAccess { tid: self.tid, root: &self.root };
        if is_journal(&source.mapping) {
            self.requests.expect_journal();
            shared.journals.extend(open_mapped(&source.mapping, &file_access).map(|file| (self.pid, file)));
        }
        let mut has_changed = self.variables.notice(source, &self.space, &mut shared.modules, &file_access);
        let notice = |attached: &mut dyn Attached, source: &Vma, modules: &mut Modules| match source
            .contents(modules, &file_access)
        {
            Contents::Module { bias, .. } => attached.notice(&source.mapping.path, source.mapping.start, *bias),
            Contents::Generated => false,
        };
        if let Some(runtime) = &mut self.runtime {
            has_changed |= notice(&mut *runtime.attached, source, &mut shared.modules);
        } else if let Contents::Module { module, bias } = source.contents(&mut shared.modules, &file_access)
            && let Some(runtime) = shared.modules.runtime(module)
        {
            let mut attached = runtime.attach(*bias);
            self.space.pieces().for_each(|(_, piece)| _ = notice(&mut *attached, &piece.source, &mut shared.modules));
            (self.runtime, has_changed) = (Some(ProcessRuntime::new(attached)), true);
        }
        if has_changed {
            self.note_new_variables(shared);
        }
    }

    pub(super) fn load(&mut self, time: u64, shared: &mut Shared) {
        if shared.is_offline() {
            return;
        }
        self.refresh_root(shared);
        for mapping in moved_text::code_mappings(&self.file_access()) {
            self.map(mapping, shared);
        }
        (self.is_loaded, self.loaded_at, self.is_surveyed) = (true, time, false);
    }

    pub(super) fn refresh_root(&mut self, shared: &mut Shared) {
        if let Some(root) = shared.root_of(self.tid) {
            self.root = root;
        }
    }

    /// The code that is still there under a new mapping, because that is only a copy of it.
    pub(super) fn copied_by(&self, mapping: &Mapping, shared: &mut Shared) -> Vec<Mapping> {
        let (file_access, mut originals) = (self.file_access(), Vec::new());
        let live = LazyCell::new(|| moved_text::code_mappings(&self.file_access()));
        let covered = self.space.within(mapping.start, mapping.end).filter(|_| moved_text::may_be_copy(mapping));
        for (start, piece) in covered.filter(|(_, piece)| piece.source.mapping.file != mapping.file) {
            let (own, range) = (&piece.source.mapping, start.max(mapping.start)..piece.end.min(mapping.end));
            let Contents::Module { module, .. } = piece.source.contents(&mut shared.modules, &file_access) else {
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

    pub(super) fn map(&mut self, mapping: Mapping, shared: &mut Shared) -> Option<Rc<Vma>> {
        let source = self.space.map(mapping, &mut shared.last_version)?;
        match &shared.modules.recorded {
            Some(files) => self.jit.notice_recorded(&source.mapping, self.pid, &*files.borrow()),
            None => self.jit.notice(&source.mapping, self.pid, &FileAccess { tid: self.tid, root: &self.root }),
        }
        Some(source)
    }
}
