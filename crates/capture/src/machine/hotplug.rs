//! Noticing CPUs that come online. The kernel ends a CPU's events when it goes offline, and does not bring them back.

use std::{fs, os::unix::fs::MetadataExt};

use dawdle_assemble::Assembler;
use dawdle_events::Input;
use dawdle_perf::{now, online_cpus};
use dawdle_profile::{Counters, counter};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::engine::Engine;

const SHORTEST_INTERVAL_NS: u64 = 100_000_000;
/// A look costs a few microseconds for each CPU.
const INTERVAL_FOR_A_CPU_NS: u64 = 5_000_000;
/// A continuous recording waits so many times as long.
const CONTINUOUS_FACTOR: u64 = 20;

pub struct Hotplug {
    /// The CPUs that are being recorded, each with its [`spell`].
    watched: FxHashMap<u32, u64>,
    /// Those that could not be, and are tried again.
    refused: FxHashSet<u32>,
    /// The profile tells of each CPU's first gap.
    told: FxHashSet<u32>,
    last_look: u64,
    is_continuous: bool,
    gaps: u64,
}

/// Tells one time online from the next, however brief the break: the kernel makes this folder anew for each.
fn spell(cpu: u32) -> u64 {
    fs::metadata(format!("/sys/devices/system/cpu/cpu{cpu}/topology")).map_or(0, |folder| folder.ino())
}

fn online() -> impl Iterator<Item = (u32, u64)> {
    online_cpus().into_iter().flatten().map(|cpu| (cpu, spell(cpu)))
}

impl Hotplug {
    /// Call it before the engine starts.
    pub fn new(is_continuous: bool) -> Hotplug {
        let (refused, told) = Default::default();
        Hotplug { watched: online().collect(), refused, told, last_look: now(), is_continuous, gaps: 0 }
    }

    pub fn is_due(&self, time: u64) -> bool {
        let interval_ns = SHORTEST_INTERVAL_NS.max(INTERVAL_FOR_A_CPU_NS * self.watched.len() as u64);
        time.saturating_sub(self.last_look) >= interval_ns * if self.is_continuous { CONTINUOUS_FACTOR } else { 1 }
    }

    pub fn look(&mut self, engine: &mut dyn Engine, assembler: &mut Assembler) {
        let since = std::mem::replace(&mut self.last_look, now());
        for (cpu, spell) in online() {
            if self.watched.get(&cpu) == Some(&spell) {
                continue;
            }
            let note = match engine.watch_cpu(cpu) {
                Ok(had_gap) => {
                    self.watched.insert(cpu, spell);
                    if !had_gap {
                        continue;
                    }
                    if self.refused.remove(&cpu) {
                        Some(format!("CPU {cpu} could be recorded later on"))
                    } else {
                        let ms = (now() - since).div_ceil(1_000_000);
                        let note = format!("CPU {cpu} came online, and at most its first {ms} ms were not recorded");
                        self.told.insert(cpu).then_some(note)
                    }
                }
                Err(_) if !self.refused.insert(cpu) => continue,
                Err(reason) => Some(format!("CPU {cpu} came online, and what ran there is missing: {reason}")),
            };
            self.gaps += 1;
            assembler.input(Input::SideBandLost { time: now() });
            note.inspect(|note| assembler.writer().note(note, false));
        }
    }

    pub fn count(&self, counters: &mut Counters) {
        counters.set(format!("{}cpu_online", counter::LOST), self.gaps);
    }
}
