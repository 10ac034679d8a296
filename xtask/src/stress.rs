//! How a recording's cost grows with its job: each load at one size, and at ten times that.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use clap::ValueEnum;
use dawdle_profile::Profile;
use serde_json::Value;

use crate::{
    bench::usage,
    tools::{binary, chosen, find, is_root, output},
};

const COLUMNS: &str = "| load | kernel's CPU | recorder's CPU | recorder's peak memory | file | whole stacks | lost | report |\n\
                       |---|--:|--:|--:|--:|--:|--:|--:|";
const STACKS_HZ: u64 = 20_000;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Load {
    Threads,
    Processes,
    Switches,
    Stacks,
    Soak,
}

#[derive(clap::Args)]
pub struct Options {
    /// The dawdle to measure [default: a tuned build]
    #[arg(long, value_name = "PATH")]
    dawdle: Option<PathBuf>,
    #[arg(long, default_value = "bpf")]
    engine: String,
    /// What to run [default: everything]
    #[arg(value_name = "LOAD")]
    loads: Vec<Load>,
}

impl Load {
    /// Its name, size, seconds and frequency, at `times` the usual.
    fn job(self, times: u64) -> (&'static str, u64, f64, u64) {
        match self {
            Load::Threads => ("threads", 1000 * times, 10.0, 999),
            Load::Processes => ("processes", 100 * times, 10.0, 999),
            Load::Switches => ("switches", 50_000 * times, 10.0, 999),
            // A few paths come twice, and a few samples fall on the way down.
            Load::Stacks => ("stacks", 0, (110_000 * times) as f64 / STACKS_HZ as f64, STACKS_HZ),
            Load::Soak => ("soak", 20_000, 60.0 * times as f64, 999),
        }
    }
}

pub fn run(root: &Path, options: &Options) -> anyhow::Result<()> {
    ensure!(is_root(), "this needs root");
    let (dawdle, scratch) = (binary(root, options.dawdle.as_deref())?, tempfile::tempdir()?);
    let mut gcc = find("gcc", "gcc")?;
    gcc.args(["-O2", "-fno-optimize-sibling-calls", "-pthread", "-o", "crowd"]).current_dir(&scratch);
    output(gcc.arg(root.join("benches/overhead/crowd.c")))?;
    let command = |arguments: &str| {
        let mut command = Command::new(&dawdle);
        command.args(arguments.split(' ')).current_dir(&scratch);
        command
    };
    println!("{COLUMNS}");
    for (&load, times) in chosen(&options.loads).iter().flat_map(|load| [(load, 1), (load, 10)]) {
        let (name, size, seconds, frequency) = load.job(times);
        let record = format!("record -q --engine {} -F {frequency} -- ./crowd {name} {size} {seconds}", options.engine);
        let recorder = command(&record).stdout(Stdio::piped()).spawn()?;
        let mut megabytes = Vec::new();
        for _ in 0..if load == Load::Soak { 5 } else { 0 } {
            sleep(Duration::from_secs_f64(seconds * 0.198));
            megabytes.push(format!("{:.1}", usage::memory(recorder.id())?.bytes as f64 / 1e6));
        }
        let ended = recorder.wait_with_output()?;
        ensure!(ended.status.success(), "dawdle {record} failed");
        let reached = String::from_utf8(ended.stdout)?;
        let title = match load {
            Load::Threads => format!("{} threads", reached.trim()),
            Load::Processes | Load::Switches => format!("{} {name} a second", reached.trim()),
            Load::Stacks => format!("{} distinct stacks", distinct_stacks(&scratch.path().join("profile.dawdle"))?),
            Load::Soak => format!("{seconds} s of soak, at {} MB in all", megabytes.join(", ")),
        };
        let began = Instant::now();
        output(&mut command("report"))?;
        let report_seconds = began.elapsed().as_secs_f64();
        let stats = serde_json::from_str(&output(&mut command("stats --json"))?)?;
        println!("| {title} | {} | {report_seconds:.2} s |", cells(&stats).context("`dawdle stats` lacks a figure")?);
    }
    Ok(())
}

fn distinct_stacks(file: &Path) -> anyhow::Result<usize> {
    let profile = Profile::read(std::fs::File::open(file)?)?;
    Ok(profile.events.unordered().map(|event| event.stack.frames).collect::<HashSet<_>>().len())
}

fn cells(stats: &Value) -> Option<String> {
    let number = |at: &str| stats.pointer(at).and_then(Value::as_f64);
    let sum = |key: &str| Some(stats[key].as_object()?.values().filter_map(Value::as_f64).sum::<f64>());
    let kernel = number("/overhead/kernel_ns")? / 1e9;
    let recorder = (number("/overhead/recorder_ns")? - number("/overhead/setup_ns")?) / 1e9;
    let (memory, file) = (number("/overhead/recorder_peak_bytes")? / 1e6, number("/file_bytes")? / 1e6);
    let walked = sum("stacks")? - number("/stacks/not_sampled").unwrap_or(0.0);
    let whole = (number("/stacks/root")? / walked * 1e4).floor() / 100.0;
    Some(format!("{kernel:.2} s | {recorder:.2} s | {memory:.0} MB | {file:.1} MB | {whole}% | {}", sum("lost")?))
}
