//! Making room in the kernel as the targets get more threads and processes.

use std::fs;

use dawdle_assemble::Assembler;

use super::{loaded::Loaded, tables::KernelTables};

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

#[derive(Default)]
pub struct Growth {
    next_look: u64,
}

impl Growth {
    /// If the kernel refuses the memory, what does not fit is counted as lost.
    pub fn look(&mut self, loaded: &mut Loaded, tables: &mut KernelTables, assembler: &mut Assembler) {
        let time = dawdle_perf::now();
        if time < self.next_look {
            return;
        }
        self.next_look = time + LOOK_INTERVAL_NS;
        let adopted = loaded.totals()(|cpu| cpu.adopted) as usize;
        let threads = if adopted > FEW_THREADS { live_threads().map_or(adopted, |live| live.min(adopted)) } else { 0 };
        if threads > FEW_THREADS {
            _ = loaded.rings.widen((threads * OVERFLOW_BYTES_PER_THREAD).next_power_of_two().min(MOST_OVERFLOW_BYTES));
            _ = tables.make_room_for(assembler.processes().live_targets());
        }
    }
}
