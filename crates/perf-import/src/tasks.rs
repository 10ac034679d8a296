//! The threads and processes of a recording, known from its records alone.

use dawdle_events::Task;
use dawdle_perf::{Record, TaskNames, padded};
use rustc_hash::{FxHashMap, FxHashSet};

/// The kernel has no id left for a thread in the last of its exit.
const RELEASED: u32 = u32::MAX;

#[derive(Default)]
struct Process {
    threads: FxHashSet<u32>,
    has_code: bool,
}

#[derive(Default)]
pub(super) struct Tasks {
    names: TaskNames,
    processes: FxHashMap<u32, Process>,
    pids: FxHashMap<u32, u32>,
    exited: FxHashSet<u32>,
    /// Samples that do not say whose they are go to the process that last mapped code.
    presumed_pid: u32,
}

fn nameless(pid: u32, text: &str) -> Task {
    let name = padded(text.as_bytes());
    Task { pid, tid: 0, process: name, thread: name }
}

impl Tasks {
    /// Returns the process whose last thread the record ends.
    pub fn note(&mut self, record: &Record<'_>) -> Option<u32> {
        self.names.note(record);
        match *record {
            Record::Mapped { pid, .. } => {
                (self.processes.entry(pid).or_default().has_code, self.presumed_pid) = (true, pid)
            }
            Record::Named { pid, tid, is_exec, .. } => self.add(pid, tid, is_exec.then_some(true)),
            Record::Forked { pid, tid, parent_pid, .. } => {
                self.add(pid, tid, (pid == tid).then(|| self.processes.get(&parent_pid).is_some_and(|p| p.has_code)))
            }
            Record::Exited { pid, tid } => {
                self.exited.insert(tid);
                let threads = &mut self.processes.get_mut(&pid)?.threads;
                if threads.remove(&tid) && threads.is_empty() {
                    threads.shrink_to_fit();
                    return Some(pid);
                }
            }
            _ => {}
        }
        None
    }

    /// With `has_code`, the process starts anew.
    fn add(&mut self, pid: u32, tid: u32, has_code: Option<bool>) {
        let process = self.processes.entry(pid).or_default();
        if let Some(has_code) = has_code {
            *process = Process { threads: FxHashSet::default(), has_code };
        }
        process.threads.insert(tid);
        self.pids.insert(tid, pid);
        self.exited.remove(&tid);
    }

    /// Id 0 is that of a CPU's idle task, and also of every thread outside perf's PID namespace.
    pub fn task(&self, ids: Option<(u32, u32)>, may_be_idle: bool) -> Task {
        match ids.unwrap_or((self.presumed_pid, self.presumed_pid)) {
            (pid, RELEASED) => nameless(if pid == RELEASED { 0 } else { pid }, "[exiting]"),
            (_, 0) if ids.is_none() => nameless(0, "[unknown]"),
            (_, 0) => nameless(0, if may_be_idle { "swapper" } else { "[outside]" }),
            (pid, tid) => self.names.task(pid, tid),
        }
    }

    pub fn with_tid(&self, tid: u32) -> Option<Task> {
        self.pids.get(&tid).filter(|_| tid != 0).map(|&pid| self.names.task(pid, tid))
    }

    pub fn can_wait(&self, task: &Task) -> bool {
        task.tid != 0 && !self.exited.contains(&task.tid)
    }

    /// As far as the records tell: they show it, and no code of its own.
    pub fn is_kernel_thread(&self, pid: u32) -> bool {
        self.processes.get(&pid).map_or(pid == 0, |process| !process.has_code)
    }
}
