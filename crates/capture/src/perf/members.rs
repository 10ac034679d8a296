//! Which threads a target has now, by `/proc` and the cgroup file system.

use std::{fs, path::Path};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::settings::Target;

/// Each with its process.
pub fn threads_of(target: &Target) -> Vec<(u32, u32)> {
    let threads = |pid: u32| dawdle_procfs::ids_in(&format!("/proc/{pid}/task")).map(move |tid| (pid, tid));
    match target {
        Target::Children => Vec::new(),
        Target::Processes(roots) => descendants(roots).into_iter().flat_map(threads).collect(),
        Target::Everything => dawdle_procfs::ids_in("/proc").flat_map(threads).collect(),
        Target::Cgroup(path) => {
            let with_process = |tid| Some((dawdle_procfs::status(tid, "Tgid")?.parse().ok()?, tid));
            threads_of_cgroup(path).into_iter().filter_map(with_process).collect()
        }
    }
}

pub fn threads_of_cgroup(path: &Path) -> FxHashSet<u32> {
    let (mut threads, mut folders) = (FxHashSet::default(), vec![path.to_owned()]);
    while let Some(folder) = folders.pop() {
        let listed = fs::read_to_string(folder.join("cgroup.threads")).unwrap_or_default();
        threads.extend(listed.lines().filter_map(|line| line.parse::<u32>().ok()).filter(|&tid| tid != 0));
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        folders.extend(
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
        );
    }
    threads
}

/// The roots come first. dawdle is left out, though its shell be one of them.
fn descendants(roots: &[u32]) -> Vec<u32> {
    let mut children = FxHashMap::<u32, Vec<u32>>::default();
    for pid in dawdle_procfs::ids_in("/proc").filter(|pid| !roots.contains(pid) && *pid != std::process::id()) {
        children.entry(dawdle_procfs::stat(pid, pid).map_or(0, |stat| stat.parent)).or_default().push(pid);
    }
    let (mut family, mut visited) = (roots.to_vec(), 0);
    while let Some(&pid) = family.get(visited) {
        family.extend(children.remove(&pid).unwrap_or_default());
        visited += 1;
    }
    family
}
