//! Recording with dawdle, which says itself how each stack ended.

use std::{path::Path, process::Command};

use anyhow::Context;
use serde_json::Value;

use super::{
    job::{FREQUENCY, Job},
    tally::Tally,
};
use crate::tools;

/// The columns that only dawdle has.
pub struct Details {
    /// Whole stacks in which some caller was found without unwind rules.
    pub inferred: u64,
    pub lost_events: u64,
    pub memory_bytes: u64,
}

pub fn measure(binary: &Path, job: &Job) -> anyhow::Result<(Tally, Details)> {
    let file = job.folder.join("profile.dawdle");
    // Under sudo the peers run the command as root too.
    job.run_under(Command::new(binary).args(["record", "-q", "--keep-root", "-F", FREQUENCY, "-o"]).arg(&file))?;

    let (tally, inferred) = tally(binary, &file)?;
    let stats = tools::output(Command::new(binary).args(["stats", "--json"]).arg(&file))?;
    Ok((tally, details(&serde_json::from_str(&stats)?, inferred).context("`dawdle stats` lacks `lost` or `overhead`")?))
}

/// With the number of whole stacks that were inferred.
pub fn tally(binary: &Path, file: &Path) -> anyhow::Result<(Tally, u64)> {
    let (mut tally, mut inferred) = (Tally::default(), 0);
    tools::each_line(Command::new(binary).args(["export", "--format", "jsonl", "--kind", "cpu"]).arg(file), |line| {
        let sample: Value = serde_json::from_str(line)?;
        match sample["end"].as_str().context("a sample has no `end`")? {
            "root" => {
                tally.whole += 1;
                inferred += u64::from(sample["inferred"] == true);
            }
            "stack_gone" => tally.without_user_stack += 1,
            end => tally.add_cut(format!("{end} in {}", sample["process"])),
        }
        Ok(())
    })?;
    Ok((tally, inferred))
}

fn details(stats: &Value, inferred: u64) -> Option<Details> {
    let overhead = &stats["overhead"];
    Some(Details {
        inferred,
        lost_events: stats["lost"].as_object()?.values().map(Value::as_u64).sum::<Option<u64>>()?,
        memory_bytes: overhead["recorder_peak_bytes"].as_u64()? + overhead["kernel_bytes"].as_u64()?,
    })
}
