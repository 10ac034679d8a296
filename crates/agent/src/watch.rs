//! One run of the engine, and where its batches go.

use std::time::{Duration, Instant};

use dawdle_assemble::Progress;
use dawdle_capture::{Batch, ContinuousRecorder};
use dawdle_profile::{Counters, Info, counter};

use crate::{
    config::{Config, MULTILINE},
    flight::{Flight, batch_interval},
    folder::{disk::Disk, rotation::Rotation},
    metrics::health::Health,
    process::memory,
    segment::{LONG_NS, periods_ns},
};

/// Between two looks for long waits, besides those at the end of a file.
const LISTING_INTERVAL: Duration = Duration::from_secs(10);
const TRIM_INTERVAL: Duration = Duration::from_secs(30);
const LAST_NAMES_PATIENCE: Duration = Duration::from_secs(5);

pub struct Watch<'a> {
    pub recorder: ContinuousRecorder,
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

impl<'a> Watch<'a> {
    pub fn new(
        recorder: ContinuousRecorder,
        info: &Info,
        config: &Config,
        disk: &'a mut Disk,
        health: &'a Health,
    ) -> anyhow::Result<Self> {
        let (now, interval) = (Instant::now(), batch_interval(config));
        Ok(Watch {
            recorder,
            flight: Flight::new(config, info, health),
            rotation: Rotation::new(config, info)?,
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
        self.recorder.run_for(self.next_batch.saturating_duration_since(Instant::now()))?;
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
        self.flight.hurry(&self.recorder);
        if self.flight.is_due() {
            self.flight.save(&self.recorder, &self.notes, self.disk)?;
        }
        self.recorder.settle_names(LAST_NAMES_PATIENCE);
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
        let batch = self.recorder.take(listing)?;
        self.recorder.take_notes().into_iter().for_each(|note| log::warn!(target: MULTILINE, "{note}"));
        batch.additions.notes.iter().for_each(|note| self.rotation.note(note));
        self.notes.extend(
            batch.additions.notes.iter().filter(|note| !self.notes.contains(note)).cloned().collect::<Vec<_>>(),
        );
        if rotates {
            self.rotation.rotate(&batch, &self.recorder, &self.notes, self.disk)?;
        } else {
            self.rotation.add(&batch, &self.recorder, listing.is_some(), self.disk)?;
        }
        self.disk.finish_named(Some(&batch))?;
        self.count(&batch);
        self.flight.add(batch, &self.recorder);
        if saves {
            self.flight.save(&self.recorder, &self.notes, self.disk)?;
        }
        if now >= self.next_trim {
            self.next_trim = now + TRIM_INTERVAL;
            memory::give_back();
        }
        Ok(())
    }

    fn count(&mut self, batch: &Batch) {
        let (counters, progress) = (&batch.additions.counters, self.recorder.status().progress);
        let (earlier, before) = std::mem::replace(&mut self.counted, (counters.clone(), progress));
        // The progress takes in open waits, which may be withdrawn.
        let waits = batch.additions.events.waits().len() as u64;
        let cut =
            batch.additions.events.unordered().filter(|event| event.stack.end != dawdle_profile::End::Root).count();
        self.health.change(|health| {
            health.counters.add_part(&counters.since(&earlier), 1.0);
            health.kernel_bytes = counters.get(counter::KERNEL_BYTES);
            health.periods_ns = periods_ns(counters);
            health.samples += batch.additions.events.len() as u64 - waits;
            health.waits += waits;
            health.cut_stacks += cut as u64;
            health.requests += progress.requests - before.requests;
        });
    }
}
