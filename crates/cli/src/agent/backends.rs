//! Sending the finished profiles on.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use anyhow::{Context, ensure};
use dawdle_ship::{Destination, Health, Otlp, Shipper};

use super::metrics::Page;
use crate::{
    args::Agent,
    destination::make_folder,
    terminal::{self, fit},
    units::size,
};

/// For the last profile. What is left waits in the spool.
const CLOSING_PATIENCE: Duration = Duration::from_secs(5);

/// Drop it after whatever offers profiles.
pub struct Backends(pub Shipper);

impl Backends {
    pub fn start(arguments: &Agent) -> anyhow::Result<Backends> {
        let (log, most_bytes) = (|line: &str| terminal::say(fit(line, usize::MAX)), arguments.backends.spool_max_size);
        Ok(Backends(Shipper::start(destinations(arguments)?, &spool(arguments), make_folder, most_bytes, log)?))
    }
}

impl Drop for Backends {
    fn drop(&mut self) {
        self.0.close(CLOSING_PATIENCE);
    }
}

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

fn spool(arguments: &Agent) -> PathBuf {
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

pub fn add_metrics(shipper: &Shipper, page: &mut Page) {
    let all = shipper.health();
    let mut add = |name: &str, help: &str, value: fn(&Health) -> u64| {
        if !all.is_empty() {
            page.by(&format!("backend_{name}"), help, "backend", all.iter().map(|(backend, of)| (*backend, value(of))));
        }
    };
    add("failing", "1 while the last attempt has failed or was refused.", |of| of.is_failing.into());
    add("last_sent_time_seconds", "When it last took a request, since 1970, or 0.", |of| {
        of.last_sent.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok()).unwrap_or_default().as_secs()
    });
    add("sent_profiles_total", "Profiles that it took whole.", |of| of.sent_profiles);
    add("sent_bytes_total", "Compressed bytes that it took.", |of| of.sent_bytes);
    add("retries_total", "Attempts that failed, and lost nothing.", |of| of.retries);
    add("spool_profiles", "Profiles that wait for it.", |of| of.waiting_profiles);
    add("spool_bytes", "The size of those.", |of| of.waiting_bytes);
    add("dropped_profiles_total", "Profiles that the spool had no room for, or could not read.", |of| {
        of.dropped_profiles
    });
    add("refused_requests_total", "Requests that it refused for good, wholly or in part.", |of| of.refused_requests);
}
