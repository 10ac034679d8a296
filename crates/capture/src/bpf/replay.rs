//! Made-up rings of a large machine, read as the recorder reads real ones.
//!
//! The clock is the reading thread's own CPU time, without what it takes to make the events up. So the rings fill as
//! they would beside a recorder that has a CPU to itself.

use std::{cell::Cell, io};

use dawdle_assemble::{Assembler, Options, Watch};
use dawdle_elf::{DebugSearch, KernelSymbols};
use dawdle_events::{Input, RawKind};
use dawdle_profile::{Counters, FileSink, Info};
use dawdle_unwind::{Method, RuleSource};
use fastrand::Rng;
use zerocopy::{FromZeros, IntoBytes};

use super::{
    abi::{self, kind, level, state, stop},
    backlog::Backlog,
    decode::Decoder,
    loaded::Costs,
    pacing::{Pacing, Reading, STEP_NS, own_ns},
    rings::EVENT_RINGS,
};
use crate::{budget::governor::Doublings, machine::ring_size::share};

const SECOND: u64 = 1_000_000_000;
const PERIOD_NS: u64 = SECOND / 999;
/// Each has a waker too.
const WAITS_A_TICK: u64 = 1;
const THREADS_A_CPU: u32 = 4;
const STACKS: usize = 5000;
const USER_FRAMES: usize = 30;
const KERNEL_FRAMES: usize = 12;
const KERNEL_PATHS: u64 = 20;
/// Each frame calls one of so many functions.
const CALLEES: u64 = 3;
const KERNEL_TEXT: u64 = 0xffff_ffff_8100_0000;
/// What a walk is taken to cost in the kernel, and what the ring adds to a record.
const WALK_NS: u64 = 10_000;
const RECORD_BYTES: usize = 16;

#[derive(Debug, Default)]
pub struct Replayed {
    pub events: u64,
    pub lost: u64,
    /// The recorder's CPU time.
    pub reading_ns: u64,
    pub most_held: usize,
    /// The longest periods, as multiples of the usual one.
    pub tick_periods: u32,
    pub wait_periods: u32,
}

/// One CPU is busy from the start, and all the others wake at once a second later.
struct Machine {
    /// By CPU, when its next tick and its next wait are.
    due: Vec<[u64; 2]>,
    doublings: Doublings,
    stacks: Vec<Vec<u64>>,
    pid: u32,
    ring_bytes: usize,
    random: Rng,
    ticks: u64,
    others: u64,
    lost: u64,
}

impl Machine {
    fn new(cpus: usize, start: u64) -> Machine {
        let (mut random, [total, least, most]) = (Rng::with_seed(1), EVENT_RINGS);
        let stack = |_| {
            let path = random.u64(..KERNEL_PATHS);
            let kernel = (0..KERNEL_FRAMES as u64).map(|depth| KERNEL_TEXT + 4096 * (depth + 16 * path));
            let code = replay as *const () as u64 | (RuleSource::EhFrame as u64) << abi::size::ADDRESS_BITS;
            let user = (0..USER_FRAMES as u64).map(|depth| code + 4 * (CALLEES * depth + random.u64(..CALLEES)));
            kernel.chain(user).collect()
        };
        let stacks = (0..STACKS).map(stack).collect();
        let first = |cpu| [(); 2].map(|()| start + if cpu == 0 { PERIOD_NS } else { SECOND } + random.u64(..PERIOD_NS));
        let due = (0..cpus).map(first).collect();
        let (doublings, ring_bytes) = (Doublings::default(), share(total, cpus, least, most));
        Machine { due, doublings, stacks, pid: std::process::id(), ring_bytes, random, ticks: 0, others: 0, lost: 0 }
    }

    /// What has fitted in a CPU's ring since it was last read.
    fn ring(&mut self, cpu: usize, until: u64) -> Vec<Vec<u8>> {
        let (mut records, mut bytes, pid) = (Vec::new(), 0, self.pid);
        while let [tick, wait] = self.due[cpu]
            && tick.min(wait) < until
        {
            let [who, other] = [(); 2].map(|()| abi::Names {
                pid,
                tid: (1 << 22) + THREADS_A_CPU * cpu as u32 + self.random.u32(..THREADS_A_CPU),
                ..abi::Names::new_zeroed()
            });
            let (kernel_depth, user_depth, time) = (KERNEL_FRAMES as u16, USER_FRAMES as u16, tick.min(wait));
            let event =
                abi::Event { time, who, kernel_depth, user_depth, stop: stop::ROOT, ..abi::Event::new_zeroed() };
            let event = abi::Event { cpu: cpu as u16, out_time: time - PERIOD_NS, ..event };
            let events = if tick < wait {
                (self.due[cpu][0], self.ticks) = (tick + (PERIOD_NS << self.doublings.ticks), self.ticks + 1);
                vec![abi::Event { kind: kind::SAMPLE, level_or_state: !level::USER, ..event }]
            } else {
                let period = PERIOD_NS << self.doublings.waits;
                (self.due[cpu][1], self.others) = (wait + period / WAITS_A_TICK, self.others + 2);
                let woken = abi::Event { out_time: time - period, wake_time: time, period: period as u32, ..event };
                vec![
                    abi::Event { kind: kind::WAKER, who: other, other: who, ..woken },
                    abi::Event { kind: kind::WAIT, level_or_state: state::SLEEP, ..woken },
                ]
            };
            for event in events {
                let record = [event.as_bytes(), self.stacks[self.random.usize(..STACKS)].as_bytes()].concat();
                bytes += RECORD_BYTES + record.len();
                if bytes <= self.ring_bytes { records.push(record) } else { self.lost += 1 }
            }
        }
        records
    }
}

