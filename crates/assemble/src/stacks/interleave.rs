//! Getting a runtime's frames for a stack, and putting them among its native ones.

use dawdle_events::{RuntimeFrame, RuntimeStack, Task};
use dawdle_profile::End;
use dawdle_runtimes::{Merged, Placed};
use dawdle_unwind::{Cursor, Memory, Stop};

use super::unwinder::Stack;
use crate::processes::runtime::ProcessRuntime;

/// Of a sample, for its thread's frames to be read after it.
const OLDEST_SAMPLE_NS: u64 = 5_000_000;

/// Innermost first.
pub(crate) struct Interleaved {
    pub frames: Vec<Placed>,
    pub end: End,
    /// The key of the running task.
    pub task: u64,
    pub is_inferred: bool,
    /// See [`Merged`].
    pub is_for_no_socket: bool,
}

/// How a runtime's frames can be had.
pub(crate) enum Way<'a> {
    /// The engine has walked them.
    Given(RuntimeStack),
    /// The thread has not run since it had these registers.
    Blocked(Cursor, &'a dyn Memory),
    /// The thread was sampled at this time, and has run on.
    Running(Cursor, u64),
}

impl Way<'_> {
    /// With the references that the recorder's own part of the walk has found.
    pub fn with_generated(way: Option<Self>, frames: &mut Vec<RuntimeFrame>) -> Option<Self> {
        if frames.is_empty() {
            return way;
        }
        let mut stack = if let Some(Way::Given(stack)) = way { stack } else { RuntimeStack::default() };
        stack.frames.append(frames);
        Some(Way::Given(stack))
    }
}

/// `Err` says that the process's memory may not be read.
pub(crate) fn interleave(
    runtime: &mut ProcessRuntime,
    (task, lasting_tid, time): (&Task, u32, u64),
    native: &Stack,
    way: Way<'_>,
) -> Result<Option<Interleaved>, ()> {
    let (live, is_running) = (
        runtime.memory(lasting_tid, if matches!(way, Way::Running(..)) { u64::MAX } else { time }),
        matches!(way, Way::Running(..)),
    );
    let calls = || native.frames.iter().filter(|frame| runtime.attached.interprets_at(frame.address)).count();
    let (stack, memory): (_, &dyn Memory) = match way {
        Way::Given(stack) => (Some(stack), &*live),
        _ if calls() == 0 => return Ok(None),
        Way::Blocked(cursor, memory) => (runtime.attached.read_stack(&cursor, memory), memory),
        Way::Running(_, time) if dawdle_perf::now().saturating_sub(time) > OLDEST_SAMPLE_NS => return Ok(None),
        Way::Running(..) if live.is_refused() => return Err(()),
        // The frames of a thread that has blocked since are those of its wait.
        Way::Running(cursor, _) => {
            let stack = runtime.attached.read_stack(&cursor, &*live).filter(|stack| stack.stop == Stop::Root);
            let is_still_running = || dawdle_procfs::stat(task.pid, task.tid).is_some_and(|stat| stat.state == b'R');
            (stack.filter(|_| is_still_running()).map(|stack| RuntimeStack { doing: None, ..stack }), &*live)
        }
    };
    let Some(stack) = stack else { return Ok(None) };
    let is_alike = is_running && calls() == stack.frames.iter().filter(|frame| frame.is_entry).count();
    if stack.thread != 0 {
        runtime.note_thread(stack.thread, task);
    }
    let Merged { mut frames, is_cut, is_frozen, is_for_no_socket } =
        runtime.attached.merge(&native.frames, native.end == End::Root, &stack, memory);
    if is_running {
        // The native frames are of another moment. Those of a call count only if it was going on before and after.
        let has_stayed =
            stack.frames.first().is_some_and(|&frame| runtime.last_frames.insert(task.tid, frame) == Some(frame));
        let is_source = |frame: &Placed| matches!(frame, Placed::Source(_));
        let (innermost, outermost) = (frames.iter().position(is_source), frames.iter().rposition(is_source));
        let mut places = 0..;
        frames.retain(|frame| {
            let at = places.next();
            is_source(frame) || at > outermost || is_alike && (has_stayed || at > innermost)
        });
    }
    let end = match stack.stop {
        Stop::TooDeep => End::TooDeep,
        _ if is_frozen => End::Frozen,
        _ if is_cut => End::Unreadable,
        _ => native.end,
    };
    let is_inferred = is_running
        || native.is_finished_late && !runtime.is_unchanged_since(time, &live)
        || native.frames.iter().any(|frame| frame.found_by.is_guess());
    Ok(Some(Interleaved { frames, task: stack.task, end, is_inferred, is_for_no_socket }))
}
