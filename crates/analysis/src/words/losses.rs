//! What each kind of loss means to a reader.

use dawdle_text::{count, percent};
use serde::Serialize;

use crate::stats::Stats;

const FELL_BEHIND: &str = "Record with a lower -F, or a smaller target.";
const NO_REMEDY: &str = "No option prevents it.";

/// The cause, what so many are, and the remedy.
#[rustfmt::skip]
const KINDS: [(&str, &str, &str); 19] = [
    ("ring_full", "samples, waits or wakers were dropped, because the recorder fell behind", FELL_BEHIND),
    ("stack_copies", "copies of stacks were dropped, so those stacks may be cut", FELL_BEHIND),
    ("throttled", "times, the kernel paused the sampling", "Record with a lower -F."),
    ("side_band", "records of mappings, forks or switches were dropped, so brief processes may have cut stacks", FELL_BEHIND),
    ("hook_skipped", "events are missing, because the kernel did not run one of dawdle's hooks", NO_REMEDY),
    ("threads", "threads were not recorded, because the kernel had no room for them", "Free some memory."),
    ("files", "files were closed for lack of descriptors, and were gone when they were needed again", "Raise `ulimit -Hn`."),
    ("privileged_programs", "programs could not be followed, because they gained privileges", "Record with sudo."),
    ("labels", "events lost their labels, because there were too many different sets", "Keep ids out of labels."),
    ("cpu_online", "times, a CPU came online and was not recorded at once", NO_REMEDY),
    ("records", "records were lost by perf", "Give perf a lower rate, or a larger -m."),
    ("samples", "samples were lost by perf", "Give perf a lower rate, or a larger -m."),
    ("wait_ends", "waits have no end in perf's file", "Give perf --switch-events."),
    ("socket_transfers", "reads and writes on sockets were dropped, with the requests that were open on them", "Record a smaller target."),
    ("probe_hits", "hits of probes were dropped, with the requests that were open then", "Lower --probe-budget."),
    ("journal_full", "calls to the library were dropped, because a thread's journal was full", "Make fewer calls for each request."),
    ("journal_corrupt", "journals were written over by their programs, and given up", "Look for a stray write in the program."),
    ("journal_taken", "journals were being read by another recorder", "Stop the other recorder."),
    ("journal_threads", "threads found no room in their process's journal", "Use fewer than 4,096 threads at once."),
];

#[derive(Debug, Serialize)]
pub struct Loss {
    pub cause: String,
    pub sentence: String,
    pub remedy: &'static str,
}

/// The largest first.
pub fn of(stats: &Stats) -> Vec<Loss> {
    let mut lost = Vec::from_iter(stats.lost.iter().filter(|(_, lost)| **lost > 0));
    lost.sort_by_key(|(_, lost)| std::cmp::Reverse(**lost));
    let describe = |(cause, &lost): (&String, &u64)| {
        let unknown = ("", "records were lost, for a reason that this version does not know", "Use a newer dawdle.");
        let (_, what, remedy) = KINDS.into_iter().find(|kind| kind.0 == cause).unwrap_or(unknown);
        let share = percent(lost, stats.events().saturating_add(lost));
        Loss {
            cause: cause.clone(),
            sentence: format!("{} {what}. That is as many as {share} of the events.", count(lost)),
            remedy,
        }
    };
    lost.into_iter().map(describe).collect()
}
