//! Why calls may be missing from a recording. How many there were cannot be known, so each cause is counted and told.

use std::{collections::BTreeMap, fmt, path::PathBuf};

use dawdle_profile::{Counters, counter};
use rustc_hash::FxHashSet;

/// The rest are only counted.
const MAX_TOLD: usize = 20;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Miss {
    ProbedLate(PathBuf),
    Rewritten(PathBuf),
    Traced { pid: u32, tracer: u32 },
    Erased { pid: u32 },
}

#[derive(Default)]
pub struct Misses {
    counts: BTreeMap<&'static str, u64>,
    told: FxHashSet<Miss>,
}

impl Misses {
    /// What to tell the user, unless that has been told.
    pub fn add(&mut self, miss: Miss) -> Option<String> {
        let word = match miss {
            Miss::ProbedLate(_) => Some("probed_late"),
            Miss::Rewritten(_) => Some("file_rewritten"),
            Miss::Erased { .. } => Some("erased_by_debugger"),
            Miss::Traced { .. } => None,
        };
        word.into_iter().for_each(|word| *self.counts.entry(word).or_default() += 1);
        (self.told.len() < MAX_TOLD && self.told.insert(miss.clone())).then(|| miss.to_string())
    }

    pub fn count(&self, counters: &mut Counters) {
        self.counts.iter().for_each(|(word, &count)| counters.set(format!("{}{word}", counter::REQUEST_FAULTS), count));
    }
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Miss::ProbedLate(path) => {
                write!(f, "{} was probed after it had been loaded, so its first calls may be missing", path.display())
            }
            Miss::Rewritten(path) => write!(
                f,
                "{} was opened for writing, so its probes were taken out until it had been written. Calls that were \
                 made before they were back are missing",
                path.display()
            ),
            Miss::Traced { pid, tracer } => write!(
                f,
                "process {pid} was already being traced by a debugger or the like (process {tracer}). It serves no \
                 requests while that keeps it stopped"
            ),
            Miss::Erased { pid } => write!(
                f,
                "a debugger erased a probe in process {pid} by removing a breakpoint from the same instruction. The \
                 probe was put back, and calls in between are missing"
            ),
        }
    }
}
