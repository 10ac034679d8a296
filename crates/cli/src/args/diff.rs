//! The flags of `dawdle diff`.

use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::Args;
use dawdle_analysis::Per;

use super::{
    common::{Input, one_of, parse_input},
    filters::Filters,
    headings::FILTERS_HEADING,
    period::{Moment, Period, parse_moment},
};

#[derive(Args)]
pub struct Diff {
    /// The profile to compare with
    #[arg(value_parser = parse_input())]
    pub before: PathBuf,
    /// The profile of the change
    #[arg(value_parser = parse_input())]
    pub after: PathBuf,
    /// What to divide times by [default: request if both have requests, run for the same command, else second]
    #[arg(long, ignore_case = true, value_parser = one_of(&[
        ("second", Per::Second), ("request", Per::Request), ("run", Per::Run),
    ]))]
    pub per: Option<Per>,
    /// Exit with 3 if something got slower by more than this, and beyond the noise
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    pub threshold: Option<f64>,
    /// Also show the differences that are within the noise
    #[arg(long)]
    pub all: bool,
    /// Show up to this many rows in each part [default: 10, or in JSON all]
    #[arg(short = 'n', long, value_name = "ROWS")]
    pub top: Option<usize>,
    /// Also write a page with a differential flame graph
    #[arg(short, long, value_name = "OUT.html")]
    pub output: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    period: Period,
    /// In place of --since for BEFORE, to compare two times in an agent's folder
    #[arg(long, value_name = "WHEN", value_parser = parse_moment, allow_hyphen_values = true, help_heading = FILTERS_HEADING)]
    before_since: Option<Moment>,
    /// In place of --until for BEFORE [default with --before-since: the time of --since]
    #[arg(long, value_name = "WHEN", value_parser = parse_moment, allow_hyphen_values = true, help_heading = FILTERS_HEADING)]
    before_until: Option<Moment>,
    #[command(flatten)]
    pub filters: Filters,
}

impl Diff {
    pub fn inputs(&self) -> [Input; 2] {
        let before = match (self.before_since, self.before_until) {
            (None, None) => self.period,
            (since, until) => Period { since, until: until.or(self.period.since) },
        };
        [(&self.before, before), (&self.after, self.period)].map(|(file, period)| Input { file: file.clone(), period })
    }
}

fn parse_percent(text: &str) -> anyhow::Result<f64> {
    if text.contains(',') {
        bail!("a comma may mean decimals or thousands; write 2.5%");
    }
    let percent = text.trim().trim_end_matches('%').trim_end().parse().ok();
    percent.filter(|percent| (0.0..1e9).contains(percent)).context("write a percentage, such as 5 or 2.5%")
}
