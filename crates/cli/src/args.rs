//! Every command and flag.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::{
    ArgGroup, Args, Parser, Subcommand, ValueEnum,
    builder::{PossibleValuesParser, TypedValueParser},
};
use dawdle_analysis::{By, EventKind, Filter, IdleWaits};
use dawdle_elf::{DebugSearch, debuginfod};
use dawdle_profile::State;
use dawdle_unwind::Method;

use crate::units::parse_time;

pub const DEFAULT_FILE: &str = "profile.dawdle";

/// Accounts for all of a thread's time (running, waiting for a CPU, blocked), each moment with a whole stack.
#[derive(Parser)]
#[command(name = "dawdle", version, after_help = "Start with:\n  sudo dawdle record -- COMMAND\n  dawdle report")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Record a command, running processes, a cgroup or everything
    #[command(after_long_help = "Examples:\n  sudo dawdle record -- make -j8\n  \
                                 sudo dawdle record -p $(pidof redis-server) -d 10\n  sudo dawdle record -a -d 5")]
    Record(Record),
    /// Show where the time went
    #[command(after_long_help = "Examples:\n  dawdle report\n  dawdle report --by function --kind cpu\n  \
                                 dawdle report --thread worker --from 2s --to 2.5s")]
    Report(Report),
    /// List requests by name, with their latencies, and the slowest
    Requests(Requests),
    /// Say why a request was slow
    #[command(after_long_help = "Examples:\n  dawdle explain --slowest 3\n  dawdle explain --activity 8812\n  \
                                 dawdle explain --tail 99.9 --request /cart")]
    Explain(Explain),
    /// Write a profile in another format
    Export(Export),
    /// Show how far a profile can be trusted, and what it cost
    Stats(Stats),
    /// Name a profile's frames again, from debug files that were missing when it was recorded
    Name(Name),
    /// Print an SFrame section
    Sframe(Sframe),
}

/// Takes any of the words, in any letter case, for its value.
fn one_of<T: Copy + Send + Sync + 'static>(words: &[(&'static str, T)]) -> impl TypedValueParser<Value = T> + use<T> {
    let words = words.to_vec();
    PossibleValuesParser::new(words.iter().map(|(word, _)| *word).collect::<Vec<_>>())
        .map(move |given| words.iter().find(|(word, _)| word.eq_ignore_ascii_case(&given)).unwrap_or(&words[0]).1)
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Engine {
    Auto,
    Bpf,
}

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
    #[arg(short = 'F', long, value_name = "HZ", default_value_t = 999, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub frequency: u32,
    /// Take CPU samples only, and no waits
    #[arg(long)]
    pub cpu_only: bool,
    /// How to capture
    #[arg(long, default_value = "auto", ignore_case = true)]
    pub engine: Engine,
    /// Find callers from one source only
    #[arg(long, default_value = "auto", ignore_case = true, value_parser = one_of(&[
        ("auto", Method::Auto), ("sframe", Method::Sframe), ("eh-frame", Method::EhFrame), ("fp", Method::FramePointer),
    ]))]
    pub unwind: Method,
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
    /// Repeat every kernel walk in the recorder; `stats --json` then counts those that differ
    #[arg(long, hide = true)]
    pub check_walker: bool,
}

#[derive(Clone)]
pub struct Pids(pub Vec<u32>);

/// `pidof` separates them by spaces, `pgrep` by lines and people by commas.
fn parse_pids(text: &str) -> Result<Pids, String> {
    let words = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
    let pid = |word: &str| {
        word.parse()
            .ok()
            .filter(|&pid| pid > 0)
            .ok_or(format!("`{word}` is not a process id; for a name, use -p $(pidof {word})"))
    };
    let pids = words.map(pid).collect::<Result<Vec<u32>, String>>()?;
    if pids.is_empty() { Err("there is no process id in it; is the process running?".into()) } else { Ok(Pids(pids)) }
}

fn parse_duration(text: &str) -> Result<Duration, String> {
    parse_time(text).and_then(|time| if time.is_zero() { Err("it must be more than 0".into()) } else { Ok(time) })
}

#[derive(Args)]
pub struct DebugDirs {
    /// Look for debug files here too: laid out like /usr/lib/debug, or by name. May be repeated
    #[arg(long = "debug-dir", value_name = "DIR", value_parser = parse_folder)]
    folders: Vec<PathBuf>,
}

fn parse_folder(text: &str) -> Result<PathBuf, String> {
    std::fs::read_dir(text)
        .map(|_| text.into())
        .map_err(|error| format!("it is not a folder that can be read: {error}"))
}

impl DebugDirs {
    pub fn search(&self) -> DebugSearch {
        DebugSearch { folders: self.folders.clone(), cache: debuginfod::cache_folder() }
    }
}

#[derive(Args)]
pub struct Input {
    /// The profile
    #[arg(default_value = DEFAULT_FILE)]
    pub file: PathBuf,
}

#[derive(Args)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    /// Only samples, or only waits
    #[arg(long, ignore_case = true, value_parser = one_of(&[("cpu", EventKind::Cpu), ("wait", EventKind::Wait)]))]
    kind: Option<EventKind>,
    /// Only waits in these states
    #[arg(long, ignore_case = true, value_delimiter = ',', value_parser = one_of(&Vec::from_iter(State::ALL.iter().map(|&s| (s.word(), s)))))]
    state: Vec<State>,
    /// Only these processes
    #[arg(long, value_parser = parse_pids)]
    pid: Vec<Pids>,
    /// Only the thread with this id, or those with this in their name. May be repeated
    #[arg(long, value_name = "TID|NAME")]
    thread: Vec<String>,
    /// Only events with this in the name of a function on their stack. May be repeated
    #[arg(long, value_name = "NAME")]
    function: Vec<String>,
    /// Only events with these activities: ids, or trace ids in hex
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    activity: Vec<String>,
    #[command(flatten)]
    names: RequestNames,
    /// Only events with this label. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,
    /// Only from this long after the start, such as 1.5s or 250ms
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    from: Option<Duration>,
    /// Only until this long after the start
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    to: Option<Duration>,
    /// What to do with waits for work to arrive
    #[arg(long, default_value = "include", ignore_case = true, value_parser = one_of(&[
        ("include", IdleWaits::Include), ("exclude", IdleWaits::Exclude), ("only", IdleWaits::Only),
    ]))]
    idle: IdleWaits,
}

