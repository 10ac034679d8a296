//! A stretch of the continuous recording, as a profile that stands alone.
//!
//! A wait that crosses either end is cut there, so segments that meet have every moment once.

use std::{collections::hash_map::Entry, io};

use dawdle_capture::{Batch, ContinuousRecorder, GOVERNOR_NOTES, SharedTables};
use dawdle_profile::{Copier, Counters, FileWriter, Info, Kind, Request, RequestId, Sink, ThreadId, Writer, counter};
use rustc_hash::FxHashMap;
use rustix::time::{ClockId, clock_gettime};

use crate::{clock::unix_ns, thinning::Thinning};

/// A wait is written before its end once it has lasted this long, and so is a request at a segment's end.
pub const LONG_NS: u64 = 200_000_000;
pub const MOST_OPEN_REQUESTS: usize = 200;

pub struct Segment {
    writer: FileWriter<Vec<u8>>,
    copier: Copier,
    source: SharedTables,
    thinning: Thinning,
    pub info: Info,
    pub end_ns: u64,
    /// See [`Batch::to_name`].
    pub to_name: u64,
    /// The recording's totals after the last batch, and the segment's own.
    before: Counters,
    written: Counters,
    /// By tid: the thread here, and when its wait began.
    opened: FxHashMap<u32, (ThreadId, u64)>,
    /// The keys of the last list of open requests.
    listed: Vec<RequestId>,
}

/// The longest of samples and of waits.
pub fn periods_ns(counters: &Counters) -> [u64; 2] {
    ["longest_period_ns", "longest_wait_period_ns"].map(|word| counters.get(&format!("{}{word}", counter::GOVERNOR)))
}

impl Segment {
    /// It keeps as many events as sampling at `info.period_ns` would have.
    pub fn new(info: &Info, start_ns: u64, is_thinned: bool, before: &Counters) -> io::Result<Segment> {
        // The wall clock may have been set since the recording began.
        let now = std::time::Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default();
        let started_unix_ns = unix_ns().saturating_sub((now.as_nanos() as u64).saturating_sub(start_ns));
        let info = Info { start_ns, started_unix_ns, ..info.clone() };
        Ok(Segment {
            writer: Writer::new(Vec::new(), &info)?,
            copier: Copier::default(),
            source: SharedTables::default(),
            thinning: Thinning::new(is_thinned.then_some(info.period_ns)),
            info,
            end_ns: start_ns,
            to_name: 0,
            before: before.clone(),
            written: Counters::default(),
            opened: FxHashMap::default(),
            listed: Vec::new(),
        })
    }

    pub fn note(&mut self, text: &str) {
        self.writer.note(text, false);
    }

    /// `is_last` says that the segment ends with it.
    pub fn add(&mut self, batch: &Batch, is_last: bool) {
        self.add_events(batch, if is_last { batch.during.end } else { u64::MAX });
        let tables = batch.tables.get();
        for request in self.thinning.requests(&batch.additions.requests) {
            let request = self.copier.between(&tables, &mut self.writer).request(request);
            self.writer.request(&request);
        }
        for (&name, latencies) in &batch.additions.latencies {
            let name = self.copier.between(&tables, &mut self.writer).string(name);
            self.writer.latencies(name, latencies);
        }
        let mut counters = self.written.clone();
        counters.add_part(&batch.additions.counters.since(&self.before), 1.0);
        self.before.clone_from(&batch.additions.counters);
        // The engine would say it once for all time, and it holds only for some files.
        let is_governed = |counters: &Counters| periods_ns(counters).into_iter().any(|ns| ns > self.info.period_ns);
        if is_governed(&counters) && !is_governed(&self.written) {
            self.note(GOVERNOR_NOTES[0]);
        }
        self.writer.checkpoint(batch.during.end, &counters.changed_from(&self.written));
        (self.written, self.end_ns, self.to_name) = (counters, batch.during.end, batch.to_name);
    }

