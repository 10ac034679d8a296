//! Events as an engine delivers them.

use dawdle_profile::{Activity, Level, State, StringId, SubjectKind, WakerKind};

use crate::stack::RawStack;

/// A thread, with ids as the recorder's PID namespace sees them: 0 where it cannot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Task {
    pub pid: u32,
    pub tid: u32,
    pub process: [u8; 16],
    pub thread: [u8; 16],
}

pub struct RawEvent {
    pub context: RawContext,
    /// Innermost first.
    pub kernel_stack: Vec<u64>,
    pub kind: RawKind,
}

/// A thread at one moment.
pub struct RawContext {
    pub time: u64,
    pub task: Task,
    pub cpu: Option<u32>,
    /// Differs between processes that have had the same pid, and before and after an exec.
    pub image: u64,
    pub stack: RawStack,
    /// As read with the stack, through the variables that were mirrored with its version of the mappings.
    pub activity: Activity,
    pub labels: Option<RawLabels>,
}

pub enum RawLabels {
    Pairs(Vec<(String, String)>),
    /// As they are in a thread context.
    OtelAttributes(Vec<u8>),
}

pub enum RawKind {
    Sample {
        level: Level,
        weight_ns: u64,
        /// It was taken in a hook on timers, whose frames begin the kernel stack. Its level is then a guess, for when
        /// those have no names.
        is_hooked: bool,
    },
    /// A sample that stands for `period` of the event with this name, which is no clock.
    Counted { level: Level, period: u64, name: StringId },
    /// Running time, known from switches, for which no sample came. The level is `Kernel` or `Unknown`.
    Unsampled { level: Level, weight_ns: u64 },
    /// The stack of the thread's [deferred](Rest::Deferred) events.
    UserStack { cookie: Option<u64> },
    /// A wait that ended at the event's time, and was kept with a chance of its length over `period_ns`.
    Wait { wait: RawWait, period_ns: u64, slot: Slot },
    /// A wait that was still going on. Its stack is also that of the deferred events with this cookie.
    OpenWait { wait: RawWait, cookie: Option<u64> },
    /// The task, or an interrupt on top of it, ended the wait that `woken_tid` began at `out_time`.
    Waker {
        woken_tid: u32,
        out_time: u64,
        /// What it was, for when its kernel stack does not tell.
        told: Option<WakerKind>,
    },
    /// The task is about to lose its user stack, by exit or exec.
    ExitStack { is_exiting: bool },
    /// The start of the walk in this thread's next event, to be walked here too and compared with it.
    WalkStart,
}

/// A time in which waits are recorded, and which stands for this many times its length.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub since: u64,
    pub until: u64,
    pub stands_for: u32,
}

impl Slot {
    pub const ALWAYS: Slot = Slot { since: 0, until: u64::MAX, stands_for: 1 };
}

#[derive(Clone, Debug, Default)]
pub struct RawWait {
    pub state: State,
    pub out_time: u64,
    pub wake_time: Option<u64>,
    /// If so, a wait that has ended without a `wake_time` was runnable throughout.
    pub is_wake_time_known: bool,
    pub cpu_holder: Option<Task>,
    pub evidence: Evidence,
}

/// What only the bpf engine knows of a wait.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub subject: SubjectKind,
    /// An address or a path.
    pub name: String,
    pub futex: u64,
    /// For how long the CPU's holder had had it when the thread got it.
    pub held_ns: Option<u64>,
    pub throttling: Option<Box<Throttling>>,
}

#[derive(Clone, Debug)]
pub struct Throttling {
    pub ns: u64,
    pub cgroup: String,
    pub quota_us: u32,
    pub period_us: u32,
}
