//! The flags of `dawdle record`.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::{ArgGroup, Args};
use dawdle_capture::{Defer, EngineKind};
use dawdle_unwind::Method;

use super::{
    common::{DEFAULT_FILE, DEFAULT_FREQUENCY, DebugDirs, Pids, one_of, parse_pids},
    quantities::{parse_duration, parse_percent},
};

#[derive(Clone, Copy)]
pub struct Engine(pub Option<EngineKind>);

#[derive(Args)]
#[command(group = ArgGroup::new("target").required(true).args(["command", "pids", "cgroup", "all"]))]
pub struct Record {
    /// The command to run and record, with all its descendants
    #[arg(trailing_var_arg = true, help_heading = "Target")]
    pub command: Vec<OsString>,
    /// Running processes, with their descendants present and future
    #[arg(short, long = "pid", value_name = "PID[,PID...]", num_args = 1.., value_parser = parse_pids, help_heading = "Target")]
    pub pids: Vec<Pids>,
    /// Whatever is in this cgroup v2 folder, or below it
    #[arg(long, value_name = "DIR", help_heading = "Target")]
    pub cgroup: Option<PathBuf>,
    /// Every process in dawdle's PID namespace
    #[arg(short, long, help_heading = "Target")]
    pub all: bool,

    /// Where to write the profile
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_FILE)]
    pub output: PathBuf,
    /// Stop after this many seconds, or a time such as 500ms or 2m
    #[arg(short, long, value_name = "SECONDS", value_parser = parse_duration, allow_negative_numbers = true)]
    pub duration: Option<Duration>,
    /// Samples a second on each CPU. Waits longer than one period are all kept
    #[arg(short = 'F', long, value_name = "HZ", default_value_t = DEFAULT_FREQUENCY, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub frequency: u32,
    /// Keep the cost under this share of the target's CPU time, or of one CPU if it uses less
    ///
    /// Fewer waits and samples are then kept, and each weighs more, so that totals stay right. It takes the bpf engine.
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent, allow_negative_numbers = true)]
    pub max_overhead: Option<f64>,
    /// Take CPU samples only, and no waits
    #[arg(long)]
    pub cpu_only: bool,
    /// Begin a request at its begin, and not when its bytes arrived in a socket
    #[arg(long, help_heading = "Requests")]
    pub no_socket_time: bool,
    /// Read no bytes from sockets, and so find no requests or calls there
    #[arg(long, help_heading = "Requests")]
    pub no_payloads: bool,
    /// How to capture: bpf sees the most and needs root, perf needs no privileges
    #[arg(long, default_value = "auto", ignore_case = true, value_parser = one_of(&[
        ("auto", Engine(None)), ("bpf", Engine(Some(EngineKind::Bpf))), ("perf", Engine(Some(EngineKind::Perf))),
    ]))]
    pub engine: Engine,
    /// Find callers from one source only
    #[arg(long, default_value = "auto", ignore_case = true, value_parser = one_of(&[
        ("auto", Method::Auto), ("sframe", Method::Sframe), ("eh-frame", Method::EhFrame), ("fp", Method::FramePointer),
    ]))]
    pub unwind: Method,
    /// Walk the user stack once for each system call, as it returns
    ///
    /// On the bpf engine, `always` lets a walk wait for pages that are swapped out, and slows every system call on the
    /// machine a little. On the perf engine it goes with --unwind fp, where `auto` defers too.
    #[arg(long, default_value = "auto", ignore_case = true, value_parser = one_of(&[
        ("auto", Defer::Auto), ("always", Defer::Always), ("never", Defer::Never),
    ]))]
    pub defer: Defer,
    #[command(flatten)]
    pub debug: DebugDirs,
    /// Read each event's activity from this thread-local integer of the target's (4 or 8 bytes)
    #[arg(long, value_name = "NAME")]
    pub activity_variable: Option<String>,
    /// Under sudo: run the command as root, and leave the file to root
    #[arg(long)]
    pub keep_root: bool,
    /// Print nothing but warnings and errors
    #[arg(short, long)]
    pub quiet: bool,
    /// For debugging: print each record to this file as it comes, with deferred stacks apart from their samples
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub dump_raw: Option<PathBuf>,
    /// Repeat every kernel walk in the recorder; `stats --json` then counts those that differ
    #[arg(long, hide = true)]
    pub check_walker: bool,
    #[command(flatten)]
    pub probes: super::probes::ProbeFlags,
}
