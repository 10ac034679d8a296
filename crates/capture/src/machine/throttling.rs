//! Whether the targets' cgroups are throttled, for an engine that cannot see that in a wait.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use dawdle_assemble::Assembler;
use dawdle_profile::{Counters, counter};

/// Of this many processes, the cgroups are looked up each time.
const MOST_PROCESSES: usize = 64;

/// By a cgroup's folder: its total of throttled time when it was first seen, and last.
#[derive(Default)]
pub(crate) struct Throttling(BTreeMap<PathBuf, (u64, u64)>);

/// The folder of the cgroup that controls the process's CPU time, in either version.
fn folder_of(pid: u32) -> Option<PathBuf> {
    let listed = fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
    let lines = || listed.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    match lines().find(|(controllers, _)| controllers.split(',').any(|controller| controller == "cpu")) {
        Some((_, path)) => Some(format!("/sys/fs/cgroup/cpu{path}").into()),
        None => lines()
            .find(|(controllers, _)| controllers.is_empty())
            .map(|(_, path)| format!("/sys/fs/cgroup{path}").into()),
    }
}

fn throttled_ns(folder: &Path) -> Option<u64> {
    fs::read_to_string(folder.join("cpu.stat")).ok()?.lines().find_map(|line| match line.split_once(' ')? {
        ("throttled_time", ns) => ns.parse().ok(),
        ("throttled_usec", us) => us.parse::<u64>().ok()?.checked_mul(1000),
        _ => None,
    })
}

impl Throttling {
    pub fn look(&mut self, assembler: &mut Assembler) {
        self.0.retain(|folder, (first, last)| throttled_ns(folder).map(|ns| *last = ns).is_some() || last > first);
        for folder in assembler.processes().target_pids().into_iter().take(MOST_PROCESSES).filter_map(folder_of) {
            let new = folder.ancestors().filter(|folder| !self.0.contains_key(*folder));
            let new = Vec::from_iter(new.filter_map(|folder| Some((folder.to_owned(), throttled_ns(folder)?))));
            self.0.extend(new.into_iter().map(|(folder, ns)| (folder, (ns, ns))));
        }
    }

    pub fn finish(&mut self, assembler: &mut Assembler) {
        self.look(assembler);
        for (folder, _) in self.0.iter().filter(|(_, (first, last))| last > first) {
            let note = format!(
                "the cgroup {} was throttled by its CPU quota. Only the bpf engine can tell which waits for a CPU that was, so \
                 no thread is named as their cause",
                folder.display()
            );
            assembler.writer().note(&note, false);
        }
    }

    pub fn count(&self, counters: &mut Counters) {
        counters.set(counter::THROTTLED_NS, self.0.values().map(|(first, last)| last.saturating_sub(*first)).sum());
    }
}
