//! Making room in the kernel as the targets get more threads and processes.

use std::fs;

use dawdle_assemble::Assembler;

use super::BpfEngine;
use crate::spool::Spool;

const LOOK_INTERVAL_NS: u64 = 25_000_000;
/// The rings of the CPUs have room for so many threads to wake at once.
const FEW_THREADS: usize = 500;
/// For a wait, its waker and an exit, with room for the next round while the recorder waits for a CPU.
const OVERFLOW_BYTES_PER_THREAD: usize = 3 << 10;
const MOST_OVERFLOW_BYTES: usize = 256 << 20;

/// Those of the whole machine.
fn live_threads() -> Option<usize> {
    fs::read_to_string("/proc/loadavg").ok()?.split([' ', '/']).nth(4)?.parse().ok()
}

impl BpfEngine {
    /// If the kernel refuses the memory, what does not fit is counted as lost.
    pub(super) fn grow(&mut self, time: u64, assembler: &Assembler<Spool>) {
        if time < self.next_growth {
            return;
        }
        self.next_growth = time + LOOK_INTERVAL_NS;
        let adopted = self.totals()(|cpu| cpu.adopted) as usize;
        let threads = if adopted > FEW_THREADS { live_threads().map_or(adopted, |live| live.min(adopted)) } else { 0 };
        if threads > FEW_THREADS {
            _ = self.rings.widen((threads * OVERFLOW_BYTES_PER_THREAD).next_power_of_two().min(MOST_OVERFLOW_BYTES));
            _ = self.tables.make_room_for(assembler.live_targets());
        }
    }
}
