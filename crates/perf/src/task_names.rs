//! The names of threads, for sources whose events have only ids.

use dawdle_events::Task;
use rustc_hash::FxHashMap;

use crate::{fields::before_nul, record::Record};

type Name = [u8; 16];

/// Cut or filled with NULs, as the kernel keeps a name.
pub fn padded(name: &[u8]) -> Name {
    std::array::from_fn(|at| name.get(at).copied().unwrap_or(0))
}

pub fn unpadded(name: &Name) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(before_nul(name))
}

/// By thread. A process goes by the name of its first thread, which therefore stays until its id is used again.
#[derive(Default)]
pub struct TaskNames(FxHashMap<u32, Name>);

impl TaskNames {
    /// Takes in what the record says of names.
    pub fn note(&mut self, record: &Record<'_>) {
        match *record {
            Record::Named { tid, name, .. } => self.set(tid, name),
            Record::Forked { tid, parent_tid, .. } => match self.0.get(&parent_tid) {
                Some(&name) => _ = self.0.insert(tid, name),
                None => self.forget(tid),
            },
            _ => {}
        }
    }

    pub fn set(&mut self, tid: u32, name: &[u8]) {
        self.0.insert(tid, padded(name));
    }

    pub fn has(&self, tid: u32) -> bool {
        self.0.contains_key(&tid)
    }

    fn forget(&mut self, tid: u32) {
        self.0.remove(&tid);
    }

    pub fn retain(&mut self, mut is_needed: impl FnMut(u32) -> bool) {
        self.0.retain(|&tid, _| is_needed(tid));
    }

    /// A thread without a name has its process's, and the other way round.
    pub fn task(&self, pid: u32, tid: u32) -> Task {
        let [process, thread] = [pid, tid].map(|id| self.0.get(&id).copied());
        Task {
            pid,
            tid,
            process: process.or(thread).unwrap_or_default(),
            thread: thread.or(process).unwrap_or_default(),
        }
    }
}
