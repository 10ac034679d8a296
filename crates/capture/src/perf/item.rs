//! A record, as the intake hands it on.

use dawdle_events::SideBand;
use dawdle_perf::SampledStacks;

pub struct Item {
    pub time: u64,
    pub cpu: u32,
    /// Who was running.
    pub pid: u32,
    pub tid: u32,
    pub event: u64,
    pub what: What,
}

pub enum What {
    Sample(Box<SampledStacks>),
    DeferredChain {
        cookie: Option<u64>,
        addresses: Vec<u64>,
    },
    /// After a blocked wait, the scheduler's totals may tell how much of it was spent runnable.
    SwitchedIn {
        queued_ns: Option<u64>,
    },
    /// `next` is known only to an event that watches the whole CPU.
    SwitchedOut {
        is_preempted: bool,
        next: Option<(u32, u32)>,
    },
    /// The new thread.
    Forked(u32),
    Exited,
    Named {
        tid: u32,
        name: Box<[u8]>,
        is_exec: bool,
    },
    SideBand(Box<(u32, SideBand)>),
    /// From this time until that, records of this CPU may have been lost.
    Gap {
        of_samples: bool,
        until: u64,
    },
}
