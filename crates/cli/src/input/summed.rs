//! Refusing what a fetched profile cannot answer.

use anyhow::ensure;
use dawdle_analysis::Filter;
use dawdle_profile::Profile;

/// `asked` is the flag or command.
pub fn refuse(profile: &Profile, asked: &str, instead: &str) -> anyhow::Result<()> {
    ensure!(
        profile.has_timeline(),
        "a fetched profile is a sum, with no timeline, ids or single requests, so {asked} cannot work on it. {instead}"
    );
    Ok(())
}

pub fn refuse_time_range(profile: &Profile) -> anyhow::Result<()> {
    refuse(profile, "a time range", "Give that time to `dawdle fetch`")
}

pub fn check_filter(profile: &Profile, filter: &Filter) -> anyhow::Result<()> {
    if filter.from_ns.is_some() || filter.to_ns.is_some() {
        refuse_time_range(profile)?;
    }
    let has_tid = filter.threads.iter().any(|thread| thread.parse::<u32>().is_ok());
    if has_tid || !filter.pids.is_empty() || !filter.activities.is_empty() {
        refuse(profile, "a choice by id", "Choose by name, with --process, --thread or --request")?;
    }
    Ok(())
}

/// Its latencies are known only by name.
pub fn check_request_filter(profile: &Profile, filter: &Filter) -> anyhow::Result<()> {
    if *filter == (Filter { requests: filter.requests.clone(), ..Filter::default() }) {
        return Ok(());
    }
    refuse(profile, "a choice of requests by more than their name", "Choose with the flags of `dawdle fetch`")
}
