//! `dawdle stats`.

use dawdle_analysis::{Filter, Stats, View};
use dawdle_text::{count, counted, fit, percent, share, size, time};
use serde::Serialize;

use super::report::trust::naming_hints;
use crate::{
    args,
    input::open::read_profile_for,
    output::terminal::{self, DIM},
};

#[derive(Serialize)]
struct Document<'a> {
    engine: &'a str,
    started: String,
    target: &'a str,
    host: &'a str,
    kernel: &'a str,
    duration_ns: u64,
    period_ns: u64,
    file_bytes: usize,
    complete: bool,
    filtered: bool,
    #[serde(flatten)]
    stats: &'a Stats,
}

pub fn run(arguments: &args::Stats) -> anyhow::Result<()> {
    let filter = arguments.filters.filter()?;
    let (mut profile, filtered) = (read_profile_for(&arguments.input, &filter)?, filter != Filter::default());
    if filtered {
        profile = View::new(profile, &filter).into_profile();
    }
    let info = &profile.info;
    let started = jiff::Timestamp::from_nanosecond(info.started_unix_ns.into()).unwrap_or_default();
    let document = Document {
        engine: &info.engine,
        started: format!("{started:.3}"),
        target: &info.command_line(),
        host: &info.host,
        kernel: &info.kernel,
        duration_ns: profile.duration_ns(),
        period_ns: info.period_ns,
        file_bytes: profile.file_len,
        complete: profile.damage.is_empty(),
        filtered,
        stats: &dawdle_analysis::stats(&profile),
    };
    Ok(if arguments.json { terminal::print_json(&document) } else { terminal::print_lines(lines(&document)) }?)
}

/// Those that are not 0, the largest first, each with its share.
fn breakdown<'a>(counts: impl Iterator<Item = (&'a str, u64)>) -> String {
    let mut counts: Vec<(&str, u64)> = counts.filter(|&(_, count)| count > 0).collect();
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let total = counts.iter().fold(0u64, |total, &(_, count)| total.saturating_add(count));
    let parts: Vec<String> =
        counts.iter().map(|&(word, part)| format!("{word} {} ({})", count(part), percent(part, total))).collect();
    if parts.is_empty() { "none".into() } else { parts.join(", ") }
}

fn lines(document: &Document<'_>) -> Vec<String> {
    let Document { stats, duration_ns, .. } = document;
    let (cost, of_cpu) = (&stats.overhead, |ns| format!("{} ({} of one CPU)", time(ns), percent(ns, *duration_ns)));
    let by_word = |counts: &std::collections::BTreeMap<String, u64>| {
        breakdown(counts.iter().map(|(word, &n)| (word.as_str(), n)))
    };
    let mut rows = vec![
        ("target", document.target.to_owned()),
        (
            "recorded",
            format!(
                "{} for {}, on {} (Linux {})",
                document.started,
                time(*duration_ns),
                document.host,
                document.kernel
            ),
        ),
        match document.period_ns {
            0 => ("engine", document.engine.into()),
            period_ns => ("engine", format!("{}, a sample every {}", document.engine, time(period_ns))),
        },
        (
            "events",
            format!(
                "{} samples and {} waits in {}",
                count(stats.samples),
                count(stats.waits),
                size(document.file_bytes as u64)
            ),
        ),
        ("lost", by_word(&stats.lost)),
        ("stacks end", breakdown(stats.stacks.iter().map(|(&word, &count)| (word, count)))),
        ("inferred", format!("{}, by a frame pointer or by reading code", counted(stats.inferred_stacks, "stack"))),
        (
            "walks",
            format!(
                "{}, of which the recorder finished {}",
                count(stats.unwinds),
                count(stats.unwinds_finished_in_recorder)
            ),
        ),
        ("frames from", by_word(&stats.frames)),
        (
            "stitched",
            format!(
                "{}, {} orphaned; {:.1} events a walk",
                counted(stats.deferred.stitched, "event"),
                count(stats.deferred.orphaned),
                (stats.events() - stats.stackless()) as f64 / stats.unwinds.max(1) as f64
            ),
        ),
        ("kernel cost", {
            let time = if document.engine == "bpf" { of_cpu(cost.kernel_ns) } else { "time not known".into() };
            format!("{time}, {} of maps and rings", size(cost.kernel_bytes))
        }),
        (
            "recorder cost",
            format!(
                "{}, {} to start and finish, {} at its peak",
                of_cpu(cost.recording_ns()),
                time(cost.setup_ns),
                size(cost.recorder_peak_bytes)
            ),
        ),
        ("named", format!("{} of frames", share(stats.named_share))),
    ];
    // What perf cost is not in its file.
    rows.retain(|(name, _)| stats.records.is_empty() || !name.ends_with(" cost"));
    for (name, counts) in [("counted", &stats.counted), ("records", &stats.records)] {
        rows.extend((!counts.is_empty()).then(|| (name, by_word(counts))));
    }
    let scope = "events, stacks and names are of what passes the filters, and the rest is of the whole recording";
    rows.extend(document.filtered.then(|| ("filtered", scope.into())));
    rows.extend(stats.probes.iter().map(|probes| {
        let mut facts = vec![format!("{} hits cost {} of the kernel's", count(probes.hits), of_cpu(probes.cost_ns))];
        facts.extend(
            (probes.skipped_ns > 0)
                .then(|| format!("skipped {} of the time", percent(probes.skipped_ns, *duration_ns))),
        );
        facts.extend(probes.machine_wide.then(|| "in every process that maps their files".into()));
        ("probes", facts.join("; "))
    }));
    rows.extend((!stats.governor.is_empty()).then(|| {
        let get = |word| stats.governor.get(word).copied().unwrap_or(0);
        let [samples, waits] = ["longest_period_ns", "longest_wait_period_ns"].map(|word| time(get(word)));
        let skipped = percent(get("skipped_ns"), *duration_ns);
        (
            "governor",
            format!("periods of up to {samples} for samples and {waits} for waits; no waits {skipped} of the time"),
        )
    }));
    let losses = dawdle_analysis::words::losses::of(stats);
    rows.extend(losses.iter().map(|loss| ("loss", format!("{}: {} {}", loss.cause, loss.sentence, loss.remedy))));
    rows.extend(stats.notes.iter().map(|note| ("note", note.clone())));
    rows.extend(naming_hints(stats, 10).into_iter().map(|hint| ("", hint)));
    rows.extend(stats.problems.iter().map(|module| ("problem", format!("{}: {}", module.path, module.problem))));
    rows.into_iter().map(|(name, value)| format!("{DIM}{name:>13}{DIM:#}  {}", fit(&value, 1000))).collect()
}
