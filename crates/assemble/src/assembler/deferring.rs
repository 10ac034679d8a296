//! Holding events back until their user stacks have come.

use std::{cell::Cell, io::Write, rc::Rc};

use dawdle_profile::{End, Event, Kind, StringId, UserStack, Wait, Waker};

use super::Assembler;
use crate::{RawContext, Rest, stitcher::Tie};

/// What may have to wait for a stack.
pub(super) enum Held {
    /// With the name of its event, if that is no clock.
    Sample(Event, Option<StringId>),
    Wait(Event, Option<Meeting>),
    Waker(Meeting),
}

/// A wait and the deferred stack of its waker come in either order, and the first is left here for the second.
#[derive(Clone, Default)]
pub(super) struct Meeting(Rc<Cell<(Option<Event>, Option<UserStack>)>>);

impl Meeting {
    /// The wait, if both have come.
    fn join(&self, wait: Option<Event>, stack: Option<UserStack>) -> Option<Event> {
        let (wait, stack) = (wait.or(self.0.get().0), stack.or(self.0.get().1));
        self.0.set((wait, stack));
        let mut event = stack.and(wait)?;
        if let Kind::Wait(Wait { waker: Some(Waker { stack: wakers, .. }), .. }) = &mut event.kind {
            *wakers = stack;
        }
        Some(event)
    }
}

/// `None` for an event that has its own stack.
pub(super) fn tie(raw: &RawContext) -> Option<Tie> {
    let Rest::Deferred { cookie } = raw.stack.rest else { return None };
    Some(Tie { tid: raw.task.tid, cookie, time: raw.time })
}

impl<W: Write> Assembler<W> {
    /// The thread has exited, so its id may be used again, and what it has deferred is orphaned.
    pub fn thread_ended(&mut self, tid: u32) {
        self.stitcher.end_thread(tid);
        self.write_settled();
    }

    pub(super) fn write_or_defer(&mut self, held: Held, tie: Option<Tie>) {
        let Some(tie) = tie else { return self.write(held, None) };
        self.stitcher.defer(tie, held);
        self.write_settled();
    }

    pub(super) fn take_user_stack(&mut self, raw: RawContext, cookie: Option<u64>) {
        let tie = Tie { tid: raw.task.tid, cookie, time: raw.time };
        if !self.stitcher.has(tie) {
            let stack = self.context(raw, None).stack;
            self.stitch(tie, stack);
        }
    }

    pub(super) fn stitch(&mut self, tie: Tie, stack: UserStack) {
        self.stitcher.supply(tie, stack);
        self.write_settled();
    }

    pub(super) fn write_settled(&mut self) {
        for (held, stack) in self.stitcher.take_settled() {
            self.stitched += u64::from(stack.is_some() && !matches!(held, Held::Waker(_)));
            self.write(held, stack);
        }
    }

    fn write(&mut self, held: Held, stack: Option<UserStack>) {
        let stitched = |event: Event| Event { stack: stack.unwrap_or(event.stack), ..event };
        let (event, counted) = match held {
            Held::Sample(sample, counted) => (Some(stitched(sample)), counted),
            Held::Wait(wait, None) => (Some(stitched(wait)), None),
            Held::Wait(wait, Some(meeting)) => (meeting.join(Some(stitched(wait)), None), None),
            Held::Waker(meeting) => (meeting.join(None, stack.or(Some(UserStack::empty(End::Orphaned)))), None),
        };
        let Some(event) = event else { return };
        self.progress.cut += u64::from(event.stack.end != End::Root);
        self.progress.stackless += u64::from(event.stack.end == End::NotSampled);
        match counted {
            Some(name) => self.writer.counted_sample(&event, name),
            None => self.writer.event(&event),
        }
    }
}
