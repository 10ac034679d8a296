//! The agent's cost over a long time on a busy cgroup, and whether it catches one stall in that time.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};

use crate::tools::{Started, is_root, output};

/// The first is a service that links the library, and stalls on SIGUSR1. The last runs ever new copies of a program.
const LOADS: [&str; 5] = [
    "exec ./stalling",
    "exec redis-server --port 0 --unixsocket socket --save '' --logfile redis.log",
    "while sleep 0.5; do redis-benchmark -q -s socket -t get,set,lpush,lpop -n 60000 -c 8 -P 16; done",
    "while sleep 0.2; do ls -lR /usr/include/linux | sort | gzip | cksum; done",
    "n=0; while sleep 5; do n=$((n + 1)); cp /bin/gzip copy$n; ./copy$n < stalling; rm copy$n; done",
];
const COLUMNS: &str = "| until | load | agent's CPU | kernel's | together | resident | maps and rings | together | open files | \
                       events a second | lost |\n|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|";

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 900)]
    seconds: u32,
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u32).range(1..))]
    rows: u32,
    /// The dawdle to measure, with libdawdle.a beside it [default: a tuned build]
    #[arg(long, value_name = "PATH")]
    dawdle: Option<PathBuf>,
    /// More flags for the agent
    #[arg(last = true)]
    flags: Vec<String>,
}

/// It is emptied and removed when this is dropped.
struct Cgroup(PathBuf);

impl Drop for Cgroup {
    fn drop(&mut self) {
        _ = fs::write(self.0.join("cgroup.kill"), "1");
        _ = (0..100).any(|_| fs::remove_dir(&self.0).inspect_err(|_| sleep(Duration::from_millis(50))).is_ok());
    }
}

/// Totals at a moment. CPU times are in seconds.
struct Reading {
    time: Instant,
    load: f64,
    page: String,
}

impl Reading {
    fn take(address: &str, cgroup: &Path) -> anyhow::Result<Reading> {
        let (mut stream, mut page) = (TcpStream::connect(address)?, String::new());
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
        stream.read_to_string(&mut page)?;
        let load = sum(&fs::read_to_string(cgroup.join("cpu.stat"))?, "usage_usec") / 1e6;
        Ok(Reading { time: Instant::now(), load, page })
    }

    /// Of the series that begin so.
    fn get(&self, series: &str) -> f64 {
        sum(&self.page, &format!("dawdle_agent_{series}"))
    }

    fn print_row(&self, before: &Reading, title: &str, open_files: usize) {
        let seconds = (self.time - before.time).as_secs_f64();
        let rate = |series: &str| (self.get(series) - before.get(series)) / seconds;
        let parts = |name| ["process", "kernel"].map(|part| format!("{name}{{part=\"{part}\"}}"));
        let [own, kernel] = parts("cpu_seconds_total").map(|series| 100.0 * rate(&series));
        let [resident, maps] = parts("memory_bytes").map(|series| self.get(&series) / 1e6);
        let (load, cpu, memory) = (100.0 * (self.load - before.load) / seconds, own + kernel, resident + maps);
        let (events, lost) = (rate("events_total"), rate("lost_total") * seconds);
        println!(
            "| {title} | {load:.0}% | {own:.2}% | {kernel:.2}% | {cpu:.2}% | {resident:.1} MB | {maps:.1} MB | {memory:.1} MB | \
             {open_files} | {events:.0} | {lost:.0} |"
        );
    }
}

/// Of the first number on each line that begins with `start`.
fn sum(text: &str, start: &str) -> f64 {
    let lines = text.lines().filter(|line| line.starts_with(start));
    lines.filter_map(|line| line.split_whitespace().nth(1)?.parse::<f64>().ok()).sum()
}

pub fn run(root: &Path, options: &Options) -> anyhow::Result<()> {
    ensure!(is_root(), "this needs root");
    let (build, scratch) =
        (crate::tools::binary(root, options.dawdle.as_deref())?.with_file_name(""), tempfile::tempdir()?);
    let mounts = fs::read_to_string("/proc/mounts")?;
    let top = mounts.lines().find(|line| line.contains(" cgroup2 rw")).and_then(|line| line.split(' ').nth(1));
    let cgroup = Cgroup(format!("{}/dawdle-soak-{}", top.context("this needs cgroup v2")?, std::process::id()).into());
    fs::create_dir(&cgroup.0)?;
    let shell = |line: &str| {
        let mut command = Command::new("sh");
        command.args(["-c", line, "sh"]).current_dir(&scratch).stdin(Stdio::null());
        command.env("ROOT", root).env("BUILD", &build).env("CGROUP", &cgroup.0);
        command
    };
    output(&mut shell(
        r#"redis-server -v && cc -O2 -fno-optimize-sibling-calls -I"$ROOT/include" "$ROOT/tests/programs/stalling.c" \
           "$BUILD/libdawdle.a" -lpthread -ldl -lm -o stalling"#,
    ))?;
    let in_cgroup = |load| shell(&format!("echo $$ > \"$CGROUP/cgroup.procs\"; {load}")).stdout(Stdio::null()).spawn();
    let loads = LOADS.into_iter().map(in_cgroup).collect::<Result<Vec<_>, _>>()?;
    let line = r#"exec "$BUILD/dawdle" agent --cgroup "$CGROUP" -o out --metrics 0 --slower-than 250ms "$@" 2> log"#;
    let agent = Started(shell(line).args(&options.flags).spawn()?);
    let log = || fs::read_to_string(scratch.path().join("log")).unwrap_or_default();
    let mut tries = (0..300).inspect(|_| sleep(Duration::from_millis(100)));
    ensure!(tries.any(|_| log().contains("recording")), "the agent did not start: {}", log());
    let address =
        log().split("http://").nth(1).and_then(|rest| rest.split('/').next()).context("no metrics")?.to_owned();
    let process = PathBuf::from(format!("/proc/{}", agent.0.id()));
    let open_files = || fs::read_dir(process.join("fd")).map_or(0, Iterator::count);

    println!("{COLUMNS}");
    let (first, mut last) = (Reading::take(&address, &cgroup.0)?, Reading::take(&address, &cgroup.0)?);
    for row in 1..=options.rows {
        let until = Duration::from_secs(options.seconds.into()) * row / options.rows;
        sleep(until.saturating_sub(first.time.elapsed()));
        let reading = Reading::take(&address, &cgroup.0)?;
        reading.print_row(&last, &format!("{} s", until.as_secs()), open_files());
        last = reading;
        if row == options.rows / 2 {
            output(&mut shell(&format!("kill -USR1 {}", loads[0].id())))?;
        }
    }
    last.print_row(&first, "all", open_files());
    let peak = sum(&fs::read_to_string(process.join("status"))?, "VmHWM:") * 1024.0 / 1e6;
    let (requests, folder) = (last.get("requests_total"), last.get("folder_bytes") / 1e6);
    println!("\nResident at the peak: {peak:.1} MB. {requests} requests; {folder:.1} MB of files.\n");
    drop(agent);
    let reading = r#"for file in out/flight/*; do "$BUILD/dawdle" explain "$file" --request cart --slowest 1; done
                     "$BUILD/dawdle" stats out"#;
    println!("{}\n{}", log(), output(&mut shell(reading))?);
    Ok(())
}
