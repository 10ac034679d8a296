//! What profilers cost their targets, side by side: the tables in `docs/reference/benchmarks.md`.

mod profiler;
pub mod usage;
mod workload;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::ensure;
use profiler::Profiler;
use workload::{Target, Workload};

use crate::{
    compare::paranoid,
    tools::{Missing, binary, chosen, is_root, median},
};

const COLUMNS: &str = "| workload | profiler | slowdown | its range | recorder's CPU | memory | file | whole stacks |\n\
                       |---|---|--:|--:|--:|--:|--:|--:|";

#[derive(clap::Args)]
pub struct Options {
    /// The dawdle to measure [default: a tuned build]
    #[arg(long, value_name = "PATH")]
    dawdle: Option<PathBuf>,
    /// How many times each profiler takes its turn
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Only these profilers [default: all]
    #[arg(long, value_delimiter = ',')]
    profilers: Vec<Profiler>,
    /// What to run [default: everything]
    #[arg(value_name = "WORKLOAD")]
    workloads: Vec<Workload>,
}

/// One profiler's figures on one workload, an entry for each round.
#[derive(Default)]
struct Row {
    slowdown: Vec<f64>,
    cpu_share: Vec<f64>,
    memory_bytes: Vec<f64>,
    file_bytes: Vec<f64>,
    /// From the first round.
    whole: String,
    failure: Option<anyhow::Error>,
}

pub fn run(root: &Path, options: &Options) -> anyhow::Result<()> {
    ensure!(is_root(), "this needs root");
    let dawdle = binary(root, options.dawdle.as_deref())?;
    println!("{COLUMNS}");
    let mut failures = 0;
    paranoid::while_lowered(|| {
        for &workload in chosen(&options.workloads) {
            for (profiler, row) in measure(root, &dawdle, workload, options)? {
                failures += usize::from(row.failure.as_ref().is_some_and(|error| !error.is::<Missing>()));
                println!("| {} | {} | {} |", workload.title(), profiler.title(), row.cells());
            }
        }
        Ok(())
    })?;
    ensure!(failures == 0, "{failures} of the measurements failed");
    Ok(())
}

/// The machine's speed drifts, so each profiled run is set against the bare runs just before and after it.
fn measure(root: &Path, dawdle: &Path, workload: Workload, options: &Options) -> anyhow::Result<Vec<(Profiler, Row)>> {
    let folder = tempfile::Builder::new().prefix("dawdle-bench-").tempdir()?;
    let mut target = workload.start(root, folder.path())?;
    let profilers = chosen(&options.profilers).iter().filter(|profiler| profiler.is_run_on(workload));
    let mut rows: Vec<_> = profilers.map(|&profiler| (profiler, Row::default())).collect();
    target.time()?;
    let mut before = target.time()?;
    for _ in 0..options.rounds {
        for (profiler, row) in rows.iter_mut().filter(|(_, row)| row.failure.is_none()) {
            let output = folder.path().join("output");
            fs::create_dir(&output)?;
            let profiled = row.add(*profiler, dawdle, &mut target, workload, &output);
            fs::remove_dir_all(&output)?;
            let after = target.time()?;
            match profiled {
                Ok(seconds) => row.slowdown.push(2.0 * seconds / (before + after)),
                Err(error) => row.failure = Some(error),
            }
            before = after;
        }
    }
    Ok(rows)
}

impl Row {
    /// Returns how long the work took, in seconds.
    fn add(
        &mut self,
        profiler: Profiler,
        dawdle: &Path,
        target: &mut Target,
        workload: Workload,
        output: &Path,
    ) -> anyhow::Result<f64> {
        let mut attached = profiler.attach(dawdle, target, workload.frequency(), output)?;
        let (pid, amount) = (attached.pid(), target.amount);
        let mut work = |amount| {
            if attached.has_launched { workload::ask(&mut attached.process.0, amount) } else { target.work(amount) }
        };
        // What a profiler does once, on first meeting the code, is not part of the slowdown. The governor also allows a
        // burst, and then works in cycles of about a second.
        let (warm_up, repeats) = if profiler == Profiler::DawdleGoverned { (3 * amount, 5) } else { (amount / 4, 1) };
        work(warm_up)?;
        usage::await_calm(pid)?;
        let cpu_before = usage::cpu_seconds(pid)?;
        let seconds = work(repeats * amount)?;
        usage::await_calm(pid)?;
        self.cpu_share.push((usage::cpu_seconds(pid)? - cpu_before) / seconds);
        self.memory_bytes.push(usage::memory(pid)?.peak_bytes as f64);
        self.file_bytes.push(attached.stop()? as f64);
        if self.whole.is_empty() {
            let tally = if workload.is_bystander() { None } else { profiler.tally(dawdle, output)? };
            self.whole = tally.map_or("–".into(), |tally| tally.share());
        }
        Ok(seconds / repeats as f64)
    }

    fn cells(mut self) -> String {
        if let Some(error) = self.failure {
            eprintln!("{error:#}");
            return format!(
                "{} | | | | |",
                error.downcast_ref::<Missing>().map_or("failed".into(), Missing::to_string)
            );
        }
        let [slowdown, cpu, memory, file] =
            [&mut self.slowdown, &mut self.cpu_share, &mut self.memory_bytes, &mut self.file_bytes]
                .map(|all| median(all));
        let quarter = self.slowdown.len() / 4;
        let (low, high) = (self.slowdown[quarter], self.slowdown[self.slowdown.len() - 1 - quarter]);
        let file = if file < 1e6 { format!("{:.0} kB", file / 1e3) } else { format!("{:.0} MB", file / 1e6) };
        let (cpu, memory) = (cpu * 100.0, memory / 1e6);
        format!("{slowdown:.3} | {low:.2}–{high:.2} | {cpu:.1}% | {memory:.0} MB | {file} | {}", self.whole)
    }
}
