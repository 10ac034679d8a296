//! The bpf engine: ticks and scheduler hooks that walk stacks in the kernel. The C is in `bpf/`.

mod abi;
mod clocks;
mod decode;
mod governor;
mod growth;
mod map;
mod pacing;
mod programs;
mod rings;
mod sleepable;
mod tables;

use std::os::fd::BorrowedFd;

use clocks::Clocks;
use dawdle_assemble::{Assembler, RawContext, RawKind, Task, procfs};
use dawdle_profile::{Counters, counter};
use decode::{Decoder, Written};
pub(crate) use map::Map;
pub use pacing::GOVERNOR_NOTES;
use pacing::{Costs, Pacing};
use programs::Programs;
use rings::{Rings, Running};
use tables::Tables;
use zerocopy::FromZeros;

use crate::{
    Defer, Error, Notice, Settings, Target,
    calibration::{self, Calibration},
    engine::{Arrival, Engine, Waiting},
    preflight,
    probes::{self, ProbeProgram},
    spool::Spool,
};

/// The iterator is run until it finds no new thread, or this many times.
const MAX_ADOPTION_PASSES: usize = 8;
const DEFERRED_RING_BYTES: usize = 8 << 20;

pub struct BpfEngine {
    clocks: Clocks,
    calibration: Calibration,
    interrupt_ns: u64,
    programs: Programs,
    rings: Rings,
    /// Closing them takes the rings away from the programs.
    ring_maps: [Map; 2],
    tables: Tables,
    requests: Map,
    totals: Map,
    wait_period: Map,
    pacing: Option<Pacing>,
    decoder: Decoder,
    /// An event that the tables are waiting for has been seen and not passed on.
    has_held_back: bool,
    next_growth: u64,
}

impl BpfEngine {
    /// The live engine, and the threads that are targets from the start.
    pub fn start(settings: &Settings, notices: &mut Vec<Notice>) -> Result<(BpfEngine, Vec<Task>), Error> {
        let period_ns = settings.period_ns();
        let decoder = Decoder { clock_offset: procfs::monotonic_offset(std::process::id()) };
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
            scope,
            launcher,
            checks_walker: settings.checks_walker.into(),
            records_waits: settings.records_waits.into(),
            defers: defers.into(),
        };
        let sizes = [("roots", roots.len().max(1)), ("deferred", if defers { DEFERRED_RING_BYTES } else { 1 })];
        let probe_sizes = if settings.probing.is_some() { &probes::MAP_SIZES[..] } else { &[] };
        let mut programs = Programs::load(&shared, &[&tables::MAP_SIZES[..], probe_sizes, &sizes].concat())?;

        let online = dawdle_perf::online_cpus().map_err(Error::kernel("list the CPUs"))?;
        let mut clocks = Clocks::open(&online, period_ns)?;
        let interrupt_ns = crate::tick_cost::interrupt_ns();
        programs.attach_ticks(clocks.events())?;
        programs.attach_lives(!settings.is_frugal)?;
        if settings.records_waits {
            programs.load_waits()?;
            programs.attach_waits()?;
        }
        if defers && !programs.attach_deferral(settings.records_waits)? {
            notices.push(Notice::CannotFaultPagesIn);
        }
        if settings.times_sockets {
            programs.load_sockets()?;
        }
        programs.finish_attaching();

        let root_map = programs.take_map("roots")?;
        roots.iter().try_for_each(|pid| root_map.set(pid, &1u8)).map_err(Error::kernel("name the targets to BPF"))?;
        let ring_maps = [programs.take_map("events")?, programs.take_map("copies")?];
        let rings = Rings::open(
            &online,
            &ring_maps,
            programs.take_ring("deferred")?,
            programs.take_map("overflow")?,
            decoder,
            settings,
        )?;
        clocks.start(programs.take_map("clocks")?, decoder)?;
        let wait_period = programs.take_map("wait_period")?;
        let (tables, requests, totals) =
            (Tables::new(&mut programs)?, programs.take_map("requests")?, programs.take_map("totals")?);
        let mut engine = BpfEngine {
            clocks,
            calibration: Calibration::new(period_ns),
            interrupt_ns,
            programs,
            rings,
            ring_maps,
            tables,
            requests,
            totals,
            wait_period,
            pacing: settings.budgets().1.map(|budget| Pacing::new(budget, period_ns, settings.is_frugal)),
            decoder,
            has_held_back: false,
            next_growth: 0,
        };
        engine.set_wait_period(period_ns)?;
        let targets = engine.adopt_targets()?;
        Ok((engine, targets))
    }

    /// A thread may be born to one that the iterator has not reached, so it runs until it finds nobody new.
    fn adopt_targets(&mut self) -> Result<Vec<Task>, Error> {
        let mut targets = Vec::new();
        for pass in 0..MAX_ADOPTION_PASSES {
            let known = targets.len();
            let request = abi::Request { pass: abi::pass::ADOPT, after: 0, until: 0 };
            self.iterate(request, |written| targets.push(decode::task(written.header.who)))?;
            if pass > 0 && targets.len() == known {
                break;
            }
        }
        Ok(targets)
    }

    fn set_wait_period(&self, period_ns: u64) -> Result<(), Error> {
        self.wait_period.set(&0u32, &(period_ns as u32)).map_err(Error::kernel("set the period of waits"))
    }

    fn totals(&self) -> impl Fn(fn(&abi::Totals) -> u64) -> u64 {
        let mut per_cpu = vec![abi::Totals::new_zeroed(); self.programs.possible_cpus];
        // An entry of an array is always there.
        _ = self.totals.get(&0u32, &mut per_cpu[..]);
        move |field| per_cpu.iter().map(field).sum()
    }

    fn costs(&self) -> Costs {
        let total = self.totals();
        let (ticks, in_ticks_ns) = (total(|cpu| cpu.ticks), total(|cpu| cpu.tick_ns));
        Costs {
            ticks,
            ticks_ns: in_ticks_ns + ticks * self.interrupt_ns,
            hooks_ns: total(|cpu| cpu.switch_ns),
            waits_ns: total(|cpu| cpu.kernel_ns).saturating_sub(in_ticks_ns),
        }
    }

    fn iterate(&mut self, request: abi::Request, mut visit: impl FnMut(&Written<'_>)) -> Result<(), Error> {
        self.requests.set(&0u32, &request).map_err(Error::kernel("list the threads"))?;
        let written = self.programs.iterate()?;
        let mut rest = &written[..];
        while let Some(event) = Written::split(&mut rest) {
            visit(&event);
        }
        Ok(())
    }
}

