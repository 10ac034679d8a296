//! The code that V8's optimising compilers make: which calls it has inlined, and where.

use std::ops::Range;

use super::{
    heap::{Heap, untagged},
    positions::{Position, Positions},
};

const ALIGNMENT: usize = 16;
const LONGEST_CODE: u64 = 1 << 18;
const INLINED_CALL_BYTES: usize = 16;

pub struct Code {
    pub instructions: Range<u64>,
    /// Baseline code has none.
    pub inlining: Option<Inlining>,
}

pub struct Inlining {
    /// The `SharedFunctionInfo` that was compiled.
    pub function: u64,
    pub positions: Positions,
    /// By number: where the call was, and what it called.
    pub calls: Vec<(Position, Option<u64>)>,
}

impl Code {
    /// Nothing leads from a frame to its code, since a function may have been compiled again. But the instructions are
    /// an object, whose header lies before them.
    pub fn around(heap: Heap<'_>, pc: u64) -> Option<Code> {
        let starts =
            (pc.saturating_sub(LONGEST_CODE)..pc / ALIGNMENT as u64 * ALIGNMENT as u64 + 1).rev().step_by(ALIGNMENT);
        let words = starts.map_while(|start| Some((start, heap.read.word(start, 0u8)?)));
        let may_be_map = |&(_, word): &(u64, u64)| word >> 47 == 0 && untagged(word).is_some();
        let mut headers = words.filter(may_be_map).filter(|&(start, _)| heap.is(start, heap.layout.instructions_type));
        Code::read(heap, headers.next()?.0).filter(|code| code.instructions.contains(&pc))
    }

    fn read(heap: Heap<'_>, header: u64) -> Option<Code> {
        let Heap { layout, read } = heap;
        let (code, start) = if layout.instructions_type == layout.code_type {
            (header, header + u64::from(layout.code_start))
        } else {
            let code = heap.object(header, 8u8).filter(|&code| heap.is(code, layout.code_type))?;
            (code, read.word(code, layout.code_start)?)
        };
        let bytes = read.u32(code, layout.code_bytes)?;
        let tables = code + u64::from(layout.code_tables);
        Some(Code { instructions: start..start.checked_add(bytes.into())?, inlining: Inlining::read(heap, tables) })
    }
}

impl Inlining {
    /// `tables` has the data for deoptimisation, and then the positions.
    fn read(heap: Heap<'_>, tables: u64) -> Option<Inlining> {
        let layout = heap.layout;
        let data = heap.object(tables, 0u8).filter(|&data| !heap.is(data, layout.bytecode_type))?;
        // Some versions wrap it in another object.
        let shared = |object: u64| {
            [Some(object), heap.object(object, 8u8)].into_iter().flatten().find(|&it| heap.is(it, layout.shared_type))
        };
        let (function, literals) =
            (shared(heap.element(data, layout.deopt_function)?)?, heap.element(data, layout.deopt_literals)?);
        let call = |bytes: &[u8; INLINED_CALL_BYTES]| {
            let both = u128::from_le_bytes(*bytes);
            let called = u32::try_from((both >> 64) as i32)
                .map_or(Some(function), |index| shared(heap.element(literals, index)?));
            (Position::unpack(both as u64), called)
        };
        let calls =
            heap.byte_array(heap.element(data, layout.deopt_inlined)?)?.as_chunks().0.iter().map(call).collect();
        Some(Inlining { function, positions: Positions::decode(&heap.byte_array(heap.object(tables, 8u8)?)?), calls })
    }
}
