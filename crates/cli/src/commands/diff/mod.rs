//! `dawdle diff`.

mod text;

use std::io;

use anyhow::anyhow;
use dawdle_analysis::{Diff, Filter, Regression, Side};
use serde::Serialize;

use super::view;
use crate::{
    args::{self, common::Input},
    input::open::read_profile_for,
    output::terminal,
};

/// 1 is a failure, and 2 wrong arguments.
const OVER_THRESHOLD: u8 = 3;

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    diff: &'a Diff,
    threshold: Option<f64>,
    regressions: &'a [Regression],
}

/// Returns the exit status.
pub fn run(arguments: &args::diff::Diff) -> anyhow::Result<u8> {
    let filter = arguments.filters.filter()?;
    let [before, after] = arguments.inputs();
    let (before, after) = (read_side(&before, &filter)?, read_side(&after, &filter)?);
    let mut diff = dawdle_analysis::diff(&before, &after, arguments.per).map_err(|why| anyhow!(why))?;
    let regressions = arguments.threshold.map(|percent| diff.regressions(percent)).unwrap_or_default();
    // A check must not pass for want of anything to check.
    for (side, path) in [(&diff.before, &arguments.before), (&diff.after, &arguments.after)] {
        anyhow::ensure!(
            arguments.threshold.is_none() || side.events > 0 || side.requests != Some(0),
            "{} has no event that passes the filters, so the threshold cannot be checked",
            path.display()
        );
    }
    if let Some(path) = &arguments.output {
        view::save(path, &[&arguments.before, &arguments.after], |out| dawdle_web::html_diff(&diff, &filter, out))?;
    }
    let printed = if arguments.json {
        let most = arguments.top.unwrap_or(usize::MAX);
        diff.functions.truncate(most);
        diff.waits.truncate(most);
        diff.requests.truncate(most);
        terminal::print_json(&Document { diff: &diff, threshold: arguments.threshold, regressions: &regressions })
    } else {
        terminal::print_lines(text::lines(&diff, &regressions, arguments))
    };
    // A reader that has had enough must not hide the verdict.
    match printed {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(if regressions.is_empty() { 0 } else { OVER_THRESHOLD }),
    }
}

fn read_side(input: &Input, filter: &Filter) -> anyhow::Result<Side> {
    let profile = read_profile_for(input, filter)?;
    if !filter.processes.is_empty() && !profile.latencies.is_empty() {
        crate::input::summed::refuse(&profile, "counting one process's requests", "Fetch its service alone")?;
    }
    Ok(Side::of(profile, filter))
}
