//! `dawdle agent`: recording for ever, to a folder and to the flight recorder's memory.

mod backends;
mod config;

use std::{
    path::Path,
    sync::{Arc, atomic::AtomicBool},
};

use anyhow::ensure;
use dawdle_agent::{Config, Labels};
use dawdle_capture::{Settings, Target};
use dawdle_text::{fit, size, span};

use super::record::{launch::Inheritance, signals::Signals};
use crate::{
    args::agent::Agent,
    output::{destination::make_folder, terminal},
};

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
    let config = configuration(&arguments)?;
    dawdle_agent::prepare(&config);
    Inheritance::note_and_widen();
    let (mut signals, is_asked_to_save) = (Signals::catch()?, Arc::new(AtomicBool::new(false)));
    signal_hook::flag::register(libc::SIGUSR1, is_asked_to_save.clone())?;

    dawdle_agent::run(&config, backends::destinations(&arguments)?, &is_asked_to_save, &mut || signals.next().is_some())
}

fn configuration(arguments: &Agent) -> anyhow::Result<Config> {
    let (target, description) = target(arguments);
    let recording = Settings {
        description,
        max_overhead: Some(arguments.max_overhead),
        records_waits: !arguments.cpu_only,
        times_sockets: !arguments.no_socket_time,
        reads_payloads: !arguments.no_payloads,
        tls_budget: arguments.probes.budget(),
        activity_variable: arguments.activity_variable.clone(),
        probing: arguments.probes.probing(&[])?,
        search: arguments.debug.search(),
        ..Settings::usual(target, arguments.captured_frequency())
    };
    Ok(Config {
        recording,
        reads_debug_info: arguments.debug_info,
        labels: labels(arguments),
        metrics: arguments.metrics.0,
        output: arguments.output.clone(),
        make_folder,
        frequency: arguments.frequency,
        rotate_every: arguments.rotate_every,
        max_size: arguments.max_size,
        max_age: arguments.max_age,
        slower_than: arguments.slower_than,
        flight_ignore: arguments.flight_ignore.clone(),
        flight_window: arguments.flight_window,
        flight_pause: arguments.flight_pause,
        spool: backends::spool(arguments),
        spool_max_size: arguments.backends.spool_max_size,
    })
}

fn labels(arguments: &Agent) -> Vec<(String, String)> {
    arguments.label.iter().cloned().chain(arguments.service.clone().map(|name| ("service".into(), name))).collect()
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
    let labels = Labels::new(&labels(arguments)).of(None, None).pairs.into_iter().skip(1);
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
