//! Waits that are written before their end, so that a deadlock shows even in a killed recorder's file.

use std::{collections::hash_map::Entry, ops::Range};

use dawdle_events::{BlockedStacks, RawContext, RawEvent, RawKind, Slot};
use dawdle_profile::{Event, Writer};
use dawdle_unwind::Memory;
use rustc_hash::FxHashMap;

use super::measure;
use crate::{
    output::{Held, Output},
    stacks::stitcher::StitchKey,
    store::Store,
};

/// A wait that was going on when its stack was read.
#[derive(Clone, Copy)]
pub struct OpenWait {
    pub tid: u32,
    pub out_time: u64,
    pub(crate) event: Event,
    cookie: Option<u64>,
}

/// Those that the profile has, by thread.
#[derive(Default)]
pub(crate) struct Opened(pub FxHashMap<u32, OpenWait>);

/// The part of an assembler that takes waits which are still going on.
pub struct OpenWaits<'a> {
    pub(crate) recording: &'a Range<u64>,
    pub(crate) opened: &'a mut Opened,
    pub(crate) store: &'a mut Store,
    pub(crate) output: &'a mut Output,
}

impl Opened {
    /// The event of an earlier wait may arrive after a later one was opened.
    pub fn close(&mut self, tid: u32, out_time: u64, writer: &mut Writer) {
        if let Entry::Occupied(opened) = self.0.entry(tid)
            && opened.get().out_time <= out_time
        {
            writer.wait_closed(opened.remove().event.thread);
        }
    }
}

impl OpenWaits<'_> {
    /// Walks the stack of a thread that waits in `kernel_function`. It counts only if an event goes on to bring it.
    pub fn read_stacks(&mut self, raw: RawContext, kernel_function: &str, memory: &dyn Memory) -> BlockedStacks {
        let (user, ..) = self.store.user_side(raw, Some(memory), None);
        BlockedStacks { user, kernel: self.store.kernel_stacks.store_named(kernel_function, &mut self.store.writer) }
    }

    /// Reads the stack of a thread that is waiting, for the part of its wait that lies in `slot`. It counts only if
    /// [`OpenWaits::open`] or [`OpenWaits::cut`] follows.
    pub fn read(&mut self, slot: Slot, raw: RawEvent, memory: &dyn Memory) -> Option<OpenWait> {
        let RawEvent { context: raw, kernel_stack, kind: RawKind::OpenWait { wait, cookie } } = raw else {
            return None;
        };
        let (time, tid) = (raw.time, raw.task.tid);
        let measured = measure::in_slot(slot, self.recording, |during| measure::open(&wait, time, during))?;
        let event = measured.into_event(raw, &wait, &kernel_stack, Some(memory), self.store);
        Some(OpenWait { tid, out_time: wait.out_time, event, cookie })
    }

    /// The thread was still in the wait after its stack had been read.
    pub fn open(&mut self, wait: &OpenWait) {
        let (&OpenWait { tid, out_time, event, cookie }, writer) = (wait, &mut self.store.writer);
        if cookie.is_some() {
            self.output.stitch(StitchKey { tid, cookie, time: out_time }, event.stack, writer);
        }
        self.opened.close(tid, out_time, writer);
        self.opened.0.insert(tid, *wait);
        writer.wait_opened(&event);
    }

    /// Writes the wait as it is, and expects no more of it.
    pub fn cut(&mut self, wait: &OpenWait) {
        self.opened.close(wait.tid, wait.out_time, &mut self.store.writer);
        self.output.add(Held::Wait(wait.event, None), None, &mut self.store.writer);
    }

    /// Closes the opened waits that are over, in case the event of their end was lost.
    pub fn retain(&mut self, is_waiting_since: impl Fn(u32, u64) -> bool) {
        for (_, wait) in self.opened.0.extract_if(|&tid, wait| !is_waiting_since(tid, wait.out_time)) {
            self.store.writer.wait_closed(wait.event.thread);
        }
    }
}
