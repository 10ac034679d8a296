//! How far a profile can be trusted, and what it cost.

use std::{cmp::Reverse, collections::BTreeMap};

use dawdle_profile::{End, Event, ModuleId, ModuleKind, Profile, counter};
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Stats {
    pub samples: u64,
    pub waits: u64,
    pub lost: BTreeMap<String, u64>,
    pub unwinds: u64,
    pub unwinds_finished_in_recorder: u64,
    /// By `end` word.
    pub stacks: BTreeMap<&'static str, u64>,
    /// Stacks with a caller that was found by frame pointer or by reading machine code.
    pub inferred_stacks: u64,
    pub frames: BTreeMap<String, u64>,
    pub named_share: f64,
    pub deferred: Deferred,
    pub overhead: Overhead,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probes: Option<Probes>,
    /// What `--max-overhead` did.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub governor: BTreeMap<String, u64>,
    /// The most frames first.
    pub unnamed: Vec<Unnamed>,
    pub problems: Vec<Problem>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub walker_check: BTreeMap<String, u64>,
    /// A `perf.data`'s, by type.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub records: BTreeMap<String, u64>,
    /// The samples of each event that is no clock.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub counted: BTreeMap<String, u64>,
    /// What the recording could not see.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Deferred {
    pub stitched: u64,
    pub orphaned: u64,
}

#[derive(Debug, Serialize)]
pub struct Overhead {
    pub kernel_ns: u64,
    /// The part of `kernel_ns` that was spent in the clock's interrupt.
    pub interrupt_ns: u64,
    pub recorder_ns: u64,
    /// The part of `recorder_ns` that came before and after the recording.
    pub setup_ns: u64,
    pub recorder_peak_bytes: u64,
    pub kernel_bytes: u64,
    pub record_bytes: u64,
}

#[derive(Debug, Serialize)]
pub struct Probes {
    pub hits: u64,
    /// Their traps at the rate measured on that machine, and the BPF program's time. It is part of `kernel_ns`.
    pub cost_ns: u64,
    /// The time in which requests that began were not counted.
    pub skipped_ns: u64,
    /// Processes that were not recorded had the probes too.
    pub machine_wide: bool,
}

impl Probes {
    pub fn of(profile: &Profile) -> Option<Probes> {
        let get = |word| profile.counters.get(&format!("{}{word}", counter::PROBES));
        let [hits, cost_ns, skipped_ns, machine_wide] = ["hits", "cost_ns", "skipped_ns", "machine_wide"].map(get);
        profile.counters.group(counter::PROBES).next()?;
        Some(Probes { hits, cost_ns, skipped_ns, machine_wide: machine_wide > 0 })
    }
}

/// A module that has frames without a name, and what would name them.
#[derive(Debug, Serialize)]
pub struct Unnamed {
    pub path: String,
    pub kind: &'static str,
    pub build_id: Option<String>,
    pub debug_package: Option<String>,
    /// Its debug file was found, and has no name for these frames either.
    pub has_debug_info: bool,
    /// Of all user frames.
    pub share: f64,
}

#[derive(Debug, Serialize)]
pub struct Problem {
    pub path: String,
    pub problem: String,
}

impl Overhead {
    /// The recorder's time during the recording.
    pub fn recording_ns(&self) -> u64 {
        self.recorder_ns.saturating_sub(self.setup_ns)
    }
}

impl Stats {
    pub fn events(&self) -> u64 {
        self.samples + self.waits
    }

    /// The events that no attempt was made to walk a stack for.
    pub fn stackless(&self) -> u64 {
        self.stacks.get(End::NotSampled.word()).copied().unwrap_or(0)
    }

    pub fn whole(&self) -> u64 {
        self.stacks.get(End::Root.word()).copied().unwrap_or(0)
    }
}

pub fn stats(profile: &Profile) -> Stats {
    let (mut ends, mut uses, mut inferred_stacks) = ([0; 256], vec![0; profile.stack_count()], 0);
    for (_, events) in profile.all_events() {
        for Event { stack, .. } in events.unordered() {
            ends[stack.end as usize] += 1;
            uses[stack.frames.index()] += 1;
            inferred_stacks += u64::from(stack.inferred);
        }
    }
    let stacks = End::ALL.iter().map(|&end| (end.word(), ends[end as usize])).filter(|&(_, count)| count > 0).collect();
    let (mut all_frames, mut nameless) = (0, BTreeMap::<ModuleId, u64>::new());
    for (stack, callers, frame) in profile.stacks().rev() {
        let (count, frame) = (uses[stack.index()], profile.frame(frame));
        uses[callers.index()] += count;
        all_frames += count;
        if count > 0 && frame.names.is_empty() {
            *nameless.entry(frame.module).or_default() += count;
        }
    }
    let share = |frames: u64| frames as f64 / all_frames.max(1) as f64;
    let counters = &profile.counters;
    let group = |name| counters.group(name).map(|(name, count)| (name.into(), count)).collect();
    let waits = profile.events.waits().len() as u64;
    let problem = |module: &dawdle_profile::Module| {
        Some(Problem { path: module.path.clone(), problem: module.notes.problem.clone()? })
    };
    Stats {
        samples: profile.all_events().map(|(_, events)| events.len() as u64).sum::<u64>() - waits,
        waits,
        lost: group(counter::LOST),
        unwinds: counters.get(counter::UNWINDS),
        unwinds_finished_in_recorder: counters.get(counter::UNWINDS_FINISHED_IN_RECORDER),
        stacks,
        inferred_stacks,
        frames: group(counter::FRAMES),
        named_share: 1.0 - share(nameless.values().sum()),
        deferred: Deferred {
            stitched: counters.get(counter::STITCHED),
            orphaned: ends[End::Orphaned as usize] + ends[End::StackGone as usize],
        },
        overhead: Overhead {
            kernel_ns: counters.get(counter::KERNEL_NS),
            interrupt_ns: counters.get(counter::INTERRUPT_NS),
            record_bytes: counters.get(counter::RECORD_BYTES),
            recorder_ns: counters.get(counter::RECORDER_NS),
            setup_ns: counters.get(counter::SETUP_NS),
            recorder_peak_bytes: counters.get(counter::RECORDER_PEAK_BYTES),
            kernel_bytes: counters.get(counter::KERNEL_BYTES),
        },
        probes: Probes::of(profile),
        governor: group(counter::GOVERNOR),
        unnamed: unnamed(profile, nameless, share),
        problems: profile.modules().filter_map(|(_, module)| problem(module)).collect(),
        walker_check: group(counter::WALKER_CHECK),
        records: group(counter::RECORDS),
        counted: profile.all_events().filter_map(|(name, events)| Some((name?.into(), events.len() as u64))).collect(),
        notes: profile.notes.clone(),
    }
}

fn unnamed(profile: &Profile, nameless: BTreeMap<ModuleId, u64>, share: impl Fn(u64) -> f64) -> Vec<Unnamed> {
    let mut nameless = Vec::from_iter(nameless);
    nameless.sort_by_key(|&(_, count)| Reverse(count));
    let describe = |(id, count)| {
        let module = profile.module(id);
        let has_build_id = module.kind == ModuleKind::Elf && !module.build_id.is_empty();
        Unnamed {
            path: module.path.clone(),
            kind: module.kind.word(),
            build_id: has_build_id.then(|| dawdle_profile::hex(&module.build_id)),
            debug_package: module.notes.debug_package.clone(),
            has_debug_info: module.notes.has_debug_info,
            share: share(count),
        }
    };
    nameless.into_iter().map(describe).collect()
}
