//! The agent's life: one engine after another, for as long as it is wanted.

use std::{
    os::unix::fs::MetadataExt,
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use dawdle_assemble::Continuous;
use dawdle_backends::{Destination, Shipper};
use dawdle_capture::{ContinuousRecorder, Error, Target};
use dawdle_profile::Info;
use dawdle_text::printable;

use crate::{
    clock::unix_ns,
    config::Config,
    folder::{claim::Claim, disk::Disk, store::Store},
    labels::Labels,
    metrics::{health::Health, http::serve, page::page},
    process::{memory, privileges},
    watch::Watch,
};

/// How often a cgroup that is away is looked for.
const LOOK_INTERVAL: Duration = Duration::from_millis(200);
/// An engine that is exhausted sooner would only be so again.
const SHORTEST_LIFE: Duration = Duration::from_secs(3600);

/// For the last profile. What is left waits in the spool.
const CLOSING_PATIENCE: Duration = Duration::from_secs(5);

/// Drop it after whatever offers profiles.
struct Backends(Shipper);

impl Drop for Backends {
    fn drop(&mut self) {
        self.0.close(CLOSING_PATIENCE);
    }
}

/// Gives up what the agent does not need. Call it before any thread is started.
pub fn prepare(config: &Config) {
    if let Err(error) = privileges::shed(config.recording.probing.is_some()) {
        log::warn!("CAP_SYS_ADMIN is not needed here, but cannot be given up: {error}");
    }
    memory::limit_arenas();
}

/// Records until `is_stopping` says so. It clears `is_asked_to_save` as it acts on that.
pub fn run(
    config: &Config,
    destinations: Vec<Destination>,
    is_asked_to_save: &AtomicBool,
    is_stopping: &mut dyn FnMut() -> bool,
) -> anyhow::Result<()> {
    let (claim, health) = (Claim::new(&config.output, config.make_folder)?, Health::default());
    health.change(|health| health.started_unix_ns = unix_ns());
    let tell = |line: &str| log::info!("{}", printable(line));
    let backends =
        Backends(Shipper::start(destinations, &config.spool, config.make_folder, config.spool_max_size, tell)?);
    if let Some(address) = config.metrics {
        let (source, shipper) = (health.clone(), backends.0.clone());
        let address = serve(address, health.clone(), move || page(&source.figures(), &shipper).into_text())?;
        log::info!("metrics are at http://{address}/metrics");
    }
    let mut disk = Disk::start(Store::new(claim, config, &health, backends.0.clone()))?;
    while await_target(config, &health, is_stopping)
        && record(config, &mut disk, &health, is_asked_to_save, is_stopping)?
    {}
    Ok(())
}

fn cgroup_of(config: &Config) -> Option<&Path> {
    if let Target::Cgroup(path) = &config.recording.target { Some(path) } else { None }
}

/// A service's cgroup goes when it stops. False if the agent is to stop first.
fn await_target(config: &Config, health: &Health, is_stopping: &mut dyn FnMut() -> bool) -> bool {
    let Some(path) = cgroup_of(config).filter(|path| !path.exists()) else { return true };
    log::warn!("there is no cgroup {}; waiting for it", path.display());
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
    config: &Config,
    disk: &mut Disk,
    health: &Health,
    is_asked_to_save: &AtomicBool,
    is_stopping: &mut dyn FnMut() -> bool,
) -> anyhow::Result<bool> {
    let cgroup = || cgroup_of(config).map(|path| path.metadata().ok().map(|folder| folder.ino()));
    let (first_cgroup, labels) = (cgroup(), Labels::new(&config.labels));
    let recorder = match start(config, labels.clone()) {
        Err(_) if cgroup() != first_cgroup || first_cgroup == Some(None) => return Ok(true),
        recorder => recorder?,
    };
    let info = Info { host: labels.host().into(), ..recorder.info().clone() };
    let (mut watch, began) = (Watch::new(recorder, &info, config, disk, health)?, Instant::now());
    health.change(|health| health.is_recording = true);
    log::info!("{}", printable(&format!("recording {} to {}", info.target, config.output.display())));
    let goes_on = loop {
        if is_asked_to_save.swap(false, Relaxed) {
            watch.flight.signal();
        }
        if is_stopping() {
            break false;
        }
        if watch.step()? {
            health.change(|health| health.heard = Some(Instant::now()));
            if cgroup() != first_cgroup || watch.recorder.is_exhausted() && began.elapsed() > SHORTEST_LIFE {
                break true;
            }
        }
    };
    watch.finish()?;
    health.change(|health| (health.is_recording, health.kernel_bytes, health.flight_bytes) = (false, 0, 0));
    Ok(goes_on)
}

fn start(config: &Config, labels: Labels) -> Result<ContinuousRecorder, Error> {
    let continuous = Continuous {
        labeller: Box::new(move |cgroup, process| labels.of(cgroup, process)),
        slow_ns: config.slower_than.map(|limit| limit.as_nanos() as u64),
        reads_debug_info: config.reads_debug_info,
    };
    let mut notices = Vec::new();
    let recorder = ContinuousRecorder::start(config.recording.clone(), continuous, &mut notices);
    notices.into_iter().for_each(|notice| log::warn!("{notice}"));
    recorder
}
