//! Whether the recorder keeps up with large machines: `cargo bench -p dawdle-capture --features replay --profile tuned`.

use dawdle_capture::{Replayed, replay};

const SECONDS: u64 = 10;

fn main() -> std::io::Result<()> {
    println!("| CPUs | events a second | lost | for each event | recorder's CPU | most held | longest periods |");
    println!("|--:|--:|--:|--:|--:|--:|---|");
    for cpus in [16, 64, 256] {
        let Replayed { events, lost, reading_ns, most_held, tick_periods, wait_periods } = replay(cpus, SECONDS)?;
        println!(
            "| {cpus} | {} | {lost} | {:.1} µs | {}% | {most_held} | {tick_periods} ms for ticks, {wait_periods} ms for waits |",
            events / SECONDS,
            reading_ns as f64 / events as f64 / 1000.0,
            reading_ns / SECONDS / 10_000_000,
        );
    }
    Ok(())
}
