//! Each CPU's clock, and what a tick weighs while its period changes.
//!
//! A fixed period can lock step with a program's own timer, so each clock is given a new one, drawn at random, every
//! few dozen ticks.

use std::{collections::VecDeque, io};

use dawdle_perf::{Attr, Event, Scope, now};

use super::{abi, decode::Decoder, map::Map};
use crate::{
    error::Error,
    machine::preflight::{paranoia_behind, shortest_period_ns},
};

/// Events are read within this many changes.
const REMEMBERED_CHANGES: usize = 16;
const TICKS_BETWEEN_DRAWS: u64 = 64;
/// A period is off the mean by up to this part of it.
const JITTER_PARTS: u64 = 4;
/// Each interrupts its CPU, and waits for that.
const MOST_DRAWS_AT_ONCE: usize = 16;
/// The programs are told that a clock began this part of a period earlier than it was seen to. They must not take a tick
/// that has just come for one that is about to.
const HEAD_START_PARTS: u64 = 32;

/// Closing them stops the ticks.
pub struct Clocks {
    /// By CPU.
    clocks: Vec<Option<Clock>>,
    /// Since when, and what it is.
    mean_period: (u64, u64),
    shortest_ns: u64,
    /// Where the programs find each clock's phase and period.
    map: Option<(Map, Decoder)>,
}

struct Clock {
    event: Event,
    periods: Periods,
}

/// Since when each was in force, the newest first.
struct Periods(VecDeque<(u64, u64)>);

impl Periods {
    fn weight_at(&self, time: u64) -> u64 {
        let index = self.0.iter().position(|&(since, _)| since <= time).unwrap_or(self.0.len() - 1);
        let (since, period_ns) = self.0[index];
        // A change starts the timer anew, so the next tick also stands for the part of a period that was broken off.
        match self.0.get(index + 1) {
            Some(&(_, earlier_ns)) if time - since < period_ns / 2 => earlier_ns,
            Some(&(earlier, earlier_ns)) if time - since < period_ns * 3 / 2 => {
                period_ns + (since - earlier) % earlier_ns
            }
            _ => period_ns,
        }
    }
}

impl Clocks {
    pub fn open(online: &[u32], period_ns: u64) -> Result<Clocks, Error> {
        let mut clocks =
            Clocks { clocks: Vec::new(), mean_period: (0, period_ns), shortest_ns: shortest_period_ns(), map: None };
        for &cpu in online {
            clocks.open_on(cpu).map_err(|error| match paranoia_behind(&error) {
                Some(level) => Error::ParanoidOfCapabilities(level),
                None => Error::kernel("open the CPU clocks")(error),
            })?;
        }
        Ok(clocks)
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.clocks.iter().flatten().map(|clock| &clock.event)
    }

    pub fn start(&mut self, map: Map, decoder: Decoder) -> Result<(), Error> {
        (self.mean_period.0, self.map) = (now(), Some((map, decoder)));
        (0..self.clocks.len()).try_for_each(|cpu| self.start_on(cpu)).map_err(Error::kernel("start the CPU clocks"))
    }

    /// Gives a CPU that has come online a running clock.
    pub fn renew(&mut self, cpu: u32, attach: impl FnOnce(&Event) -> io::Result<()>) -> io::Result<()> {
        attach(self.open_on(cpu)?)?;
        self.start_on(cpu as usize)
    }

    /// Since when, and what it is.
    pub fn mean_period(&self) -> (u64, u64) {
        self.mean_period
    }

    pub fn set_mean_period(&mut self, period_ns: u64) {
        self.mean_period = (now(), period_ns);
        (0..self.clocks.len()).for_each(|cpu| self.change(cpu));
    }

    /// Gives new periods to the clocks that have had theirs the longest.
    pub fn jitter(&mut self) {
        let due_if_before = now().saturating_sub(TICKS_BETWEEN_DRAWS * self.mean_period.1);
        let since = |(cpu, clock): (usize, &Option<Clock>)| Some((clock.as_ref()?.periods.0[0].0, cpu));
        let mut due =
            Vec::from_iter(self.clocks.iter().enumerate().filter_map(since).filter(|due| due.0 < due_if_before));
        due.sort_unstable();
        due.into_iter().take(MOST_DRAWS_AT_ONCE).for_each(|(_, cpu)| self.change(cpu));
    }

    pub fn weight_at(&self, cpu: u32, time: u64) -> u64 {
        let clock = self.clocks.get(cpu as usize).and_then(Option::as_ref);
        clock.map_or(self.mean_period.1, |clock| clock.periods.weight_at(time))
    }

    fn draw(&self) -> u64 {
        let mean_ns = self.mean_period.1;
        let jitter_ns = mean_ns / JITTER_PARTS;
        fastrand::u64((mean_ns - jitter_ns).max(self.shortest_ns.min(mean_ns))..=mean_ns + jitter_ns)
    }

    fn open_on(&mut self, cpu: u32) -> io::Result<&Event> {
        let period_ns = self.draw();
        let event = Event::open(Attr::clock(period_ns), Scope::Everyone, cpu)?;
        self.clocks.resize_with(self.clocks.len().max(cpu as usize + 1), || None);
        Ok(&self.clocks[cpu as usize].insert(Clock { event, periods: Periods([(0, period_ns)].into()) }).event)
    }

    fn start_on(&mut self, cpu: usize) -> io::Result<()> {
        let Some(clock) = &mut self.clocks[cpu] else { return Ok(()) };
        clock.event.enable()?;
        clock.periods.0[0].0 = now();
        self.publish(cpu);
        Ok(())
    }

    fn change(&mut self, cpu: usize) {
        let period_ns = self.draw();
        let Some(clock) = &mut self.clocks[cpu] else { return };
        // Only the clock of a CPU that has gone offline refuses.
        _ = clock.event.set_period(period_ns);
        clock.periods.0.truncate(REMEMBERED_CHANGES);
        clock.periods.0.push_front((now(), period_ns));
        self.publish(cpu);
    }

    fn publish(&self, cpu: usize) {
        let Some((clock, (map, decoder))) = self.clocks[cpu].as_ref().zip(self.map.as_ref()) else { return };
        let (since, period) = clock.periods.0[0];
        let since = decoder.kernel_time(since).saturating_sub(period / HEAD_START_PARTS);
        // An entry of an array is always there.
        _ = map.set(&(cpu as u32), &abi::Clock { since, period });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weights_add_up_to_the_time_across_changes_of_period() {
        let (mut periods, mut total, mut since) = (Periods([(0, 100)].into()), 0, 0);
        for step in 1..=1000 {
            let (period_ns, until) = (periods.0[0].1, since + 4000 + step * 37 % 800);
            let ticks = (since + period_ns..until).step_by(period_ns as usize);
            periods.0.truncate(REMEMBERED_CHANGES);
            periods.0.push_front((until, 100 << (step % 4)));
            total += ticks.map(|time| periods.weight_at(time)).sum::<u64>();
            since = until;
        }
        assert!(total.abs_diff(since) < since / 200, "{total} of {since}");
    }
}
