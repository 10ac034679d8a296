//! `cargo xtask import-speed`: `dawdle import` beside `perf script`, on the same large files.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use clap::Args;

use crate::tools::{binary, find, measure};

/// A name, perf's flags, and a shell line that runs until perf has had enough.
const RECORDINGS: [(&str, &str, &str); 2] = [
    ("chains", "-g -F 25000", "while go build -a std; do :; done"),
    ("copies", "--call-graph dwarf -F 4000", "while /usr/bin/python3 benches/stacks/documents.py; do :; done"),
];

#[derive(Args)]
pub struct Options {
    /// Use these recordings, and make none
    files: Vec<PathBuf>,
    /// The size of the recordings to make. They are kept in target/import-speed
    #[arg(long, default_value_t = 1000)]
    megabytes: u64,
    /// The dawdle to measure [default: a tuned build]
    #[arg(long, value_name = "PATH")]
    dawdle: Option<PathBuf>,
}

pub fn run(root: &Path, options: &Options) -> anyhow::Result<()> {
    let folder = root.join("target/import-speed");
    fs::create_dir_all(&folder)?;
    let dawdle = binary(root, options.dawdle.as_deref())?;
    let mut files = options.files.clone();
    for (name, flags, workload) in RECORDINGS.into_iter().filter(|_| options.files.is_empty()) {
        let file = folder.join(format!("{name}-{}.data", options.megabytes));
        if !file.exists() {
            eprintln!("recording {}", file.display());
            let mut perf = find("perf", "linux-perf")?;
            perf.args(["record", "--quiet", "-e", "cpu-clock", "-m", "32M"]).args(flags.split(' '));
            perf.arg(format!("--max-size={}B", options.megabytes * 1_000_000)).arg("-o").arg(&file);
            // perf ends the workload by a signal, and passes that on.
            perf.args(["--", "sh", "-c", workload]).env("GOCACHE", folder.join("go")).current_dir(root).status()?;
        }
        files.push(file);
    }

    println!("| file | size | perf script | dawdle import | times as fast | by CPU time | peak memory: perf, dawdle |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for file in files {
        // Both read it from memory.
        let bytes = std::io::copy(&mut fs::File::open(&file)?, &mut std::io::sink())?;
        let name = file.file_name().unwrap_or_default().display();
        let ours = measure(Command::new(&dawdle).arg("import").arg(&file).arg("-o").arg(folder.join("out.dawdle")))?;
        // dawdle finds inlined functions too, but perf would take many times as long to.
        let perf = measure(find("perf", "linux-perf")?.args(["script", "--no-inline", "-i"]).arg(&file))?;
        println!(
            "| {name} | {} MB | {:.1} s | {:.1} s | {:.1} | {:.1} | {:.0} MB, {:.0} MB |",
            bytes / 1_000_000,
            perf.seconds,
            ours.seconds,
            perf.seconds / ours.seconds,
            perf.cpu_seconds / ours.cpu_seconds,
            perf.peak_megabytes,
            ours.peak_megabytes,
        );
    }
    Ok(())
}
