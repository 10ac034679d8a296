//! Which processes get the probes.

use std::{fs, io};

use dawdle_perf::{Probed, Uprobes};
use rustc_hash::FxHashSet;

/// At each hit the kernel searches a list of the threads, and for each process that is added it visits all others.
const MAX_PROCESSES: usize = 64;
const MAX_THREADS: usize = 2000;

#[derive(Clone, Copy)]
pub enum Reach {
    /// The targets and their descendants, with those of the thread that launches a command.
    Families { launcher: Option<u32> },
    /// Whoever maps the file.
    Everyone,
}

fn numbers(text: &str) -> impl Iterator<Item = u32> {
    text.split_whitespace().filter_map(|word| word.parse().ok())
}

fn children(tid: u32) -> Vec<u32> {
    numbers(&fs::read_to_string(format!("/proc/{tid}/task/{tid}/children")).unwrap_or_default()).collect()
}

/// Shows `visit` each thread before it looks for what that has started, and ends early if it says so.
/// Returns the processes.
pub fn families(roots: &[u32], mut visit: impl FnMut(u32, usize) -> bool) -> Option<Vec<u32>> {
    let (mut processes, mut seen, mut done) = (Vec::new(), FxHashSet::default(), 0);
    let mut known = FxHashSet::from_iter([std::process::id()]);
    processes.extend(roots.iter().filter(|&&pid| known.insert(pid)));
    while let Some(&pid) = processes.get(done) {
        let fresh = Vec::from_iter(dawdle_procfs::ids_in(&format!("/proc/{pid}/task")).filter(|&tid| seen.insert(tid)));
        done += usize::from(fresh.is_empty());
        for tid in fresh {
            visit(tid, processes.len()).then_some(())?;
            processes.extend(children(tid).into_iter().filter(|&child| known.insert(child)));
        }
    }
    Some(processes)
}

/// The processes in a cgroup and below it.
pub fn members(cgroup: &std::path::Path) -> Vec<u32> {
    let mut pids = Vec::from_iter(numbers(&fs::read_to_string(cgroup.join("cgroup.procs")).unwrap_or_default()));
    let below = fs::read_dir(cgroup).into_iter().flatten().flatten().filter(|entry| entry.path().is_dir());
    pids.extend(below.flat_map(|entry| members(&entry.path())));
    pids
}

impl Reach {
    /// The probes stay for as long as the events are open. True if they had to go into everyone.
    pub fn open(self, id: u64, targets: &[u32]) -> io::Result<(Vec<Uprobes>, bool)> {
        let mut events = Vec::new();
        if let Reach::Families { launcher } = self {
            // Each thread takes a descriptor, and the recorder needs some to go on.
            let max_threads = MAX_THREADS.min(dawdle_elf::spare_descriptors() / 2);
            let mut add = |tid, processes| match Uprobes::open(id, Probed::Family(tid)) {
                Ok(event) => {
                    events.push(event);
                    processes <= MAX_PROCESSES && events.len() <= max_threads
                }
                Err(error) => error.raw_os_error() == Some(libc::ESRCH),
            };
            let is_launcher_covered = launcher.is_none_or(|tid| add(tid, 0));
            let roots = [targets, &launcher.map(children).unwrap_or_default()].concat();
            if is_launcher_covered && families(&roots, add).is_some() {
                return Ok((events, false));
            }
        }
        Ok((vec![Uprobes::open(id, Probed::Everyone)?], true))
    }
}
