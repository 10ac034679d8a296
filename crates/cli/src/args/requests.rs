//! The flags of `dawdle requests` and `dawdle explain`.

use std::time::Duration;

use anyhow::Context;
use clap::{ArgGroup, Args};

use super::{
    common::Input,
    filters::{Filters, RequestFilters, parse_request_id},
    quantities::parse_time,
};

#[derive(Args)]
pub struct Requests {
    #[command(flatten)]
    pub input: Input,
    /// List this many of the slowest
    #[arg(long, value_name = "N", default_value_t = 10)]
    pub slowest: usize,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub filters: Filters,
}

#[derive(Args)]
#[command(group = ArgGroup::new("which").args(["activity", "trace", "slowest", "tail", "slower_than", "command"]))]
pub struct Explain {
    #[command(flatten)]
    pub input: Input,
    /// The request with this id
    #[arg(long, value_name = "ID", value_parser = parse_request_id)]
    pub activity: Option<u64>,
    /// The requests that came with this W3C trace id, or this traceparent
    #[arg(long, value_name = "ID", value_parser = parse_trace)]
    pub trace: Option<[u8; 16]>,
    /// The critical path of the command that was launched [default without requests]
    #[arg(long)]
    pub command: bool,
    /// This many of the slowest [default: 3]
    #[arg(long, value_name = "N")]
    pub slowest: Option<usize>,
    /// What requests at or above this percentile spend time on that typical ones do not
    #[arg(long, value_name = "PERCENTILE", num_args = 0..=1, default_missing_value = "99", value_parser = parse_percentile)]
    pub tail: Option<f64>,
    /// The requests that took longer than this, such as 250ms
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub slower_than: Option<Duration>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub filters: RequestFilters,
}

fn parse_trace(text: &str) -> anyhow::Result<[u8; 16]> {
    let id = text.trim().split('-').find(|field| field.len() == 32).and_then(|id| u128::from_str_radix(id, 16).ok());
    id.map(u128::to_be_bytes).context("write the 32 hex digits of a trace id")
}

fn parse_percentile(text: &str) -> anyhow::Result<f64> {
    let number = text.trim_start_matches(['p', 'P']).trim_end_matches('%').parse().ok();
    number
        .filter(|percent| (50.0..=100.0).contains(percent))
        .context("write a number from 50 to 100, such as 99.9; FILE goes before --tail")
}
