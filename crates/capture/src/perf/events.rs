//! Opening the events and their rings, with as much as the kernel allows.

use std::{
    fs, io,
    ops::Range,
    os::fd::{AsFd, OwnedFd},
};

use dawdle_perf::{Attr, Event, Ring, Scope, UserStacks, online_cpus};
use dawdle_unwind::Method;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{
    item::{Item, What},
    members,
};
use crate::{
    error::Error,
    machine::{
        preflight::shortest_period_ns,
        ring_size::{KB, MB, SMALLEST_RING, share},
    },
    notice::Notice,
    settings::{Defer, Settings, Target},
};

/// A sample takes the whole length of its copy in the ring, however little stack there is.
const COPIES_PER_RING: usize = 16;
const LONGEST_COPY: usize = 65528;
/// Threads are listed until there is no new one, or this many times.
const MAX_LISTINGS: usize = 4;

/// In thousandths, by which the clock's period is shorter than was asked for.
const DETUNING: Range<u64> = 15..45;

/// What this user may do with perf events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PerfAccess {
    /// Samples may be taken in the kernel.
    pub kernel: bool,
    /// Events may watch a whole CPU, as `-a` and `--cgroup` need.
    pub whole_cpus: bool,
    /// The kernel can put off a call chain until the return to user space.
    pub deferred_chains: bool,
}

/// One CPU's. Switches and side-band have a ring of their own, so that copies of the stack never crowd them out.
pub struct CpuRings {
    pub cpu: u32,
    pub samples: Ring,
    pub changes: Ring,
}

pub struct Events {
    pub sampler: Attr,
    pub changes: Attr,
    /// That of the sampler's clock.
    pub period_ns: u64,
    pub longest_sample: usize,
    pub samples_kernel: bool,
    pub ring_bytes: u64,
    pub refused_threads: u64,
    /// By CPU: its ring for samples, and that for changes.
    rings: Vec<(u32, [OwnedFd; 2])>,
    /// Each with its CPU.
    open: Vec<(u32, Event)>,
    /// Those that were opened for a process during the recording. They are closed once it and its descendants are gone.
    late: Vec<Event>,
    /// The threads that had events opened for them after their creator had, and so may have two of each.
    may_have_twins: FxHashSet<u32>,
    /// By thread, CPU and whether it is the sampler: the event that was heard first.
    heard: FxHashMap<(u32, u32, bool), u64>,
}

fn probe(attr: Attr, scope: Scope<'_>) -> io::Result<()> {
    Event::open(attr, scope, online_cpus()?.first().copied().unwrap_or(0)).map(drop)
}

/// Whether the perf engine can run here.
pub fn check_perf() -> Result<PerfAccess, Error> {
    let sampler = |stacks| Attr::sampler(1_000_000, stacks);
    if let Err(error) = probe(sampler(UserStacks::Chained).user_only(true), Scope::Launched) {
        return Err(match (error.raw_os_error(), crate::machine::preflight::paranoia_behind(&error)) {
            (_, Some(level)) => Error::Paranoid(level),
            (Some(libc::EACCES | libc::EPERM | libc::ENOSYS), _) => Error::PerfEventsBlocked,
            _ => Error::kernel("open a perf event")(error),
        });
    }
    Ok(PerfAccess {
        kernel: probe(sampler(UserStacks::Chained), Scope::Launched).is_ok(),
        whole_cpus: probe(sampler(UserStacks::Chained), Scope::Everyone).is_ok(),
        deferred_chains: probe(sampler(UserStacks::Deferred).user_only(true), Scope::Launched).is_ok(),
    })
}

/// As large as the limit on locked memory allows.
fn open_rings() -> Result<Vec<CpuRings>, Error> {
    let online = online_cpus().map_err(Error::kernel("list the CPUs"))?;
    let mut bytes = share(32 * MB, online.len(), 512 * KB, 8 * MB);
    loop {
        let ring =
            |cpu, bytes| Ring::new(Event::open(Attr::dummy().waking_after(bytes / 4), Scope::Thread(0), cpu)?, bytes);
        let of_cpu = |&cpu| Ok(CpuRings { cpu, samples: ring(cpu, bytes)?, changes: ring(cpu, bytes / 4)? });
        match online.iter().map(of_cpu).collect::<io::Result<Vec<_>>>() {
            Err(_) if bytes > SMALLEST_RING => bytes /= 2,
            Err(error) if error.raw_os_error() == Some(libc::EPERM) => return Err(Error::NoLockedMemory),
            opened => return opened.map_err(Error::kernel("open the perf rings")),
        }
    }
}

