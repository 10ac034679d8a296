//! A user stack, as far as the engine got with it.

use dawdle_profile::{StackId, UserStack};
use dawdle_unwind::{Cursor, Frame, Stop};

use crate::{runtime::RuntimeStack, stack_copy::StackCopy};

/// A user stack as far as the engine walked it.
pub struct RawStack {
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// Of the mappings that those frames were found with.
    pub version: u32,
    pub rest: Rest,
    pub runtime: Option<Box<RuntimeStack>>,
}

impl From<Rest> for RawStack {
    fn from(rest: Rest) -> RawStack {
        RawStack { frames: Vec::new(), version: 0, rest, runtime: None }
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
    Blocked(BlockedStacks),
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

/// The stacks of a blocked thread, as they were read from outside and stored.
#[derive(Clone, Copy, Debug)]
pub struct BlockedStacks {
    pub user: UserStack,
    pub kernel: StackId,
}

pub struct Unfinished {
    pub cursor: Cursor,
    pub memory: StackCopy,
}
