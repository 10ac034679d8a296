//! The forks, execs and exits of a launched command, for its critical path.

use std::{
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use dawdle_events::SideBand;
use dawdle_profile::{Change, Milestone, Writer};
use rustc_hash::FxHashMap;

const MOST_ARGUMENTS: usize = 400;
const MOST_FILES: usize = 2;
const SHOWN_COMPONENTS: usize = 2;
/// What follows these is an output or a setting.
const OPTIONS_WITH_FILES: [&str; 7] = ["-o", "-MF", "-MD", "-MMD", "-MT", "-include", "-plugin"];
const SYSTEM_FOLDERS: [&str; 3] = ["/usr/lib", "/lib", "/lib64"];
/// A process has its arguments a moment after its exec.
const PATIENCE_NS: u64 = 50_000_000;

/// By process, the time of an exec that is not written yet.
#[derive(Default)]
pub(crate) struct Milestones(FxHashMap<u32, u64>);

/// Any other argument could be a secret. `None` if the process has no arguments to show.
fn files_named_by(pid: u32) -> Option<String> {
    let line = dawdle_procfs::of_thread(pid, pid, "cmdline").ok().filter(|line| !line.is_empty())?;
    let words = Vec::from_iter(line.split(|&byte| byte == 0).take(MOST_ARGUMENTS).map(OsStr::from_bytes));
    let (root, folder) = (PathBuf::from(format!("/proc/{pid}/root")), fs::read_link(format!("/proc/{pid}/cwd")).ok()?);
    let inputs = words.windows(2).filter(|pair| !OPTIONS_WITH_FILES.iter().any(|option| pair[0] == *option));
    let paths = inputs.filter(|pair| !pair[1].as_bytes().starts_with(b"-")).map(|pair| folder.join(pair[1]));
    let files = paths.filter(|path| root.join(path.strip_prefix("/").unwrap_or(path)).is_file());
    let shown = |path: PathBuf| {
        // A name such as `src/lib.rs` needs its package's folder.
        let more = usize::from(path.parent().and_then(Path::file_name).is_some_and(|name| name == "src"));
        let skipped = path.components().count().saturating_sub(SHOWN_COMPONENTS + more);
        PathBuf::from_iter(path.components().skip(skipped)).to_string_lossy().into_owned()
    };
    // A linker names the system's files before the project's own.
    let (own, others): (Vec<_>, Vec<_>) =
        files.partition(|path| !SYSTEM_FOLDERS.iter().any(|top| path.starts_with(top)));
    let mut files = if own.is_empty() { others } else { own };
    files.dedup();
    Some(Vec::from_iter(files.into_iter().take(MOST_FILES).map(shown)).join(" "))
}

impl Milestones {
    pub fn note(&mut self, time_ns: u64, pid: u32, change: &SideBand, writer: &mut Writer) {
        let change = match *change {
            SideBand::Mapped(_) => return,
            SideBand::ForkedFrom(parent) => Some(Change::Forked(parent)),
            SideBand::LeaderExited => Some(Change::Exited),
            SideBand::Execed => None,
        };
        if let Some(time_ns) = self.0.remove(&pid) {
            writer.milestone(Milestone { pid, time_ns, change: Change::Execed(Default::default()) });
        }
        match change {
            Some(change) => writer.milestone(Milestone { pid, time_ns, change }),
            None => _ = self.0.insert(pid, time_ns),
        }
    }

    /// Writes the execs whose arguments can be read by now, or never will be.
    pub fn write_execs(&mut self, time: u64, writer: &mut Writer) {
        self.0.retain(|&pid, &mut time_ns| {
            let files = files_named_by(pid).or((time.saturating_sub(time_ns) > PATIENCE_NS).then(String::new));
            let change = files.map(|files| Change::Execed(writer.string(&files)));
            change.map(|change| writer.milestone(Milestone { pid, time_ns, change })).is_none()
        });
    }
}
