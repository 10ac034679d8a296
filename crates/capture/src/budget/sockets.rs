//! Keeping what sockets cost within a budget, by reading them for only a part of the time.

use dawdle_assemble::Assembler;
use dawdle_perf::now;
use dawdle_profile::{Counters, counter};

use super::duty_cycle::{DutyCycle, Order, Usage};
use crate::bpf::{map::Map, pacing::own_ns};

/// The recorder times one transfer in so many. It is odd, since reads and writes take turns.
const TIMED_ONE_IN: u64 = 13;
const NOTE: &str =
    "to stay within the budget, sockets were read for only a part of the time, so not all requests were seen";

pub(crate) struct SocketBudget {
    governor: DutyCycle,
    /// The flag that the hooks look at.
    pause: Map,
    paused_since: Option<u64>,
    skipped_ns: u64,
    transfers: u64,
    /// One read may hold hundreds of requests, so this can be many times the kernel's cost.
    parsing_ns: u64,
    /// The sampled time at the last step, and that step's time.
    last: (u64, u64),
    /// The targets' CPU time, or one CPU's wherever that was more.
    basis_ns: u64,
}

impl SocketBudget {
    pub fn new(budget: f64, pause: Map) -> SocketBudget {
        let (governor, last) = (DutyCycle::new(budget, now()), (0, now()));
        SocketBudget {
            governor,
            pause,
            paused_since: None,
            skipped_ns: 0,
            transfers: 0,
            parsing_ns: 0,
            last,
            basis_ns: 0,
        }
    }

    pub fn time_transfer(&mut self, parse: impl FnOnce()) {
        self.transfers += 1;
        let before = self.transfers.is_multiple_of(TIMED_ONE_IN).then(own_ns);
        parse();
        self.parsing_ns += before.map_or(0, |before| (own_ns() - before) * TIMED_ONE_IN);
    }

    /// `kernel_ns` is what the hooks have taken so far. Gives the time to the next step, if that matters.
    pub fn step(&mut self, kernel_ns: u64, assembler: &mut Assembler) -> u64 {
        let (sampled_ns, time) = (assembler.progress().events.sampled_ns, now());
        let (sampled_before, since) = std::mem::replace(&mut self.last, (sampled_ns, time));
        self.basis_ns += sampled_ns.saturating_sub(sampled_before).max(time - since);
        let usage = Usage { time, cost_ns: kernel_ns + self.parsing_ns, target_ns: self.basis_ns, open: 0 };
        while let Some(order) = self.governor.step(usage) {
            match order {
                Order::Remove if self.skipped_ns == 0 => assembler.writer().note(NOTE, false),
                Order::Remove => {}
                Order::Place => self.governor.placed(),
                Order::Weigh(_) => continue,
            }
            let is_paused = order == Order::Remove;
            self.skipped_ns +=
                std::mem::replace(&mut self.paused_since, is_paused.then_some(time)).map_or(0, |since| time - since);
            _ = self.pause.set(&0u32, &u32::from(is_paused));
            assembler.set_reading_sockets(!is_paused);
        }
        if self.skipped_ns == 0 && self.paused_since.is_none() {
            u64::MAX
        } else {
            self.governor.due().saturating_sub(time)
        }
    }

    pub fn count(&self, counters: &mut Counters) {
        let skipped_ns = self.skipped_ns + self.paused_since.map_or(0, |since| now() - since);
        counters.set(counter::SOCKETS_SKIPPED_NS, skipped_ns);
    }
}
