//! `dawdle agent`: recording for ever, to a folder and to the flight recorder's memory.

mod backends;
mod claim;
mod config;
mod disk;
mod excerpt;
mod flight;
mod health;
mod http;
mod labels;
mod memory;
mod metrics;
mod privileges;
mod rotation;
mod store;
mod thinning;
mod trigger;
mod watch;

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant, SystemTime},
};

use anyhow::ensure;
use backends::Backends;
use claim::Claim;
use dawdle_capture::{Defer, Endless, Error, Feed, Settings, Target};
use dawdle_profile::Info;
use disk::Disk;
use health::Health;
use labels::Labels;
use store::Store;
use watch::Watch;

use crate::{
    args::Agent,
    files::identity,
    record::{Inheritance, Signals},
    terminal::{self, fit},
    units::{size, span},
};

/// How often a cgroup that is away is looked for.
const LOOK_INTERVAL: Duration = Duration::from_millis(200);
/// An engine that wears out sooner would only do so again.
const SHORTEST_LIFE: Duration = Duration::from_secs(3600);

pub fn run(flags: Agent) -> anyhow::Result<()> {
    let arguments = match &flags.config {
        Some(path) => config::read(path, &Vec::from_iter(std::env::args_os().skip(2)))?,
        None => flags,
    };
    check(&arguments)?;
    if arguments.check {
        return Ok(terminal::print_lines(summary(&arguments).into_iter().map(|line| fit(&line, usize::MAX)))?);
    }
    dawdle_capture::check_bpf()?;
    if let Err(error) = privileges::shed(arguments.probes.probing(&[])?.is_some()) {
        terminal::warn(format_args!("CAP_SYS_ADMIN is not needed here, but cannot be given up: {error}"));
    }
    memory::be_frugal();
    Inheritance::note_and_widen();
    let (mut signals, is_asked_to_save) = (Signals::catch()?, Arc::new(AtomicBool::new(false)));
    signal_hook::flag::register(libc::SIGUSR1, is_asked_to_save.clone())?;

    let (claim, health) = (Claim::new(&arguments.output)?, Health::default());
    health.change(|health| health.started_unix_ns = unix_ns());
    let backends = Backends::start(&arguments)?;
    if let Some(address) = arguments.metrics.0 {
        let (source, shipper) = (health.clone(), backends.0.clone());
        let address =
            http::serve(address, health.clone(), move || metrics::page(&source.figures(), &shipper).into_text())?;
        terminal::say(format_args!("metrics are at http://{address}/metrics"));
    }
    let mut disk = Disk::start(Store::new(claim, &arguments, &health, backends.0.clone()))?;

    let mut is_stopping = || signals.next().is_some();
    while await_target(&arguments, &health, &mut is_stopping)
        && record(&arguments, &mut disk, &health, &is_asked_to_save, &mut is_stopping)?
    {}
    Ok(())
}

/// What no single flag can tell.
fn check(arguments: &Agent) -> anyhow::Result<()> {
    ensure!(
        arguments.all || arguments.cgroup.is_some(),
        "say what to record: -a or --cgroup DIR, or in the file of --config, all = true or cgroup = \"DIR\""
    );
    ensure!(
        arguments.slower_than.is_none() || !arguments.flight_window.is_zero(),
        "--slower-than needs the flight recorder, which a --flight-window of 0 turns off. Leave one out"
    );
    arguments.probes.probing(&[])?;
    backends::destinations(arguments)?;
    // It may be made later, but only in a cgroup.
    let nearest = arguments.cgroup.iter().flat_map(|path| path.ancestors()).find(|folder| folder.exists());
    if let Some(path) = &arguments.cgroup
        && dawdle_capture::cgroup_id(nearest.unwrap_or(Path::new("."))).is_err()
    {
        dawdle_capture::cgroup_id(path)?;
    }
    Ok(())
}