/// A thread's children inherit its clock, whose period can then not be changed. One that is drawn at random is unlikely
/// to keep step with anything in the program.
fn detuned(period_ns: u64) -> u64 {
    let shorter_by = fastrand::u64(period_ns * DETUNING.start / 1000..period_ns * DETUNING.end / 1000);
    (period_ns - shorter_by).max(shortest_period_ns().min(period_ns))
}

impl Events {
    pub fn prepare(settings: &Settings, notices: &mut Vec<Notice>) -> Result<(Events, Vec<CpuRings>), Error> {
        let access = check_perf()?;
        if matches!(settings.target, Target::Cgroup(_) | Target::Everything) && !access.whole_cpus {
            return Err(Error::NotPrivileged("recording a cgroup or everything"));
        }
        let rings = open_rings()?;
        let ring_len = rings.first().map_or(SMALLEST_RING, |rings| rings.samples.capacity());
        let copy_len = (ring_len / COPIES_PER_RING).clamp(8 * KB, LONGEST_COPY);
        let stacks = match (settings.method, settings.defer) {
            (Method::FramePointer, Defer::Auto | Defer::Always) if access.deferred_chains => UserStacks::Deferred,
            (Method::FramePointer, defer) => {
                notices.extend((defer == Defer::Always).then_some(Notice::CannotDefer));
                UserStacks::Chained
            }
            _ => {
                notices.extend((copy_len < LONGEST_COPY / 2).then_some(Notice::ShortCopies(copy_len)));
                UserStacks::Copied(copy_len as u16)
            }
        };
        let period_ns = detuned(settings.period_ns());
        let sampler = Attr::sampler(period_ns, stacks).user_only(!access.kernel);
        let changes = Attr::side_band().with_switches(settings.records_waits);
        let shared = |ring: &Ring| ring.as_fd().try_clone_to_owned();
        let of_cpu = |rings: &CpuRings| Ok((rings.cpu, [shared(&rings.samples)?, shared(&rings.changes)?]));
        let events = Events {
            sampler,
            period_ns,
            changes: changes.with_deferred_chains(stacks == UserStacks::Deferred),
            longest_sample: 2 * KB + if let UserStacks::Copied(_) = stacks { copy_len } else { 0 },
            samples_kernel: access.kernel,
            ring_bytes: rings.iter().map(|rings| (rings.samples.capacity() + rings.changes.capacity()) as u64).sum(),
            refused_threads: 0,
            rings: rings.iter().map(of_cpu).collect::<io::Result<_>>().map_err(Error::kernel("open the perf rings"))?,
            open: Vec::new(),
            late: Vec::new(),
            may_have_twins: FxHashSet::default(),
            heard: FxHashMap::default(),
        };
        Ok((events, rings))
    }

    /// Starts the events. Returns the threads that are watched from the start, each with its process.
    pub fn watch(&mut self, target: &Target) -> Result<Vec<(u32, u32)>, Error> {
        let opened = match target {
            Target::Processes(roots) => return self.watch_families(target, roots),
            Target::Children => self.open(Scope::Launched),
            Target::Everything => self.open(Scope::Everyone),
            Target::Cgroup(path) => match fs::File::open(path).map(|folder| self.open(Scope::Cgroup(folder.as_fd()))) {
                Ok(Err(error)) if error.kind() == io::ErrorKind::NotFound => return Err(Error::NoPerfController),
                opened => opened.flatten(),
            },
        };
        opened.map(|()| members::threads_of(target)).map_err(Error::kernel("open the perf events"))
    }

