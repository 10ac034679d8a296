//! asyncio's tasks: where each is parked, who waits for it, and which request it serves.
//!
//! No header has a task's layout. Its coroutine is found by its type, and has the same neighbours in every version.

use std::{iter::successors, rc::Rc};

use rustc_hash::FxHashMap;

use super::{code::Codes, objects::Objects, stack};
use crate::runtime::{Source, Task};

const MOST_TASKS: usize = 5000;
const MOST_AWAITS: usize = 256;
const MOST_LOCALS: usize = 32;
const TASK_WORDS: u64 = 32;
/// An ASGI application has its scope among its first arguments.
const SCOPE_ARGUMENTS: u64 = 3;
/// From a task's callback to what its parent waits for.
const MOST_LINKS: usize = 5;

/// `task_set` is kept from call to call.
pub fn tasks(runtime: u64, task_set: &mut Option<u64>, codes: &mut Codes, objects: Objects<'_>) -> Vec<Task> {
    let read = objects.read;
    let addresses = if objects.layout.thread_tasks == 0 {
        *task_set = task_set.or_else(|| find_task_set(runtime, objects));
        let references = task_set.iter().flat_map(|&set| objects.set(set));
        Vec::from_iter(references.filter_map(|weak| read.pointer(weak, objects.header())).take(MOST_TASKS))
    } else {
        listed_tasks(runtime, objects).collect()
    };
    let (mut found, mut by_address) = (Vec::new(), FxHashMap::default());
    for address in addresses {
        let is_coroutine = |slot: &u64| read.pointer(*slot, 0u16).is_some_and(|it| objects.is(it, "coroutine"));
        let Some(slot) = (0..TASK_WORDS).map(|index| address.wrapping_add(8 * index)).find(is_coroutine) else {
            continue;
        };
        let [waiter, coroutine, name, key] =
            [-1, 0, 1, 2].map(|index| read.word(slot.wrapping_add_signed(8 * index), 0u16).unwrap_or(0));
        let frames = Vec::from_iter(
            successors(frame_of(coroutine, objects), |&(frame, is_running)| {
                frame_of(awaited(frame, is_running, objects)?, objects)
            })
            .take(MOST_AWAITS),
        );
        let Some(&(_, is_running)) = frames.first() else { continue };
        let source = |&(frame, _): &(u64, bool)| codes.source(&stack::frame(frame, objects)?, objects);
        let parked_in: Vec<Rc<Source>> = frames.iter().filter(|_| !is_running).filter_map(source).collect();
        let serves = frames.iter().take(4).find_map(|&(frame, _)| request_of(frame, objects));
        by_address.extend(
            [address, waiter].into_iter().filter(|&it| it != 0 && it != key).map(|it| ((it, it == waiter), key)),
        );
        let innermost = frames.last().filter(|_| !is_running).map(|&(frame, _)| frame);
        let is_sleep =
            parked_in.last().is_some_and(|it| &*it.function == "sleep" && it.file.ends_with("asyncio/tasks.py"));
        // A future gives up its callbacks when it is done.
        let has_no = |offset| read.word(waiter, objects.header() + offset) == Some(0);
        let is_ready = waiter == 0 || objects.is(waiter, "Future") && has_no(8) && has_no(24);
        let ready_within_ns =
            if is_ready { Some(0) } else { innermost.filter(|_| is_sleep).and_then(|frame| delay_ns(frame, objects)) };
        let jobs = frames.iter().rev().take(2).filter(|_| !is_running).flat_map(|&(frame, _)| locals(frame, objects));
        let jobs = jobs.filter(|&local| local != key && objects.is(local, "Context")).collect();
        let number = number(name, objects).unwrap_or(0);
        let parked_in = parked_in.into_iter().map(crate::Placed::Source).collect();
        found.push((address, Task { key, number, serves, parked_in, ready_within_ns, jobs, ..Task::default() }));
    }
    for (address, task) in &mut found {
        // Its first callback follows its loop.
        let callback = read.pointer(*address, objects.header() + 8);
        let by_callback = || {
            let is_other = |key: &&u64| **key != task.key;
            reached_from(callback?, objects).into_iter().find_map(|it| {
                [true, false].iter().find_map(|&is_waiter| by_address.get(&(it, is_waiter)).filter(is_other))
            })
        };
        task.parent = by_address.get(&(*address, true)).or_else(by_callback).copied();
    }
    found.into_iter().map(|(_, task)| task).collect()
}

/// Before 3.14, all tasks are in a `WeakSet`.
fn find_task_set(runtime: u64, objects: Objects<'_>) -> Option<u64> {
    let modules =
        objects.read.pointer(stack::interpreters(runtime, objects).last()?, objects.layout.interpreter_modules)?;
    let name = if objects.layout.minor >= 12 { "_scheduled_tasks" } else { "_all_tasks" };
    objects.attribute(objects.attribute(objects.item(modules, "asyncio.tasks")?, name)?, "data")
}

/// From 3.14 on, each thread has a ring of nodes that lie inside its tasks.
fn listed_tasks(runtime: u64, objects: Objects<'_>) -> impl Iterator<Item = u64> {
    let nodes = stack::thread_states(runtime, objects).flat_map(move |state| {
        let head = state.wrapping_add(objects.layout.thread_tasks.into());
        let ring = successors(Some(head), move |&node| objects.read.pointer(node, 0u16));
        ring.skip(1).take_while(move |&node| node != head)
    });
    let is_task = move |start: &u64| objects.type_name(*start).is_some_and(|name| name.ends_with("Task"));
    nodes
        .take(MOST_TASKS)
        .filter_map(move |node| (1..TASK_WORDS).map(|words| node.wrapping_sub(8 * words)).find(is_task))
}

