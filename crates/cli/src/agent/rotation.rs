//! The profiles that follow one another in the folder.

use std::{io, time::Duration};

use dawdle_capture::{Batch, Feed};
use dawdle_profile::{Counters, Info, Request};

use super::{
    disk::{Disk, Shelf},
    excerpt::{Excerpt, LONG_NS, MOST_OPEN_REQUESTS},
    store::FILES_IN_CAP,
};
use crate::args::Agent;

/// A file is closed early when its tables take this much memory.
const MOST_TABLE_BYTES: usize = 3 << 20;
/// After a failed write, the next file is tried when this one has had so long.
const RETRY_NS: u64 = 2_000_000_000;

pub struct Rotation {
    info: Info,
    is_thinned: bool,
    every_ns: u64,
    most_bytes: u64,
    current: Excerpt,
    /// The memory that a file's tables take for the threads that were waiting when it began.
    carried_bytes: usize,
}

impl Rotation {
    /// `info` is the recording's.
    pub fn new(arguments: &Agent, info: &Info) -> io::Result<Rotation> {
        let is_thinned = arguments.frequency < arguments.captured_frequency();
        let info = Info { period_ns: (Duration::from_secs(1) / arguments.frequency).as_nanos() as u64, ..info.clone() };
        Ok(Rotation {
            current: Excerpt::new(&info, info.start_ns, is_thinned, &Counters::default())?,
            info,
            is_thinned,
            every_ns: arguments.rotate_every.as_nanos() as u64,
            most_bytes: arguments.max_size / FILES_IN_CAP,
            carried_bytes: 0,
        })
    }

    /// Whether a batch that is taken in `within` should end the file.
    pub fn is_due(&self, within: Duration, disk: &Disk) -> bool {
        let length_ns = self.current.end_ns - self.current.info.start_ns + within.as_nanos() as u64;
        length_ns >= self.every_ns
            || self.current.file_bytes() >= self.most_bytes
            || self.current.table_bytes() >= self.carried_bytes + MOST_TABLE_BYTES
            || length_ns >= RETRY_NS && disk.has_failed(&self.current)
    }

    pub fn note(&mut self, text: &str) {
        self.current.note(text);
    }

    /// `is_listed` says that the feed's open waits are up to date.
    pub fn add(&mut self, batch: &Batch, feed: &Feed, is_listed: bool, disk: &mut Disk) -> io::Result<()> {
        self.current.add(batch, false);
        if is_listed {
            self.current.add_open_waits(feed, LONG_NS);
        }
        self.current.list_open_requests(long_requests(batch, feed), is_listed);
        disk.append(Shelf::Profiles, &mut self.current)
    }

    /// Ends the file with a batch for which all waits were listed. The next begins there, with these notes.
    pub fn rotate(&mut self, batch: &Batch, feed: &Feed, notes: &[String], disk: &mut Disk) -> io::Result<()> {
        let end_ns = batch.during.end;
        let mut next = Excerpt::new(&self.info, end_ns, self.is_thinned, &batch.gain.counters)?;
        notes.iter().for_each(|note| next.note(note));
        next.add_events(batch, u64::MAX);
        next.add_open_waits(feed, LONG_NS);
        self.carried_bytes = next.table_bytes();

        let mut last = std::mem::replace(&mut self.current, next);
        last.add(batch, true);
        last.add_open_waits(feed, 0);
        last.list_open_requests(long_requests(batch, feed), true);
        disk.close(Shelf::Profiles, last)
    }
}

fn long_requests(batch: &Batch, feed: &Feed) -> Vec<Request> {
    feed.open_requests(0..batch.during.end.saturating_sub(LONG_NS), MOST_OPEN_REQUESTS)
}
