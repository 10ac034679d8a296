//! `dawdle probes`.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use dawdle_capture::{Defer, Probing, Seen, Settings, Target};
use dawdle_elf::{ElfFile, Origin, Root, open_regular};
use dawdle_requests::probes::{Candidate, File, Planner, Rules};
use dawdle_text::{count, fit, quoted, time};
use serde::Serialize;

use crate::{
    args::probes::Probes,
    output::terminal::{self, BOLD, DIM},
};

/// Of each file. A live process's are tried, and only those that are hit are shown.
const MOST_LISTED: usize = 30;
const MOST_TRIED: usize = 200;
const MOST_SAMPLES: usize = 3;

#[derive(Serialize)]
struct Document {
    preset: Option<&'static str>,
    /// For a live process.
    duration_ns: Option<u64>,
    probes: Vec<Row>,
    /// Functions that were left out.
    more: usize,
}

#[derive(Serialize)]
struct Row {
    probe: String,
    kind: &'static str,
    file: String,
    arguments: Option<usize>,
    hits: Option<u64>,
    /// The clause that reads the samples.
    name: Option<String>,
    samples: Vec<String>,
}

pub fn run(arguments: &Probes) -> anyhow::Result<()> {
    if let Some(name) = &arguments.preset {
        return Ok(terminal::print_lines(Rules::built_in(name)?.lines().map(String::from))?);
    }
    let (files, piece) = (files(arguments)?, arguments.matching.as_deref());
    let planner = Planner::new(Rules::default(), arguments.debug.search(), false);
    let (mut listed, mut more) = (Vec::new(), 0);
    let mut room = if arguments.pid.is_some() || piece.is_some() { MOST_TRIED } else { MOST_LISTED };
    for (index, file) in files.iter().enumerate() {
        // The system's libraries have many probes and handlers, and none of them serves the program's requests.
        let is_of_system =
            index > 0 && ["/lib", "/lib64", "/usr/lib", "/usr/lib64"].iter().any(|at| file.origin.path.starts_with(at));
        let mut candidates = planner.usdt_candidates(file, piece.unwrap_or_default());
        if piece.is_some() || !is_of_system || file.origin.path.extension().is_none() {
            let (functions, left_out) = planner.function_candidates(file, piece, room);
            (room, more) = (room - functions.len(), more + left_out);
            candidates.extend(functions);
        }
        listed.push((file.clone(), candidates));
    }
    let counted = arguments.pid.map(|pid| census(pid, arguments, &listed)).transpose()?;
    let (seen, duration) = counted.unzip();
    let mut seen = seen.into_iter().flatten();
    let all = listed.iter().flat_map(|(file, candidates)| candidates.iter().map(move |candidate| (file, candidate)));
    let mut probes = Vec::from_iter(all.map(|(file, candidate)| row(file, candidate, seen.next())));
    probes.sort_by_key(|row| (row.kind != "usdt", Reverse(row.hits)));
    let preset = files.iter().find_map(|file| planner.fitting_preset(file));
    let document = Document { preset, duration_ns: duration.map(|time| time.as_nanos() as u64), probes, more };
    Ok(if arguments.json { terminal::print_json(&document) } else { terminal::print_lines(lines(&document)) }?)
}

fn files(arguments: &Probes) -> anyhow::Result<Vec<File>> {
    let Some(path) = &arguments.elf else {
        let pid = arguments.pid.unwrap_or_default();
        ensure!(dawdle_procfs::exists(pid), dawdle_capture::Error::NoSuchProcess(pid));
        let files = dawdle_capture::files_of(&Target::Processes(vec![pid]));
        ensure!(!files.is_empty(), "cannot read the files of process {pid}. Run the same command with sudo");
        return Ok(files);
    };
    let opened = open_regular(path).map_err(Into::into).and_then(ElfFile::open);
    let elf = opened
        .with_context(|| format!("cannot read {} (for a process, use -p PID)", quoted(&path.to_string_lossy())))?;
    Ok(vec![File { elf, origin: Origin { path: path.canonicalize()?, root: Arc::new(Root::own()?) } }])
}

