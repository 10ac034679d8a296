//! One run of the engine, and where its batches go.

use std::time::{Duration, Instant};

use dawdle_capture::{Batch, Feed, Progress};
use dawdle_profile::{Counters, Info, counter};

use super::{
    disk::Disk,
    excerpt::{LONG_NS, periods_ns},
    flight::Flight,
    health::Health,
    memory,
    rotation::Rotation,
};
use crate::{args::Agent, terminal};

/// Between two looks for long waits, besides those at the end of a file.
const LISTING_INTERVAL: Duration = Duration::from_secs(10);
const TRIM_INTERVAL: Duration = Duration::from_secs(30);
const LAST_NAMES_PATIENCE: Duration = Duration::from_secs(5);

pub struct Watch<'a> {
    pub feed: Feed,
    pub flight: Flight,
    rotation: Rotation,
    disk: &'a mut Disk,
    health: &'a Health,
    /// What every file says.
    notes: Vec<String>,
    /// As `health` has them.
    counted: (Counters, Progress),
    interval: Duration,
    next_batch: Instant,
    next_listing: Instant,
    next_trim: Instant,
}

/// Each batch has a fixed cost, but files and the flight recorder's window are made of whole ones.
pub fn batch_interval(arguments: &Agent) -> Duration {
    let is_long = |time: Duration| time.is_zero() || time >= Duration::from_secs(10);
    Duration::from_secs(if is_long(arguments.rotate_every) && is_long(arguments.flight_window) { 2 } else { 1 })
}

impl<'a> Watch<'a> {
    pub fn new(
        feed: Feed,
        info: &Info,
        arguments: &Agent,
        disk: &'a mut Disk,
        health: &'a Health,
    ) -> anyhow::Result<Self> {
        let (now, interval) = (Instant::now(), batch_interval(arguments));
        Ok(Watch {
            feed,
            flight: Flight::new(arguments, info, health),
            rotation: Rotation::new(arguments, info)?,
            disk,
            health,
            notes: Vec::new(),
            counted: Default::default(),
            interval,
            next_batch: now + interval / 2,
            next_listing: now,
            next_trim: now,
        })
    }

    /// Records for a quarter of a second at the most. True if a batch was taken.
    pub fn step(&mut self) -> anyhow::Result<bool> {
        self.feed.run_for(self.next_batch.saturating_duration_since(Instant::now()))?;
        let is_due = Instant::now() >= self.next_batch;
        if is_due {
            self.next_batch = (self.next_batch + self.interval).max(Instant::now() + self.interval / 2);
        } else if !self.flight.is_due() {
            return Ok(false);
        }
        self.take(is_due && self.rotation.is_due(self.interval * 3 / 2, self.disk))?;
        Ok(true)
    }

    pub fn finish(mut self) -> anyhow::Result<()> {
        self.take(true)?;
        self.flight.hurry(&self.feed);
        if self.flight.is_due() {
            self.flight.save(&self.feed, &self.notes, self.disk)?;
        }
        self.feed.settle_names(LAST_NAMES_PATIENCE)?;
        Ok(self.disk.finish_named(None)?)
    }

    fn take(&mut self, rotates: bool) -> anyhow::Result<()> {
        let (saves, now) = (self.flight.is_due(), Instant::now());
        let listing = match now >= self.next_listing {
            _ if rotates || saves => Some(Duration::ZERO),
            is_time => is_time.then_some(Duration::from_nanos(LONG_NS)),
        };
        if listing.is_some() {
            self.next_listing = now + LISTING_INTERVAL;
        }
        let batch = self.feed.take(listing)?;
        self.feed.take_notes().into_iter().for_each(terminal::warn_in_lines);
        batch.gain.notes.iter().for_each(|note| self.rotation.note(note));
        self.notes
            .extend(batch.gain.notes.iter().filter(|note| !self.notes.contains(note)).cloned().collect::<Vec<_>>());
        if rotates {
            self.rotation.rotate(&batch, &self.feed, &self.notes, self.disk)?;
        } else {
            self.rotation.add(&batch, &self.feed, listing.is_some(), self.disk)?;
        }
        self.disk.finish_named(Some(&batch))?;
        self.count(&batch);
        self.flight.add(batch, &self.feed);
        if saves {
            self.flight.save(&self.feed, &self.notes, self.disk)?;
        }
        if now >= self.next_trim {
            self.next_trim = now + TRIM_INTERVAL;
            memory::give_back();
        }
        Ok(())
    }

    fn count(&mut self, batch: &Batch) {
        let (counters, progress) = (&batch.gain.counters, self.feed.status().progress);
        let (earlier, before) = std::mem::replace(&mut self.counted, (counters.clone(), progress));
        // The progress takes in open waits, which may be withdrawn.
        let waits = batch.gain.events.waits().len() as u64;
        let cut = batch.gain.events.unordered().filter(|event| event.stack.end != dawdle_profile::End::Root).count();
        self.health.change(|health| {
            health.counters.add_part(&counters.since(&earlier), 1.0);
            health.kernel_bytes = counters.get(counter::KERNEL_BYTES);
            health.periods_ns = periods_ns(counters);
            health.samples += batch.gain.events.len() as u64 - waits;
            health.waits += waits;
            health.cut_stacks += cut as u64;
            health.requests += progress.requests - before.requests;
        });
    }
}
