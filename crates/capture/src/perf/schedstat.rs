//! The scheduler's totals for each thread, from `/proc`: its CPU time, and its time in a run queue.
//!
//! The switch records do not say when a blocked thread was woken. But what it has been queued for since the last reading,
//! less its preemptions, belongs to the waits that have ended since.

use std::{
    cmp::Reverse,
    ops::Range,
    time::{Duration, Instant},
};

use dawdle_perf::now;
use rustc_hash::FxHashMap;

use super::item::{Item, What};

/// A thread is read after each wait of this length. Shorter ones share a reading, and are taken to be alike.
const LONG_WAIT_NS: u64 = 1_000_000;
const READING_INTERVAL_NS: u64 = 20_000_000;
/// For one round, the longest waits first.
const READING_BUDGET: Duration = Duration::from_millis(5);
/// A reading may take in a wait whose record comes only with the next round.
const MOST_CARRIED_NS: u64 = 5_000_000;

#[derive(Clone, Copy, Default)]
struct Totals {
    cpu_ns: u64,
    queued_ns: u64,
}

#[derive(Default)]
struct Thread {
    /// When it left its CPU, and whether it was preempted.
    left: Option<(u64, bool)>,
    switched_in: u64,
    read_at: u64,
    /// Its time queued as far as that has been put down to waits, once it has been read.
    explained_ns: Option<u64>,
    /// The waits that have ended since.
    preempted_ns: u64,
    blocked_ns: u64,
    /// Of its blocked waits before the last reading, how much was spent queued and how long they were.
    share: Option<(u64, u64)>,
}

/// What a thread's CPU time was within, at the round's horizon.
pub struct CpuTime {
    pub pid: u32,
    pub tid: u32,
    pub ns: Range<u64>,
}

#[derive(Default)]
pub struct Schedstats(FxHashMap<u32, Thread>);

fn read(pid: u32, tid: u32) -> Option<Totals> {
    let text = String::from_utf8(dawdle_procfs::of_thread(pid, tid, "schedstat").ok()?).ok()?;
    let mut numbers = text.split_ascii_whitespace().map(str::parse::<u64>);
    let (cpu_ns, queued_ns, runs) = (numbers.next()?.ok()?, numbers.next()?.ok()?, numbers.next()?.ok()?);
    // A kernel that does not count has zeros.
    (runs > 0).then_some(Totals { cpu_ns, queued_ns })
}

impl Thread {
    fn settle(&mut self, queued_ns: u64) {
        let (preempted_ns, blocked_ns) = (std::mem::take(&mut self.preempted_ns), std::mem::take(&mut self.blocked_ns));
        let unexplained_ns = self.explained_ns.map(|ns| queued_ns.saturating_sub(ns + preempted_ns));
        if blocked_ns > 0 {
            self.share = unexplained_ns.map(|ns| (ns.min(blocked_ns), blocked_ns));
        }
        let carried_ns = unexplained_ns.unwrap_or(0).saturating_sub(blocked_ns).min(MOST_CARRIED_NS);
        self.explained_ns = Some(queued_ns - carried_ns);
    }
}

impl Schedstats {
    /// A thread that was there before the events were, and so may have been waiting since `time`.
    pub fn adopt(&mut self, pid: u32, tid: u32, time: u64) {
        let explained_ns = read(pid, tid).map(|totals| totals.queued_ns);
        self.0.insert(tid, Thread { left: Some((time, false)), explained_ns, ..Thread::default() });
    }

    pub fn retain(&mut self, is_known: impl Fn(u32) -> bool) {
        self.0.retain(|&tid, _| is_known(tid));
    }

    /// Tells each switch-in how long its thread was queued. `items` are all those up to `horizon`, in time order.
    pub fn annotate(&mut self, items: &mut [Item], horizon: u64) -> Vec<CpuTime> {
        let began = Instant::now();
        self.annotate_with(items, horizon, |pid, tid| {
            (began.elapsed() < READING_BUDGET).then(|| read(pid, tid)).flatten().map(|totals| (now(), totals))
        })
    }

