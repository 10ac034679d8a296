//! A whole profile in memory.

use std::{borrow::Cow, cmp::Reverse, collections::BTreeMap, ops::Range};

use crate::{
    counter::Counters,
    file::damage::Damage,
    model::{
        code::{Frame, Module},
        event::{Event, Thread},
        ids::{FrameId, ModuleId, StackId, StringId, ThreadId},
        info::Info,
        latencies::Latencies,
        milestone::Milestone,
    },
    packed::{events::Events, requests::Requests},
};

/// A profile in memory. Every id in it is valid.
#[derive(Debug)]
pub struct Profile {
    pub info: Info,
    /// When the recording ended, or was last known to be going.
    pub end_ns: u64,
    pub events: Events,
    /// The event that the weights of `events` count, after [`Profile::weigh_by`]. Until then they are nanoseconds.
    pub unit: Option<String>,
    /// Cycles first, and then by their numbers of samples.
    pub counted: Vec<Counted>,
    /// What the recording could not see, and what would show it.
    pub notes: Vec<String>,
    pub requests: Requests,
    /// Of every request that was done, by name.
    pub latencies: BTreeMap<StringId, Latencies>,
    /// Only where the target was launched, and in no order.
    pub milestones: Vec<Milestone>,
    pub counters: Counters,
    pub damage: Vec<Damage>,
    /// The times whose events were in damaged parts of the file.
    pub gaps: Vec<Range<u64>>,
    pub file_len: usize,
    pub(crate) strings: Vec<String>,
    /// By the name of a group of requests that belongs to one program.
    pub(crate) programs: BTreeMap<StringId, StringId>,
    pub(crate) modules: Vec<Module>,
    pub(crate) frames: Vec<Frame>,
    /// Each stack's callers and innermost frame.
    pub(crate) stacks: Vec<(StackId, FrameId)>,
    pub(crate) threads: Vec<Thread>,
    /// The length of the file up to the end of its last intact chunk.
    pub(crate) intact_len: usize,
}

impl Profile {
    /// With the built-in entry of each table.
    pub(crate) fn empty() -> Profile {
        Profile {
            info: Info::default(),
            end_ns: 0,
            events: Events::default(),
            unit: None,
            counted: Vec::new(),
            notes: Vec::new(),
            requests: Requests::default(),
            latencies: BTreeMap::new(),
            milestones: Vec::new(),
            programs: BTreeMap::new(),
            counters: Counters::default(),
            damage: Vec::new(),
            gaps: Vec::new(),
            file_len: 0,
            strings: vec![String::new()],
            modules: vec![Module::lost()],
            frames: vec![Frame::default()],
            stacks: vec![Default::default()],
            threads: vec![Thread::default()],
            intact_len: 0,
        }
    }

    pub fn duration_ns(&self) -> u64 {
        self.end_ns.saturating_sub(self.info.start_ns)
    }

    #[inline]
    pub fn string(&self, id: StringId) -> &str {
        &self.strings[id.index()]
    }

    pub fn strings(&self) -> impl Iterator<Item = (StringId, &str)> {
        (0..).map(StringId).zip(self.strings.iter().map(String::as_str))
    }

    /// Whose group of requests that name stands for, if only one program's.
    pub fn program_of(&self, name: StringId) -> Option<&str> {
        self.programs.get(&name).map(|&program| self.string(program))
    }

