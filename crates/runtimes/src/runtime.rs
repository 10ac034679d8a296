//! What a runtime is to the rest.

use std::{cell::Cell, path::Path, rc::Rc, sync::Arc};

use dawdle_elf::ElfFile;
use dawdle_events::{CodeCopy, RuntimeStack};
use dawdle_profile::{FrameId, Language};
use dawdle_unwind::{Cursor, Frame, Memory};

use crate::{
    generated::{Stepped, Stepping},
    go::GoTables,
    hotspot::HotSpotTables,
    python::layout::PythonTables,
    v8::V8Tables,
};

/// Why a runtime's frames are missing, as a sentence for the report.
#[derive(Clone, Debug)]
pub struct Unsupported(pub String);

/// What is known of one file.
pub trait Runtime {
    /// Such as `Python 3.12`.
    fn title(&self) -> String;

    /// For a process in which an address plus `bias` is the file's own.
    fn attach(self: Rc<Self>, bias: u64) -> Box<dyn Attached>;
}

/// A runtime in one process. Its frames lie either apart from the native stack, as an interpreter's, or on it.
pub trait Attached {
    /// What a forked child starts with.
    fn for_child(&self) -> Box<dyn Attached>;

    /// Reads what its file does not tell. False while it is starting, and then this is tried again.
    fn prepare(&mut self, _live: &dyn Memory) -> Result<bool, Unsupported> {
        Ok(true)
    }

    /// The process has mapped this file too, at `start` and with this bias. True if that changes the tables.
    fn notice(&mut self, _path: &Path, _start: u64, _bias: u64) -> bool {
        false
    }

    fn tables(&self) -> Option<Tables>;

    /// Does from outside what the kernel's walker does, for the thread that was last seen with these registers.
    fn read_stack(&self, _cursor: &Cursor, _memory: &dyn Memory) -> Option<RuntimeStack> {
        None
    }

    /// Whether the interpreter's frames belong in place of this native one.
    fn interprets_at(&self, _address: u64) -> bool {
        false
    }

    fn learn(&mut self, _copy: &CodeCopy) {}

    /// Its event loop waits with none of the program's functions on the stack.
    fn has_native_loop(&self) -> bool {
        false
    }

    /// Whether it knows the code there, whatever has been mapped.
    fn generates(&self, _address: u64) -> bool {
        false
    }

    /// `None` for a frame that is not in its generated code.
    fn step(&self, _stepping: Stepping<'_>) -> Option<Stepped> {
        None
    }

    /// `native` is innermost first, and `is_whole` if it reaches the root. `live` is asked for what was not copied.
    fn merge(&mut self, native: &[Frame], _is_whole: bool, _stack: &RuntimeStack, _live: &dyn Memory) -> Merged {
        Merged { frames: native.iter().copied().map(Placed::Native).collect(), ..Merged::default() }
    }

    /// How often it has so far freed or moved what its frames refer to. `None` if that cannot be told.
    fn generation(&self, _live: &dyn Memory) -> Option<u64> {
        None
    }

    /// Those that exist now. Where they are carried, only those whose keys are wanted, and their helpers.
    fn tasks(&mut self, _live: &dyn Memory, _is_wanted: &mut dyn FnMut(u64) -> bool) -> Vec<Task> {
        Vec::new()
    }

    /// The file and the offset in it where its scheduler makes a task ready.
    fn readying_probe(&self) -> Option<(&Arc<ElfFile>, u64)> {
        None
    }
}

/// What the kernel's walker needs to know.
#[derive(Clone, Copy, Debug)]
pub enum Tables {
    Python(PythonTables),
    HotSpot(HotSpotTables),
    V8(V8Tables),
    Go(GoTables),
}

/// A line of a function.
#[derive(Debug)]
pub struct Source {
    pub language: Language,
    pub function: Rc<str>,
    pub file: Rc<str>,
    /// 0 where unknown.
    pub line: u32,
    /// For the caller: a number of its own for the profile, and the frame there.
    pub stored_as: Cell<Option<(u32, FrameId)>>,
}

#[derive(Clone)]
pub enum Placed {
    Native(Frame),
    Source(Rc<Source>),
}

#[derive(Default)]
pub struct Merged {
    /// Innermost first.
    pub frames: Vec<Placed>,
    /// The runtime's own chain was cut, and so are these.
    pub is_cut: bool,
    /// A virtual thread's other frames are in the heap.
    pub is_frozen: bool,
    /// An event loop was running a callback that no socket had called for, such as a timer's.
    pub is_for_no_socket: bool,
}

/// A goroutine, or a coroutine with all that it awaits.
#[derive(Default)]
pub struct Task {
    /// As in a [`RuntimeStack`].
    pub key: u64,
    /// The key of the task that has started it and waits for it.
    pub parent: Option<u64>,
    /// Later tasks have higher numbers.
    pub number: u64,
    /// The HTTP request that it says it serves, as in `GET /items/7?full=1`. It may hold a secret.
    pub serves: Option<Vec<u8>>,
    /// Root first. It is empty while the task runs.
    pub parked_in: Vec<Placed>,
    /// It can go on within so long of having parked, where that is known: 0 if it could now.
    pub ready_within_ns: Option<u64>,
    /// The keys under which other threads do work that it awaits.
    pub jobs: Vec<u64>,
    /// If another task is to make it ready: what the scheduler knows it by.
    pub watch: Option<u64>,
}

impl Source {
    pub(crate) fn new(language: Language, function: Rc<str>, file: Rc<str>, line: u32) -> Rc<Source> {
        Rc::new(Source { language, function, file, line, stored_as: Cell::new(None) })
    }
}
