//! One probed instruction: what an engine reads there, and what a hit means.

use std::sync::Arc;

use super::{
    arch::ProbePoint,
    fetch::{Fetch, MAX_FETCHES, Rewind},
    role::Role,
    syntax::tree::Test,
};
use crate::names::Style;

#[derive(Clone, Debug)]
pub struct Site {
    /// The file's own.
    pub address: u64,
    pub semaphore: Option<u64>,
    /// The kernel has to run the instruction out of line, which takes a second trap.
    pub is_stepped: bool,
    pub rewind: Rewind,
    pub fetches: Vec<Fetch>,
    /// Where a name may be: the fetches that have its start, and its length unless a NUL ends it.
    pub texts: Vec<(u8, Option<u8>)>,
    /// It is not yet known which text, at which offset, is the name.
    pub searches: bool,
    pub call: Option<SavedCall>,
    pub plaintext: Option<Plaintext>,
    pub(crate) uses: Vec<Use>,
}

/// The site is a return of a TLS library's read or write, whose arguments are a connection and a buffer.
#[derive(Clone, Copy, Debug)]
pub struct Plaintext {
    pub is_write: bool,
    /// The number of bytes is where its fourth argument points, and not its result.
    pub counts_apart: bool,
}

/// A probe on a return reads memory through the arguments as they were at the entry, so an engine keeps those for each
/// call. This is a site's part in that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SavedCall {
    /// Tells apart the functions that share a frame, because one has jumped to the other.
    pub function: u8,
    /// How far the stack pointer is below where it was at the function's entry.
    pub depth: i64,
    /// Its stack may move, and the arguments that point there with it.
    pub is_go: bool,
    pub saves: bool,
    /// The site may jump back to the entry, where the arguments then stay as they were saved.
    pub repeats: bool,
    pub restores: bool,
}

/// What an engine read at a site. During a search there is one for each guess that led to text, and then one without.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hit<'a> {
    pub time: u64,
    pub pid: u32,
    pub tid: u32,
    /// Differs between processes that have had the same pid, and before and after an exec.
    pub image: u64,
    /// In the order in which the tracker was given them.
    pub site: u32,
    /// An offset, which is a multiple of 8, plus the index of a text.
    pub guess: Option<u32>,
    /// The site's address in the process.
    pub pc: u64,
    pub values: [u64; MAX_FETCHES],
    /// Bit n says that fetch n failed.
    pub failed: u8,
    pub text: Option<&'a [u8]>,
    pub is_cut: bool,
}

/// The index of one of a site's fetches.
pub(crate) type Slot = u8;

#[derive(Clone, Debug)]
pub(crate) struct Use {
    pub action: Action,
    /// The stack pointer as it was at the function's entry.
    pub frame: Option<Slot>,
    /// In Go: the goroutine, and the top of its stack, which moves.
    pub goroutine: Option<(Slot, Slot)>,
    pub key: Option<Slot>,
    /// A condition whose value cannot be had has no slot, and does not hold.
    pub conditions: Vec<(Option<Slot>, Test)>,
    pub naming: Naming,
}

#[derive(Clone, Debug)]
pub(crate) enum Naming {
    Nothing,
    Fixed(Arc<str>),
    /// The others come with the name to use if reading fails.
    Number(Slot, Arc<str>),
    Text {
        style: Style,
        like: Arc<[String]>,
        fallback: Arc<str>,
    },
}

/// Rules go by their index.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Action {
    /// A rule applies here and now.
    Apply(Role, usize),
    /// The function that is being entered has ways out without a probe, so only its caller can show its return. The key
    /// is its return address; those listed are probed.
    CheckCaller(usize, Arc<[u64]>),
    /// The function of a `request` or `return` rule is entered, or left.
    Enter(usize),
    Exit(usize),
    /// It jumps back to its own entry, which is no new call. For a `return` rule.
    Repeat(usize),
    /// It jumps to where it cannot be followed. The key is its return address; those listed are probed.
    Escape(usize, Arc<[u64]>),
    /// It jumps to an entry, which is no new call.
    Reenter,
    /// An exception is caught, in the caller of this frame.
    Catch,
    /// The key is the stack pointer to go back to, and the frame glibc's mask for it.
    LongJump,
    /// The thread exits, or the key is a goroutine that has.
    Quit,
    /// The thread leaves its stack for another, or comes to one.
    SwitchOut,
    SwitchIn,
    /// The thread runs the goroutine in the key, or without one looks for the next.
    Schedule,
}

impl Site {
    pub(crate) fn at(ProbePoint { address, is_stepped, rewind, .. }: ProbePoint, semaphore: Option<u64>) -> Site {
        let (fetches, texts, uses) = Default::default();
        Site {
            address,
            semaphore,
            is_stepped,
            rewind,
            fetches,
            texts,
            searches: false,
            call: None,
            plaintext: None,
            uses,
        }
    }

    /// Whether it needs an offset that is not known.
    pub fn lacks_offset(&self) -> bool {
        self.fetches.iter().flat_map(|fetch| &fetch.steps).any(|step| step.adds_guess)
    }

    /// Whether it is there for a probe that was asked for, and not only to watch a language's runtime.
    pub fn is_asked_for(&self) -> bool {
        let is_of_rule = |used: &Use| matches!(used.action, Action::Apply(..) | Action::Enter(_));
        self.uses.is_empty() || self.uses.iter().any(is_of_rule)
    }

    /// Whether a hit can begin a request. Such a probe is best placed after the others.
    pub fn begins(&self) -> bool {
        self.uses.iter().any(|used| matches!(used.action, Action::Enter(_) | Action::Apply(Role::Begin, _)))
    }
}

impl Hit<'_> {
    pub(crate) fn value(&self, slot: Option<Slot>) -> Option<u64> {
        slot.filter(|slot| self.failed >> slot & 1 == 0).map(|slot| self.values[usize::from(slot)])
    }
}
