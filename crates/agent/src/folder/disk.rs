//! Handing segments to the thread that writes them, so that a slow disk does not hold up capture.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{RecvTimeoutError, SyncSender, sync_channel},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use dawdle_capture::Batch;

use super::store::{FileKind, Store};
use crate::segment::Segment;

/// There is about one a second. When they are all waiting, capture stops, and counts what it loses.
const QUEUE_LEN: usize = 64;
/// A file waits this long for its last names.
const NAMING_PATIENCE_NS: u64 = 10_000_000_000;
/// How often old files are looked for while nothing is written.
const IDLE: Duration = Duration::from_secs(60);

struct Job {
    kind: FileKind,
    started_unix_ns: u64,
    bytes: Vec<u8>,
    /// With the last bytes of a file.
    length_ns: Option<u64>,
}

pub struct Disk {
    worker: Option<(SyncSender<Job>, JoinHandle<()>)>,
    /// They have all their events, and wait for names.
    closing: Vec<(FileKind, Segment)>,
    /// The start of the last profile to which a write failed.
    failed: Arc<AtomicU64>,
}

impl Disk {
    pub fn start(mut store: Store) -> io::Result<Disk> {
        let ((jobs, queue), failed) = (sync_channel::<Job>(QUEUE_LEN), Arc::new(AtomicU64::new(0)));
        let failure = failed.clone();
        let thread = thread::Builder::new().name("dawdle-writer".into()).spawn(move || {
            store.recover();
            loop {
                let Job { kind, started_unix_ns, bytes, length_ns } = match queue.recv_timeout(IDLE) {
                    Ok(job) => job,
                    Err(RecvTimeoutError::Timeout) => {
                        store.prune();
                        continue;
                    }
                    Err(RecvTimeoutError::Disconnected) => break,
                };
                if !store.append(kind, started_unix_ns, &bytes) && kind == FileKind::Profiles {
                    failure.store(started_unix_ns, Relaxed);
                }
                length_ns.inspect(|&length_ns| store.finish(kind, started_unix_ns, length_ns));
            }
        })?;
        Ok(Disk { worker: Some((jobs, thread)), closing: Vec::new(), failed })
    }

    /// What comes after a gap in a file cannot be read, so nothing more of it is written.
    pub fn has_failed(&self, segment: &Segment) -> bool {
        self.failed.load(Relaxed) == segment.info.started_unix_ns
    }

    pub fn append(&mut self, kind: FileKind, segment: &mut Segment) -> io::Result<()> {
        let (started_unix_ns, bytes) = (segment.info.started_unix_ns, segment.take_bytes()?);
        self.send(Job { kind, started_unix_ns, bytes, length_ns: None })
    }

    /// Writes what it has. The file ends once its frames are named.
    pub fn close(&mut self, kind: FileKind, mut segment: Segment) -> io::Result<()> {
        // Two flights may begin with the same batch, and then have the same name until they end.
        self.finish_where(|(other, earlier)| *other == kind && earlier.info.start_ns == segment.info.start_ns)?;
        self.append(kind, &mut segment)?;
        self.closing.push((kind, segment));
        Ok(())
    }

    /// Ends the files whose names have come by `batch`, or without one all.
    pub fn finish_named(&mut self, batch: Option<&Batch>) -> io::Result<()> {
        let is_ready = |(_, segment): &mut (FileKind, Segment)| {
            batch.is_none_or(|it| it.named >= segment.to_name || it.during.end > segment.end_ns + NAMING_PATIENCE_NS)
        };
        self.finish_where(is_ready)
    }

    fn finish_where(&mut self, is_ready: impl FnMut(&mut (FileKind, Segment)) -> bool) -> io::Result<()> {
        for (kind, segment) in Vec::from_iter(self.closing.extract_if(.., is_ready)) {
            let (started_unix_ns, length_ns) =
                (segment.info.started_unix_ns, Some(segment.end_ns - segment.info.start_ns));
            self.send(Job { kind, started_unix_ns, bytes: segment.finish()?, length_ns })?;
        }
        Ok(())
    }

    fn send(&self, job: Job) -> io::Result<()> {
        let is_sent = self.worker.as_ref().is_some_and(|(jobs, _)| jobs.send(job).is_ok());
        if is_sent { Ok(()) } else { Err(io::Error::other("the writing thread failed")) }
    }
}

/// Waits until everything is written.
impl Drop for Disk {
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.worker.take() {
            drop(jobs);
            _ = thread.join();
        }
    }
}
