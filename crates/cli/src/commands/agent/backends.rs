//! The backends that the flags name.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use dawdle_backends::{Destination, Otlp};
use dawdle_text::size;

use crate::args::agent::Agent;

/// It reads their secrets and certificates, and sends nothing.
pub fn destinations(arguments: &Agent) -> anyhow::Result<Vec<Destination>> {
    let (flags, clickhouse) = (&arguments.backends, &arguments.backends.clickhouse);
    for (name, url, files) in [
        (
            "clickhouse",
            &clickhouse.clickhouse_url,
            [&clickhouse.clickhouse_password_file, &clickhouse.clickhouse_ca_file],
        ),
        ("otlp", &flags.otlp_url, [&flags.otlp_headers_file, &flags.otlp_ca_file]),
    ] {
        ensure!(
            url.is_some() || files.iter().all(|file| file.is_none()),
            "{name} has a file, but no address to send to. Give --{name}-url, or url under [{name}]"
        );
    }
    let (headers_file, ca_file) = (flags.otlp_headers_file.as_deref(), flags.otlp_ca_file.as_deref());
    let otlp = flags.otlp_url.iter().map(|url| Otlp::new(url, headers_file, ca_file, flags.otlp_max_request_size));
    let otlp = otlp.map(|made| made.map(Destination::Otlp).context("otlp"));
    let clickhouse = clickhouse
        .clickhouse_url
        .iter()
        .map(|url| clickhouse.at(url).map(Destination::ClickHouse).context("clickhouse"));
    clickhouse.chain(otlp).collect()
}

pub(super) fn spool(arguments: &Agent) -> PathBuf {
    arguments.backends.spool_dir.clone().unwrap_or_else(|| arguments.output.join("spool"))
}

pub fn summary(arguments: &Agent) -> String {
    let flags = &arguments.backends;
    let named = [("ClickHouse", &flags.clickhouse.clickhouse_url), ("OTLP", &flags.otlp_url)];
    let given = Vec::from_iter(named.iter().filter_map(|(name, url)| Some(format!("{name} at {}", url.as_ref()?))));
    if given.is_empty() {
        return "none".into();
    }
    format!(
        "{}; up to {} waits for each in {}",
        given.join(" and "),
        size(flags.spool_max_size),
        spool(arguments).display()
    )
}