impl Filters {
    pub fn filter(&self) -> anyhow::Result<Filter> {
        anyhow::ensure!(self.from.zip(self.to).is_none_or(|(from, to)| from < to), "--from must be earlier than --to");
        let ns = |time: Duration| time.as_nanos() as u64;
        Ok(Filter {
            kind: self.kind,
            states: self.state.clone(),
            pids: self.pid.iter().flat_map(|pids| pids.0.clone()).collect(),
            threads: self.thread.clone(),
            functions: self.function.clone(),
            activities: self.activity.iter().map(|id| id.trim_start_matches('#').into()).collect(),
            requests: self.names.request.clone(),
            labels: self.label.clone(),
            from_ns: self.from.map(ns),
            to_ns: self.to.map(ns),
            idle: self.idle,
        })
    }
}

fn parse_label(text: &str) -> Result<(String, String), String> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("write it as KEY=VALUE".into())
}

#[derive(Args)]
pub struct RequestNames {
    /// Only requests with this in their name. May be repeated
    #[arg(long, value_name = "NAME")]
    pub request: Vec<String>,
}

impl RequestNames {
    pub fn filter(&self) -> Filter {
        Filter { requests: self.request.clone(), ..Filter::default() }
    }
}

#[derive(Args)]
pub struct Requests {
    #[command(flatten)]
    pub input: Input,
    /// List this many of the slowest
    #[arg(long, value_name = "N", default_value_t = 10)]
    pub slowest: usize,
    #[command(flatten)]
    pub names: RequestNames,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(group = ArgGroup::new("which").args(["activity", "slowest", "tail", "slower_than"]))]
pub struct Explain {
    #[command(flatten)]
    pub input: Input,
    /// The request with this id
    #[arg(long, value_name = "ID", value_parser = |text: &str| text.trim_start_matches('#').parse::<u64>())]
    pub activity: Option<u64>,
    /// This many of the slowest [default: 3]
    #[arg(long, value_name = "N")]
    pub slowest: Option<usize>,
    /// What requests at or above this percentile spend time on that typical ones do not
    #[arg(long, value_name = "PERCENTILE", num_args = 0..=1, default_missing_value = "99", value_parser = parse_percentile)]
    pub tail: Option<f64>,
    /// The requests that took longer than this, such as 250ms
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub slower_than: Option<Duration>,
    #[command(flatten)]
    pub names: RequestNames,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

fn parse_percentile(text: &str) -> Result<f64, String> {
    let number = text.trim_start_matches(['p', 'P']).trim_end_matches('%').parse().ok();
    number
        .filter(|percent| (50.0..=100.0).contains(percent))
        .ok_or("write a number from 50 to 100, such as 99.9; FILE goes before --tail".into())
}

pub const GROUPINGS: [(&str, By); 9] = [
    ("activity", By::Activity),
    ("request", By::Request),
    ("label", By::Label),
    ("function", By::Function),
    ("thread", By::Thread),
    ("process", By::Process),
    ("level", By::Level),
    ("state", By::State),
    ("waker", By::Waker),
];

#[derive(Args)]
pub struct Report {
    #[command(flatten)]
    pub input: Input,
    /// A table by this, in place of the overview
    #[arg(long, ignore_case = true, value_parser = one_of(&GROUPINGS))]
    pub by: Option<By>,
    /// Show up to this many rows in each part [default: what fits on the screen]
    #[arg(short = 'n', long, value_name = "ROWS")]
    pub top: Option<usize>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub filters: Filters,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// One JSON object per sample or wait
    Jsonl,
    /// For flame graph tools, in microseconds
    Folded,
}

#[derive(Args)]
pub struct Export {
    #[command(flatten)]
    pub input: Input,
    /// The format to write
    #[arg(long, ignore_case = true)]
    pub format: Format,
    /// Where to write it [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub filters: Filters,
}

#[derive(Args)]
pub struct Stats {
    #[command(flatten)]
    pub input: Input,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Name {
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub debug: DebugDirs,
    /// Write the result here, and leave FILE as it is
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
#[command(group = ArgGroup::new("input").required(true).args(["elf", "raw"]))]
pub struct Sframe {
    /// A program or library with an .sframe section
    pub elf: Option<PathBuf>,
    /// A file that holds just the section's bytes
    #[arg(long, value_name = "SECTION", requires = "address")]
    pub raw: Option<PathBuf>,
    /// The section's address, in decimal or with 0x
    #[arg(long, requires = "raw", value_parser = parse_address)]
    pub address: Option<u64>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

fn parse_address(text: &str) -> Result<u64, String> {
    let parsed =
        text.to_lowercase().strip_prefix("0x").map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16));
    parsed.map_err(|_| "it is not a number; write it in decimal, or in hexadecimal after 0x".into())
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_definitions_are_consistent_and_every_flag_has_help() {
        let command = super::Arguments::command();
        command.clone().debug_assert();
        for flag in command.get_subcommands().flat_map(|subcommand| subcommand.get_arguments()) {
            assert!(flag.get_help().is_some(), "{}", flag.get_id());
        }
    }
}