    /// A batch has some from just after its end, which belong to the segment that begins there.
    pub fn add_events(&mut self, batch: &Batch, until: u64) {
        self.read_from(&batch.tables);
        let (tables, range) = (batch.tables.get(), self.info.start_ns..until);
        for whole in batch.additions.events.unordered() {
            let (thread, mut event) = (tables.thread(whole.thread), whole);
            if whole.wait().is_some()
                && let Entry::Occupied(opened) = self.opened.entry(thread.tid)
                && opened.get().1 <= whole.time_ns
            {
                self.writer.wait_closed(opened.remove().0);
            }
            // A piece is never thinned out, since readers join it to the others.
            if !event.cut_to(&range) || event == whole && !self.thinning.keeps(&mut event, thread.pid) {
                continue;
            }
            if let Kind::Wait(wait) = &mut event.kind
                && whole.end_ns() > until
            {
                (wait.open, wait.waker) = (true, None);
            }
            let event = self.copier.between(&tables, &mut self.writer).event(&event);
            self.writer.event(&event);
        }
    }

    /// Straight after a listing, for the waits that had lasted `least_ns`. Unless they end, they last as long as the segment.
    pub fn add_open_waits(&mut self, recorder: &ContinuousRecorder, least_ns: u64) {
        self.read_from(recorder.tables());
        let (tables, end_ns) = (recorder.tables().get(), self.end_ns.max(self.info.start_ns + 1));
        let mut over = std::mem::take(&mut self.opened);
        for mut wait in recorder.open_waits().filter(|wait| wait.time_ns + least_ns <= end_ns) {
            let (tid, since) = (tables.thread(wait.thread).tid, wait.time_ns);
            match over.remove(&tid) {
                Some(known) if known.1 == since => _ = self.opened.insert(tid, known),
                earlier => {
                    earlier.inspect(|(thread, _)| self.writer.wait_closed(*thread));
                    wait.keep_open_until(end_ns);
                    if wait.cut_to(&(self.info.start_ns..end_ns)) {
                        let wait = self.copier.between(&tables, &mut self.writer).event(&wait);
                        self.writer.wait_opened(&wait);
                        self.opened.insert(tid, (wait.thread, since));
                    }
                }
            }
        }
        over.into_values().for_each(|(thread, _)| self.writer.wait_closed(thread));
    }

    /// Those of the last batch that was added, in place of any earlier ones. Without `is_due`, they are written only if
    /// some of those have ended.
    pub fn list_open_requests(&mut self, mut requests: Vec<Request>, is_due: bool) {
        let keys = Vec::from_iter(requests.iter().map(|request| request.id));
        if is_due && !keys.is_empty() || self.listed.iter().any(|key| !keys.contains(key)) {
            let tables = self.source.get();
            let mut copying = self.copier.between(&tables, &mut self.writer);
            requests = requests.into_iter().map(|request| copying.request(request)).collect();
            self.writer.open_requests(&requests);
            self.listed = keys;
        }
    }

    /// What is new for its file, with the names that have come since the last call.
    pub fn take_bytes(&mut self) -> io::Result<Vec<u8>> {
        self.catch_up();
        self.writer.flush()?;
        Ok(std::mem::take(self.writer.sink.out()))
    }

    /// The last bytes of its file.
    pub fn finish(mut self) -> io::Result<Vec<u8>> {
        self.catch_up();
        self.writer.finish()
    }

    pub fn file_bytes(&self) -> u64 {
        self.writer.sink.bytes_written()
    }

    pub fn table_bytes(&self) -> usize {
        self.writer.table_bytes()
    }

    fn catch_up(&mut self) {
        self.copier.between(&self.source.get(), &mut self.writer).catch_up();
    }

    fn read_from(&mut self, tables: &SharedTables) {
        if !self.source.is(tables) {
            self.catch_up();
            self.copier.change_source();
            self.source = tables.clone();
        }
    }
}
