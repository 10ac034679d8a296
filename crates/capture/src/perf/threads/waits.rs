//! Waits from switch records, with the stacks that could be read while they lasted.

use dawdle_assemble::LiveMemory;
use std::time::{Duration, Instant};

use dawdle_assemble::Assembler;
use dawdle_events::{Input, RawEvent, RawKind, RawWait, Rest, Slot};
use dawdle_perf::now;
use dawdle_profile::State;

use super::{
    Threads, Visit,
    wait::{OLD_WAIT_NS, Wait},
};
use crate::{
    engine::Waiting,
    perf::blocked::{self, Seen},
};

/// A younger wait is likely to end before its stack has been read.
const YOUNGEST_READ_NS: u64 = 200_000;
/// The time that one round may spend on reading stacks, the longest waits first...
const READING_BUDGET: Duration = Duration::from_micros(250);
const OLD_READING_BUDGET: Duration = Duration::from_millis(5);

impl Threads {
    /// Reads the stacks of the threads that have blocked. True if long waits are left over.
    pub fn read_blocked(&mut self, assembler: &mut Assembler) -> bool {
        let (began, time, mut waits) = (Instant::now(), now(), Vec::new());
        self.unread.retain(|&tid| {
            let wait = self.by_tid.get(&tid).and_then(|thread| Some((thread.wait?, thread.pid)));
            let blocked = wait.filter(|(wait, _)| !wait.is_preempted);
            waits.extend(blocked.map(|(wait, pid)| (time.saturating_sub(wait.since), pid, tid)));
            blocked.is_some()
        });
        waits.sort_unstable();
        while let Some((age, pid, tid)) = waits.pop_if(|wait| wait.0 >= YOUNGEST_READ_NS) {
            if began.elapsed() > if age < OLD_WAIT_NS { READING_BUDGET } else { OLD_READING_BUDGET } {
                return age >= OLD_WAIT_NS;
            }
            self.unread.remove(&tid);
            let found = blocked::look_at(pid, tid);
            let (is_gone, is_runnable) = (matches!(found, Seen::Gone), matches!(found, Seen::Runnable));
            let seen = match found {
                Seen::Blocked { state, kernel_function, rest } => {
                    let context = self.context(pid, tid, None, self.horizon, rest);
                    Some((
                        state,
                        assembler.open_waits().read_stacks(context, &kernel_function, &LiveMemory::of(tid)),
                        now(),
                    ))
                }
                Seen::Runnable | Seen::Gone => None,
            };
            if let Some(wait) = self.by_tid.get_mut(&tid).and_then(|thread| thread.wait.as_mut()) {
                (wait.seen, wait.is_preempted) = (seen, wait.is_assumed && seen.is_none());
                // That may have been a dead thread's last switch. If it ran again, the record of that is on its way.
                wait.is_assumed |= is_gone;
                wait.woken = is_runnable.then_some(time);
            }
        }
        false
    }

    pub fn list_waiting(&self, after: u64, until: u64) -> Waiting {
        let mut waiting = Waiting::default();
        for (&tid, thread) in &self.by_tid {
            let Some(mut wait) = thread.wait.filter(Wait::is_certain) else { continue };
            waiting.since.insert(tid, wait.since);
            if after < wait.since && wait.since <= until {
                // A thread that is starved of a CPU may have been woken since it was looked at.
                let is_runnable = || dawdle_procfs::stat(thread.pid, tid).is_some_and(|stat| stat.state == b'R');
                wait.woken = wait.woken.or_else(|| (!wait.is_preempted && is_runnable()).then_some(self.horizon));
                let (wait, rest) = self.describe(wait, self.horizon);
                let context = self.context(thread.pid, tid, None, self.horizon, rest);
                waiting.detailed.push(RawEvent {
                    context,
                    kernel_stack: Vec::new(),
                    kind: RawKind::OpenWait { wait, cookie: None },
                });
            }
        }
        waiting
    }

    /// Any thread may have run in the gap, so each wait ends where that begins, and each thread is looked at anew.
    pub(super) fn lose_track(&mut self, time: u64, until: u64, visit: Visit<'_>) {
        self.switches_lost_until = self.switches_lost_until.max(until);
        self.running.forget_who_runs();
        let threads: Vec<_> = self.by_tid.iter().map(|(&tid, thread)| (thread.pid, tid, thread.wait)).collect();
        for (pid, tid, wait) in threads {
            if let Some(wait) = wait.filter(Wait::is_certain) {
                self.end_wait(pid, tid, None, wait, time, visit);
            }
            self.adopt(pid, tid, self.switches_lost_until);
        }
        visit(Input::SideBandLost { time });
    }

    pub(super) fn begin_wait(&mut self, tid: u32, wait: Wait) {
        if let Some(thread) = self.by_tid.get_mut(&tid).filter(|_| self.records_waits) {
            thread.wait = Some(wait);
            self.unread.extend((!wait.is_preempted).then_some(tid));
        }
    }

    /// Keeps it with a chance of its length over the period.
    pub(super) fn end_wait(&mut self, pid: u32, tid: u32, cpu: Option<u32>, wait: Wait, time: u64, visit: Visit<'_>) {
        if !wait.is_preempted && time.saturating_sub(wait.since) >= 2 * YOUNGEST_READ_NS {
            self.last_readable_wait = time;
        }
        if time.saturating_sub(wait.since) > fastrand::u64(..self.period_ns) {
            wait.next.into_iter().for_each(|(pid, tid)| self.learn_names(pid, tid));
            let (wait, rest) = self.describe(wait, time);
            visit(self.input(
                RawKind::Wait { wait, period_ns: self.period_ns, slot: Slot::ALWAYS },
                pid,
                tid,
                cpu,
                time,
                rest,
            ));
        }
    }

    /// The thread has not run up to `time`.
    fn describe(&self, wait: Wait, time: u64) -> (RawWait, Rest) {
        let (state, rest) = match wait.seen {
            Some((state, stacks, read_at)) if read_at < time => (state, Rest::Blocked(stacks)),
            _ => (if wait.is_preempted { State::Preempted } else { State::Blocked }, Rest::NotSampled),
        };
        let cpu_holder = wait.next.map(|(pid, tid)| self.names.task(pid, tid));
        let wake_time = wait.woken.filter(|&woken| woken <= time);
        (
            RawWait {
                state,
                out_time: wait.since,
                wake_time,
                is_wake_time_known: wake_time.is_some(),
                cpu_holder,
                ..RawWait::default()
            },
            rest,
        )
    }
}
