//! The flags that make requests from probes, and those of `dawdle probes`.

use std::{
    ffi::OsString,
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use clap::{ArgGroup, Args};
use dawdle_capture::Probing;
use dawdle_requests::probes::{Role, Rules};

use super::{common::DebugDirs, quantities::parse_duration};

const MAX_PRESET_BYTES: u64 = 64 << 10;

#[derive(Args)]
#[command(next_help_heading = "Requests")]
pub struct ProbeFlags {
    /// Each outermost call of this function is a request
    ///
    /// Give it as stacks show it, without parameters. Clauses may follow, as in 'handle if arg1 > 0 name str(arg0)'.
    #[arg(long = "request", value_name = "FUNCTION")]
    functions: Vec<String>,
    /// The requests of a known server: postgres, redis, valkey or nginx; or a file of rules
    #[arg(long, value_name = "NAME|FILE")]
    preset: Vec<String>,
    /// A request begins here: FUNCTION, 'return FUNCTION' or usdt:PROVIDER:NAME, and any clauses
    ///
    /// The clauses are `in FILE`, `if VALUE == NUMBER`, `key VALUE`, `name str(VALUE)`, `like PATTERNS` and `repeats`.
    /// A value is like `arg0`, `*(arg1 + 8)` or `i32(retval)`. For text there are also sql(), url() and upper().
    #[arg(long, value_name = "PROBE")]
    begin: Vec<String>,
    /// It ends here: on the same thread, or with a key, wherever that is the same
    #[arg(long, value_name = "PROBE")]
    end: Vec<String>,
    /// A thread turns to the request that has this probe's key
    #[arg(long, value_name = "PROBE")]
    resume: Vec<String>,
    /// A thread turns away from its request
    #[arg(long, value_name = "PROBE")]
    pause: Vec<String>,
    /// Keep SQL's literals and URLs' ids and queries in the names of requests, and so in the file
    #[arg(long)]
    raw_names: bool,
    /// Above this share of the target's CPU time, probe only part of the time. 100 probes always
    #[arg(long, value_name = "PERCENT", default_value = "10", value_parser = super::quantities::parse_percent)]
    probe_budget: f64,
}

#[derive(Args)]
#[command(group = ArgGroup::new("subject").required(true).args(["elf", "pid", "preset"]))]
pub struct Probes {
    /// A program or library
    pub elf: Option<PathBuf>,
    /// A running process with its descendants, whose probes are tried for a moment. It needs root
    #[arg(short, long, value_parser = clap::value_parser!(u32).range(1..))]
    pub pid: Option<u32>,
    /// Print this preset's rules, to start your own from
    #[arg(long, value_name = "NAME", conflicts_with_all = ["matching", "json"])]
    pub preset: Option<String>,
    /// List whatever has this in its name, in place of the likely functions
    #[arg(short, long, value_name = "TEXT")]
    pub matching: Option<String>,
    /// How long to count a process's hits, at the most
    #[arg(short, long, value_name = "SECONDS", default_value = "1", value_parser = parse_duration)]
    pub duration: Duration,
    #[command(flatten)]
    pub debug: DebugDirs,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

fn preset_text(name: &str) -> anyhow::Result<String> {
    match Rules::built_in(name) {
        Ok(text) => return Ok(text.into()),
        Err(mistake) if !Path::new(name).exists() => return Err(mistake.into()),
        Err(_) => {}
    }
    let mut bytes = Vec::new();
    let read = std::fs::File::open(name).and_then(|file| file.take(MAX_PRESET_BYTES + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read the preset {name}"))?;
    ensure!(bytes.len() as u64 <= MAX_PRESET_BYTES, "{name} is over 64 KiB, which is too long for a preset");
    ensure!(!bytes.contains(&0), "{name} is not text in UTF-8. If it is a preset, save it in that encoding");
    Ok(String::from_utf8_lossy(&bytes).into())
}

impl ProbeFlags {
    /// As a share.
    pub fn budget(&self) -> f64 {
        self.probe_budget / 100.0
    }

    /// `None` if they ask for no probes.
    pub fn probing(&self, command: &[OsString]) -> anyhow::Result<Option<Probing>> {
        let mut rules = Rules::default();
        for name in &self.preset {
            rules.add_preset(name, &preset_text(name)?)?;
        }
        for (role, probes) in [
            (Role::Request, &self.functions),
            (Role::Begin, &self.begin),
            (Role::End, &self.end),
            (Role::Resume, &self.resume),
            (Role::Pause, &self.pause),
        ] {
            probes.iter().try_for_each(|probe| rules.add_flag(role, probe))?;
        }
        rules.check()?;
        let (keeps_raw_names, budget) = (self.raw_names, self.budget());
        Ok((!rules.is_empty()).then(|| Probing { rules, keeps_raw_names, budget, command: command.into() }))
    }
}
