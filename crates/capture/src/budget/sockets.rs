//! Keeping what sockets cost within a budget, by reading them for only a part of the time.

use dawdle_assemble::Assembler;
use dawdle_perf::now;
use dawdle_profile::{Counters, counter};

use super::duty_cycle::{DutyCycle, Order, Usage};
use crate::bpf::map::Map;

/// The recorder takes about this long over what took the kernel a nanosecond.
const RECORDER_FOR_KERNEL: u64 = 1;
const NOTE: &str =
    "to stay within the budget, sockets were read for only a part of the time, so not all requests were seen";

pub(crate) struct SocketBudget {
    governor: DutyCycle,
    /// The flag that the hooks look at.
    pause: Map,
    paused_since: Option<u64>,
    skipped_ns: u64,
}

impl SocketBudget {
    pub fn new(budget: f64, pause: Map) -> SocketBudget {
        SocketBudget { governor: DutyCycle::new(budget, now()), pause, paused_since: None, skipped_ns: 0 }
    }

    /// `kernel_ns` is what the hooks have taken so far. Gives the time to the next step, if that matters.
    pub fn step(&mut self, kernel_ns: u64, assembler: &mut Assembler) -> u64 {
        let (time, cost_ns) = (now(), kernel_ns * (1 + RECORDER_FOR_KERNEL));
        let usage = Usage { time, cost_ns, target_ns: assembler.progress().events.sampled_ns, open: 0 };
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
