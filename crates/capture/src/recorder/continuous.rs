//! A recording without an end. It has no file: its owner takes what is new, a batch at a time.
//!
//! The assembler's sink is a profile in memory. When its tables have grown old or large it
//! starts another, so nothing here grows with time.

use std::{
    cell::{Ref, RefCell},
    ops::Range,
    rc::Rc,
    time::Duration,
};

use dawdle_assemble::Continuous;
use dawdle_perf::now;
use dawdle_profile::{Additions, Event, Info, MemorySink, Profile, Record, Request, Sink};

use super::{Recorder, Status, pace::MS};
use crate::{
    error::Error,
    machine::priority::NICENESS,
    notice::Notice,
    settings::{Defer, EngineKind, Settings},
};

const YOUNGEST_TABLES_NS: u64 = 5000 * MS;
const OLDEST_TABLES_NS: u64 = 120_000 * MS;
/// Each byte here is held about three times: by the assembler, the sink and the file that is being written.
const MOST_TABLE_GROWTH: usize = 3 << 20;
/// How long a renewal waits for names, and for how long it is put off if they do not come.
const NAMING_PATIENCE: Duration = Duration::from_millis(30);
const LONGEST_DELAY_NS: u64 = 30_000 * MS;

/// What the ids in some batches refer to.
#[derive(Clone, Default)]
pub struct SharedTables(Rc<RefCell<MemorySink>>);

/// All that became known between two times.
pub struct Batch {
    pub during: Range<u64>,
    pub tables: SharedTables,
    pub additions: Additions,
    /// Roughly the memory that keeping it takes.
    pub bytes: usize,
    /// Its frames have their names once a batch's `named` has reached this.
    pub to_name: u64,
    pub named: u64,
}

pub struct ContinuousRecorder {
    recorder: Recorder,
    info: Info,
    tables: SharedTables,
    taken_until: u64,
    table_bytes: usize,
    /// When the tables were begun, and their size with what was carried over.
    renewed: (u64, usize),
    renewal_due_since: Option<u64>,
    is_flushed: bool,
}

impl SharedTables {
    pub fn get(&self) -> Ref<'_, Profile> {
        Ref::map(self.0.borrow(), MemorySink::tables)
    }

    pub fn is(&self, other: &SharedTables) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl Sink for SharedTables {
    fn put(&mut self, record: Record<'_>) {
        self.0.borrow_mut().put(record);
    }
}

impl ContinuousRecorder {
    /// It always uses the bpf engine, and defers no stack.
    pub fn start(
        settings: Settings,
        continuous: Continuous,
        notices: &mut Vec<Notice>,
    ) -> Result<ContinuousRecorder, Error> {
        let settings = Settings { engine: Some(EngineKind::Bpf), defer: Defer::Never, is_continuous: true, ..settings };
        let (tables, slow_ns) = (SharedTables::default(), continuous.slow_ns);
        let mut recorder = Recorder::start_on(settings, tables.clone(), Some(continuous), notices)?;
        // The wait that made a request slow must not be among those that the budget leaves out.
        slow_ns.inspect(|limit| recorder.engine.keep_waits_of(limit / 2));
        // Threads inherit it, so it is not added to that of an earlier recorder.
        _ = rustix::process::setpriority_process(None, NICENESS);
        let (start_ns, info) = (recorder.start_ns, tables.get().info.clone());
        Ok(ContinuousRecorder {
            recorder,
            info,
            tables,
            taken_until: start_ns,
            table_bytes: 0,
            renewed: (start_ns, 0),
            renewal_due_since: None,
            is_flushed: false,
        })
    }

    pub fn info(&self) -> &Info {
        &self.info
    }

    /// Of the last batch, until [`ContinuousRecorder::run_for`] is called.
    pub fn tables(&self) -> &SharedTables {
        &self.tables
    }

    /// Records for up to `limit`; a quarter of a second at the most.
    pub fn run_for(&mut self, limit: Duration) -> Result<(), Error> {
        if std::mem::take(&mut self.is_flushed) {
            self.renew_if_due()?;
        }
        self.recorder.wait_and_read(limit, &[]);
        Ok(())
    }

    /// With `listing`, the waits that have lasted that long become [open waits](ContinuousRecorder::open_waits), which costs a look at
    /// every thread on the machine. With a listing of all, every wait before the batch's end is then known.
    pub fn take(&mut self, listing: Option<Duration>) -> Result<Batch, Error> {
        let time = now();
        match listing.filter(|_| self.recorder.records_waits) {
            Some(age) => self.recorder.write_open_waits(time - age.as_nanos() as u64)?,
            None => self.recorder.round(),
        }
        let (to_name, named) = self.recorder.assembler.progress().naming;
        self.recorder.flush(time)?;
        self.is_flushed = true;
        let additions = self.tables.0.borrow_mut().take_additions();
        let before = std::mem::replace(&mut self.table_bytes, self.recorder.assembler.progress().table_bytes);
        let bytes = additions.bytes() + self.table_bytes.saturating_sub(before);
        let during = std::mem::replace(&mut self.taken_until, time)..time;
        Ok(Batch { during, tables: self.tables.clone(), additions, bytes, to_name, named })
    }

    /// Those that were going on at the last listing, and have not been seen to end. Like the requests below, they are in
    /// the last batch's tables until [`ContinuousRecorder::run_for`] is called.
    pub fn open_waits(&self) -> impl Iterator<Item = Event> {
        self.recorder.assembler.opened_waits()
    }

    /// The oldest of those that began in `starts` and have not ended, up to the last batch's end.
    pub fn open_requests(&self, starts: Range<u64>, most: usize) -> Vec<Request> {
        self.recorder.assembler.open_requests(&starts, most, self.taken_until)
    }

    /// Adds to the last batch's tables the names that come within `patience`.
    pub fn settle_names(&mut self, patience: Duration) -> bool {
        self.recorder.assembler.take_names(patience)
    }

    /// Whether it should make way for a new one. That takes months.
    pub fn is_exhausted(&self) -> bool {
        self.recorder.assembler.progress().is_exhausted
    }

    /// What the user should be told, each thing once.
    pub fn take_notes(&mut self) -> Vec<String> {
        self.recorder.take_notes()
    }

    pub fn status(&self) -> Status {
        self.recorder.status()
    }

    fn renew_if_due(&mut self) -> Result<(), Error> {
        let (time, (since, carried)) = (self.taken_until, self.renewed);
        let is_large = self.table_bytes > carried + MOST_TABLE_GROWTH;
        if time - since < if is_large { YOUNGEST_TABLES_NS } else { OLDEST_TABLES_NS } {
            return Ok(());
        }
        let due_since = *self.renewal_due_since.get_or_insert(time);
        if !self.settle_names(NAMING_PATIENCE) && time - due_since < LONGEST_DELAY_NS {
            return Ok(());
        }
        let old = std::mem::take(&mut self.tables);
        self.recorder.assembler.renew(self.tables.clone(), &old.get()).map_err(Error::Write)?;
        self.table_bytes = self.recorder.assembler.progress().table_bytes;
        (self.renewed, self.renewal_due_since) = ((time, self.table_bytes), None);
        Ok(())
    }
}