fn assembler(start_ns: u64) -> io::Result<Assembler> {
    let options = Options {
        method: Method::Auto,
        search: DebugSearch::default(),
        watch: Watch::Everyone,
        activity_variable: None,
        kernel_symbols: KernelSymbols::default(),
        has_mirror: true,
        raw_dump: None,
        continuous: None,
        recorded: None,
    };
    let info = Info { start_ns, period_ns: PERIOD_NS, has_waits: true, ..Info::default() };
    let mut assembler = Assembler::new(FileSink::new(io::sink())?, &info, options)?;
    assembler.processes().add_target(std::process::id(), std::process::id());
    assembler.prepare_targets();
    Ok(assembler)
}

/// With the default settings, for so many seconds from the waking.
pub fn replay(cpus: usize, seconds: u64) -> io::Result<Replayed> {
    let start = dawdle_perf::now();
    let (mut machine, mut assembler) = (Machine::new(cpus, start), assembler(start)?);
    let mut pacing = Pacing::for_many_cpus(cpus, PERIOD_NS);
    let (mut backlog, mut result) = (Backlog::new(Decoder { clock_offset: 0 }), Replayed::default());
    // The clock's lead over the thread's CPU time.
    let lead = Cell::new(start.wrapping_sub(own_ns()));
    let clock = || own_ns().wrapping_add(lead.get());
    let (mut last_round, mut last_flush) = (start, start);
    while clock() < start + (1 + seconds) * SECOND {
        // A ring wakes the recorder when a quarter of it is full.
        let Doublings { ticks, waits } = machine.doublings;
        let records_a_period = 0.5f64.powi(ticks as i32) + 2.0 * WAITS_A_TICK as f64 * 0.5f64.powi(waits as i32);
        let record_bytes = RECORD_BYTES + size_of::<abi::Event>() + 8 * (KERNEL_FRAMES + USER_FRAMES);
        let filling_ns = (machine.ring_bytes / 4 / record_bytes) as f64 * PERIOD_NS as f64 / records_a_period;
        lead.set(lead.get().wrapping_add((last_round + STEP_NS.min(filling_ns as u64)).saturating_sub(clock())));
        last_round = clock();
        let read = |backlog: &mut Backlog| {
            let (until, before) = (clock(), own_ns());
            let rings = Vec::from_iter((0..cpus).map(|cpu| machine.ring(cpu, until)));
            lead.set(lead.get().wrapping_sub(own_ns() - before));
            rings.iter().flatten().for_each(|record| backlog.add_event(record));
            let before = own_ns();
            drop(rings);
            lead.set(lead.get().wrapping_sub(own_ns() - before));
            result.most_held = result.most_held.max(backlog.inputs.len());
        };
        backlog.drain(last_round, read, |mut input, _| {
            if let Input::Event(event) = &mut input {
                if let RawKind::Sample { weight_ns, .. } = &mut event.kind {
                    *weight_ns = PERIOD_NS << ticks;
                }
                pacing.iter_mut().for_each(|pacing| _ = pacing.weigh(event));
            }
            result.events += 1;
            assembler.input(input);
        });
        if last_round >= last_flush + SECOND {
            assembler.flush(last_round, Counters::default())?;
            last_flush = last_round;
        }
        result.reading_ns += clock() - last_round;
        let (ticks, waits_ns) = (machine.ticks, machine.others * WALK_NS);
        let costs = Costs { ticks, ticks_ns: ticks * WALK_NS, waits_ns, hooks_ns: 0 };
        let reading = Reading { time: clock(), costs, own_ns: result.reading_ns, held: backlog.inputs.len() };
        if let Some(next) = pacing.as_mut().and_then(|pacing| pacing.govern(reading, true)) {
            machine.doublings = next;
        }
        result.tick_periods = result.tick_periods.max(1 << machine.doublings.ticks);
        result.wait_periods = result.wait_periods.max(1 << machine.doublings.waits);
    }
    let written = assembler.finish(Counters::default, &mut || false)?.events;
    if written.samples == 0 || written.waits == 0 || written.cut > 0 {
        return Err(io::Error::other(format!("the made-up events were not taken for real ones: {written:?}")));
    }
    Ok(Replayed { lost: machine.lost, ..result })
}