/// From `Task-7`, or from the number that stands for such a name.
fn number(name: u64, objects: Objects<'_>) -> Option<u64> {
    if objects.is(name, "int") {
        return small_int(name, objects);
    }
    objects.text(name)?.strip_prefix("Task-")?.parse().ok()
}

/// The frame of a coroutine that has not finished, and whether it is running.
fn frame_of(coroutine: u64, objects: Objects<'_>) -> Option<(u64, bool)> {
    let Objects { layout, read } = objects;
    let generator = match &*objects.type_name(coroutine)? {
        "coroutine" | "generator" => coroutine,
        "async_generator_asend" | "async_generator_athrow" | "coroutine_wrapper" => {
            read.pointer(coroutine, objects.header())?
        }
        _ => return None,
    };
    let (frame, owner) = match layout.minor {
        ..=10 => read.pointer(generator, layout.generator_frame).map(|frame| (frame, frame))?,
        _ => (generator.checked_add(layout.generator_frame.into())?, generator),
    };
    let state = read.u8(owner, layout.generator_state)? as i8;
    (state <= layout.executing).then_some((frame, state == layout.executing))
}

/// Where a parked frame's locals and values end.
fn top(frame: u64, Objects { layout, read }: Objects<'_>) -> Option<u64> {
    let above = |start: u64| Some(start.wrapping_add(8 * u64::from(read.u32(frame, layout.frame_top)?)));
    match layout.minor {
        10 => above(read.word(frame, layout.frame_values)?),
        11..=13 => above(frame.wrapping_add(layout.frame_locals.into())),
        _ => read.pointer(frame, layout.frame_top),
    }
}

fn awaited(frame: u64, is_running: bool, objects: Objects<'_>) -> Option<u64> {
    let last = top(frame, objects).filter(|_| !is_running)?.checked_sub(8)?;
    objects.read.pointer(last, 0u16).map(|tagged| tagged & !7)
}

/// Those of a parked frame that are set.
fn locals(frame: u64, objects: Objects<'_>) -> impl Iterator<Item = u64> {
    let slots = frame.wrapping_add(objects.layout.frame_locals.into())..top(frame, objects).unwrap_or(0);
    slots
        .step_by(8)
        .take(MOST_LOCALS)
        .filter_map(move |slot| objects.read.pointer(slot, 0u16))
        .map(|tagged| tagged & !7)
}

/// The argument of `asyncio.sleep`.
fn delay_ns(frame: u64, objects: Objects<'_>) -> Option<u64> {
    let delay = locals(frame, objects).next()?;
    let seconds = match &*objects.type_name(delay)? {
        "float" => f64::from_bits(objects.read.word(delay, objects.header())?),
        "int" => small_int(delay, objects)? as f64,
        _ => return None,
    };
    Some((seconds * 1e9) as u64)
}

fn small_int(object: u64, objects: Objects<'_>) -> Option<u64> {
    objects.read.u32(object, objects.header() + 8).map(u64::from)
}

/// From an ASGI scope, which is an argument or belongs to the server's object for the request.
fn request_of(frame: u64, objects: Objects<'_>) -> Option<Vec<u8>> {
    let local =
        |index: u64| Some(objects.read.pointer(frame, u64::from(objects.layout.frame_locals) + 8 * index)? & !7);
    let arguments = (0..SCOPE_ARGUMENTS).filter_map(local).filter(|&it| objects.is(it, "dict"));
    local(0).and_then(|own| objects.attribute(own, "scope")).into_iter().chain(arguments).find_map(|scope| {
        let bytes = |key| objects.bytes(objects.item(scope, key)?).map(|(bytes, _)| bytes);
        let (method, path, query) =
            (objects.text(objects.item(scope, "method")?)?, bytes("raw_path")?, bytes("query_string")?);
        Some([method.as_bytes(), b" ", &path, if query.is_empty() { b"" } else { b"?" }, &query].concat())
    })
}

/// What the callbacks of `gather`, `wait`, `wait_for` and task groups hold on to, the nearest first.
fn reached_from(callback: u64, objects: Objects<'_>) -> Vec<u64> {
    let (read, header) = (objects.read, objects.header());
    let next = |object: u64| -> Vec<u64> {
        match objects.type_name(object).as_deref() {
            Some("function") => read
                .pointer(object, objects.layout.function_closure)
                .into_iter()
                .flat_map(|cells| objects.tuple(cells))
                .take(16)
                .filter_map(|cell| read.pointer(cell, header))
                .collect(),
            Some("partial") => read
                .pointer(object, header + 8)
                .into_iter()
                .flat_map(|arguments| objects.tuple(arguments))
                .take(4)
                .collect(),
            Some("method") => Vec::from_iter(read.pointer(object, header + 8)),
            Some("TaskGroup" | "CancelScope") => ["_parent_task", "cancel_scope", "_host_task"]
                .iter()
                .filter_map(|name| objects.attribute(object, name))
                .collect(),
            _ => Vec::new(),
        }
    };
    let levels = successors(Some(vec![callback]), |level| {
        Some(level.iter().take(16).flat_map(|&object| next(object)).collect())
    });
    levels.take(MOST_LINKS).flatten().collect()
}
