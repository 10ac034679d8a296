//! The share of whole stacks on real programs, under dawdle and its peers: the table in `docs/reference/comparison.md`.

pub mod dawdle;
mod job;
pub mod paranoid;
pub mod peer;
pub mod perf;
mod programs;
pub mod samply;
mod servers;
pub mod tally;
mod workload;

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::ensure;
use job::Job;
use tally::Tally;
use workload::Workload;

use crate::tools::{Missing, binary, chosen};

#[derive(clap::Args)]
pub struct Options {
    /// The dawdle to measure [default: a tuned build]
    #[arg(long, value_name = "PATH")]
    dawdle: Option<PathBuf>,
    /// Leave the recordings in the temporary folder, and say where
    #[arg(long)]
    keep: bool,
    /// What to profile [default: everything]
    #[arg(value_name = "WORKLOAD")]
    workloads: Vec<Workload>,
}

pub fn run(root: &Path, options: &Options) -> anyhow::Result<()> {
    let root = root.canonicalize()?;
    let binary = binary(&root, options.dawdle.as_deref())?;

    println!("| workload | dawdle | perf, DWARF | samply | dawdle: inferred | dawdle: lost events | dawdle: memory |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    let mut comparison = Comparison { root, keep: options.keep, failures: 0 };
    for &workload in chosen(&options.workloads) {
        let mut details = "– | – | –".to_owned();
        let dawdle = comparison.cell(workload, "dawdle", |job| {
            let (tally, measured) = dawdle::measure(&binary, job)?;
            let inferred = tally::percent(measured.inferred, tally.whole);
            details =
                format!("{inferred} | {} | {} MiB", measured.lost_events, measured.memory_bytes.div_ceil(1 << 20));
            Ok(tally)
        });
        let perf = comparison.cell(workload, "perf", perf::measure);
        let samply = comparison.cell(workload, "samply", samply::measure);
        println!("| {} | {dawdle} | {perf} | {samply} | {details} |", workload.title());
    }
    ensure!(comparison.failures == 0, "{} of the measurements failed", comparison.failures);
    Ok(())
}

struct Comparison {
    root: PathBuf,
    keep: bool,
    failures: usize,
}

impl Comparison {
    /// One figure of the table. The details go to standard error, so that standard output is only the table.
    fn cell(
        &mut self,
        workload: Workload,
        profiler: &str,
        measure: impl FnOnce(&Job) -> anyhow::Result<Tally>,
    ) -> String {
        eprintln!("{} under {profiler}:", workload.title());
        match self.in_fresh_folder(workload, measure) {
            Ok(tally) => {
                eprint!("{tally}");
                tally.share()
            }
            Err(error) => {
                eprintln!("  {error:#}");
                error.downcast_ref::<Missing>().map(Missing::to_string).unwrap_or_else(|| {
                    self.failures += 1;
                    "failed".to_owned()
                })
            }
        }
    }

    /// No profiler gets a workload that an earlier run has warmed up.
    fn in_fresh_folder(
        &self,
        workload: Workload,
        measure: impl FnOnce(&Job) -> anyhow::Result<Tally>,
    ) -> anyhow::Result<Tally> {
        let folder = tempfile::Builder::new().prefix("dawdle-compare-").disable_cleanup(self.keep).tempdir()?;
        // nginx's worker and PostgreSQL run as another user.
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o755))?;
        if self.keep {
            eprintln!("  kept in {}", folder.path().display());
        }
        let tally = measure(&workload.prepare(&self.root, folder.path())?)?;
        ensure!(!tally.is_empty(), "no sample has a user stack");
        Ok(tally)
    }
}
