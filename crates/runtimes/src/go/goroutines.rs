//! The goroutines of a live process, and where they are parked.

use std::{iter::successors, ops::Range};

use dawdle_events::Carried;
use dawdle_unwind::{Frame, RuleSource};

use rustc_hash::FxHashMap;

use super::binary::Binary;
use crate::{
    memory::Reader,
    runtime::{Placed, Task},
};

const MOST_GOROUTINES: u64 = 200_000;
/// Every stack is aligned to it, so a pointer into an earlier one still shows its place modulo this.
const SMALLEST_STACK: u64 = 2048;
const DEEPEST_STACK: usize = 256;
const MOST_CASES: usize = 16;
/// In a `g`.
const STACK_TOP: u8 = 8;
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
        let (read, status) =
            (self.read, self.status(g).filter(|status| [RUNNABLE, WAITING, PREEMPTED].contains(status))?);
        let (mut stack, mut fp, top) =
            (vec![read.pointer(g, SAVED_PC)? - 1], read.word(g, self.binary.saved_fp)?, read.word(g, STACK_TOP)?);
        while fp != 0 && stack.len() < DEEPEST_STACK {
            stack.push(read.pointer(fp, 8u8).filter(|_| fp < top)? - 1);
            let below = std::mem::replace(&mut fp, 0);
            let is_outermost = self.passes_through(&stack[stack.len() - 1..], &self.binary.code().exit);
            let moved = |next: u64| match self.binary.keeps_old_frame_pointers() && next != 0 {
                true => below + 1 + next.wrapping_sub(below + 1) % SMALLEST_STACK,
                false => next,
            };
            let is_here = |next: &u64| (below + 1..top).contains(next);
            fp = read
                .word(below, 0u8)
                .map(|next| Some(next).filter(is_here).unwrap_or_else(|| moved(next)))
                .filter(|&next| next > below || next == 0 && is_outermost)?;
        }
        (fp == 0 && stack.len() > 1).then_some((stack, status == RUNNABLE))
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