impl Engine for BpfEngine {
    fn load_probe_program(&mut self) -> Result<ProbeProgram, Error> {
        self.programs.load_probed()
    }

    fn rings(&self) -> Vec<BorrowedFd<'_>> {
        self.rings.fds().collect()
    }

    fn drain(&mut self, horizon: u64, visit: &mut dyn FnMut(Arrival)) {
        self.has_held_back = self.rings.drain(horizon, |arrival, Running { cpu_time_ns, rested_ticks }| {
            let Arrival::Event(mut event) = arrival else { return visit(arrival) };
            let RawContext { time, task, image, cpu, .. } = event.context;
            let unsampled_ns = match &mut event.kind {
                RawKind::Sample { weight_ns, .. } => {
                    let ticks_ns = self.clocks.weight_at(cpu.unwrap_or(0), time) * (1 + u64::from(rested_ticks));
                    let unsampled_ns = self.calibration.read_at_tick(task.tid, time, cpu_time_ns, ticks_ns);
                    *weight_ns = self.calibration.weigh(task.tid, ticks_ns);
                    unsampled_ns
                }
                RawKind::Wait { .. } => self.calibration.read(task.tid, time, cpu_time_ns..cpu_time_ns),
                _ => None,
            };
            unsampled_ns.inspect(|&ns| visit(Arrival::Event(calibration::unsampled(time, task, image, ns))));
            let is_wanted = self.pacing.as_mut().is_none_or(|pacing| pacing.weigh(&mut event));
            if is_wanted && !matches!(event.kind, RawKind::Sample { weight_ns: 0, .. }) {
                visit(Arrival::Event(event));
            }
        });
    }

    fn tend(&mut self, assembler: &mut Assembler<Spool>) -> u64 {
        self.with_pacing(assembler, BpfEngine::keep_pace);
        self.clocks.jitter();
        self.grow(dawdle_perf::now(), assembler);
        let patience_ns = self.pacing.as_ref().map_or(u64::MAX, Pacing::patience_ns);
        if assembler.supply(&mut self.tables) || self.has_held_back { 0 } else { patience_ns }
    }

    fn keep_waits_of(&mut self, least_ns: u64) {
        self.pacing.iter_mut().for_each(|pacing| pacing.keep_waits_of(least_ns));
    }

    fn list_waiting(&mut self, after: u64, until: u64) -> Result<Waiting, Error> {
        let (decoder, mut waiting) = (self.decoder, Waiting::default());
        // In slots, the waits that are going on are written at the end of each.
        if self.pacing.as_ref().is_some_and(|pacing| !pacing.is_continuous()) {
            return Ok(waiting);
        }
        let [after, until] = [after, until].map(|time| if time == 0 { 0 } else { decoder.kernel_time(time) });
        self.iterate(abi::Request { pass: abi::pass::LIST, after, until }, |written| {
            waiting.since.insert(written.header.who.tid, decoder.own_time(written.header.out_time));
            waiting.detailed.extend(decoder.event(written));
        })?;
        Ok(waiting)
    }

    fn watch_cpu(&mut self, cpu: u32) -> Result<bool, String> {
        let rings = self.rings.renew(cpu, &self.ring_maps);
        let ticks = rings.and_then(|()| self.clocks.renew(cpu, |clock| self.programs.attach_tick(clock)));
        ticks.map(|()| true).map_err(|error| error.to_string())
    }

    fn wind_down(&mut self, assembler: &mut Assembler<Spool>) {
        self.with_pacing(assembler, BpfEngine::end_last_slot);
    }

    fn watch_sockets(&mut self) -> Result<(), String> {
        self.programs.attach_sockets()
    }

    fn counters(&self) -> Counters {
        let (total, costs, mut counters) = (self.totals(), self.costs(), Counters::default());
        self.pacing.iter().for_each(|pacing| pacing.count(&mut counters));
        counters.set(counter::KERNEL_NS, costs.ticks_ns + costs.hooks_ns + costs.waits_ns);
        counters.set(counter::INTERRUPT_NS, total(|cpu| cpu.tick_ns));
        counters.set(counter::RECORD_BYTES, self.rings.bytes_read());
        counters.set(counter::KERNEL_BYTES, self.programs.map_bytes + self.tables.grown_bytes() + self.rings.bytes());
        for (cause, count) in [
            ("ring_full", total(|cpu| cpu.lost_events)),
            ("stack_copies", total(|cpu| cpu.lost_copies)),
            ("side_band", self.rings.lost_side_band),
            ("hook_skipped", total(|cpu| cpu.lost_waits) + self.programs.recursion_misses()),
            ("threads", total(|cpu| cpu.lost_threads)),
        ] {
            counters.set(format!("{}{cause}", counter::LOST), count);
        }
        counters
    }
}
