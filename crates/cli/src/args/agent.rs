//! The flags of `dawdle agent`. Each is also a key of its configuration file.

use std::{
    net::{Ipv4Addr, SocketAddr},
    ops::RangeInclusive,
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, anyhow, bail};
use clap::Args;

use super::{
    backends::Backends,
    common::DebugDirs,
    filters::parse_name,
    probes::ProbeFlags,
    quantities::{parse_cap, parse_retention, parse_time},
};

pub const AGENT_FOLDER: &str = "/var/lib/dawdle";
const MAX_LABEL_BYTES: usize = 256;

#[derive(Args)]
pub struct Agent {
    /// Read settings from this TOML file. Its keys are these flags' names, and a flag overrides its key
    #[arg(short, long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Check the settings, say what they come to, and exit
    #[arg(long)]
    pub check: bool,

    /// Every process in dawdle's PID namespace
    #[arg(short, long, conflicts_with = "cgroup", help_heading = "Target")]
    pub all: bool,
    /// Whatever is in this cgroup v2 folder, or below it. It may come and go
    #[arg(long, value_name = "DIR", help_heading = "Target")]
    pub cgroup: Option<PathBuf>,

    /// The folder of profiles
    #[arg(short, long, value_name = "DIR", default_value = AGENT_FOLDER, help_heading = "Profiles")]
    pub output: PathBuf,
    /// Samples a second on each CPU in those profiles. Waits longer than one period are all kept
    #[arg(short = 'F', long, value_name = "HZ", default_value = "19", value_parser = parse_frequency, help_heading = "Profiles")]
    pub frequency: u32,
    /// Begin a new file after this long
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = seconds_within(1..=3600), help_heading = "Profiles")]
    pub rotate_every: Duration,
    /// Delete the oldest files to stay within this size, such as 500MB or 2GiB
    #[arg(long, value_name = "SIZE", default_value = "1GB", value_parser = parse_cap, help_heading = "Profiles")]
    pub max_size: u64,
    /// Delete files that are older than this, such as 90min, 12h or 7d
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = parse_age, help_heading = "Profiles")]
    pub max_age: Duration,
    /// The `service` label [default: each process's container, systemd unit or name]
    #[arg(long, value_name = "NAME", value_parser = parse_label_value, help_heading = "Profiles")]
    pub service: Option<String>,
    /// Give every event this label. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label, help_heading = "Profiles")]
    pub label: Vec<(String, String)>,
    /// Take CPU samples only, and no waits
    #[arg(long, help_heading = "Profiles")]
    pub cpu_only: bool,
    /// Name inlined functions and lines too. Debug information can take hundreds of megabytes
    #[arg(long, help_heading = "Profiles")]
    pub debug_info: bool,

    /// Save the last seconds when a request takes longer than this, such as 250ms. SIGUSR1 saves them too
    #[arg(long, value_name = "TIME", value_parser = parse_limit, help_heading = "Flight recorder")]
    pub slower_than: Option<Duration>,
    /// Save nothing for requests with this in their name. May be repeated
    #[arg(long, value_name = "NAME", value_parser = parse_name, help_heading = "Flight recorder")]
    pub flight_ignore: Vec<String>,
    /// How much to keep in memory. 0 turns the flight recorder off
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = seconds_within(0..=300), help_heading = "Flight recorder")]
    pub flight_window: Duration,
    /// Samples a second on each CPU in memory. This is the rate that costs
    #[arg(long, value_name = "HZ", default_value = "99", value_parser = parse_frequency, help_heading = "Flight recorder")]
    pub flight_frequency: u32,
    /// After saving, let others of that kind wait for this long, unless a request is four times as slow
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = parse_time, help_heading = "Flight recorder")]
    pub flight_pause: Duration,

    /// Keep the cost under this share of one CPU, or of the target's CPU time if that is more
    ///
    /// Fewer waits and samples are then kept, and each weighs more. Reading sockets may take twice this much besides,
    /// and probes have --probe-budget.
    #[arg(long, value_name = "PERCENT", default_value = "1", value_parser = super::quantities::parse_percent)]
    pub max_overhead: f64,
    /// Serve Prometheus metrics here: a port on loopback, ADDRESS:PORT, or off
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9478", value_parser = parse_listening)]
    pub metrics: Listening,
    #[command(flatten)]
    pub debug: DebugDirs,
    /// Read each event's activity from this thread-local integer of the target's (4 or 8 bytes)
    #[arg(long, value_name = "NAME", help_heading = "Requests")]
    pub activity_variable: Option<String>,
    /// Begin a request at its begin, and not when its bytes arrived in a socket
    #[arg(long, help_heading = "Requests")]
    pub no_socket_time: bool,
    /// Read no bytes from sockets, and so find no requests or calls there
    #[arg(long, help_heading = "Requests")]
    pub no_payloads: bool,
    #[command(flatten)]
    pub probes: ProbeFlags,
    #[command(flatten)]
    pub backends: Backends,
}

