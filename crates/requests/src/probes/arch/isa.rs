//! What planning probes asks of an architecture, and what that may ask of a file.

use std::{ops::Range, rc::Rc};

use dawdle_unwind::Section;

use crate::probes::fetch::{Fetch, Operation, Rewind};

/// Of one function: its cold parts, and the functions that it ends by jumping to.
pub(super) const MAX_PIECES: usize = 32;
pub(super) const MAX_BYTES: u64 = 8 << 20;

/// It is given a function's code. With it may come an instruction that is known to be run, and whether a runtime resumes
/// the function at places that no table here lists, as Go does after `recover`.
type Follow = fn(Range<u64>, Option<u64>, bool, &mut dyn Image) -> Option<Rc<dyn Followed>>;
/// A symbol's distance from the probe.
pub type Distance<'a> = &'a dyn Fn(&str) -> Option<i64>;

/// Registers go by their DWARF numbers.
pub struct Isa {
    pub sp: u8,
    pub goroutine: u8,
    pub c_arguments: &'static [u8],
    pub go_arguments: &'static [u8],
    /// Of a function that has made no call, by how far its stack pointer is below where it was at the entry.
    pub return_address: fn(i64) -> Fetch,
    /// At the entry of `longjmp`: a place above every frame that it leaves, and what glibc may have masked that with.
    pub long_jump: fn() -> (Fetch, Fetch),
    /// The operand of an argument in a USDT note, and whether that is the address of its value.
    pub(super) usdt_operand: fn(&str, Distance<'_>) -> Option<(Fetch, bool)>,
    pub follow: Follow,
    /// By a whole function's address and code.
    pub comeback: fn(u64, &[u8]) -> Comeback,
    /// The address of the call that ends some code, by that code's address.
    pub last_call: fn(u64, &[u8]) -> Option<u64>,
    /// Up to so many places that may follow a direct call of an address.
    pub after_calls_of: fn(&Section, u64, usize) -> Vec<u64>,
}

impl Isa {
    /// The register with a function's result.
    pub const RETURNED: u8 = 0;

    /// An argument as a USDT note has it.
    pub fn usdt_argument(&self, text: &str, distance: impl Fn(&str) -> Option<i64>) -> Option<Fetch> {
        let (size, operand) =
            text.split_once('@').map_or(Some((8i8, text)), |(size, rest)| Some((size.parse().ok()?, rest)))?;
        let bytes = Some(size.unsigned_abs()).filter(|&bytes| bytes.is_power_of_two() && bytes <= 8)?;
        Some(match (self.usdt_operand)(operand, &distance)? {
            (address, true) => address.then(Operation::Load, bytes, size < 0),
            (whole, false) if bytes == 8 => whole,
            (whole, false) => whole.then(Operation::Narrow, bytes, size < 0),
        })
    }
}

/// As an assembler writes it.
pub(super) fn number(text: &str) -> Option<i64> {
    text.strip_prefix("0x").map_or_else(|| text.parse().ok(), |hex| i64::from_str_radix(hex, 16).ok())
}

/// A function, with the code that it jumps to: the instructions that control flow reaches from its entry. Any other
/// byte of its symbol may be data, which a probe would change.
pub trait Followed {
    /// Where each call passes once, with its arguments intact if `keeps_arguments`.
    ///
    /// A Go function starts again after it has grown its stack, so its check has to be passed first. And a debugger
    /// cannot stop at a probe, and takes its trap for the program's own. It breaks at a function's first instruction,
    /// after the frame pointer is set, or after the whole prologue. So this is another of the instructions that each call
    /// begins with, and if it can be, one that the kernel emulates.
    fn entry(&self, is_go: bool, keeps_arguments: bool) -> Option<ProbePoint>;

    /// The returns and the jumps that may be probed, and whether every way out is among them.
    fn ways_out(&self) -> (Vec<(ProbePoint, Way)>, bool);

    /// A cheaper place than the return at `address`, where the result may not be ready.
    fn before_return(&self, _address: u64) -> Option<ProbePoint> {
        None
    }

    /// The instruction at `address`, if a call returns to it.
    fn after_call(&self, address: u64) -> Option<ProbePoint>;
}

/// What following a function needs to know of its file.
pub trait Image {
    /// Code or data.
    fn read(&self, range: Range<u64>) -> Option<Vec<u8>>;
    fn is_position_independent(&self) -> bool;
    /// The code that one unwind entry covers, unless it is a stub that leads to another file.
    fn piece_around(&mut self, address: u64) -> Option<Range<u64>>;
    /// Whether the stack pointer is below where it was at the entry, if an unwind table says.
    fn has_frame(&mut self, address: u64) -> Option<bool>;
    /// Where exceptions come into the piece. `None` if that cannot be told.
    fn landing_pads(&mut self, piece: &Range<u64>) -> Option<Vec<u64>>;
    /// `callee` is a function, a stub or a slot of the GOT.
    fn comeback(&mut self, callee: u64) -> Comeback;
}

/// Whether a call of some function is followed by the instruction after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comeback {
    Usual,
    Never,
    /// It takes its return address off the stack, as one does that finds data there.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Return,
    /// A jump that is followed.
    Jump(u64),
    /// A jump out of the file, or through a pointer.
    Escape,
}

/// An instruction to put a probe on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProbePoint {
    pub address: u64,
    /// How far the stack pointer is below where it was at the function's entry.
    pub depth: i64,
    pub is_stepped: bool,
    pub rewind: Rewind,
}

impl ProbePoint {
    pub fn nop(address: u64) -> ProbePoint {
        ProbePoint { address, depth: 0, is_stepped: false, rewind: Rewind::Never }
    }
}
