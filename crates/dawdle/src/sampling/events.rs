//! Opens the events of a target, and gathers their records in one ring for each CPU.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    sync::atomic::{AtomicBool, Ordering::SeqCst},
};

use libc::{EACCES, EINVAL, ENODEV, ENOMEM, EPERM, ESRCH};

use super::{
    Options, Target,
    abi::{self, Attr, flag},
    error::{Error, Result},
    procfs, refusal,
    ring::Ring,
    system::{self, Poller, Request},
};
use crate::writer::system::thread_id;

const SIDE_BAND_RING_BYTES: (usize, usize) = (16 << 10, 128 << 10);
const ATTEMPTS: u32 = 8;

pub struct Events {
    /// As far as the kernel allowed it.
    pub attr: Attr,
    pub sampling: Vec<OwnedFd>,
    /// These report mappings and names for the file. They stay on while sampling is stopped.
    pub side_band: Vec<OwnedFd>,
    _anchors: Vec<OwnedFd>,
    pub poller: Poller,
    has_ended: AtomicBool,
}

struct Opener<'a> {
    options: &'a Options,
    poller: Poller,
    /// With its CPU, and the event that others join it through.
    rings: Vec<(Option<u32>, OwnedFd, Ring)>,
}

impl Events {
    pub fn open(options: &Options, pid: u32) -> Result<(Events, Vec<Ring>)> {
        let attr = negotiate(options)?;
        if options.target == Target::Thread && options.path.is_none() {
            return Events::open_for(options, attr, pid, &[]);
        }
        // A thread that starts meanwhile may or may not have inherited events, so it can be neither added nor left.
        let mut attempt = 1;
        loop {
            let threads = procfs::threads(pid)?;
            let opened = Events::open_for(options, attr, pid, &threads)?;
            if attempt == ATTEMPTS || procfs::threads(pid)?.iter().all(|tid| threads.binary_search(tid).is_ok()) {
                return Ok(opened);
            }
            attempt += 1;
        }
    }

    /// Whether there is news, after which the rings must be read. Async-signal-safe.
    pub fn wait(&self, timeout_ms: i32) -> bool {
        let ready = self.poller.wait(timeout_ms);
        if ready & libc::EPOLLHUP as u32 != 0 && self.sampling.iter().all(system::has_hung_up) {
            self.has_ended.store(true, SeqCst);
        }
        ready != 0
    }

    /// Whether a wait has found that every sampled thread has exited.
    pub fn has_ended(&self) -> bool {
        self.has_ended.load(SeqCst)
    }

    fn open_for(options: &Options, attr: Attr, pid: u32, threads: &[u32]) -> Result<(Events, Vec<Ring>)> {
        let poller = Poller::new().map_err(|cause| refusal::explain(options, cause))?;
        let mut opener = Opener { options, poller, rings: Vec::new() };
        // The kernel maps no ring for an inherited event that follows its thread from CPU to CPU.
        let cpus: Vec<_> = if threads.is_empty() { Vec::new() } else { (0..procfs::cpu_limit()?).map(Some).collect() };
        let sampling = match options.target {
            Target::Thread => opener.open(&attr, &[thread_id() as u32], &[None], options.ring_bytes())?,
            _ => opener.open(&attr, threads, &cpus, options.ring_bytes())?,
        };
        if sampling.is_empty() {
            return Err(Error::no_process(pid));
        }
        let dummy =
            Attr { kind: abi::TYPE_SOFTWARE, config: abi::SOFTWARE_DUMMY, flags: flag::USER_ONLY, ..Attr::default() };
        let mut side_band = Vec::new();
        if options.path.is_some() {
            let flags = dummy.flags | flag::SIDE_BAND | flag::NEW_THREADS | flag::SAMPLE_ID_ALL | flag::USE_CLOCK_ID;
            let attr = Attr { flags, fields: attr.fields, read_format: attr.read_format, ..dummy };
            side_band = opener.open(&attr, threads, &cpus, SIDE_BAND_RING_BYTES)?;
        }
        // Where a thread has inherited all of its parent's events, the kernel swaps the two sets at a switch between
        // them, and a brief child takes its parent's unfinished period with it. One event that is not inherited stops that.
        let anchors = threads.iter().filter_map(|&tid| system::open_event(&dummy, tid, None).ok()).collect();
        let rings = opener.rings.into_iter().map(|(_, _, ring)| ring).collect();
        Ok((
            Events { attr, sampling, side_band, _anchors: anchors, poller: opener.poller, has_ended: false.into() },
            rings,
        ))
    }
}

/// Tries the event on this thread, without what the kernel is too old or too strict for.
fn negotiate(options: &Options) -> Result<Attr> {
    let mut attr = options.attr();
    loop {
        let Err(cause) = system::open_event(&attr, 0, None) else { return Ok(attr) };
        match cause.raw_os_error() {
            Some(EACCES | EPERM) if attr.flags & flag::USER_ONLY == 0 => attr.flags |= flag::USER_ONLY,
            Some(EINVAL) if attr.read_format != 0 => attr.read_format = 0,
            _ => return Err(refusal::explain(&Options { target: Target::Thread, ..options.clone() }, cause)),
        }
    }
}

impl Opener<'_> {
    /// Passes over threads that have exited and CPUs that are offline.
    fn open(
        &mut self,
        attr: &Attr,
        threads: &[u32],
        cpus: &[Option<u32>],
        ring: (usize, usize),
    ) -> Result<Vec<OwnedFd>> {
        let mut events = Vec::new();
        for (&tid, &cpu) in threads.iter().flat_map(|tid| cpus.iter().map(move |cpu| (tid, cpu))) {
            match system::open_event(attr, tid, cpu) {
                Ok(event) => events.push(self.connect(event, cpu, ring)?),
                Err(cause) if matches!(cause.raw_os_error(), Some(ESRCH | ENODEV)) => {}
                Err(cause) => return Err(refusal::explain(self.options, cause)),
            }
        }
        Ok(events)
    }

    fn connect(&mut self, event: OwnedFd, cpu: Option<u32>, ring_bytes: (usize, usize)) -> Result<OwnedFd> {
        let refused = |cause: io::Error| refusal::explain(self.options, cause);
        match self.rings.iter().find(|ring| ring.0 == cpu) {
            Some((_, owner, _)) => system::control(&event, Request::SetOutput(owner.as_fd())).map_err(refused)?,
            None => self.rings.push((cpu, event.try_clone().map_err(refused)?, map_ring(&event, ring_bytes)?)),
        }
        // Every event is watched, because one whose thread has exited no longer tells of its ring.
        self.poller.add(&event).map_err(|cause| Error::cannot("watch a perf event", cause))?;
        Ok(event)
    }
}

/// As large a ring as the user may lock.
fn map_ring(event: &OwnedFd, (least, wanted): (usize, usize)) -> Result<Ring> {
    match Ring::map(event, wanted) {
        Ok(ring) => Ok(ring),
        Err(cause) if !matches!(cause.raw_os_error(), Some(EPERM | ENOMEM)) => Err(Error::cannot("map a ring", cause)),
        Err(_) if wanted > least => map_ring(event, (least, wanted / 2)),
        Err(_) => {
            let fix = "raise `ulimit -l`, close other samplers or choose a smaller batch";
            Err(Error::new(ENOMEM, format!("cannot lock {} kB for a ring of samples; {fix}", least >> 10)))
        }
    }
}
