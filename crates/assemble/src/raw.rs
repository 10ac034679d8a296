//! Events as an engine delivers them.

use dawdle_profile::{Activity, Level, StackId, State, StringId, UserStack, WakerKind};
use dawdle_unwind::{Cursor, Frame, Memory, Stop};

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

/// What a thread has told the library.
pub struct JournalEntry {
    pub time: u64,
    pub pid: u32,
    pub tid: u32,
    pub call: Call,
}

pub enum Call {
    /// The process has a journal. The activity is at this offset from each thread's pointer.
    Opened {
        activity_offset: i32,
        is_read: bool,
    },
    Activity(u64),
    Begin {
        id: u64,
        name: std::rc::Rc<str>,
    },
    End(u64),
    Wake(u64),
    /// The kernel says so: the thread has read from a socket, in which the bytes lay since then if that was long.
    Read {
        arrived: Option<u64>,
    },
    /// What the thread said from now until then is lost; with `u64::MAX`, all that any thread says from now on.
    Gap {
        until: u64,
    },
    Probed(Probed),
}

/// What probes know, and a program cannot tell the library.
pub enum Probed {
    /// One that begins between two windows is followed, and not counted.
    Begin { id: u64, name: std::rc::Rc<str>, is_counted: bool },
    /// It will never end.
    Abandoned(u64),
    /// Its end would not be seen.
    Lost(u64),
    /// Threads may work for it unseen.
    Partial(u64),
    /// Whether the thread is in one from now on.
    Transaction(bool),
    /// Whether, in all processes, the probes are out from now on.
    Deaf(bool),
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
    Parting { is_exiting: bool },
    /// The start of the walk in this thread's next event, to be walked here too and compared with it.
    Rehearsal,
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

#[derive(Clone, Copy, Debug)]
pub struct RawWait {
    pub state: State,
    pub out_time: u64,
    pub wake_time: Option<u64>,
    /// If so, a wait that has ended without a `wake_time` was runnable throughout.
    pub is_wake_time_known: bool,
    pub cpu_holder: Option<Task>,
}

/// A user stack as far as the engine walked it.
pub struct RawStack {
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// Of the mappings that those frames were found with.
    pub version: u32,
    pub rest: Rest,
}

impl From<Rest> for RawStack {
    fn from(rest: Rest) -> RawStack {
        RawStack { frames: Vec::new(), version: 0, rest }
    }
}

pub enum Rest {
    /// It comes as a [`RawKind::UserStack`] with this cookie; without one, as the thread's next.
    Deferred {
        cookie: Option<u64>,
    },
    /// What the kernel found by frame pointers, innermost first and unchecked.
    Chain(Vec<u64>),
    /// The instruction that was running, and nothing of its callers.
    Address(u64),
    /// Nothing of the stack was taken.
    NotSampled,
    Sighted(Sighting),
    Stopped(Stop),
    Unfinished(Box<Unfinished>),
    /// The thread is exiting or in the middle of an exec.
    Gone {
        is_exiting: bool,
    },
    /// 32-bit code.
    Unsupported,
    /// The thread never runs in user mode.
    KernelThread,
    /// The thread is not being recorded.
    NotWalked,
}

/// The stacks of a blocked thread, as [read from outside](crate::Assembler::read_blocked).
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    pub(crate) user: UserStack,
    pub(crate) kernel: StackId,
}

pub struct Unfinished {
    pub cursor: Cursor,
    pub memory: StackCopy,
}

/// Pieces of a thread's memory as they were when the event was taken. They never reach the file.
#[derive(Default)]
pub struct StackCopy {
    pieces: Vec<(u64, Box<[u8]>)>,
}

impl StackCopy {
    pub fn add(&mut self, address: u64, bytes: impl Into<Box<[u8]>>) {
        self.pieces.insert(self.pieces.partition_point(|piece| piece.0 < address), (address, bytes.into()));
    }

    /// What was copied from `address` to the end of its piece.
    pub fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        let (start, bytes) = self.pieces[..self.pieces.partition_point(|piece| piece.0 <= address)].last()?;
        bytes.get((address - start) as usize..).filter(|rest| !rest.is_empty())
    }
}

impl Memory for StackCopy {
    fn word(&self, address: u64) -> Option<u64> {
        let mut word = [0; 8];
        for (offset, byte) in (0..).zip(&mut word) {
            match self.bytes_at(address.checked_add(offset)?)? {
                whole if offset == 0 && whole.len() >= 8 => {
                    return whole.first_chunk().copied().map(u64::from_le_bytes);
                }
                part => *byte = part[0],
            }
        }
        Some(u64::from_le_bytes(word))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_may_span_two_pieces_but_not_a_hole() {
        let mut copy = StackCopy::default();
        copy.add(0x108, [9, 10, 11, 12]);
        copy.add(0x100, [1, 2, 3, 4, 5, 6, 7, 8]);
        assert_eq!(copy.word(0x100), Some(0x0807_0605_0403_0201));
        assert_eq!(copy.word(0x104), Some(0x0c0b_0a09_0807_0605));
        assert_eq!([0xff, 0x105, u64::MAX].map(|address| copy.word(address)), [None; 3]);
    }
}
