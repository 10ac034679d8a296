//! Storing each thread once per name.

use dawdle_events::Task;
use dawdle_perf::unpadded;
use dawdle_profile::{Thread, ThreadId, Writer};
use rustc_hash::FxHashMap;

/// A thread without events for this many sweeps is forgotten, and stored again if it returns.
const IDLE_SWEEPS: u32 = 30;

#[derive(Default)]
pub(crate) struct Threads(FxHashMap<Task, (ThreadId, u32)>);

impl Threads {
    pub fn id(&mut self, task: &Task, writer: &mut Writer) -> ThreadId {
        let (id, idle_sweeps) = self.0.entry(*task).or_insert_with(|| {
            let [process, name] = [task.process, task.thread].map(|name| writer.string(&unpadded(&name)));
            (writer.thread(Thread { pid: task.pid, tid: task.tid, process, name }), 0)
        });
        *idle_sweeps = 0;
        *id
    }

    pub fn sweep(&mut self) {
        self.0.retain(|_, (_, idle_sweeps)| {
            *idle_sweeps += 1;
            *idle_sweeps < IDLE_SWEEPS
        });
    }
}
