//! Writing events out. One whose user stack was deferred is held back until that has come.

use std::{cell::Cell, rc::Rc};

use dawdle_events::{RawContext, Rest};
use dawdle_profile::{End, Event, Kind, StringId, UserStack, Wait, Waker, Writer};

use crate::stacks::stitcher::{StitchKey, Stitcher};

/// What may have to wait for a stack.
pub(crate) enum Held {
    /// With the name of its event, if that is no clock.
    Sample(Event, Option<StringId>),
    Wait(Event, Option<Rendezvous>),
    Waker(Rendezvous),
}

/// A wait and the deferred stack of its waker come in either order, and the first is left here for the second.
#[derive(Clone, Default)]
pub(crate) struct Rendezvous(Rc<Cell<(Option<Event>, Option<UserStack>)>>);

#[derive(Default)]
pub(crate) struct Output {
    stitcher: Stitcher<Held, UserStack>,
    pub counts: Counts,
    /// Events that were given a deferred stack.
    pub stitched: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub samples: u64,
    /// The sum of their weights.
    pub sampled_ns: u64,
    pub waits: u64,
    /// Samples and waits whose stack did not reach the root.
    pub cut: u64,
    /// Those of them for which none was taken.
    pub stackless: u64,
}

impl Rendezvous {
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
pub(crate) fn stitch_key(raw: &RawContext) -> Option<StitchKey> {
    let Rest::Deferred { cookie } = raw.stack.rest else { return None };
    Some(StitchKey { tid: raw.task.tid, cookie, time: raw.time })
}

impl Output {
    pub fn add(&mut self, held: Held, key: Option<StitchKey>, writer: &mut Writer) {
        match &held {
            Held::Sample(sample, _) => {
                self.counts.samples += 1;
                self.counts.sampled_ns = self.counts.sampled_ns.saturating_add(sample.weight_ns);
            }
            Held::Wait(..) => self.counts.waits += 1,
            Held::Waker(_) => {}
        }
        let Some(key) = key else { return self.write(held, None, writer) };
        self.stitcher.defer(key, held);
        self.write_settled(writer);
    }

    /// Whether a stack with this key has come already.
    pub fn has_stack(&self, key: StitchKey) -> bool {
        self.stitcher.has(key)
    }

    pub fn stitch(&mut self, key: StitchKey, stack: UserStack, writer: &mut Writer) {
        self.stitcher.supply(key, stack);
        self.write_settled(writer);
    }

    /// The thread's id may be used again, and what it has deferred is orphaned.
    pub fn end_thread(&mut self, tid: u32, writer: &mut Writer) {
        self.stitcher.end_thread(tid);
        self.write_settled(writer);
    }

    pub fn sweep(&mut self, is_final: bool, writer: &mut Writer) {
        self.stitcher.sweep(is_final);
        self.write_settled(writer);
    }

    fn write_settled(&mut self, writer: &mut Writer) {
        for (held, stack) in self.stitcher.take_settled() {
            self.stitched += u64::from(stack.is_some() && !matches!(held, Held::Waker(_)));
            self.write(held, stack, writer);
        }
    }

    fn write(&mut self, held: Held, stack: Option<UserStack>, writer: &mut Writer) {
        let stitched = |event: Event| Event { stack: stack.unwrap_or(event.stack), ..event };
        let (event, counted) = match held {
            Held::Sample(sample, counted) => (Some(stitched(sample)), counted),
            Held::Wait(wait, None) => (Some(stitched(wait)), None),
            Held::Wait(wait, Some(rendezvous)) => (rendezvous.join(Some(stitched(wait)), None), None),
            Held::Waker(rendezvous) => (rendezvous.join(None, stack.or(Some(UserStack::empty(End::Orphaned)))), None),
        };
        let Some(event) = event else { return };
        self.counts.cut += u64::from(event.stack.end != End::Root);
        self.counts.stackless += u64::from(event.stack.end == End::NotSampled);
        match counted {
            Some(name) => writer.counted_sample(&event, name),
            None => writer.event(&event),
        }
    }
}
