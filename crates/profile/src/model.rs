//! What a profile holds.

use std::collections::BTreeMap;

use crate::{
    Activity, Counters, Damage, End, Events, Latencies, Level, ModuleKind, Requests, State, WakerKind, counted::Counted,
};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(crate) u32);

        impl $name {
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// The default is the empty string.
    StringId,
    ModuleId,
    FrameId,
    /// A frame and its callers. The default is the empty stack.
    StackId,
    ThreadId,
}

impl StackId {
    pub const EMPTY: StackId = StackId(0);
}

/// How the recording was made.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Info {
    pub engine: String,
    /// What was recorded, for people: a program, process ids, a cgroup.
    pub target: String,
    /// What followed that on its command line. They may hold passwords, so they are never exported.
    pub arguments: String,
    /// It was started for the recording.
    pub is_launched: bool,
    pub host: String,
    pub kernel: String,
    /// Nanoseconds since 1970 at `start_ns`.
    pub started_unix_ns: u64,
    /// On `CLOCK_MONOTONIC`, like every other time.
    pub start_ns: u64,
    pub period_ns: u64,
    pub has_waits: bool,
}

impl Info {
    /// For the terminal.
    pub fn command_line(&self) -> String {
        format!("{} {}", self.target, self.arguments).trim_end().into()
    }

    /// For an info record that has no field for the arguments, and has them in its target.
    pub(crate) fn split_arguments_off(&mut self) {
        // A process's name has up to 15 bytes, and a command's words have no brackets outside quotes.
        let is_process = |(name, _): (&str, &str)| name.len() < 16 && !name.contains('\'');
        let line = std::mem::take(&mut self.target);
        let is_whole = line.split_once(" (pid ").is_some_and(is_process)
            || line == "all processes"
            || line.starts_with("cgroup /");
        let (target, arguments) = line.split_once(' ').filter(|_| !is_whole).unwrap_or((&line, ""));
        self.is_launched = !is_whole && !line.starts_with("perf record") && !["", "cgroup"].contains(&target);
        (self.target, self.arguments) = (target.into(), arguments.into());
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    pub kind: ModuleKind,
    pub path: String,
    pub build_id: Vec<u8>,
    pub notes: ModuleNotes,
}

/// What became known about a module after it was first seen.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ModuleNotes {
    /// Why it could not be read, or not wholly.
    pub problem: Option<String>,
    /// The package that would name its functions.
    pub debug_package: Option<String>,
    /// Its frames were named with inlined functions and lines.
    pub has_debug_info: bool,
}

impl Module {
    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    pub module: ModuleId,
    /// Within the instruction that was running or calling.
    pub address: u64,
    /// By the function's unwind entry.
    pub function_start: Option<u64>,
    /// The function and those inlined into it here, outermost first; none if it has no name.
    pub names: Vec<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name {
    pub function: StringId,
    pub file: StringId,
    /// 0 where unknown.
    pub line: u32,
}

/// A thread under one name: a thread that is renamed or calls `execve` appears again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
    pub process: StringId,
    pub name: StringId,
}

impl Thread {
    /// Its pid and tid. A thread outside the recorder's PID namespace has a name and no ids.
    pub fn visible_ids(&self) -> (Option<u32>, Option<u32>) {
        let known = |id| Some(id).filter(|&id| id != 0);
        (known(self.pid), known(self.tid))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UserStack {
    pub frames: StackId,
    pub end: End,
    /// Some caller was found by frame pointer or by reading machine code, and not from a table.
    pub inferred: bool,
}

impl UserStack {
    #[inline]
    pub fn empty(end: End) -> UserStack {
        UserStack { frames: StackId::default(), end, inferred: false }
    }

    /// The thread never runs in user mode, so all its frames are in its kernel stack.
    #[inline]
    pub fn is_of_kernel_thread(self) -> bool {
        self == UserStack::empty(End::Root)
    }
}

/// A sample or a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub thread: ThreadId,
    /// For a wait, when the thread left the CPU.
    pub time_ns: u64,
    /// The time that this event stands for.
    pub weight_ns: u64,
    pub stack: UserStack,
    pub kernel_stack: StackId,
    /// For a wait, the one that the thread went on to run on.
    pub cpu: Option<u32>,
    pub activity: Activity,
    /// Keys and values in turn, each ended by a NUL: see [`Profile::labels`].
    pub labels: StringId,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Cpu(Level),
    Wait(Wait),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait {
    pub state: State,
    pub duration_ns: u64,
    /// The last part of the duration, in which the thread was runnable.
    pub queued_ns: Option<u64>,
    /// It had not ended when the recording did.
    pub open: bool,
    pub waker: Option<Waker>,
    /// Who took the CPU from a preempted thread, or had it while a woken one was queued.
    pub queued_behind: Option<ThreadId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Waker {
    pub kind: WakerKind,
    pub thread: Option<ThreadId>,
    /// Only for a thread that was being recorded.
    pub stack: Option<UserStack>,
    pub kernel_stack: StackId,
    pub activity: Activity,
}

impl Event {
    #[inline]
    pub fn wait(&self) -> Option<&Wait> {
        match &self.kind {
            Kind::Cpu(_) => None,
            Kind::Wait(wait) => Some(wait),
        }
    }
}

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
    pub counters: Counters,
    pub damage: Vec<Damage>,
    pub file_len: usize,
    pub(crate) strings: Vec<String>,
    pub(crate) modules: Vec<Module>,
    pub(crate) frames: Vec<Frame>,
    /// Each stack's callers and innermost frame.
    pub(crate) stacks: Vec<(StackId, FrameId)>,
    pub(crate) threads: Vec<Thread>,
    /// The length of the file up to the end of its last intact chunk.
    pub(crate) intact_len: usize,
}

impl Profile {
    pub fn duration_ns(&self) -> u64 {
        self.end_ns.saturating_sub(self.info.start_ns)
    }

    /// It is a sum of agents' profiles. Weights, stacks, names and latencies hold; times, ids and requests are made up.
    pub fn is_summed(&self) -> bool {
        self.counters.get(crate::counter::SUMMED_AGENTS) > 0
    }

    #[inline]
    pub fn string(&self, id: StringId) -> &str {
        &self.strings[id.index()]
    }

    pub fn strings(&self) -> impl Iterator<Item = (StringId, &str)> {
        (0..).map(StringId).zip(self.strings.iter().map(String::as_str))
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

#[cfg(test)]
mod tests {
    use super::Info;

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