    /// A group's name, with its program where another program has a group of that name.
    pub fn group_title(&self, name: StringId) -> Cow<'_, str> {
        let Some(own) = self.programs.get(&name) else { return self.string(name).into() };
        let is_twin =
            |(&other, program): (&StringId, &StringId)| program != own && self.string(other) == self.string(name);
        if self.programs.iter().any(is_twin) {
            format!("{} on {}", self.string(name), self.string(*own)).into()
        } else {
            self.string(name).into()
        }
    }

    pub fn labels(&self, event: &Event) -> impl Iterator<Item = (&str, &str)> + use<'_> {
        self.label_set(event.labels)
    }

    /// The label `service`.
    pub fn service(&self, event: &Event) -> Option<&str> {
        self.labels(event).find(|&(key, _)| key == "service").map(|(_, value)| value)
    }

    pub fn label_set(&self, labels: StringId) -> impl Iterator<Item = (&str, &str)> {
        let mut words = self.string(labels).split_terminator('\0');
        std::iter::from_fn(move || words.next().zip(words.next()))
    }

    pub fn module(&self, id: ModuleId) -> &Module {
        &self.modules[id.index()]
    }

    pub fn modules(&self) -> impl Iterator<Item = (ModuleId, &Module)> {
        (0..).map(ModuleId).zip(&self.modules)
    }

    #[inline]
    pub fn frame(&self, id: FrameId) -> &Frame {
        &self.frames[id.index()]
    }

    pub fn frames(&self) -> impl Iterator<Item = (FrameId, &Frame)> {
        (0..).map(FrameId).zip(&self.frames)
    }

    #[inline]
    pub fn thread(&self, id: ThreadId) -> &Thread {
        &self.threads[id.index()]
    }

    pub fn threads(&self) -> impl Iterator<Item = (ThreadId, &Thread)> {
        (0..).map(ThreadId).zip(&self.threads)
    }

    /// One more than the highest [`StackId::index`].
    pub fn stack_count(&self) -> usize {
        self.stacks.len()
    }

    /// Every stack but the empty one, with its callers, which come before it, and its innermost frame.
    pub fn stacks(&self) -> impl DoubleEndedIterator<Item = (StackId, StackId, FrameId)> {
        self.stacks.iter().enumerate().skip(1).map(|(id, &(callers, frame))| (StackId(id as u32), callers, frame))
    }

    /// The frames of a stack, innermost first.
    pub fn stack(&self, mut id: StackId) -> impl Iterator<Item = FrameId> {
        std::iter::from_fn(move || {
            let (callers, frame) = self.stacks[Some(id.index()).filter(|&index| index != 0)?];
            id = callers;
            Some(frame)
        })
    }
}

/// Counts cannot be added to time, nor to another event's, so each event's samples are kept apart.
#[derive(Debug)]
pub struct Counted {
    pub event: String,
    /// The `weight_ns` of each is its period: how many of the event it stands for.
    pub samples: Events,
}

impl Counted {
    /// Cycles are the nearest thing to time.
    pub(crate) fn rank(&self) -> impl Ord + use<> {
        (!self.event.contains("cycles"), Reverse(self.samples.len()), self.event.clone())
    }
}

impl Profile {
    /// Makes the samples of a counted event the profile's `events`, and drops those. False if it has no such event.
    pub fn weigh_by(&mut self, event: &str) -> bool {
        let Some(at) = self.find_counted(event) else { return false };
        let Counted { event, samples } = self.counted.remove(at);
        (self.events, self.unit, self.info.has_waits) = (samples, Some(event), false);
        true
    }

    /// Its place in `counted`. The name may lack perf's modifiers and terms, as `cycles` does those of `cpu/cycles:u/`.
    pub fn find_counted(&self, name: &str) -> Option<usize> {
        let names = || self.counted.iter().map(|counted| counted.event.as_str());
        let is_short_for =
            |event: &str| event.split('/').chain(event.split([':', '/'])).any(|part| part.eq_ignore_ascii_case(name));
        names().position(|event| event == name).or_else(|| names().position(is_short_for))
    }

    /// The samples and waits, and then the samples of each counted event.
    pub fn all_events(&self) -> impl Iterator<Item = (Option<&str>, &Events)> {
        let counted = self.counted.iter().map(|counted| (Some(counted.event.as_str()), &counted.samples));
        [(self.unit.as_deref(), &self.events)].into_iter().chain(counted)
    }
}

#[cfg(test)]
mod tests {
    use crate::model::info::Info;

    #[test]
    fn a_target_with_arguments_in_it_is_split() {
        for (line, target, is_launched) in [
            ("./app --password=x", "./app", true),
            ("sh -c 'x (pid 1)'", "sh", true),
            ("perf record -g app --password=x", "perf", false),
            ("Web Content (pid 7 and 2 more)", "Web Content (pid 7 and 2 more)", false),
            ("cgroup /sys/fs/cgroup/a", "cgroup /sys/fs/cgroup/a", false),
            ("all processes", "all processes", false),
        ] {
            let mut info = Info { target: line.into(), ..Info::default() };
            info.split_arguments_off();
            assert_eq!((&*info.target, info.is_launched, &*info.command_line()), (target, is_launched, line));
        }
    }
}
