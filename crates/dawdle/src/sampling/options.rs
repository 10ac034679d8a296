//! What to sample, and how the samples come.

use std::path::PathBuf;

use super::{
    abi::{self, Attr, field, flag},
    error::{Error, Result},
};

const MAX_BATCH: u32 = 16_384;
/// The kernel silently raises a shorter period to this.
const MIN_CLOCK_PERIOD: u64 = 10_000;
/// What a user may lock for each CPU before `ulimit -l` comes into it.
const FREE_RING_BYTES: usize = 512 << 10;
const MIN_RING_BYTES: usize = 32 << 10;

/// Whose samples are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// The thread that starts the sampler.
    Thread,
    /// Every thread of this process, present and future. Child processes are left out.
    Process,
    /// The same for another process of this user.
    Pid(u32),
}

/// What is counted. A sample is taken each time that the count has grown by the [period](Options::period).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// Nanoseconds on a CPU. This and page faults need no hardware counter.
    Clock,
    /// Page faults, minor and major.
    PageFaults,
    /// CPU cycles.
    Cycles,
    /// Instructions retired.
    Instructions,
    /// Misses of the cache, usually of its last level.
    CacheMisses,
    /// Mispredicted branches.
    BranchMisses,
    /// A code of this CPU's own, as in `perf record -e rCODE`.
    Raw(u64),
}

/// Who learns that a batch is ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delivery {
    /// The sampler's descriptor becomes readable, and [`Sampler::wait`](super::Sampler::wait) returns.
    Poll,
    /// This signal is sent: to the sampled thread for [`Target::Thread`], and otherwise to this process. It must have
    /// a handler, or be blocked. A thread of the library's sends it.
    Signal(i32),
    /// A thread of the library's drains each batch into the [file](Options::save_to).
    Background,
}

/// How to sample. Without further choices a sample is 16 bytes in the ring: an address and its level.
///
/// This profiles the whole process into a file for `dawdle report`:
///
/// ```
/// use dawdle::sampling::{Delivery, Options, Target};
///
/// # if Options::new(Target::Thread).start().is_err() && std::env::var("CI").is_err() {
/// #     return Ok(eprintln!("SKIPPED: needs kernel.perf_event_paranoid of 2 or less"));
/// # }
/// let path = std::env::temp_dir().join(format!("app-{}.data", std::process::id()));
/// let options = Options::new(Target::Process).with_call_chain().save_to(&path);
/// let sampler = options.delivery(Delivery::Background).start()?;
/// // ... work ...
/// let counts = sampler.finish()?;
/// println!("{} samples are in {}", counts.samples, path.display());
/// # std::fs::remove_file(path)?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(super) target: Target,
    pub(super) event: Event,
    pub(super) period: Option<u64>,
    pub(super) batch: u32,
    pub(super) delivery: Delivery,
    pub(super) fields: u64,
    pub(super) is_user_only: bool,
    pub(super) path: Option<PathBuf>,
}

impl Event {
    pub(super) fn code(self) -> (u32, u64) {
        match self {
            Event::Clock => (abi::TYPE_SOFTWARE, 0),
            Event::PageFaults => (abi::TYPE_SOFTWARE, 2),
            Event::Cycles => (abi::TYPE_HARDWARE, 0),
            Event::Instructions => (abi::TYPE_HARDWARE, 1),
            Event::CacheMisses => (abi::TYPE_HARDWARE, 3),
            Event::BranchMisses => (abi::TYPE_HARDWARE, 5),
            Event::Raw(code) => (abi::TYPE_RAW, code),
        }
    }

    /// Not round, so as to keep out of step with the program's loops.
    fn default_period(self) -> u64 {
        match self {
            Event::Clock => 1_000_000_000 / 999,
            Event::PageFaults => 1,
            Event::Cycles | Event::Instructions | Event::Raw(_) => 2_000_003,
            Event::CacheMisses | Event::BranchMisses => 10_007,
        }
    }
}

impl Options {
    /// The clock at 999 Hz, in batches of 1,024 that are polled for.
    pub fn new(target: Target) -> Options {
        let (event, delivery) = (Event::Clock, Delivery::Poll);
        Options {
            target,
            event,
            period: None,
            batch: 1024,
            delivery,
            fields: field::IP,
            is_user_only: false,
            path: None,
        }
    }

