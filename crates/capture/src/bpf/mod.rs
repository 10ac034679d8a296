//! The bpf engine: ticks and scheduler hooks that walk stacks in the kernel. The C is in `bpf/`.

mod abi;
pub(crate) mod backlog;
mod clocks;
mod decode;
mod details;
mod growth;
mod loaded;
pub(crate) mod map;
pub(crate) mod pacing;
mod programs;
#[cfg(feature = "replay")]
pub(crate) mod replay;
mod rings;
pub(crate) mod runtimes;
pub(crate) mod shared;
mod sleepable;
mod tables;

use std::os::fd::{BorrowedFd, OwnedFd};

use backlog::Running;
use clocks::Clocks;
use dawdle_assemble::Assembler;
use dawdle_events::{Input, RawContext, RawKind, Task};
use dawdle_profile::{Counters, counter};
use decode::Decoder;
use growth::Growth;
use loaded::Loaded;
use map::Map;
use pacing::Pacing;
use programs::Programs;
use rings::Rings;
use tables::KernelTables;

use crate::{
    budget::sockets::SocketBudget,
    calibration::{self, Calibration},
    engine::{Engine, Waiting},
    error::Error,
    machine::preflight,
    notice::Notice,
    probes::program::{MAP_SIZES, PLAINTEXT_MAP_SIZES, Parts, ProbeProgram},
    settings::{Defer, Settings, Target},
};

const DEFERRED_RING_BYTES: usize = 8 << 20;
/// What does not fit is copied when it is next seen.
const CODE_RING_BYTES: usize = 2 << 20;
/// The sockets that are followed at a time, where they have no storage of their own.
const CONNECTIONS: usize = 1 << 15;

pub struct BpfEngine {
    loaded: Loaded,
    /// Closing them takes the rings away from the programs.
    ring_maps: [Map; 3],
    tables: KernelTables,
    pacing: Option<Pacing>,
    sockets: Option<SocketBudget>,
    /// An event that the tables are waiting for has been seen and not passed on.
    has_held_back: bool,
    growth: Growth,
    lacks_arrivals: bool,
}

