//! The profiles that follow one another in the folder.

use std::{io, time::Duration};

use dawdle_capture::{Batch, ContinuousRecorder};
use dawdle_profile::{Counters, Info, Request};

use super::{
    disk::Disk,
    store::{FILES_IN_CAP, FileKind},
};
use crate::{
    config::Config,
    segment::{LONG_NS, MOST_OPEN_REQUESTS, Segment},
};

/// A file is closed early when its tables take this much memory.
const MOST_TABLE_BYTES: usize = 3 << 20;
/// After a failed write, the next file is tried when this one has had so long.
const RETRY_NS: u64 = 2_000_000_000;

pub struct Rotation {
    info: Info,
    is_thinned: bool,
    every_ns: u64,
    most_bytes: u64,
    current: Segment,
    /// The memory that a file's tables take for the threads that were waiting when it began.
    carried_bytes: usize,
}

impl Rotation {
    /// `info` is the recording's.
    pub fn new(config: &Config, info: &Info) -> io::Result<Rotation> {
        let is_thinned = config.frequency < config.recording.frequency_hz;
        let info = Info { period_ns: (Duration::from_secs(1) / config.frequency).as_nanos() as u64, ..info.clone() };
        Ok(Rotation {
            current: Segment::new(&info, info.start_ns, is_thinned, &Counters::default())?,
            info,
            is_thinned,
            every_ns: config.rotate_every.as_nanos() as u64,
            most_bytes: config.max_size / FILES_IN_CAP,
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

    /// `is_listed` says that the recorder's open waits are up to date.
    pub fn add(
        &mut self,
        batch: &Batch,
        recorder: &ContinuousRecorder,
        is_listed: bool,
        disk: &mut Disk,
    ) -> io::Result<()> {
        self.current.add(batch, false);
        if is_listed {
            self.current.add_open_waits(recorder, LONG_NS);
        }
        self.current.list_open_requests(long_requests(batch, recorder), is_listed);
        disk.append(FileKind::Profiles, &mut self.current)
    }

    /// Ends the file with a batch for which all waits were listed. The next begins there, with these notes.
    pub fn rotate(
        &mut self,
        batch: &Batch,
        recorder: &ContinuousRecorder,
        notes: &[String],
        disk: &mut Disk,
    ) -> io::Result<()> {
        let end_ns = batch.during.end;
        let mut next = Segment::new(&self.info, end_ns, self.is_thinned, &batch.additions.counters)?;
        notes.iter().for_each(|note| next.note(note));
        next.add_events(batch, u64::MAX);
        next.add_open_waits(recorder, LONG_NS);
        self.carried_bytes = next.table_bytes();

        let mut last = std::mem::replace(&mut self.current, next);
        last.add(batch, true);
        last.add_open_waits(recorder, 0);
        last.list_open_requests(long_requests(batch, recorder), true);
        disk.close(FileKind::Profiles, last)
    }
}

fn long_requests(batch: &Batch, recorder: &ContinuousRecorder) -> Vec<Request> {
    recorder.open_requests(0..batch.during.end.saturating_sub(LONG_NS), MOST_OPEN_REQUESTS)
}
