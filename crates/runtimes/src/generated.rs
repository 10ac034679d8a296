//! What the runtimes that generate code share. `bpf/runtimes/generated.h` is its twin in the kernel.

use std::{hash::Hash, rc::Rc};

use dawdle_events::{RuntimeFrame, RuntimeStack};
use dawdle_unwind::{
    CodeAddress, Cursor, Frame, Memory, RuleSource, Stop,
    arch::{FP, LINK, Register, Registers, SP},
};
use rustc_hash::FxHashMap;

use crate::runtime::{Placed, Source};

/// The depth at which a walk through generated code gives up.
pub const MOST_GENERATED_FRAMES: usize = 1000;
/// Of one kind in one process. Past it they are forgotten, and read again.
const MOST_REMEMBERED: usize = 100_000;

/// A frame that is about to be stepped out of.
#[derive(Clone, Copy)]
pub struct Stepping<'a> {
    pub cursor: &'a Cursor,
    /// As it was at the event.
    pub stack: &'a dyn Memory,
    pub live: &'a dyn Memory,
    /// Whether an address is in code that has no file.
    pub is_anonymous: &'a dyn Fn(u64) -> bool,
}

pub struct Stepped {
    /// Its `depth` is for the caller to fill in.
    pub reference: Option<RuntimeFrame>,
    pub caller: Result<Cursor, Stop>,
}

impl Stepping<'_> {
    pub(crate) fn register(&self, register: Register) -> Result<u64, Stop> {
        self.cursor.registers.get(register).ok_or(Stop::RegisterLost)
    }

    pub(crate) fn load(&self, base: u64, offset: i64) -> Result<u64, Stop> {
        self.stack.word(base.wrapping_add_signed(offset)).ok_or(Stop::Unreadable)
    }

    /// Whether the frame pointer's record has what is in the link register, and so is the running function's.
    pub(crate) fn has_saved_link(&self) -> bool {
        let (saved, registers) = (self.register(FP).and_then(|fp| self.load(fp, 8)), &self.cursor.registers);
        saved.is_ok_and(|saved| (saved ^ registers.get(LINK).unwrap_or(0)) & registers.machine.address_mask() == 0)
    }

    /// Generated code saves no register for its caller but the frame pointer.
    pub(crate) fn return_to(&self, pc: u64, sp: u64, fp_at: Option<u64>) -> Cursor {
        let mut registers = Registers::default();
        registers.set(SP, Some(sp));
        registers.set(FP, fp_at.map_or(self.cursor.registers.get(FP), |slot| self.stack.word(slot)));
        Cursor { place: CodeAddress { pc, interrupted: false }, registers, found_by: RuleSource::Runtime }
    }
}

pub fn reference(code: u64, cookie: u32, position: u32) -> RuntimeFrame {
    RuntimeFrame { code, cookie, position, ..RuntimeFrame::default() }
}

/// As in the kernel.
pub fn cookie(first: u64, others: &[u64]) -> u32 {
    let mix = |hash: u64, &word: &u64| hash.rotate_left(23).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(word);
    (others.iter().chain(&[0]).fold(first, mix) >> 32) as u32
}

/// What a frame of generated code stands for, innermost first.
pub type Sources = Rc<[Rc<Source>]>;

/// Puts its sources in the place of each native frame that has some.
pub fn replace(
    native: &[Frame],
    stack: &RuntimeStack,
    mut sources: impl FnMut(&Frame, Option<&RuntimeFrame>) -> Option<Sources>,
) -> Vec<Placed> {
    let (mut references, mut placed) = (stack.frames.iter().peekable(), Vec::with_capacity(2 * native.len()));
    for (depth, frame) in (0..).zip(native) {
        match sources(frame, references.next_if(|reference| reference.depth == depth)) {
            Some(sources) => placed.extend(sources.iter().cloned().map(Placed::Source)),
            None => placed.push(Placed::Native(*frame)),
        }
    }
    placed
}

/// What has been read from a process, within a bound.
pub struct Remembered<K, V>(FxHashMap<K, V>);

impl<K, V> Default for Remembered<K, V> {
    fn default() -> Self {
        Remembered(FxHashMap::default())
    }
}

impl<K: Hash + Eq, V: Clone> Remembered<K, V> {
    pub fn get(&self, key: &K) -> Option<V> {
        self.0.get(key).cloned()
    }

    pub fn keep(&mut self, key: K, value: V) -> V {
        if self.0.len() >= MOST_REMEMBERED {
            self.0.clear();
        }
        self.0.insert(key, value.clone());
        value
    }
}
