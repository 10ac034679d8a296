//! The frames that a language's runtime keeps apart from the native stack.

use dawdle_unwind::Stop;

use crate::stack_copy::StackCopy;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuntimeStack {
    /// Innermost first.
    pub frames: Vec<RuntimeFrame>,
    pub stop: Stop,
    /// The runtime's own number for the thread.
    pub thread: u64,
    /// Tells the running task or greenlet from the others that exist now. 0 for none.
    pub task: u64,
    pub doing: Option<RuntimeWork>,
}

impl Default for RuntimeStack {
    fn default() -> RuntimeStack {
        RuntimeStack { frames: Vec::new(), stop: Stop::Root, thread: 0, task: 0, doing: None }
    }
}

/// A reference to a place in a function, which takes the process's memory or a [`CodeCopy`] to name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RuntimeFrame {
    /// 0 for a frame that only marks an entry.
    pub code: u64,
    /// Tells the code from whatever else has had its address.
    pub cookie: u32,
    pub position: u32,
    /// It is the outermost frame of one call to the interpreter.
    pub is_entry: bool,
    /// For generated code, which of the native frames it is, from the innermost.
    pub depth: u16,
}

/// A task that its runtime moves between threads: a goroutine or a virtual thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Carried {
    /// These are the lowest 31 bits of the runtime's own numbers, and 0 where unknown.
    pub number: u32,
    pub parent: u32,
}

impl Carried {
    pub fn new(number: u64, parent: u64) -> Carried {
        Carried { number: number as u32 & !(1 << 31), parent: parent as u32 & !(1 << 31) }
    }

    /// From a task's key, in which the highest bit tells it from an address.
    pub fn of(key: u64) -> Option<Carried> {
        (key >> 63 == 1).then(|| Carried::new(key, key >> 32))
    }

    pub fn key(self) -> u64 {
        1 << 63 | u64::from(self.parent) << 32 | u64::from(self.number)
    }
}

/// A thread has made a goroutine ready.
pub struct Readying {
    pub time: u64,
    pub pid: u32,
    pub tid: u32,
    /// Keys, of the goroutine that did so and of the other.
    pub task: u64,
    pub woken: u64,
    /// Return addresses, innermost first.
    pub callers: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuntimeWork {
    /// With the number of the thread that had it when the wait ended, or 0.
    WaitsForGil(u64),
    CollectsGarbage,
}

/// What names a function, as it was when a frame first referred to it. It comes before that frame.
pub struct CodeCopy {
    pub pid: u32,
    pub image: u64,
    pub code: u64,
    pub cookie: u32,
    pub memory: StackCopy,
}
