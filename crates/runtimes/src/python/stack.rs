//! A thread's Python frames, read from outside. `bpf/runtimes/python.h` is its twin in the kernel.

use std::iter::successors;

use dawdle_events::{RuntimeFrame, RuntimeStack, RuntimeWork};
use dawdle_unwind::{
    Cursor, MAX_FRAMES, Stop,
    arch::{FIRST_ARGUMENT, SP},
};

use super::{code::cookie, layout::PythonTables, objects::Objects};

const MOST_INTERPRETERS: usize = 64;
const MOST_THREADS: usize = 16_384;

pub fn interpreters(runtime: u64, Objects { layout, read }: Objects<'_>) -> impl Iterator<Item = u64> {
    successors(read.pointer(runtime, layout.interpreters), move |&last| read.pointer(last, layout.interpreter_next))
        .take(MOST_INTERPRETERS)
}

pub fn thread_states(runtime: u64, objects: Objects<'_>) -> impl Iterator<Item = u64> {
    let Objects { layout, read } = objects;
    let of_one = move |interpreter| {
        successors(read.pointer(interpreter, layout.interpreter_threads), move |&last| {
            read.pointer(last, layout.thread_next)
        })
    };
    interpreters(runtime, objects).flat_map(of_one).take(MOST_THREADS)
}

/// The thread must be known to be in the interpreter. C libraries keep a thread's `pthread_t` at the top of its stack,
/// and the first thread's stack lies above all of those.
pub fn read(tables: &PythonTables, cursor: &Cursor, objects: Objects<'_>) -> Option<RuntimeStack> {
    let (Objects { layout, read }, sp) = (objects, cursor.registers.get(SP)?);
    let top_frame = |state| {
        let frame = read.pointer(state, layout.thread_frame)?;
        layout.cframe_frame.map_or(Some(frame), |offset| read.pointer(frame, offset))
    };
    let running = thread_states(tables.runtime, objects)
        .filter_map(|state| Some((read.word(state, layout.thread_pthread)?, state, top_frame(state)?)));
    let main = read.word(tables.runtime, layout.main_thread)?;
    let (_, state, top) = running
        .filter(|&(pthread, ..)| pthread > sp || pthread == main)
        .min_by_key(|&(pthread, ..)| pthread.wrapping_sub(sp))?;

    let (mut frames, mut next) = (Vec::new(), top);
    let stop = loop {
        let Some((frame, previous)) = frame(next, objects).zip(read.word(next, layout.frame_previous)) else {
            break Stop::Unreadable;
        };
        frames.push(frame);
        match previous {
            0 => break Stop::Root,
            _ if frames.len() == MAX_FRAMES => break Stop::TooDeep,
            _ => next = previous,
        }
    };
    let gil = match layout.runtime_gil {
        0 => read.word(read.word(state, layout.thread_interpreter)?, layout.interpreter_gil)?,
        offset => tables.runtime.wrapping_add(offset.into()),
    };
    let is_on_gil =
        cursor.registers.get(FIRST_ARGUMENT).is_some_and(|futex| futex.wrapping_sub(gil) < layout.gil_bytes.into());
    let greenlet =
        || read.pointer(state, layout.thread_chunk).filter(|_| tables.has_greenlets && layout.thread_chunk != 0);
    let task = read.pointer(state, layout.thread_context).or_else(greenlet).unwrap_or(0);
    Some(RuntimeStack {
        frames,
        stop,
        thread: read.word(state, layout.thread_id)?,
        task,
        doing: is_on_gil.then_some(RuntimeWork::WaitsForGil(0)),
    })
}

pub fn frame(address: u64, objects: Objects<'_>) -> Option<RuntimeFrame> {
    let Objects { layout, read } = objects;
    let is_entry = u16::from(read.u8(address, layout.frame_entry)?) >= layout.least_entry;
    if is_entry && layout.has_shims() {
        return Some(RuntimeFrame { is_entry, ..RuntimeFrame::default() });
    }
    let code = read.word(address, layout.frame_code)? & !7;
    let start = match u64::from(if layout.frame_copy == 0 { 0 } else { read.u32(address, layout.frame_copy)? }) {
        _ if layout.code_bytecode == 0 => 0,
        0 => code.wrapping_add(layout.code_bytecode.into()),
        copy => read.word(read.word(code, layout.code_copies)?, 8 + 8 * copy)?,
    };
    let position = read.word(address, layout.frame_position)?.wrapping_sub(start) as u32;
    Some(RuntimeFrame { code, cookie: cookie(code, objects)?, position, is_entry, depth: 0 })
}