#[derive(Clone, Copy)]
pub struct Listening(pub Option<SocketAddr>);

impl Agent {
    /// The rate of the engine itself.
    pub fn captured_frequency(&self) -> u32 {
        if self.flight_window.is_zero() { self.frequency } else { self.frequency.max(self.flight_frequency) }
    }
}

fn parse_frequency(text: &str) -> anyhow::Result<u32> {
    let hz = text.to_lowercase().trim().trim_end_matches("hz").trim_end().parse().ok();
    hz.filter(|hz| (1..=10_000).contains(hz)).context("write a whole number from 1 to 10000")
}

fn seconds_within(allowed: RangeInclusive<u64>) -> impl Fn(&str) -> anyhow::Result<Duration> + Clone {
    move |text| match parse_time(text)? {
        time if time < Duration::from_secs(*allowed.start()) => Err(anyhow!("it must be {}s or more", allowed.start())),
        time if time > Duration::from_secs(*allowed.end()) => {
            Err(anyhow!("it must be {}m or less", allowed.end() / 60))
        }
        time => Ok(time),
    }
}

fn parse_age(text: &str) -> anyhow::Result<Duration> {
    Some(parse_retention(text)?).filter(|age| age.as_secs() > 0).context("it must be 1s or more")
}

/// Many would take a bare number for milliseconds, and a limit of minutes would never be passed.
fn parse_limit(text: &str) -> anyhow::Result<Duration> {
    if text.trim().parse::<f64>().is_ok() {
        bail!("give it a unit, as in {0}ms or {0}s", text.trim());
    }
    super::quantities::parse_duration(text)
}

fn parse_label(text: &str) -> anyhow::Result<(String, String)> {
    let (key, value) = text.split_once('=').context("write it as KEY=VALUE")?;
    Ok((parse_label_value(key)?, parse_label_value(value)?))
}

fn parse_label_value(text: &str) -> anyhow::Result<String> {
    let text = text.trim();
    let is_fit = (1..=MAX_LABEL_BYTES).contains(&text.len()) && !text.contains(char::is_control);
    if is_fit { Ok(text.into()) } else { Err(anyhow!("a key or value is 1 to {MAX_LABEL_BYTES} bytes, on one line")) }
}

fn parse_listening(text: &str) -> anyhow::Result<Listening> {
    let text = text.trim().to_lowercase();
    if ["off", "false", "none"].contains(&text.as_str()) {
        return Ok(Listening(None));
    }
    let on_loopback = text.strip_prefix("localhost:").unwrap_or(&text).parse::<u16>();
    let address = on_loopback.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse());
    let ways = "write a port for loopback (9478), an address and a port (0.0.0.0:9478, [::]:9478), or off";
    address.map(|address| Listening(Some(address))).map_err(|_| anyhow!(ways))
}
