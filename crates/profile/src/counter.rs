//! What the recorder counts about itself. Counters have names, so that a release can add some.

use std::collections::BTreeMap;

/// User stack walks, of any kind.
pub const UNWINDS: &str = "unwinds";
/// Walks that the kernel could not finish and the recorder did.
pub const UNWINDS_FINISHED_IN_RECORDER: &str = "unwinds.finished_in_recorder";
/// Events that took their user stack from another record.
pub const STITCHED: &str = "deferred.stitched";
pub const KERNEL_NS: &str = "overhead.kernel_ns";
/// The part of that which was spent in the clock's interrupt.
pub const INTERRUPT_NS: &str = "overhead.interrupt_ns";
pub const RECORDER_NS: &str = "overhead.recorder_ns";
/// The part of the recorder's time that came before and after the recording.
pub const SETUP_NS: &str = "overhead.setup_ns";
pub const RECORDER_PEAK_BYTES: &str = "overhead.recorder_peak_bytes";
/// Kernel memory that the recorder held besides its own.
pub const KERNEL_BYTES: &str = "overhead.kernel_bytes";
/// What the kernel wrote to the rings for the recorder to read.
pub const RECORD_BYTES: &str = "overhead.record_bytes";
/// How many agents' profiles were added up to make this one.
pub const SUMMED_AGENTS: &str = "summed.agents";
/// How many tasks of event loops were followed. Their events have no activity, which their requests' stints tell.
pub const TASKS: &str = "tasks";
/// For how long the targets' cgroups were throttled, where the engine cannot tell which waits that was.
pub const THROTTLED_NS: &str = "throttled_ns";
/// For how long sockets were not read, to stay within a budget.
pub const SOCKETS_SKIPPED_NS: &str = "sockets.skipped_ns";
/// The group of losses, by cause.
pub const LOST: &str = "lost.";
/// The group of calls to the library that made no sense or passed a limit, by kind.
pub const REQUEST_FAULTS: &str = "request_faults.";
/// The group of figures on probes: `hits`, `cost_ns`, `skipped_ns` and `machine_wide`.
pub const PROBES: &str = "probes.";
/// The group of what `--max-overhead` did: `longest_period_ns`, `longest_wait_period_ns` and `skipped_ns`.
pub const GOVERNOR: &str = "governor.";
/// The group of frames found, by source.
pub const FRAMES: &str = "frames.";
/// The group of a `perf.data`'s records, by type.
pub const RECORDS: &str = "records.";
/// The group of walks that were made twice: `compared` and `different`.
pub const WALKER_CHECK: &str = "walker_check.";

/// Those that are a level or a flag, and not a total over time.
fn is_level(name: &str) -> bool {
    [RECORDER_PEAK_BYTES, KERNEL_BYTES].contains(&name)
        || name.strip_prefix(PROBES) == Some("machine_wide")
        || name.strip_prefix(GOVERNOR).is_some_and(|word| word.starts_with("longest"))
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counters(pub(crate) BTreeMap<String, u64>);

impl Counters {
    pub fn set(&mut self, name: impl Into<String>, value: u64) {
        self.0.insert(name.into(), value);
    }

    pub fn get(&self, name: &str) -> u64 {
        self.0.get(name).copied().unwrap_or(0)
    }

    /// Whether the probes were out, or sockets not read, for a part of the time. Then nothing tells how many requests there were.
    pub fn has_unseen_requests(&self) -> bool {
        self.get(&format!("{PROBES}skipped_ns")) > 0 || self.get(SOCKETS_SKIPPED_NS) > 0
    }

    /// What was counted after `earlier`.
    pub fn since(&self, earlier: &Counters) -> Counters {
        let before = |name: &str| if is_level(name) { 0 } else { earlier.get(name) };
        Counters(self.0.iter().map(|(name, value)| (name.clone(), value.saturating_sub(before(name)))).collect())
    }

    /// Those that a reader who has seen `earlier` does not know.
    pub fn changed_from(&self, earlier: &Counters) -> Counters {
        let changed = self.0.iter().filter(|&(name, value)| earlier.0.get(name) != Some(value));
        Counters(changed.map(|(name, &value)| (name.clone(), value)).collect())
    }

    /// Adds those of another stretch of time, of which only `share` is wanted. Its losses may all lie there.
    pub fn add_part(&mut self, other: &Counters, share: f64) {
        for (name, &value) in &other.0 {
            let is_whole = share >= 1.0 || name.starts_with(LOST) || name.starts_with(REQUEST_FAULTS);
            let (total, part) = (self.get(name), if is_whole { value } else { (value as f64 * share) as u64 });
            self.set(name, if is_level(name) { total.max(value) } else { total.saturating_add(part) });
        }
    }

    /// The counters whose names start with `group`, without it.
    pub fn group<'a>(&'a self, group: &'a str) -> impl Iterator<Item = (&'a str, u64)> {
        self.0.iter().filter_map(move |(name, &value)| Some((name.strip_prefix(group)?, value)))
    }
}
