//! What a recording without an end needs: a look at what is still going on, and a fresh start for the tables.

use std::{
    io::{self, Write},
    time::Duration,
};

use dawdle_profile::{Copier, Event, Profile, Writer};
use dawdle_unwind::Rules;

use super::Assembler;
use crate::{Labeller, requests::Held};

/// A request that takes this long is worth keeping, whatever else is.
const SLOW_NS: u64 = 200_000_000;
const MAX_CACHED_ROWS: usize = 1 << 20;

pub struct Endless {
    /// The labels that each process's events get.
    pub labeller: Labeller,
    /// Requests that take this long are kept.
    pub slow_ns: Option<u64>,
    /// Or else frames are named by symbols alone, which takes far less memory.
    pub reads_debug_info: bool,
}

impl<W: Write> Assembler<W> {
    /// Call it before the first event.
    pub fn make_endless(&mut self, endless: Endless) {
        self.label_sets.labeller = Some(endless.labeller);
        self.request_log.slow_ns = Some(endless.slow_ns.map_or(SLOW_NS, |limit| limit.min(SLOW_NS)));
        self.request_log.held = Held::frugal();
        self.frames.naming.make_endless(endless.reads_debug_info);
        self.processes.shared.modules.max_cached_rows = MAX_CACHED_ROWS;
    }

    pub fn out(&mut self) -> &mut W {
        self.writer.out()
    }

    /// As they were when they were opened.
    pub fn open_waits(&self) -> impl Iterator<Item = Event> {
        self.opened.values().map(|opened| opened.event)
    }

    /// How many lots of frames have been sent for naming, and how many of those have come back.
    pub fn naming_progress(&mut self) -> (u64, u64) {
        self.frames.naming.exchange(&mut self.writer);
        self.frames.naming.progress()
    }

    /// Writes out the names that come within `patience`. True if that was all.
    pub fn settle_names(&mut self, patience: Duration) -> io::Result<bool> {
        let is_settled = self.frames.naming.settle(&mut self.writer, patience);
        self.writer.flush().map(|()| is_settled)
    }

    /// See [`Writer::table_bytes`].
    pub fn table_bytes(&self) -> usize {
        self.writer.table_bytes()
    }

    /// Whether it is running out of numbers that the engine shares, which only a new engine can start again.
    pub fn is_worn(&self) -> bool {
        self.processes.shared.last_version > u32::MAX / 2 || self.unwinder.rules.entries().len() == Rules::CAPACITY
    }

    /// Goes on in a new profile, and forgets what only the old one needed. Nothing may have come since the last flush,
    /// which `old` has read, and no stack may be deferred. Frames that still await their names do not get them.
    pub fn renew(&mut self, out: W, old: &Profile) -> io::Result<()> {
        self.writer = Writer::new(out, &old.info)?;
        self.frames.renew(&self.processes.shared.modules);
        self.kernel_stacks.renew();
        self.threads = Default::default();
        self.label_sets.renew();
        self.request_log.renew();
        self.unwinder.demands.forget_preloads();
        let mut copier = Copier::default();
        let mut copying = copier.between(old, &mut self.writer);
        self.wakers.values_mut().for_each(|(_, waker, _)| *waker = copying.waker(*waker));
        self.partings.values_mut().for_each(|(_, stack)| *stack = copying.user_stack(*stack));
        self.opened.values_mut().for_each(|opened| opened.event = copying.event(&opened.event));
        for process in self.processes.all_mut() {
            process.jit.unnamed = Default::default();
            process.requests.names().for_each(|name| *name = copying.string(*name));
        }
        copying.catch_up();
        Ok(())
    }
}
