//! The one form to which every source of unwind information is lowered.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::arch::{CALLEE_SAVED, Register};

/// A region is the code whose addresses agree above this many bits.
pub const REGION_BITS: u32 = 16;

/// What a rule was made from, and so how a frame was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum RuleSource {
    /// The innermost frame, which needs no rule.
    Registers,
    Sframe,
    EhFrame,
    DebugFrame,
    GoTable,
    /// The context that the kernel saved for a signal handler.
    Signal,
    /// What a runtime knows of the code that it has generated.
    Runtime,
    /// Inferred from the machine code: a guess.
    Code,
    /// A frame pointer that passed the checks: a guess.
    FramePointer,
}

impl RuleSource {
    /// In the order of their numbers.
    pub const ALL: [RuleSource; 9] = [
        RuleSource::Registers,
        RuleSource::Sframe,
        RuleSource::EhFrame,
        RuleSource::DebugFrame,
        RuleSource::GoTable,
        RuleSource::Signal,
        RuleSource::Runtime,
        RuleSource::Code,
        RuleSource::FramePointer,
    ];

    pub fn word(self) -> &'static str {
        ["registers", "sframe", "eh_frame", "debug_frame", "gopclntab", "signal", "runtime", "code", "fp"]
            [self as usize]
    }

    /// A table that was made from a compiler's or an assembler's CFI.
    pub(crate) fn is_cfi(self) -> bool {
        matches!(self, RuleSource::Sframe | RuleSource::EhFrame | RuleSource::DebugFrame)
    }

    pub fn is_guess(self) -> bool {
        matches!(self, RuleSource::Code | RuleSource::FramePointer)
    }
}

/// What an offset counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    Cfa,
    Register(Register),
}

/// Where the caller's value of a register is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    Same,
    Lost,
    /// In memory at the sum.
    At(Base, i16),
    /// The sum itself.
    Is(Base, i16),
    /// For Go's `g` register behind the scheduler, which works for no goroutine.
    Zero,
}

/// The canonical frame address: `register + offset`, or with `then_add`, the word there plus that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cfa {
    pub register: Register,
    pub offset: i32,
    pub then_add: Option<i32>,
}

/// How to get from a frame's registers to its caller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub cfa: Cfa,
    pub return_address: Location,
    pub stack_pointer: Location,
    /// In the order of [`CALLEE_SAVED`].
    pub saved: [Location; CALLEE_SAVED.len()],
    /// The caller did not call: its address is that of an instruction which has not run yet.
    pub interrupts_caller: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    /// Nothing is known; the walk ends here.
    Unknown,
    /// The thread's or the coroutine's first frame.
    Outermost,
    /// An outermost frame that never ran: its address was planted as a return address and follows no call.
    /// A thread that was interrupted here is at the `ret` just before that address.
    Planted,
    /// A signal trampoline: every register is in the context on the stack.
    Signal,
    /// Follow the frame pointer, which must point a little way up this stack unless it may be on `another_stack`.
    FramePointer {
        another_stack: bool,
    },
    Step(Step),
    GoSwitch(GoSwitch),
}

impl Rule {
    /// Whether the frame is of Go's scheduler, and so has no goroutine among its callers.
    pub fn is_in_go_scheduler(&self) -> bool {
        matches!(self, Rule::Step(step) if step.saved.contains(&Location::Zero))
    }
}

/// A rule and where it came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    pub rule: Rule,
    pub source: RuleSource,
}

impl Entry {
    pub const UNKNOWN: Entry = Entry { rule: Rule::Unknown, source: RuleSource::Registers };
    pub const SIGNAL: Entry = Entry { rule: Rule::Signal, source: RuleSource::Signal };
    pub const FRAME_POINTER: Entry =
        Entry { rule: Rule::FramePointer { another_stack: false }, source: RuleSource::FramePointer };
}

/// Receives a source's rules by address range. `None` is a rule that no [`Rule`] can express.
pub(crate) type Emit<'a> = &'a mut dyn FnMut(Range<u64>, Option<Entry>);

/// A rule's number among the [`Rules`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RuleId(pub u16);

impl RuleId {
    /// No table covers the address: it is worked out on its own when it is first met.
    pub const UNCOVERED: RuleId = RuleId(0);
    /// The rule has no number, and only the Rust walker can apply it.
    pub const UNLISTED: RuleId = RuleId(1);
}

/// The distinct rules of all modules. Large programs have millions of rows and a few thousand rules.
pub struct Rules {
    entries: Vec<Entry>,
    ids: FxHashMap<Entry, RuleId>,
}

impl Rules {
    pub const CAPACITY: usize = 1 << 15;

    pub fn id(&mut self, entry: Entry) -> RuleId {
        if let Some(&id) = self.ids.get(&entry) {
            return id;
        }
        if self.entries.len() == Self::CAPACITY {
            return RuleId::UNLISTED;
        }
        let id = RuleId(self.entries.len() as u16);
        self.entries.push(entry);
        self.ids.insert(entry, id);
        id
    }

    /// By number. It only grows.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }
}

impl Default for Rules {
    fn default() -> Self {
        Rules { entries: vec![Entry::UNKNOWN; 2], ids: FxHashMap::default() }
    }
}

/// A function of Go's runtime, at a place where it has switched to the system stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum GoSwitch {
    /// The goroutine's `g` has the caller's registers, for as long as the goroutine stays with this thread.
    Morestack { curg_in_m: u16 },
    /// The same, and on x86-64 the `g` is also on top of the system stack.
    Mcall { curg_in_m: u16 },
    /// The `g` has this frame's own stack pointer. On x86-64 it is for Go 1.20 and earlier, where the frame has no frame
    /// pointer.
    Systemstack { curg_in_m: u16 },
    /// A callback may move the goroutine's stack, so the system stack has the frame's depth in it, and the `g`.
    /// Without a `g` there was no switch, and the other word is the stack pointer.
    Asmcgocall { saved_at: u16, frame_bytes: u16 },
}
