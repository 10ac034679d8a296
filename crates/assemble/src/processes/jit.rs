//! One process's names for generated code. They are read as its samples arrive, because its addresses are reused.

use std::{
    os::unix::fs::MetadataExt,
    path::Path,
    rc::Rc,
    time::{Duration, SystemTime},
};

use dawdle_elf::{CachedFile, JitSymbols, Root};
use dawdle_events::Mapping;
use dawdle_profile::FrameId;
use rustc_hash::FxHashMap;

use super::{
    modules::{FileAccess, is_anonymous, open_cached},
    recorded::RecordedFiles,
};

const LOOK_INTERVAL_NS: u64 = 20_000_000;
const MAX_RECORDED_BATCHES: usize = 1024;
/// Files that cannot be caught up with are left alone for this many times as long as they took.
const REST_FACTOR: u64 = 10;
/// File times are coarse.
const CLOCK_SLACK: Duration = Duration::from_secs(1);

/// What tells a process's perf map from someone else's, or from that of an earlier holder of its pid.
struct Owner {
    /// In its own PID namespace.
    pid: u32,
    uid: u32,
    started: SystemTime,
}

#[derive(Default)]
pub(crate) struct JitNames {
    owner: Option<Owner>,
    perf_map: Option<JitSymbols>,
    jitdump: Option<JitSymbols>,
    /// The parent's perf map as it was at the fork.
    inherited: Option<JitSymbols>,
    /// Everything that was in the perf map at this time has been read.
    read_at: u64,
    looked_at: u64,
    resting_until: u64,
    refusal: Option<String>,
    /// The process is in an imported recording, so its files are whole and nobody can be asked about them.
    is_recorded: bool,
    /// Frames that had no name when they were sampled. Some runtimes write their names late, or at exit.
    pub unnamed: FxHashMap<u64, FrameId>,
}

impl Owner {
    fn of(pid: u32) -> Option<Owner> {
        let field =
            |key, nth_back| dawdle_procfs::status(pid, key)?.split_whitespace().nth_back(nth_back)?.parse().ok();
        Some(Owner { pid: field("NSpid", 0)?, uid: field("Uid", 0)?, started: dawdle_procfs::started(pid)? })
    }
}

fn is_jitdump(mapping: &Mapping) -> bool {
    let name = mapping.path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    name.starts_with("jit-") && name.ends_with(".dump")
}

impl JitNames {
    pub fn has_unnamed(&self) -> bool {
        !self.unnamed.is_empty()
    }

    pub fn has_source(&self) -> bool {
        self.perf_map.is_some() || self.jitdump.is_some()
    }

    pub fn problem(&self) -> Option<&str> {
        self.refusal.as_deref().or_else(|| self.jitdump.iter().chain(&self.perf_map).find_map(JitSymbols::problem))
    }

    /// Notes, while the process is there to ask, what a new mapping says about generated code.
    pub fn notice(&mut self, mapping: &Mapping, pid: u32, file_access: &FileAccess<'_>) {
        let name = mapping.path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        if is_jitdump(mapping) {
            let clock_offset =
                dawdle_procfs::monotonic_offset(std::process::id()) - dawdle_procfs::monotonic_offset(pid);
            self.jitdump = open_cached(mapping, file_access).ok().map(|file| JitSymbols::jitdump(file, clock_offset));
        } else if is_anonymous(mapping) && self.owner.is_none() && !name.starts_with("[v") {
            self.owner = Owner::of(pid);
        }
    }

    /// The same for a process in an imported recording.
    pub fn notice_recorded(&mut self, mapping: &Mapping, pid: u32, files: &dyn RecordedFiles) {
        self.is_recorded = true;
        if is_jitdump(mapping) {
            self.jitdump = files.open_jitdump(mapping);
        } else if is_anonymous(mapping) && self.perf_map.is_none() {
            (self.perf_map, self.read_at) = (files.perf_map(pid).map(JitSymbols::perf_map), 0);
        }
    }

    /// What a child that is forked now starts with.
    pub fn for_child(&mut self, pid: u32, root: &Root) -> JitNames {
        let file = match self.is_recorded {
            true => self.perf_map.as_ref().map(JitSymbols::file),
            false => self.owner.is_some().then(|| self.open_perf_map(pid, root)).flatten(),
        };
        JitNames {
            inherited: file.map(JitSymbols::perf_map_so_far),
            is_recorded: self.is_recorded,
            ..JitNames::default()
        }
    }

    /// [`JitNames::catch_up`] for a sample. A file without end must not cost each of them a batch.
    pub fn keep_up(&mut self, time: u64, batches: usize, pid: u32, root: &Root) -> bool {
        let began = dawdle_perf::now();
        if began < self.resting_until {
            return false;
        }
        let is_current = self.catch_up(time, batches, pid, root);
        if !is_current {
            self.resting_until = began + (1 + REST_FACTOR) * (dawdle_perf::now() - began);
        }
        is_current
    }

    /// Reads what had been written by `time`, up to a limit. False if there is more, which may overrule what is known.
    pub fn catch_up(&mut self, time: u64, batches: usize, pid: u32, root: &Root) -> bool {
        // No capture is held up by reading all of a recorded process's files.
        let batches = if self.is_recorded { MAX_RECORDED_BATCHES } else { batches };
        if !self.is_recorded && time >= self.looked_at.saturating_add(LOOK_INTERVAL_NS) {
            self.looked_at = dawdle_perf::now();
            if self.perf_map.as_ref().is_none_or(JitSymbols::is_unlinked)
                && let Some(file) = self.open_perf_map(pid, root)
            {
                (self.perf_map, self.read_at) = (Some(JitSymbols::perf_map(file)), 0);
            }
        }
        let read_all = |symbols: &mut JitSymbols| (0..=batches).any(|_| !symbols.read_on(time));
        if time > self.read_at || self.read_at == 0 {
            let now = if self.is_recorded { u64::MAX } else { dawdle_perf::now() };
            if !self.perf_map.iter_mut().chain(&mut self.inherited).all(read_all) {
                return false;
            }
            self.read_at = now;
        }
        self.jitdump.as_mut().is_none_or(read_all)
    }

    pub fn name(&self, address: u64) -> Option<Rc<str>> {
        self.jitdump.iter().chain(&self.perf_map).chain(&self.inherited).find_map(|symbols| symbols.name(address))
    }

    fn open_perf_map(&mut self, pid: u32, root: &Root) -> Option<CachedFile> {
        if self.owner.is_none() {
            self.owner = Owner::of(pid);
        }
        let owner = self.owner.as_ref()?;
        let path = format!("/tmp/perf-{}.map", owner.pid);
        let with_status = |file: CachedFile| Ok((file.get().map_err(std::io::Error::other)?.metadata()?, file));
        let (status, file) = match root.open_cached(Path::new(&path)).and_then(with_status) {
            Ok(found) => found,
            Err(error) => {
                self.refusal =
                    (error.kind() != std::io::ErrorKind::NotFound).then(|| format!("{path} was not read: {error}"));
                return None;
            }
        };
        self.refusal = if status.uid() != owner.uid && status.uid() != 0 {
            Some(format!("{path} was not read: it belongs to another user"))
        } else if status.modified().is_ok_and(|written| written + CLOCK_SLACK < owner.started) {
            Some(format!("{path} was not read: it is older than the process"))
        } else {
            None
        };
        self.refusal.is_none().then_some(file)
    }
}
