//! The processes being recorded, followed through fork, exec and exit.

use std::{fs::File, io, sync::Arc};

use dawdle_elf::{ElfFile, Origin, Root};
use dawdle_events::{SideBand, Task};
use rustc_hash::FxHashMap;

use super::{
    modules::Modules,
    moved_text,
    process::{Life, Process, Shared},
    runtime::ProcessRuntime,
};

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

pub struct Processes {
    pub(crate) shared: Shared,
    watch: Watch,
    by_pid: FxHashMap<u32, Process>,
    /// Those that have ended or been replaced since the last sweep.
    retired: Vec<Process>,
}

impl Processes {
    pub(crate) fn new(watch: Watch, modules: Modules) -> io::Result<Processes> {
        let own_root = modules.recorded.as_ref().map(|files| Ok(files.borrow().root()));
        let own_root = own_root.unwrap_or_else(|| Root::own().map(Arc::new))?;
        let shared = Shared {
            modules,
            journals: Vec::new(),
            last_version: 0,
            has_starting_runtime: false,
            own_root,
            roots: FxHashMap::default(),
        };
        Ok(Processes { shared, watch, by_pid: FxHashMap::default(), retired: Vec::new() })
    }

    /// The process, of which `tid` is a live thread, is recorded, and so are the children it has from now on.
    pub fn add_target(&mut self, pid: u32, tid: u32) {
        let process = self.by_pid.entry(pid).or_insert_with(|| Process::new(pid, self.shared.own_root.clone(), true));
        (process.is_target, process.tid) = (true, tid);
    }

    /// Without waiting for their first events, so that their journals are read from the start. Gives those that have a runtime.
    pub(crate) fn prepare_all(&mut self, time: u64) -> impl Iterator<Item = u32> {
        if self.by_pid.len() <= MAX_PREPARED_AT_ONCE {
            self.by_pid.values_mut().for_each(|process| process.prepare(time, &mut self.shared));
        }
        self.by_pid.values().filter(|process| process.runtime.is_some()).map(|process| process.pid)
    }

    /// Some may have exited.
    pub fn target_pids(&self) -> Vec<u32> {
        let targets = self.by_pid.values().filter(|process| process.is_target && process.life != Life::Ended);
        targets.map(|process| process.pid).collect()
    }

    /// The journals that have turned up since the last call, each with its process. One may turn up more than once.
    pub fn take_journals(&mut self) -> Vec<(u32, File)> {
        std::mem::take(&mut self.shared.journals)
    }

    /// The files that targets have been found to map since the last call, from the first call on.
    pub fn take_opened_files(&mut self) -> Vec<(Arc<ElfFile>, Origin)> {
        self.shared.modules.opened.replace(Vec::new()).unwrap_or_default()
    }

    pub fn live_targets(&self) -> usize {
        self.by_pid.values().filter(|process| process.is_target && process.ended_at.is_none()).count()
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Process> {
        self.by_pid.values()
    }

    pub(crate) fn all_mut(&mut self) -> impl Iterator<Item = &mut Process> {
        self.by_pid.values_mut().chain(&mut self.retired)
    }

    pub(crate) fn target(&mut self, pid: u32) -> Option<(&mut Process, &mut Shared)> {
        self.get(pid).filter(|(process, _)| process.is_target)
    }

    /// The process of a transfer, which may come before any event of it.
    pub(crate) fn of_transfer(&mut self, pid: u32, tid: u32, time: u64) -> &mut Process {
        let process = self.by_pid.entry(pid).or_insert_with(|| Process::new(pid, self.shared.own_root.clone(), true));
        if process.requests.name.is_none() || !process.is_surveyed {
            (process.is_target, process.tid) = (true, tid);
            process.prepare(time, &mut self.shared);
            // A child that was forked for one connection may have exited by now.
            let name = dawdle_procfs::of_thread(pid, pid, "comm").unwrap_or_else(|_| process.last_name.into());
            let name = name.split(|byte| b"\0\n".contains(byte)).next().filter(|name| !name.is_empty());
            process.requests.name = process.requests.name.take().or(name.map(|it| String::from_utf8_lossy(it).into()));
        }
        process.ended_at = process.ended_at.map(|_| time);
        process
    }

    pub(crate) fn has(&self, pid: u32) -> bool {
        self.watch == Watch::Everyone || self.by_pid.get(&pid).is_some_and(|process| process.is_target)
    }

    /// The process of an event, with its mappings.
    pub(crate) fn of_event(&mut self, task: &Task, image: u64, time: u64) -> (&mut Process, &mut Shared) {
        // Its exec, or the end of its pid's last holder, was lost.
        if self.by_pid.get(&task.pid).is_some_and(|process| process.image.is_some_and(|known| known != image)) {
            self.retired.extend(self.by_pid.remove(&task.pid));
        }
        let process =
            self.by_pid.entry(task.pid).or_insert_with(|| Process::new(task.pid, self.shared.own_root.clone(), true));
        (process.is_target, process.tid, process.image, process.last_name) =
            (true, task.tid, Some(image), task.process);
        process.ended_at = process.ended_at.map(|_| time);
        process.prepare(time, &mut self.shared);
        (process, &mut self.shared)
    }

    pub(crate) fn get(&mut self, pid: u32) -> Option<(&mut Process, &mut Shared)> {
        Some((self.by_pid.get_mut(&pid)?, &mut self.shared))
    }

    /// True if the mappings of a process with events or a runtime have changed.
    pub(crate) fn apply(&mut self, time: u64, pid: u32, change: SideBand) -> bool {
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
                return has_changed && (process.image.is_some() || process.runtime.is_some());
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
                successor.runtime =
                    process.runtime.as_ref().map(|runtime| ProcessRuntime::new(runtime.attached.for_child()));
                successor.last_name = process.last_name;
                successor.jit = process.jit.for_child(process.pid, &process.root);
                (successor.requests, successor.sockets) = (process.requests.for_child(), process.sockets.for_child());
            }
            SideBand::Execed => {
                process.ended_at = Some(time);
                successor.is_loaded = true;
                successor.refresh_root(shared);
            }
        }
        self.retired.extend(
            self.by_pid
                .insert(pid, successor)
                .filter(|old| old.jit.has_unnamed() || old.requests.needs_finishing() || !old.sockets.is_empty()),
        );
        false
    }

    /// After lost side-band, nothing that is known can be relied on.
    pub(crate) fn doubt_all(&mut self) {
        for process in self.by_pid.values_mut() {
            (process.is_loaded, process.life) = (false, Life::MayHaveEnded);
        }
    }

    /// Shows `visit` each process, and says whether it is for the last time.
    pub(crate) fn sweep(&mut self, is_final: bool, mut visit: impl FnMut(&mut Process, bool)) {
        self.retired
            .extend(self.by_pid.extract_if(|_, process| is_final || process.life == Life::Ended).map(|(_, gone)| gone));
        self.retired.drain(..).for_each(|mut process| visit(&mut process, true));
        for process in self.by_pid.values_mut() {
            if process.life == Life::MayHaveEnded && (self.shared.is_offline() || !dawdle_procfs::exists(process.pid)) {
                process.life = Life::Ended;
            }
            visit(process, false);
        }
        self.shared.roots.retain(|_, root| root.strong_count() > 0);
    }
}