fn summary(arguments: &Agent) -> Vec<String> {
    let Agent { output, frequency, max_size, .. } = arguments;
    let (every, age) = (span(arguments.rotate_every), span(arguments.max_age));
    let limit = arguments.slower_than.map(|limit| format!(", or for a request slower than {}", span(limit)));
    let (window, rate, limit) =
        (span(arguments.flight_window), arguments.captured_frequency(), limit.unwrap_or_default());
    let labels = Labels::new(arguments).of(None, None).pairs.into_iter().skip(1);
    let labels = std::collections::BTreeMap::from_iter(labels).into_iter().map(|(key, value)| format!("{key}={value}"));
    vec![
        "The settings are valid.".into(),
        format!("target    {}", target(arguments).1),
        format!(
            "profiles  {frequency} Hz, a file every {every} in {}, up to {} and {age}",
            output.display(),
            size(*max_size)
        ),
        match arguments.flight_window.is_zero() {
            true => "flight    off".into(),
            false => format!("flight    the last {window} at {rate} Hz, saved on SIGUSR1{limit}"),
        },
        format!("backends  {}", backends::summary(arguments)),
        format!("labels    {}", Vec::from_iter(labels).join(" ")),
        format!(
            "metrics   {}",
            arguments.metrics.0.map_or("off".into(), |address| format!("http://{address}/metrics"))
        ),
    ]
}

/// With its description.
fn target(arguments: &Agent) -> (Target, String) {
    match &arguments.cgroup {
        Some(path) => (Target::Cgroup(path.clone()), format!("cgroup {}", path.display())),
        None => (Target::Everything, "all processes".into()),
    }
}

/// A service's cgroup goes when it stops. False if the agent is to stop first.
fn await_target(arguments: &Agent, health: &Health, is_stopping: &mut dyn FnMut() -> bool) -> bool {
    let Some(path) = arguments.cgroup.as_ref().filter(|path| !path.exists()) else { return true };
    terminal::warn(format_args!("there is no cgroup {}; waiting for it", path.display()));
    while !path.exists() {
        if is_stopping() {
            return false;
        }
        health.change(|health| health.heard = Some(Instant::now()));
        std::thread::sleep(LOOK_INTERVAL);
    }
    true
}

/// For as long as one engine serves. True if another is to follow.
fn record(
    arguments: &Agent,
    disk: &mut Disk,
    health: &Health,
    is_asked_to_save: &AtomicBool,
    is_stopping: &mut dyn FnMut() -> bool,
) -> anyhow::Result<bool> {
    let cgroup = || arguments.cgroup.as_deref().map(identity);
    let (first_cgroup, labels) = (cgroup(), Labels::new(arguments));
    let feed = match start(arguments, labels.clone())? {
        Err(_) if cgroup() != first_cgroup || first_cgroup == Some(None) => return Ok(true),
        feed => feed?,
    };
    let info = Info { host: labels.host().into(), ..feed.info().clone() };
    let (mut watch, began) = (Watch::new(feed, &info, arguments, disk, health)?, Instant::now());
    health.change(|health| health.is_recording = true);
    terminal::say(fit(&format!("recording {} to {}", info.target, arguments.output.display()), usize::MAX));
    let goes_on = loop {
        if is_asked_to_save.swap(false, Relaxed) {
            watch.flight.signal();
        }
        if is_stopping() {
            break false;
        }
        if watch.step()? {
            health.change(|health| health.heard = Some(Instant::now()));
            if cgroup() != first_cgroup || watch.feed.is_worn() && began.elapsed() > SHORTEST_LIFE {
                break true;
            }
        }
    };
    watch.finish()?;
    health.change(|health| (health.is_recording, health.kernel_bytes, health.flight_bytes) = (false, 0, 0));
    Ok(goes_on)
}

fn start(arguments: &Agent, labels: Labels) -> anyhow::Result<Result<Feed, Error>> {
    let (target, description) = target(arguments);
    let settings = Settings {
        engine: None,
        defer: Defer::Never,
        target,
        description,
        arguments: String::new(),
        frequency_hz: arguments.captured_frequency(),
        max_overhead: Some(arguments.max_overhead),
        is_frugal: true,
        records_waits: !arguments.cpu_only,
        times_sockets: !arguments.no_socket_time,
        method: dawdle_unwind::Method::Auto,
        activity_variable: arguments.activity_variable.clone(),
        probing: arguments.probes.probing(&[])?,
        search: arguments.debug.search(),
        checks_walker: false,
        raw_dump: None,
    };
    let endless = Endless {
        labeller: Box::new(move |cgroup, process| labels.of(cgroup, process)),
        slow_ns: arguments.slower_than.map(|limit| limit.as_nanos() as u64),
        reads_debug_info: arguments.debug_info,
    };
    let mut notices = Vec::new();
    let feed = Feed::start(settings, endless, &mut notices);
    notices.into_iter().for_each(terminal::warn);
    Ok(feed)
}

fn unix_ns() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}