fn census(pid: u32, arguments: &Probes, listed: &[(File, Vec<Candidate>)]) -> anyhow::Result<(Vec<Seen>, Duration)> {
    let probing = Probing { rules: Rules::default(), keeps_raw_names: false, budget: 1.0, command: Vec::new() };
    let settings = Settings {
        engine: None,
        defer: Defer::Never,
        raw_dump: None,
        target: Target::Processes(vec![pid]),
        description: String::new(),
        arguments: String::new(),
        frequency_hz: 1,
        max_overhead: None,
        is_continuous: false,
        records_waits: false,
        times_sockets: false,
        reads_payloads: false,
        tls_budget: 0.0,
        method: Default::default(),
        activity_variable: None,
        probing: Some(probing),
        search: arguments.debug.search(),
        checks_walker: false,
    };
    Ok(dawdle_capture::census(&settings, listed, arguments.duration)?)
}

fn row(file: &File, candidate: &Candidate, seen: Option<Seen>) -> Row {
    let hits = seen.as_ref().map(|seen| seen.hits);
    // A register that is no argument holds text only now and then.
    let all = seen.into_iter().flat_map(|seen| seen.samples).rev();
    let regular = all.filter(|(_, samples)| Some(3 * samples.values().sum::<u64>()) >= hits || samples.len() > 10);
    let (name, samples) = regular.max_by_key(|(_, samples)| samples.len()).unzip();
    let mut samples = Vec::from_iter(samples.unwrap_or_default());
    samples.sort_by_key(|&(_, count)| Reverse(count));
    Row {
        probe: candidate.probe.clone(),
        kind: if candidate.arguments.is_some() { "usdt" } else { "function" },
        file: file.origin.path.to_string_lossy().into(),
        arguments: candidate.arguments,
        hits,
        name,
        samples: samples.into_iter().take(MOST_SAMPLES).map(|(sample, _)| sample).collect(),
    }
}

fn lines(document: &Document) -> Vec<String> {
    let mut lines = Vec::new();
    for (kind, title) in [("usdt", "USDT probes"), ("function", "Functions")] {
        let all = Vec::from_iter(document.probes.iter().filter(|row| row.kind == kind));
        let shown = Vec::from_iter(all.iter().filter(|row| row.hits != Some(0)));
        let width = shown.iter().map(|row| row.probe.chars().count()).max().unwrap_or(0).min(60);
        let over = document.duration_ns.map(|ns| format!(", with their hits a second over {}", time(ns)));
        lines.push(format!(
            "{BOLD}{title}{BOLD:#}{}",
            if all.is_empty() { ": none".into() } else { over.unwrap_or_default() }
        ));
        for row in &shown {
            let rate =
                row.hits.zip(document.duration_ns).map(|(hits, ns)| (hits as f64 * 1e9 / ns as f64).ceil() as u64);
            let (rate, file) =
                (rate.map(|rate| format!("{:>9}", count(rate))), row.file.rsplit('/').next().unwrap_or_default());
            let arguments =
                row.arguments.map(|number| format!(", {}", dawdle_text::counted(number as u64, "argument")));
            let (probe, place) = (fit(&row.probe, usize::MAX), fit(file, 40) + &arguments.unwrap_or_default());
            lines.push(format!("{}  {probe:width$}  {DIM}{place}{DIM:#}", rate.unwrap_or_default()));
            let samples = Vec::from_iter(row.samples.iter().map(|sample| fit(sample, 40))).join(" | ");
            lines.extend(row.name.as_ref().map(|name| format!("{:13}name {name}{DIM} gives{DIM:#} {samples}", "")));
        }
        if shown.len() < all.len() {
            lines.push(format!(
                "  {DIM}{} were not hit; --json lists them{DIM:#}",
                count((all.len() - shown.len()) as u64)
            ));
        }
    }
    let more =
        if document.more > 0 { format!("{} more were left out. ", count(document.more as u64)) } else { String::new() };
    lines.extend([
        format!("  {DIM}{more}--matching TEXT lists the functions with that in their names{DIM:#}"),
        String::new(),
    ]);
    lines.push(match document.preset {
        Some(preset) => format!("Next: {BOLD}sudo dawdle record --preset {preset} -p PID{BOLD:#}"),
        None => {
            format!("Next: {BOLD}sudo dawdle record --request FUNCTION -p PID{BOLD:#}, or --begin PROBE --end PROBE")
        }
    });
    lines
}
