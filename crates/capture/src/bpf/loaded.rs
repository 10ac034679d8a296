//! The programs once they run, with their clocks and rings, and what can be asked of them.

use dawdle_events::Task;
use zerocopy::FromZeros;

use super::{
    abi,
    clocks::Clocks,
    decode::{self, Decoder, Written},
    map::Map,
    programs::Programs,
    rings::Rings,
};
use crate::{calibration::Calibration, engine::Waiting, error::Error};

/// The iterator is run until it finds no new thread, or this many times.
const MAX_ADOPTION_PASSES: usize = 8;

pub struct Loaded {
    pub clocks: Clocks,
    pub calibration: Calibration,
    pub interrupt_ns: u64,
    pub programs: Programs,
    pub rings: Rings,
    pub requests: Map,
    pub totals: Map,
    pub wait_period: Map,
    pub decoder: Decoder,
}

/// Totals at a moment.
#[derive(Clone, Copy, Default)]
pub struct Costs {
    pub ticks: u64,
    pub ticks_ns: u64,
    pub hooks_ns: u64,
    /// The rest of the kernel's.
    pub waits_ns: u64,
}

impl Loaded {
    /// A thread may be born to one that the iterator has not reached, so it runs until it finds nobody new.
    pub fn adopt_targets(&mut self) -> Result<Vec<Task>, Error> {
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

    pub fn set_wait_period(&self, period_ns: u64) -> Result<(), Error> {
        self.wait_period.set(&0u32, &(period_ns as u32)).map_err(Error::kernel("set the period of waits"))
    }

    pub fn totals(&self) -> impl Fn(fn(&abi::Totals) -> u64) -> u64 {
        let mut per_cpu = vec![abi::Totals::new_zeroed(); self.programs.possible_cpus];
        // An entry of an array is always there.
        _ = self.totals.get(&0u32, &mut per_cpu[..]);
        move |field| per_cpu.iter().map(field).sum()
    }

    pub fn costs(&self) -> Costs {
        let total = self.totals();
        let (ticks, in_ticks_ns) = (total(|cpu| cpu.ticks), total(|cpu| cpu.tick_ns));
        Costs {
            ticks,
            ticks_ns: in_ticks_ns + ticks * self.interrupt_ns,
            hooks_ns: total(|cpu| cpu.switch_ns),
            waits_ns: total(|cpu| cpu.kernel_ns).saturating_sub(in_ticks_ns),
        }
    }

    pub fn iterate(&mut self, request: abi::Request, mut visit: impl FnMut(&Written<'_>)) -> Result<(), Error> {
        self.requests.set(&0u32, &request).map_err(Error::kernel("list the threads"))?;
        let written = self.programs.iterate()?;
        let mut rest = &written[..];
        while let Some(event) = Written::split(&mut rest) {
            visit(&event);
        }
        Ok(())
    }

    /// See [`Engine::list_waiting`](crate::engine::Engine::list_waiting).
    pub fn list_waiting(&mut self, after: u64, until: u64) -> Result<Waiting, Error> {
        let (decoder, mut waiting) = (self.decoder, Waiting::default());
        let [after, until] = [after, until].map(|time| if time == 0 { 0 } else { decoder.kernel_time(time) });
        self.iterate(abi::Request { pass: abi::pass::LIST, after, until }, |written| {
            waiting.since.insert(written.header.who.tid, decoder.own_time(written.header.out_time));
            waiting.detailed.extend(decoder.event(written));
        })?;
        Ok(waiting)
    }

    /// Has the waits that the hooks have not seen begin at `since`.
    pub fn restart_waits(&mut self, since: u64) -> Result<(), Error> {
        self.iterate(
            abi::Request { pass: abi::pass::RESTART, after: self.decoder.kernel_time(since), until: 0 },
            |_| {},
        )
    }
}
