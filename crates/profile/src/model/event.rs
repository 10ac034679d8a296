//! Samples and waits.

use super::{
    activity::Activity,
    ids::{StackId, StringId, ThreadId},
    words::{End, Level, State, SubjectKind, WakerKind},
};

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
    /// For how much of the end of the time queued that thread is known to have had the CPU, if the engine can tell.
    pub held_ns: Option<u64>,
    pub throttled: Option<Throttled>,
    pub subject: Subject,
}

/// The first part of a wait's time queued, in which its cgroup had used up its quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Throttled {
    pub ns: u64,
    pub quota: Quota,
}

/// A cgroup may run for so long in each period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quota {
    pub cgroup: StringId,
    pub quota_us: u32,
    pub period_us: u32,
}

/// What a thread waited on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Subject {
    pub kind: SubjectKind,
    pub name: StringId,
    /// For a futex: a hash of its process and address, which differs only in the lowest bit between the two halves of
    /// one 8-byte word. Otherwise 0.
    pub key: u32,
}

impl Wait {
    #[inline]
    pub fn throttled_ns(&self) -> u64 {
        self.throttled.map_or(0, |throttled| throttled.ns.min(self.queued_ns.unwrap_or(0)))
    }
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