    /// What is counted.
    pub fn event(self, event: Event) -> Options {
        Options { event, ..self }
    }

    /// How much of the event lies between a thread's samples. For the clock that is nanoseconds, 10,000 or more.
    pub fn period(self, period: u64) -> Options {
        Options { period: Some(period), ..self }
    }

    /// How many samples in one ring make a batch, from 1 to 16,384. A process has a ring for each CPU.
    pub fn batch(self, batch: u32) -> Options {
        Options { batch, ..self }
    }

    /// Who learns that a batch is ready.
    pub fn delivery(self, delivery: Delivery) -> Options {
        Options { delivery, ..self }
    }

    /// Adds the thread's id to each sample, for 8 bytes.
    pub fn with_thread(self) -> Options {
        Options { fields: self.fields | field::TID, ..self }
    }

    /// Adds the time, for 8 bytes.
    pub fn with_time(self) -> Options {
        Options { fields: self.fields | field::TIME, ..self }
    }

    /// Adds the call chain, for 8 bytes a frame. The kernel follows frame pointers, so build with them.
    pub fn with_call_chain(self) -> Options {
        Options { fields: self.fields | field::CALLCHAIN, ..self }
    }

    /// Takes no samples in the kernel, even where that is allowed.
    pub fn user_only(self) -> Options {
        Options { is_user_only: true, ..self }
    }

    /// Each drain also appends to this file, which `dawdle report` and `perf report` read. Adds thread and time.
    pub fn save_to(self, path: impl Into<PathBuf>) -> Options {
        Options { path: Some(path.into()), ..self.with_thread().with_time() }
    }

    pub(super) fn check(&self) -> Result<()> {
        let least = if self.event == Event::Clock { MIN_CLOCK_PERIOD } else { 1 };
        if let Some(period) = self.period.filter(|period| !(least..1 << 63).contains(period)) {
            Err(Error::invalid(format!("the period is {period}, and must be from {least} to 2^63 - 1")))
        } else if !(1..=MAX_BATCH).contains(&self.batch) {
            Err(Error::invalid(format!("the batch is {} samples, and must be from 1 to {MAX_BATCH}", self.batch)))
        } else if self.delivery == Delivery::Background && self.path.is_none() {
            Err(Error::invalid("samples that are drained in the background need a file to be saved to"))
        } else {
            Ok(())
        }
    }

    /// A batch's size, without call chains.
    fn batch_bytes(&self) -> usize {
        self.batch as usize * 8 * (1 + self.fields.count_ones() as usize)
    }

    /// The least that a ring may hold, and what it should: room for a reader that is several batches late.
    pub(super) fn ring_bytes(&self) -> (usize, usize) {
        let least = (2 * self.batch_bytes()).next_power_of_two().max(MIN_RING_BYTES);
        let wanted = if self.fields & field::CALLCHAIN == 0 { 4 * least } else { FREE_RING_BYTES };
        (least, wanted.min(FREE_RING_BYTES).max(least))
    }

    pub(super) fn attr(&self) -> Attr {
        let (kind, config) = self.event.code();
        // Counting samples would add a wake-up at each half of the ring, so bytes are counted where sizes are known.
        let is_size_known = self.fields & field::CALLCHAIN == 0;
        let flags = [
            (true, flag::DISABLED | flag::USE_CLOCK_ID),
            (is_size_known, flag::WAKE_BY_BYTES),
            (self.is_user_only, flag::USER_ONLY),
            (self.target != Target::Thread, flag::NEW_THREADS),
            (self.path.is_some(), flag::SAMPLE_ID_ALL),
        ];
        Attr {
            kind,
            config,
            period: self.period.unwrap_or(self.event.default_period()),
            fields: self.fields,
            read_format: abi::FORMAT_LOST,
            flags: flags.into_iter().filter(|&(is_set, _)| is_set).map(|(_, bits)| bits).sum(),
            // The kernel wakes once the watermark has been passed, not reached.
            wake_after: if is_size_known { self.batch_bytes() as u32 - 1 } else { self.batch },
        }
    }
}
