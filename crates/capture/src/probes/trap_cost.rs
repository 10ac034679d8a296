//! What a probe's traps cost on this machine, measured on functions of the recorder's own.

use std::hint::black_box;

use dawdle_assemble::mapped_files;
use dawdle_perf::{Probed, Uprobes, now};

use super::{
    arch::{emulated, stepped},
    tracefs::{Definition, Tracefs},
};

const CALLS: u64 = 10;
const ROUNDS: usize = 15;

#[derive(Clone, Copy, Debug)]
pub struct TrapCost {
    /// On an instruction that the kernel emulates, and on one that it steps.
    pub emulated_ns: u64,
    pub stepped_ns: u64,
}

/// Closing it takes a while.
pub type Fixture = (Uprobes, Definition);

fn median_ns(function: extern "C" fn()) -> u64 {
    let mut rounds = [0; ROUNDS].map(|_| {
        let began = now();
        (0..CALLS).for_each(|_| black_box(function)());
        (now() - began) / CALLS
    });
    *rounds.select_nth_unstable(ROUNDS / 2).1
}

impl TrapCost {
    /// Until it has been measured, or if it cannot be.
    pub const TYPICAL: TrapCost = TrapCost { emulated_ns: 500, stepped_ns: 1500 };

    pub fn measure(tracefs: &mut Tracefs) -> Option<(TrapCost, Fixture)> {
        let addresses = [emulated as extern "C" fn(), stepped].map(|function| function as usize as u64);
        let own =
            mapped_files(std::process::id()).into_iter().find(|mapped| mapped.addresses.contains(&addresses[0]))?;
        let [first, second] = addresses.map(|address| own.file.offset_of(address.wrapping_add(own.bias)));
        let definition = tracefs.define(own.file.on_disk()?, &[(first?, None), (second?, None)]).ok()?;
        let event = Uprobes::open(definition.id, Probed::Caller).ok()?;
        Some((TrapCost { emulated_ns: median_ns(emulated), stepped_ns: median_ns(stepped) }, (event, definition)))
    }
}
