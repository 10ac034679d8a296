//! What a sampler and its relay's thread both drain.

use std::sync::{
    Mutex, PoisonError, TryLockError,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use super::{
    Sample,
    abi::record,
    events::Events,
    file::SavedFile,
    ring::{self, MAX_RECORD_WORDS, Ring},
};
use crate::writer::system::SavedErrno;

pub struct Shared {
    pub events: Events,
    /// Only ever tried while the sampler is shared, so a signal handler cannot wait for the code that it interrupted.
    reader: Mutex<Reader>,
    pub samples: AtomicU64,
    /// As far as the rings have told. They tell of a loss only ahead of the next record that fits.
    pub lost: AtomicU64,
    pub throttled: AtomicU64,
}

struct Reader {
    rings: Vec<Ring>,
    joined: Vec<u64>,
    file: Option<SavedFile>,
}

impl Shared {
    pub fn new(events: Events, rings: Vec<Ring>, file: Option<SavedFile>) -> Shared {
        let reader = Mutex::new(Reader { rings, joined: vec![0; MAX_RECORD_WORDS], file });
        Shared { events, reader, samples: 0.into(), lost: 0.into(), throttled: 0.into() }
    }

    pub fn take_file(&self) -> Option<SavedFile> {
        self.reader.lock().unwrap_or_else(PoisonError::into_inner).file.take()
    }

    pub fn drain(&self, visit: &mut dyn FnMut(&Sample<'_>)) -> usize {
        let _errno = SavedErrno::new();
        let mut reader = match self.reader.try_lock() {
            Ok(reader) => reader,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => return 0,
        };
        // Leaves the descriptor unreadable until there is something new.
        self.events.wait(0);
        let (Reader { rings, joined, file }, fields) = (&mut *reader, self.events.attr.fields);
        let (mut samples, mut has_records) = (0, false);
        for ring in rings {
            ring.consume(|parts| {
                ring::each_record(parts, joined, |header, body| match (header.kind, body) {
                    (record::SAMPLE, _) => {
                        samples +=
                            Sample::parse(header.misc, body, fields).inspect(|sample| visit(sample)).map_or(0, |_| 1);
                    }
                    (record::LOST, [_, count, ..]) => _ = self.lost.fetch_add(*count, Relaxed),
                    (record::THROTTLE, _) => _ = self.throttled.fetch_add(1, Relaxed),
                    _ => {}
                });
                has_records |= !parts[0].is_empty();
                if let Some(file) = file {
                    parts.into_iter().for_each(|part| file.append(part));
                }
            });
        }
        if let Some(file) = file.as_mut().filter(|_| has_records) {
            file.end_round();
        }
        self.samples.fetch_add(samples as u64, Relaxed);
        samples
    }
}