    fn annotate_with(
        &mut self,
        items: &mut [Item],
        horizon: u64,
        mut read: impl FnMut(u32, u32) -> Option<(u64, Totals)>,
    ) -> Vec<CpuTime> {
        let (mut blocked, mut longest) = (Vec::new(), FxHashMap::<(u32, u32), u64>::default());
        for (index, item) in items.iter().enumerate() {
            if let Some(blocked_ns) = self.follow(item) {
                blocked.extend((blocked_ns > 0).then_some((index, blocked_ns)));
                let longest_ns = longest.entry((item.pid, item.tid)).or_default();
                *longest_ns = blocked_ns.max(*longest_ns);
            }
        }
        let (mut due, mut cpu_times) = (Vec::from_iter(longest), Vec::new());
        due.sort_unstable_by_key(|&(_, longest_ns)| Reverse(longest_ns));
        for ((pid, tid), longest_ns) in due {
            let is_due =
                |thread: &&mut Thread| longest_ns >= LONG_WAIT_NS || horizon > thread.read_at + READING_INTERVAL_NS;
            let Some(thread) = self.0.get_mut(&tid).filter(is_due) else { continue };
            let Some((time, totals)) = read(pid, tid) else {
                thread.share = None;
                continue;
            };
            thread.read_at = time;
            thread.settle(totals.queued_ns);
            // The total is behind while the thread runs, and ahead by whatever it has run since the horizon.
            let behind_ns = if thread.left.is_none() { horizon.saturating_sub(thread.switched_in) } else { 0 };
            let ns = totals.cpu_ns.saturating_sub(time.saturating_sub(horizon))..totals.cpu_ns + behind_ns;
            cpu_times.push(CpuTime { pid, tid, ns });
        }
        for (index, wait_ns) in blocked {
            let share = self.0.get(&items[index].tid).and_then(|thread| thread.share);
            let part = |(queued_ns, of_ns)| (u128::from(wait_ns) * u128::from(queued_ns) / u128::from(of_ns)) as u64;
            items[index].what = What::SwitchedIn { queued_ns: share.map(part) };
        }
        cpu_times
    }

    /// For a switch-in, how long the thread had been blocked.
    fn follow(&mut self, item: &Item) -> Option<u64> {
        match item.what {
            What::Gap { of_samples: false, .. } => self.0.clear(),
            What::Forked(child) => {
                self.0.insert(
                    child,
                    Thread { left: Some((item.time, true)), explained_ns: Some(0), ..Thread::default() },
                );
            }
            // A launched command is first heard of here.
            What::Named { is_exec: true, .. } | What::SwitchedIn { .. } => {
                let thread = self.0.entry(item.tid).or_default();
                let (since, is_preempted) = thread.left.take().unwrap_or((item.time, true));
                let wait_ns = item.time.saturating_sub(since);
                *if is_preempted { &mut thread.preempted_ns } else { &mut thread.blocked_ns } += wait_ns;
                thread.switched_in = item.time;
                return Some(if is_preempted { 0 } else { wait_ns });
            }
            What::SwitchedOut { is_preempted, .. } => {
                self.0.entry(item.tid).or_default().left = Some((item.time, is_preempted));
            }
            _ => {}
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// One round in which thread 2 has these waits, as from, to and whether it was preempted. Gives their times queued.
    fn round(schedstats: &mut Schedstats, waits: &[(u64, u64, bool)], queued_ms: Option<u64>) -> Vec<Option<u64>> {
        let item = |ms: u64, what| Item { time: ms * MS, cpu: 0, pid: 1, tid: 2, event: 0, what };
        let records = |&(from, to, is_preempted)| {
            [item(from, What::SwitchedOut { is_preempted, next: None }), item(to, What::SwitchedIn { queued_ns: None })]
        };
        let (mut items, horizon) = (Vec::from_iter(waits.iter().flat_map(records)), waits[waits.len() - 1].1 * MS);
        let totals = queued_ms.map(|ms| (horizon, Totals { cpu_ns: 0, queued_ns: ms * MS }));
        schedstats.annotate_with(&mut items, horizon, |_, _| totals);
        let queued = |item: &Item| if let What::SwitchedIn { queued_ns } = item.what { Some(queued_ns) } else { None };
        items.iter().filter_map(queued).map(|ns| Some(ns? / MS)).collect()
    }

    #[test]
    fn time_queued_goes_to_the_blocked_waits_since_the_last_reading() {
        let mut schedstats = Schedstats::default();
        // Nothing is known of the time before the first reading.
        assert_eq!(round(&mut schedstats, &[(0, 10, false)], Some(500)), [None]);
        assert_eq!(round(&mut schedstats, &[(20, 70, false)], Some(540)), [Some(40)]);
        assert_eq!(round(&mut schedstats, &[(80, 110, true), (120, 130, false)], Some(572)), [None, Some(2)]);
        assert_eq!(round(&mut schedstats, &[(140, 150, false), (160, 190, false)], Some(592)), [Some(5), Some(15)]);
        // The thread has gone before it could be read.
        assert_eq!(round(&mut schedstats, &[(200, 300, false)], None), [None]);
    }
}
