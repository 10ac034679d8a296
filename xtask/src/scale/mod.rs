//! The time and memory of each command on a large profile: the table in `docs/reference/benchmarks.md`.

mod server;

use std::{
    fs::{self, File},
    io::BufWriter,
    path::{Path, PathBuf},
    process::Command,
};

use crate::tools::{Cost, binary, measure};

const FILE: &str = "profile.dawdle";
const COMMANDS: &[&str] = &[
    "stats",
    "report",
    "report --by function",
    "report --by request",
    "report --thread worker-1 --from 1s",
    "report --callers elf::part_0::function_9",
    "diff profile.dawdle profile.dawdle",
    "requests",
    "explain --slowest 3",
    "explain --tail",
    "view --no-open",
    "export --format folded",
    "export --format jsonl",
    "export --format pprof",
    "export --format firefox",
    "export --format perfetto",
    "export --format speedscope",
    "export --format otlp",
];

#[derive(clap::Args)]
pub struct Options {
    /// The dawdle to measure [default: a tuned build]
    #[arg(long, value_name = "PATH")]
    dawdle: Option<PathBuf>,
    /// How many samples and waits the profile has
    #[arg(long, default_value_t = 10_000_000)]
    events: u64,
    /// Write the profile here, and measure nothing
    #[arg(long, value_name = "FILE")]
    write: Option<PathBuf>,
    /// What to measure, each in quotes, such as "report --by thread" [default: one of each kind]
    #[arg(value_name = "COMMAND")]
    commands: Vec<String>,
}

pub fn run(root: &Path, options: &Options) -> anyhow::Result<()> {
    let write = |path: &Path| anyhow::Ok(server::write(BufWriter::new(File::create(path)?), options.events)?);
    if let Some(path) = &options.write {
        return write(path).map(drop);
    }
    let binary = binary(root, options.dawdle.as_deref())?;
    let folder = tempfile::tempdir()?;
    let requests = write(&folder.path().join(FILE))?;
    let megabytes = fs::metadata(folder.path().join(FILE))?.len() / 1_000_000;
    println!("{} events and {requests} requests in {megabytes} MB\n", options.events);

    println!("| command | elapsed | CPU | CPU, against the first | peak memory |\n|---|--:|--:|--:|--:|");
    let given = Vec::from_iter(options.commands.iter().map(String::as_str));
    let commands = if given.is_empty() { COMMANDS } else { &given };
    let mut first = None;
    for command in commands {
        let Cost { seconds: elapsed, cpu_seconds: cpu, peak_megabytes: megabytes } =
            measure(Command::new(&binary).args(command.split(' ')).current_dir(&folder))?;
        let ratio = cpu / *first.get_or_insert(cpu);
        println!("| `{command}` | {elapsed:.1} s | {cpu:.1} s | {ratio:.1} | {megabytes:.0} MB |");
    }
    Ok(())
}