impl BpfEngine {
    /// The live engine, and the threads that are targets from the start.
    pub fn start(settings: &Settings, notices: &mut Vec<Notice>) -> Result<(BpfEngine, Vec<Task>), Error> {
        let period_ns = settings.period_ns();
        let decoder = Decoder { clock_offset: dawdle_procfs::monotonic_offset(std::process::id()) };
        let (scope, cgroup, roots) = match &settings.target {
            Target::Children => (abi::scope::CHILDREN, 0, &[][..]),
            Target::Processes(pids) => (abi::scope::ROOTS, 0, &pids[..]),
            Target::Cgroup(path) => (abi::scope::CGROUP, preflight::cgroup_id(path)?, &[][..]),
            Target::Everything => (abi::scope::ALL, 0, &[][..]),
        };
        let launcher = rustix::thread::gettid().as_raw_pid() as u32;
        let defers = settings.defer == Defer::Always;
        let shared = abi::Settings {
            cgroup,
            address_mask: dawdle_unwind::arch::Machine::NATIVE.address_mask(),
            scope,
            launcher,
            checks_walker: settings.checks_walker.into(),
            records_waits: settings.records_waits.into(),
            defers: defers.into(),
            times_sockets: settings.times_sockets.into(),
            reads_payloads: settings.finds_requests().into(),
        };
        let connections = if preflight::version_of(&preflight::kernel_release()) >= (6, 3) { 1 } else { CONNECTIONS };
        let sizes = [
            ("roots", roots.len().max(1)),
            ("connections", connections),
            ("code_copies", CODE_RING_BYTES),
            ("deferred", if defers { DEFERRED_RING_BYTES } else { 1 }),
        ];
        let probe_sizes = if settings.probing.is_some() { &MAP_SIZES[..] } else { &[] };
        let mut programs =
            Programs::load(&shared, &[&tables::MAP_SIZES[..], &PLAINTEXT_MAP_SIZES, probe_sizes, &sizes].concat())?;

        let online = dawdle_perf::online_cpus().map_err(Error::kernel("list the CPUs"))?;
        let mut clocks = Clocks::open(&online, period_ns)?;
        let interrupt_ns = crate::machine::tick_cost::interrupt_ns();
        programs.attach_ticks(clocks.events())?;
        programs.attach_lives(!settings.is_continuous)?;
        if settings.records_waits {
            programs.load_waits()?;
            programs.attach_waits()?;
        }
        if defers && !programs.attach_deferral(settings.records_waits)? {
            notices.push(Notice::CannotFaultPagesIn);
        }
        let wants_sockets = settings.records_waits && (settings.times_sockets || settings.reads_payloads);
        let lacks_arrivals = wants_sockets && !programs.attach_sockets(settings.reads_payloads)?;
        programs.finish_attaching();

        let root_map = programs.take_map("roots")?;
        roots.iter().try_for_each(|pid| root_map.set(pid, &1u8)).map_err(Error::kernel("name the targets to BPF"))?;
        let ring_maps = [programs.take_map("events")?, programs.take_map("copies")?, programs.take_map("transfers")?];
        let rings = Rings::open(
            &online,
            &ring_maps,
            [programs.take_ring("deferred")?, programs.take_ring("code_copies")?],
            programs.take_map("overflow")?,
            decoder,
            settings,
        )?;
        clocks.start(programs.take_map("clocks")?, decoder)?;
        let wait_period = programs.take_map("wait_period")?;
        let (tables, requests, totals) =
            (KernelTables::new(&mut programs)?, programs.take_map("requests")?, programs.take_map("totals")?);
        let calibration = Calibration::new(period_ns);
        let mut loaded =
            Loaded { clocks, calibration, interrupt_ns, programs, rings, requests, totals, wait_period, decoder };
        loaded.set_wait_period(period_ns)?;
        let targets = loaded.adopt_targets()?;
        let pause = loaded.programs.take_map("sockets_paused")?;
        let sockets = settings.socket_budget().map(|budget| SocketBudget::new(budget, pause));
        let pacing = settings.budgets().1.map(|budget| Pacing::new(budget, period_ns, settings.is_continuous));
        let pacing = pacing.or_else(|| Pacing::for_many_cpus(online.len(), period_ns));
        Ok((
            BpfEngine {
                loaded,
                ring_maps,
                tables,
                pacing,
                sockets,
                has_held_back: false,
                growth: Growth::default(),
                lacks_arrivals,
            },
            targets,
        ))
    }
}

impl Engine for BpfEngine {
    fn load_probe_program(&mut self) -> Result<ProbeProgram, Error> {
        self.loaded.programs.load_probed()
    }

    fn load_plaintext_program(&mut self) -> Result<Parts, Error> {
        self.loaded.programs.load_decrypted()
    }

    fn plaintext_hits(&self) -> u64 {
        self.loaded.totals()(|cpu| cpu.plaintext_hits)
    }

    fn load_readying_program(&mut self) -> Result<(OwnedFd, Map), Error> {
        let programs = &mut self.loaded.programs;
        Ok((programs.load_uprobe("readied", "load the BPF program for Go")?, programs.take_map("watched_goroutines")?))
    }

    fn readying_hits(&self) -> u64 {
        self.loaded.totals()(|cpu| cpu.readying_hits)
    }

