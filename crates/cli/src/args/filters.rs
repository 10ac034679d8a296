//! The flags that choose events.

use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::Args;
use dawdle_analysis::{EventKind, Filter, IdleWaits};
use dawdle_profile::State;

use super::{
    common::{Pids, one_of, parse_pids},
    headings::FILTERS_HEADING,
    quantities::parse_time,
};

/// Those that `explain` takes too.
#[derive(Args)]
#[command(next_help_heading = FILTERS_HEADING)]
pub struct RequestFilters {
    /// Only samples, or only waits
    #[arg(long, ignore_case = true, value_parser = one_of(&[("cpu", EventKind::Cpu), ("wait", EventKind::Wait)]))]
    kind: Option<EventKind>,
    /// Only waits in these states
    #[arg(long, ignore_case = true, value_delimiter = ',', value_parser = one_of(&Vec::from_iter(State::ALL.iter().map(|&s| (s.word(), s)))))]
    state: Vec<State>,
    /// Only these processes
    #[arg(long, value_parser = parse_pid_filter)]
    pid: Vec<Pids>,
    /// Only processes with this in their name. May be repeated
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    process: Vec<String>,
    /// Only the thread with this id, or those with this in their name. May be repeated
    #[arg(long, value_name = "TID|NAME", value_parser = parse_thread)]
    thread: Vec<String>,
    /// Only events with this in the name of a function on their stack. May be repeated
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    function: Vec<String>,
    /// Only requests with this in their name. May be repeated
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    request: Vec<String>,
    /// Only events with this label. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,
    /// Only from this long after the start, such as 1.5s or 250ms
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    from: Option<Duration>,
    /// Only until this long after the start
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    to: Option<Duration>,
}

#[derive(Args)]
#[command(next_help_heading = FILTERS_HEADING)]
pub struct Filters {
    #[command(flatten)]
    shared: RequestFilters,
    /// Only events with these activities: ids, or trace ids in hex
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = parse_activity)]
    activity: Vec<String>,
    /// What to do with waits for work to arrive
    #[arg(long, default_value = "include", ignore_case = true, value_parser = one_of(&[
        ("include", IdleWaits::Include), ("exclude", IdleWaits::Exclude), ("only", IdleWaits::Only),
    ]))]
    idle: IdleWaits,
    /// Of a perf.data with several events, only the samples of this one, weighed by its count
    #[arg(long, value_name = "NAME")]
    event: Option<String>,
}

impl RequestFilters {
    pub fn filter(&self) -> anyhow::Result<Filter> {
        let from = self.from.unwrap_or_default();
        anyhow::ensure!(self.to.is_none_or(|to| from < to), "--from must be earlier than --to");
        let ns = |time: Duration| time.as_nanos() as u64;
        Ok(Filter {
            kind: self.kind,
            states: self.state.clone(),
            pids: self.pid.iter().flat_map(|pids| pids.0.clone()).collect(),
            processes: self.process.clone(),
            threads: self.thread.clone(),
            functions: self.function.clone(),
            requests: self.request.clone(),
            labels: self.label.clone(),
            from_ns: self.from.map(ns),
            to_ns: self.to.map(ns),
            ..Filter::default()
        })
    }
}

impl Filters {
    pub fn filter(&self) -> anyhow::Result<Filter> {
        Ok(Filter {
            activities: self.activity.clone(),
            idle: self.idle,
            event: self.event.clone(),
            ..self.shared.filter()?
        })
    }
}

/// An empty name is mostly an unset shell variable, and would match everything.
pub fn parse_name(text: &str) -> anyhow::Result<String> {
    let name = text.trim();
    let name = name.strip_suffix("()").filter(|rest| !rest.ends_with("operator")).unwrap_or(name);
    if name.is_empty() { Err(anyhow!("give a name, or a part of one")) } else { Ok(name.into()) }
}

/// Reports call a pool's threads `worker-*`.
fn parse_thread(text: &str) -> anyhow::Result<String> {
    parse_name(text.trim().trim_end_matches('*'))
}

fn parse_pid_filter(text: &str) -> anyhow::Result<Pids> {
    parse_pids(text).map_err(|_| anyhow!("write process ids, such as 812,813; for a name, use --process"))
}

/// As the profile spells it.
fn parse_activity(text: &str) -> anyhow::Result<String> {
    let text = text.trim().trim_start_matches('#').to_lowercase();
    let trace = text.replace('-', "");
    if trace.len() == 32 && trace.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(trace);
    }
    parse_request_id(&text)
        .map(|id| id.to_string())
        .map_err(|_| anyhow!("write a number, or a trace id's 32 hex digits; for a name, use --request"))
}

pub fn parse_request_id(text: &str) -> anyhow::Result<u64> {
    let text = text.trim().trim_start_matches('#').to_lowercase();
    let id = text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16));
    id.map_err(|_| anyhow!("write the number that `dawdle requests` shows after #; for a name, use --request"))
}

pub fn parse_label(text: &str) -> anyhow::Result<(String, String)> {
    let label = text.split_once('=').map(|(key, value)| (key.trim().into(), value.trim().into()));
    label.context("write it as KEY=VALUE")
}