    /// Replaces the events of a CPU that has been offline. False for those of threads, which outlive that.
    pub fn renew(&mut self, target: &Target, cpu: u32) -> io::Result<bool> {
        let cgroup = match target {
            Target::Processes(_) | Target::Children => return Ok(false),
            Target::Everything => None,
            Target::Cgroup(path) => Some(fs::File::open(path)?),
        };
        self.open.retain(|&(own, _)| own != cpu);
        let scope = cgroup.as_ref().map_or(Scope::Everyone, |folder| Scope::Cgroup(folder.as_fd()));
        self.open_on(scope, |own| own == cpu).map(|()| true)
    }

    pub fn has_rings_for(&self, cpu: u32) -> bool {
        self.rings.iter().any(|&(own, _)| own == cpu)
    }

    /// Opens events anew for a process that has lost its own, and for its descendants. Returns the threads for which the
    /// kernel allowed that.
    pub fn watch_again(&mut self, pid: u32) -> Vec<(u32, u32)> {
        let (opened, refused) = (self.open.len(), self.refused_threads);
        let watched = self.watch_families(&Target::Processes(vec![pid]), &[]);
        self.refused_threads = refused;
        self.late.extend(self.open.drain(opened..).map(|(_, event)| event).filter(|_| watched.is_ok()));
        watched.unwrap_or_default()
    }

    pub fn sweep(&mut self) {
        self.late.retain(|event| {
            let mut fds = [PollFd::new(event, PollFlags::empty())];
            _ = poll(&mut fds, Some(&Timespec::default()));
            !fds[0].revents().contains(PollFlags::HUP)
        });
    }

    /// Whether another event reports the same.
    pub fn is_from_a_twin(&mut self, item: &Item) -> bool {
        if !self.may_have_twins.contains(&item.tid) {
            return false;
        }
        if let What::Forked(child) = item.what {
            self.may_have_twins.insert(child);
        }
        let is_sample = matches!(item.what, What::Sample(_));
        let is_twin = *self.heard.entry((item.tid, item.cpu, is_sample)).or_insert(item.event) != item.event;
        if matches!(item.what, What::Exited) && is_twin {
            self.may_have_twins.remove(&item.tid);
            self.heard.retain(|&(tid, ..), _| tid != item.tid);
        }
        is_twin
    }

    fn watch_families(&mut self, target: &Target, roots: &[u32]) -> Result<Vec<(u32, u32)>, Error> {
        let (mut watched, mut tried) = (Vec::new(), FxHashSet::default());
        for listing in 0..MAX_LISTINGS {
            let mut threads = members::threads_of(target);
            threads.retain(|&(_, tid)| tried.insert(tid));
            for &(pid, tid) in &threads {
                self.may_have_twins.extend((listing > 0).then_some(tid));
                match self.open(Scope::Family(tid)).map_err(|error| (error.raw_os_error(), error)) {
                    Ok(()) => watched.push((pid, tid)),
                    Err((Some(libc::ESRCH), _)) => {}
                    Err((Some(libc::EACCES | libc::EPERM), _)) if roots.contains(&pid) => {
                        return Err(Error::NotYours(pid));
                    }
                    Err((Some(libc::EACCES | libc::EPERM), _)) => self.refused_threads += 1,
                    Err((Some(libc::EMFILE), _)) => {
                        return Err(Error::TooManyThreads(2 * self.rings.len() * tried.len()));
                    }
                    Err((_, error)) => {
                        return Err(Error::kernel(format!("open the perf events of thread {tid}"))(error));
                    }
                }
            }
            if threads.is_empty() {
                break;
            }
        }
        Ok(watched)
    }

    fn open(&mut self, scope: Scope<'_>) -> io::Result<()> {
        self.open_on(scope, |_| true)
    }

    fn open_on(&mut self, scope: Scope<'_>, is_wanted: impl Fn(u32) -> bool) -> io::Result<()> {
        for (cpu, [samples, changes]) in self.rings.iter().filter(|(cpu, _)| is_wanted(*cpu)) {
            for (attr, ring) in [(self.changes, changes), (self.sampler, samples)] {
                let event = Event::open(attr, scope, *cpu)?;
                event.write_to(ring.as_fd())?;
                if !matches!(scope, Scope::Launched) {
                    event.enable()?;
                }
                self.open.push((*cpu, event));
            }
        }
        Ok(())
    }
}