    fn rings(&self) -> Vec<BorrowedFd<'_>> {
        self.loaded.rings.fds().collect()
    }

    fn drain(&mut self, horizon: u64, visit: &mut dyn FnMut(Input)) {
        self.has_held_back = self.loaded.rings.drain(horizon, |input, Running { cpu_time_ns, rested_ticks }| {
            let mut event = match (input, &mut self.sockets) {
                (Input::Event(event), _) => event,
                (input @ Input::Transfer(_), Some(sockets)) => return sockets.time_transfer(|| visit(input)),
                (input, _) => return visit(input),
            };
            let RawContext { time, task, image, cpu, .. } = event.context;
            let unsampled_ns = match &mut event.kind {
                RawKind::Sample { weight_ns, .. } => {
                    let ticks_ns = self.loaded.clocks.weight_at(cpu.unwrap_or(0), time) * (1 + u64::from(rested_ticks));
                    let unsampled_ns = self.loaded.calibration.read_at_tick(task.tid, time, cpu_time_ns, ticks_ns);
                    *weight_ns = self.loaded.calibration.weigh(task.tid, ticks_ns);
                    unsampled_ns
                }
                RawKind::Wait { .. } => self.loaded.calibration.read(task.tid, time, cpu_time_ns..cpu_time_ns),
                _ => None,
            };
            unsampled_ns.inspect(|&ns| visit(Input::Event(calibration::unsampled(time, task, image, ns))));
            let is_wanted = self.pacing.as_mut().is_none_or(|pacing| pacing.weigh(&mut event));
            if is_wanted && !matches!(event.kind, RawKind::Sample { weight_ns: 0, .. }) {
                visit(Input::Event(event));
            }
        });
    }

    fn tend(&mut self, assembler: &mut Assembler) -> u64 {
        self.pacing.iter_mut().for_each(|pacing| pacing.keep_pace(&mut self.loaded, assembler));
        self.loaded.clocks.jitter();
        self.growth.look(&mut self.loaded, &mut self.tables, assembler);
        let step = |sockets: &mut SocketBudget| sockets.step(self.loaded.totals()(|cpu| cpu.socket_ns), assembler);
        let patience_ns = self
            .sockets
            .as_mut()
            .map_or(u64::MAX, step)
            .min(self.pacing.as_ref().map_or(u64::MAX, Pacing::patience_ns));
        if assembler.supply(&mut self.tables) || self.has_held_back { 0 } else { patience_ns }
    }

    fn keep_waits_of(&mut self, least_ns: u64) {
        self.pacing.iter_mut().for_each(|pacing| pacing.keep_waits_of(least_ns));
    }

    fn list_waiting(&mut self, after: u64, until: u64) -> Result<Waiting, Error> {
        // In slots, the waits that are going on are written at the end of each.
        if self.pacing.as_ref().is_some_and(|pacing| !pacing.is_continuous()) {
            return Ok(Waiting::default());
        }
        self.loaded.list_waiting(after, until)
    }

    fn watch_cpu(&mut self, cpu: u32) -> Result<bool, Error> {
        let rings = self.loaded.rings.renew(cpu, &self.ring_maps);
        let ticks = rings.and_then(|()| self.loaded.clocks.renew(cpu, |clock| self.loaded.programs.attach_tick(clock)));
        ticks.map(|()| true).map_err(Error::kernel("open its rings and its clock"))
    }

    fn wind_down(&mut self, assembler: &mut Assembler) {
        self.pacing.iter_mut().for_each(|pacing| pacing.wind_down(&mut self.loaded, assembler));
    }

    fn lack_of_arrivals(&self) -> Option<&'static str> {
        self.lacks_arrivals.then_some("Linux 6.3")
    }

    fn counters(&self) -> Counters {
        let (total, costs, mut counters) = (self.loaded.totals(), self.loaded.costs(), Counters::default());
        self.pacing.iter().for_each(|pacing| pacing.count(&mut counters));
        counters.set(counter::KERNEL_NS, costs.ticks_ns + costs.hooks_ns + costs.waits_ns + total(|cpu| cpu.socket_ns));
        self.sockets.iter().for_each(|sockets| sockets.count(&mut counters));
        counters.set(counter::INTERRUPT_NS, total(|cpu| cpu.tick_ns));
        counters.set(counter::RECORD_BYTES, self.loaded.rings.bytes_read());
        counters.set(
            counter::KERNEL_BYTES,
            self.loaded.programs.map_bytes + self.tables.grown_bytes() + self.loaded.rings.bytes(),
        );
        for (cause, count) in [
            ("ring_full", total(|cpu| cpu.lost_events)),
            ("stack_copies", total(|cpu| cpu.lost_copies)),
            ("side_band", self.loaded.rings.lost_side_band),
            ("hook_skipped", total(|cpu| cpu.lost_waits) + self.loaded.programs.recursion_misses()),
            ("socket_transfers", total(|cpu| cpu.lost_transfers)),
            ("threads", total(|cpu| cpu.lost_threads)),
        ] {
            counters.set(format!("{}{cause}", counter::LOST), count);
        }
        counters
    }
}
