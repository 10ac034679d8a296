//! What the interrupt of a tick costs on this machine.

use dawdle_perf::{Attr, Event, Scope, now};

const CALIBRATION_PERIOD_NS: u64 = 200_000;
const CALIBRATION_TICKS: usize = 9;
/// A gap this long between two readings of the time was an interrupt.
const SHORTEST_INTERRUPT_NS: u64 = 500;
const TYPICAL_INTERRUPT_NS: u64 = 2000;
/// No machine's interrupt comes near this.
const SAFE_PERIOD_NS: u64 = 100_000;
/// To walk or copy a deep one.
const STACK_NS: u64 = 10_000;

/// Before any program runs: a microsecond on bare metal, and twenty in some virtual machines.
pub fn interrupt_ns() -> u64 {
    let attr = Attr::clock(CALIBRATION_PERIOD_NS).user_only(true);
    let clock = Event::open(attr, Scope::Thread(0), rustix::thread::sched_getcpu() as u32);
    let clock = clock.ok().filter(|clock| clock.enable().is_ok());
    let (mut gaps, mut last) = (Vec::with_capacity(CALIBRATION_TICKS), now());
    let deadline = last + 2 * CALIBRATION_TICKS as u64 * CALIBRATION_PERIOD_NS;
    while clock.is_some() && gaps.len() < CALIBRATION_TICKS && last < deadline {
        let gap = now() - last;
        gaps.extend((SHORTEST_INTERRUPT_NS..CALIBRATION_PERIOD_NS / 2).contains(&gap).then_some(gap));
        last += gap;
    }
    gaps.sort_unstable();
    gaps.get(gaps.len() / 2).copied().unwrap_or(TYPICAL_INTERRUPT_NS)
}

/// A clock that falls behind skips ticks, and counts them nowhere. One slow timing may be a busy moment.
pub fn outruns_ticks(period_ns: u64) -> bool {
    period_ns < SAFE_PERIOD_NS && (0..3).all(|_| period_ns < 2 * interrupt_ns() + STACK_NS)
}
