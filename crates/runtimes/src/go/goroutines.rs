//! The goroutines of a live process, and where they are parked.

use std::{iter::successors, ops::Range};

use dawdle_events::Carried;
use dawdle_unwind::{Frame, RuleSource, go::GoTable};

use rustc_hash::FxHashMap;

use super::binary::Binary;
use crate::{
    memory::Reader,
    runtime::{Placed, Task},
};

const MOST_GOROUTINES: u64 = 200_000;
/// A goroutine starts less than this far below the top of its stack.
const START_BYTES: u64 = 64;
const DEEPEST_STACK: usize = 256;
const MOST_CASES: usize = 16;
/// In a `g`.
const STACK_TOP: u8 = 8;
const SAVED_SP: u8 = 56;
const SAVED_PC: u8 = 64;
/// In a `sudog`: its goroutine, and its neighbours in its channel's queue.
const WAITER: u8 = 0;
const NEIGHBOURS: [u8; 2] = [8, 16];

const RUNNABLE: u32 = 1;
const WAITING: u32 = 4;
const DEAD: u32 = 6;
const PREEMPTED: u32 = 9;
/// It is added to a status while the collector reads the stack.
const BEING_SCANNED: u32 = 0x1000;

#[derive(Clone, Copy)]
pub struct Goroutines<'a> {
    pub binary: &'a Binary,
    pub bias: u64,
    pub read: Reader<'a>,
}

impl Goroutines<'_> {
    pub fn tasks(self, is_wanted: &mut dyn FnMut(u64) -> bool) -> Vec<Task> {
        let living = self.all().filter(|&g| self.status(g).is_some_and(|status| status != DEAD));
        let mut living = Vec::from_iter(living.filter_map(|g| Some((self.carried(g)?, g))));
        // Parents mostly come first.
        living.sort_unstable_by_key(|(task, _)| task.number);
        let (code, mut tasks) = (self.binary.code(), Vec::new());
        // By number: the keys of those that wait for a group, and their children's places among the tasks.
        let (mut groups, mut children) = (FxHashMap::default(), FxHashMap::<u32, Vec<usize>>::default());
        for (task, g) in living.into_iter().filter(|(task, _)| is_wanted(task.key())) {
            let (key, (stack, is_ready)) = (task.key(), self.parked_in(g).unwrap_or_default());
            groups.extend(self.passes_through(&stack, &code.group_wait).then_some((task.number, key)));
            if self.passes_through(&stack, &code.round_trip) {
                tasks.extend(self.writer_for(g).map(|writer| Task {
                    key: writer.key(),
                    parent: Some(key),
                    ..Task::default()
                }));
            }
            let awaits_another = !is_ready && code.meetings.iter().any(|meeting| self.passes_through(&stack, meeting));
            let frame = |&address: &u64| Placed::Native(Frame { address, found_by: RuleSource::GoTable });
            if !self.passes_through(&stack, &code.background_read) {
                children.entry(task.parent).or_default().push(tasks.len());
            }
            tasks.push(Task {
                key,
                parked_in: stack.iter().rev().map(frame).collect(),
                ready_within_ns: is_ready.then_some(0),
                watch: awaits_another.then_some(g),
                ..Task::default()
            });
        }
        // The one that is left is the one that holds the group up.
        for (number, key) in groups {
            if let Some(&[only]) = children.get(&number).map(Vec::as_slice) {
                tasks[only].parent = Some(key);
            }
        }
        tasks
    }

    /// The list starts with the main goroutine.
    fn all(self) -> impl Iterator<Item = u64> {
        let read = self.read;
        let list = self.binary.code().candidates.iter().find_map(|&variable| {
            let variable = variable.wrapping_sub(self.bias);
            let (array, length) = (read.pointer(variable, 0u8)?, read.word(variable, 8u8)?);
            (self.carried(read.pointer(array, 0u8)?)?.number == 1).then_some((array, length))
        });
        let (array, length) = list.unwrap_or_default();
        (0..length.min(MOST_GOROUTINES)).map_while(move |index| read.pointer(array, 8 * index))
    }

    fn status(self, g: u64) -> Option<u32> {
        Some(self.read.u32(g, self.binary.status)? & !BEING_SCANNED)
    }

    fn carried(self, g: u64) -> Option<Carried> {
        let tables = &self.binary.tables;
        let parent = if tables.parent == 0 { 0 } else { self.read.word(g, tables.parent)? };
        Some(Carried::new(self.read.pointer(g, tables.number)?, parent))
    }

    /// Innermost first, and whether it could run. It may go on while it is read, so the stack counts only if it leads up
    /// to its top.
    fn parked_in(self, g: u64) -> Option<(Vec<u64>, bool)> {
        let status = self.status(g).filter(|status| [RUNNABLE, WAITING, PREEMPTED].contains(status))?;
        let (mut stack, top) = (vec![self.read.pointer(g, SAVED_PC)? - 1], self.read.word(g, STACK_TOP)?);
        match &self.binary.code().depths {
            Some(table) => self.add_callers_by_depths(&mut stack, self.read.word(g, SAVED_SP)?..top, table)?,
            None => self.add_callers(&mut stack, self.read.word(g, self.binary.saved_fp)?..top)?,
        }
        (stack.len() > 1 && self.is_whole(&stack)).then_some((stack, status == RUNNABLE))
    }

    /// `frames` goes from a frame pointer to the stack's top.
    fn add_callers(self, stack: &mut Vec<u64>, frames: Range<u64>) -> Option<()> {
        let mut fp = frames.start;
        while fp != 0 {
            stack.push(self.read.pointer(fp, 8u8).filter(|_| fp < frames.end && stack.len() < DEEPEST_STACK)? - 1);
            fp = self.read.word(fp, 0u8).filter(|&next| next > fp || next == 0)?;
        }
        Some(())
    }

    /// `frames` goes from a stack pointer to the stack's top. Each frame has its return address at its bottom.
    fn add_callers_by_depths(self, stack: &mut Vec<u64>, mut frames: Range<u64>, table: &GoTable) -> Option<()> {
        while !self.is_whole(stack) && stack.len() < DEEPEST_STACK {
            let depth = table.depth_at(stack.last()?.wrapping_add(self.bias)).filter(|&depth| depth > 0)?;
            stack.push(self.read.pointer(frames.start, 0u8)? - 1);
            frames.start = frames.start.checked_add(depth).filter(|&sp| sp < frames.end)?;
        }
        (frames.end.checked_sub(frames.start)? < START_BYTES).then_some(())
    }

    fn is_whole(self, stack: &[u64]) -> bool {
        self.passes_through(&stack[stack.len() - 1..], &self.binary.code().exit)
    }

    fn passes_through(self, stack: &[u64], function: &Range<u64>) -> bool {
        stack.iter().any(|address| function.contains(&address.wrapping_add(self.bias)))
    }

    /// net/http's client has a goroutine for each connection write its calls. Both that and the caller wait on the
    /// channel that tells of the connection's end.
    fn writer_for(self, caller: u64) -> Option<Carried> {
        let (read, Binary { waiting, wait_link, .. }) = (self.read, self.binary);
        let cases = successors(read.pointer(caller, *waiting), |&case| read.pointer(case, *wait_link)).take(MOST_CASES);
        let neighbours = cases.flat_map(|case| NEIGHBOURS.map(|side| read.pointer(read.pointer(case, side)?, WAITER)));
        let is_writer = |&g: &u64| {
            self.parked_in(g).is_some_and(|(stack, _)| self.passes_through(&stack, &self.binary.code().write_loop))
        };
        self.carried(neighbours.flatten().find(is_writer)?)
    }
}
