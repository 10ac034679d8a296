//! Stepping out of a frame of V8's code. `bpf/runtimes/v8.h` is its twin in the kernel: change both or neither.
//!
//! Every frame hangs from the frame pointer, and has either a small integer that says its kind, or a context and then a
//! function. Many built-ins have no frame, and are known by the return address on top of the stack, or by one in
//! the link register that is not the frame's. That may be left over from a call, so it is a guess.

use dawdle_events::RuntimeFrame;
use dawdle_unwind::{
    Cursor, RuleSource, Stop,
    arch::{FP, LINK, SP},
};

use super::{
    V8Tables,
    heap::{Heap, small_integer, untagged},
};
use crate::{
    generated::{Stepped, Stepping, reference},
    memory::Reader,
};

const MARKER_SLOT: i64 = -8;
const FUNCTION_SLOT: i64 = -16;
const BYTECODE_OFFSET_SLOT: i64 = -40;
const LARGEST_MARKER: u64 = 256;
const LARGEST_FRAME: u64 = 1 << 20;
/// A link register that points nearer than this is taken to point into the same one.
const LARGEST_BUILTIN: u64 = 1024;

pub fn step(v8: &V8Tables, at: Stepping<'_>) -> Stepped {
    let mut reference = None;
    Stepped { caller: leave(v8, at, &mut reference), reference }
}

fn leave(v8: &V8Tables, at: Stepping<'_>, found: &mut Option<RuntimeFrame>) -> Result<Cursor, Stop> {
    let (place, sp) = (at.cursor.place, at.register(SP)?);
    if place.interrupted {
        let (machine, code) = (at.cursor.registers.machine, at.stack.word(place.pc).or_else(|| at.live.word(place.pc)));
        let is_linked = machine.has_link_register();
        let returns_to = |depth: u64| if is_linked { at.register(LINK) } else { at.load(sp, depth as i64 - 8) };
        if let Some(depth) = code.and_then(|code| machine.frameless_depth(code)) {
            return Ok(at.return_to(returns_to(depth)?, sp.wrapping_add(depth), None));
        }
        let depth = machine.abi().return_address_bytes;
        let is_caller = |&pc: &u64| {
            v8.is_builtin(place.pc)
                && (v8.is_builtin(pc) || (at.is_anonymous)(pc))
                && !(is_linked && (at.has_saved_link() || pc.abs_diff(place.pc) <= LARGEST_BUILTIN))
        };
        if let Some(pc) = returns_to(depth).ok().map(|pc| pc & machine.address_mask()).filter(is_caller) {
            let caller = at.return_to(pc, sp.wrapping_add(depth), None);
            return Ok(if is_linked { Cursor { found_by: RuleSource::Code, ..caller } } else { caller });
        }
    }
    let is_plausible = |fp: &u64| fp.is_multiple_of(8) && fp.wrapping_sub(sp) <= LARGEST_FRAME;
    let fp = at.register(FP).ok().filter(is_plausible).ok_or(Stop::NoUnwindInfo)?;
    let has_slot = |slot: i64| fp.wrapping_sub(sp) >= slot.unsigned_abs();
    let marker = if has_slot(FUNCTION_SLOT) { at.load(fp, MARKER_SLOT)? } else { 0 };
    if marker & 1 == 1 {
        let heap = Heap { layout: &v8.layout, read: Reader(at.live) };
        let function = at.load(fp, FUNCTION_SLOT).ok().and_then(untagged);
        let shared = function.and_then(|function| heap.object(function, v8.layout.function_shared));
        let offset =
            at.load(fp, BYTECODE_OFFSET_SLOT).ok().filter(|_| has_slot(BYTECODE_OFFSET_SLOT)).and_then(small_integer);
        *found = shared.and_then(|shared| Some(reference(shared, heap.cookie_of(shared)?, offset.unwrap_or(0) as u32)));
    }
    let caller = at.return_to(at.load(fp, 8)?, fp.wrapping_add(16), Some(fp));
    let is_of_v8 = found.is_some() || marker & 1 == 0 && marker < LARGEST_MARKER;
    Ok(if is_of_v8 { caller } else { Cursor { found_by: RuleSource::FramePointer, ..caller } })
}
