//! A running sampler.

use std::{
    fmt, io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd},
    process,
    sync::{Arc, Mutex, PoisonError, atomic::Ordering::Relaxed},
    time::Duration,
};

use super::{
    Mapping, Options, Sample, Target,
    abi::flag,
    error::Result,
    events::Events,
    file::SavedFile,
    procfs,
    relay::{self, Relay},
    shared::Shared,
    system::{self, Request},
};
use crate::writer::system::SavedErrno;

/// Takes samples from [`Options::start`] until it is finished or dropped. Any thread may use it.
///
/// Its descriptor becomes readable once for each batch, and when a sampled thread exits. In a forked child it does nothing.
pub struct Sampler {
    shared: Arc<Shared>,
    relay: Option<Relay>,
    /// The process that is sampled, and the one that started this.
    pid: u32,
    owner: u32,
    identity: procfs::Identity,
    mappings: Mutex<Vec<Mapping>>,
}

/// How a sampler has fared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Samples drained.
    pub samples: u64,
    /// Records that found their ring full and, where the kernel counts them, ticks that a fast clock missed.
    pub lost: u64,
    /// Times that the kernel paused the event until its next tick, because the period is too short.
    pub throttled: u64,
    /// The event's own count; for the clock, nanoseconds on a CPU, in the kernel too.
    pub events: u64,
    /// Whether samples are taken in the kernel, which needs privileges or `perf_event_paranoid` below 2.
    pub sees_kernel: bool,
}

impl Options {
    /// Starts to sample.
    ///
    /// # Errors
    /// The message names the cause and the fix. The kind is `Unsupported` where the machine lacks the event,
    /// `PermissionDenied` where sampling is forbidden, and `NotFound` where there is no such process.
    pub fn start(&self) -> io::Result<Sampler> {
        Ok(Sampler::start(self)?)
    }
}

impl Sampler {
    pub(super) fn start(options: &Options) -> Result<Sampler> {
        options.check()?;
        relay::check(options.delivery)?;
        let owner = process::id();
        let pid = if let Target::Pid(pid) = options.target { pid } else { owner };
        let identity = procfs::Identity::of(pid);
        let (events, rings) = Events::open(options, pid)?;
        let (mappings, attr) = (procfs::mappings(pid), events.attr);
        let file = options.path.as_ref().map(|path| SavedFile::create(path, &attr, pid, &mappings)).transpose()?;
        let shared = Arc::new(Shared::new(events, rings, file));
        let relay = Relay::start(options, &shared)?;
        let sampler = Sampler { shared, relay, pid, owner, identity, mappings: mappings.into() };
        sampler.resume();
        Ok(sampler)
    }

    /// Passes each waiting sample to `visit`, saves it if there is a file, and returns how many there were. Samples of
    /// one ring come in order.
    ///
    /// Async-signal-safe: it neither allocates, waits for a lock nor changes `errno`. While one drain is under way,
    /// another returns 0.
    pub fn drain(&self, mut visit: impl FnMut(&Sample<'_>)) -> usize {
        if self.is_ours() { self.shared.drain(&mut visit) } else { 0 }
    }

    /// Takes no more samples until [`resume`](Sampler::resume). Those taken can still be drained. Async-signal-safe.
    pub fn stop(&self) {
        self.switch(|| Request::Disable);
    }

    /// Takes samples again. Async-signal-safe.
    pub fn resume(&self) {
        self.switch(|| Request::Enable);
    }

    /// Sleeps until a batch is ready, the time is up or a signal is handled. Returns `false` once every sampled thread
    /// has exited; the last samples are then still to be drained.
    pub fn wait(&self, timeout: Option<Duration>) -> bool {
        let ms = timeout.map_or(-1, |timeout| timeout.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i32::MAX));
        let is_running = || self.is_ours() && !self.shared.events.has_ended();
        if is_running() {
            self.shared.events.wait(ms);
        }
        is_running()
    }

    /// How the sampler has fared so far. Async-signal-safe.
    pub fn counts(&self) -> Counts {
        let (Shared { events, samples, lost, throttled, .. }, _errno) = (&*self.shared, SavedErrno::new());
        let mut counts =
            Counts { samples: samples.load(Relaxed), throttled: throttled.load(Relaxed), ..Counts::default() };
        for [count, lost] in events.sampling.iter().chain(&events.side_band).map(system::read_event) {
            counts.events += count;
            counts.lost += lost;
        }
        Counts {
            lost: counts.lost.max(lost.load(Relaxed)),
            sees_kernel: events.attr.flags & flag::USER_ONLY == 0,
            ..counts
        }
    }

    /// The process's executable mappings now, by address. Once it has exited, those that were last seen.
    pub fn mappings(&self) -> Vec<Mapping> {
        let (mut known, current) =
            (self.mappings.lock().unwrap_or_else(PoisonError::into_inner), procfs::mappings(self.pid));
        if !current.is_empty() && self.identity.still_exists() {
            *known = current;
        }
        known.clone()
    }

    /// Stops, and completes the file with what has not been drained. Dropping does the same, and hides a failure.
    ///
    /// # Errors
    /// If the file could not be written, now or in any drain.
    pub fn finish(mut self) -> io::Result<Counts> {
        Ok(self.close()?)
    }

    pub(super) fn close(&mut self) -> Result<Counts> {
        self.stop();
        self.relay.take().into_iter().for_each(Relay::end);
        if !self.is_ours() {
            return Ok(Counts::default());
        }
        self.drain(|_| {});
        let counts = self.counts();
        let Some(mut file) = self.shared.take_file() else {
            return Ok(counts);
        };
        if let untold @ 1.. = counts.lost - self.shared.lost.load(Relaxed) {
            file.add_lost(untold);
        }
        file.outcome().map(|()| counts)
    }

    fn switch(&self, request: impl Fn() -> Request<'static>) {
        let _errno = SavedErrno::new();
        if self.is_ours() {
            // On an open event, these cannot fail.
            self.shared.events.sampling.iter().for_each(|event| _ = system::control(event, request()));
        }
    }

    /// A forked child shares the events with its parent, and does not have the rings.
    fn is_ours(&self) -> bool {
        self.owner == process::id()
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        _ = self.close();
    }
}

impl AsFd for Sampler {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.shared.events.poller.0.as_fd()
    }
}

impl AsRawFd for Sampler {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl fmt::Debug for Sampler {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Sampler").field("pid", &self.pid).finish_non_exhaustive()
    }
}
