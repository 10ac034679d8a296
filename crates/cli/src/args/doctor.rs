//! The flags of `dawdle doctor`.

use std::path::PathBuf;

use anyhow::anyhow;
use clap::Args;

use super::common::{DebugDirs, Pids, parse_pids};

#[derive(Args)]
pub struct Doctor {
    /// Look at this program or library in place of the machine: what unwind data and names it has
    #[arg(conflicts_with = "pid")]
    pub elf: Option<PathBuf>,
    /// Also look at this running process: whether it can be recorded, and at each file that it maps
    #[arg(short, long, value_parser = parse_one_pid)]
    pub pid: Option<u32>,
    #[command(flatten)]
    pub debug: DebugDirs,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

fn parse_one_pid(text: &str) -> anyhow::Result<u32> {
    match parse_pids(text)? {
        Pids(pids) if pids.len() == 1 => Ok(pids[0]),
        _ => Err(anyhow!("doctor looks at one process; `pidof -s NAME` gives one")),
    }
}
