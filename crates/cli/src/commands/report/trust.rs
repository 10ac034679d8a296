//! The lines under a report that say how far to trust it, and what would make it better.

use dawdle_analysis::{Stats, Unnamed};
use dawdle_profile::{End, ModuleKind, Profile};
use dawdle_text::{count, counted, percent, share, size, wrap};

use crate::output::terminal::{DIM, WARNING};

/// Names are worth a hint in a report once this share of frames lacks one.
const NOTABLY_UNNAMED: f64 = 0.02;

pub fn lines(stats: &Stats, profile: &Profile, columns: usize) -> Vec<String> {
    let (duration_ns, is_damaged) = (profile.duration_ns(), !profile.damage.is_empty());
    let (events, cost) = (stats.events() - stats.stackless(), &stats.overhead);
    let lost = stats.lost.values().fold(0u64, |total, &count| total.saturating_add(count));
    let mut facts = Vec::new();
    if events > 0 {
        let mut notes = Vec::new();
        let commonest_cut = stats
            .stacks
            .iter()
            .filter(|(word, _)| ![End::Root.word(), End::NotSampled.word()].contains(word))
            .max_by_key(|(_, count)| **count);
        notes.extend(commonest_cut.map(|(word, &cut)| format!("{} {word}", count(cut))));
        notes.extend(
            (stats.inferred_stacks > events / 100)
                .then(|| format!("{} partly inferred", percent(stats.inferred_stacks, events))),
        );
        let notes = if notes.is_empty() { String::new() } else { format!(" ({})", notes.join(", ")) };
        facts.push(format!("{} of {} whole{notes}", percent(stats.whole(), events), counted(events, "stack")));
    }
    facts.extend((stats.stackless() > 0).then(|| format!("{} without a stack", counted(stats.stackless(), "event"))));
    facts.push(if is_damaged {
        "part of the file is missing".into()
    } else if lost == 0 {
        "nothing lost".into()
    } else {
        format!("{} lost (`dawdle stats` says which)", counted(lost, "record"))
    });
    let each = if profile.agents().is_some() { " on average" } else { "" };
    let cpu = percent(cost.kernel_ns.saturating_add(cost.recording_ns()), duration_ns);
    let memory = size(cost.recorder_peak_bytes.saturating_add(cost.kernel_bytes));
    facts.extend(stats.records.is_empty().then(|| format!("dawdle took {cpu} of one CPU{each} and {memory}")));

    let is_doubtful = is_damaged || lost > 0 || stats.whole() < events - events / 100;
    let mut notes = vec![(if is_doubtful { WARNING } else { DIM }, format!("Trust: {}.", facts.join("; ")))];
    if !profile.requests.is_empty() {
        notes.push((
            DIM,
            "Requests: `dawdle requests` lists them, and `dawdle explain` says why the slowest were slow.".into(),
        ));
    }
    notes.extend(events_note(stats, profile).map(|note| (DIM, note)));
    notes.extend(stats.notes.iter().map(|note| (DIM, format!("Note: {note}."))));
    if let Some(first) = stats.problems.first() {
        let more = if stats.problems.len() > 1 { " (`dawdle stats` lists more)" } else { "" };
        notes.push((WARNING, format!("Problem: {}: {}{more}.", first.path, first.problem)));
    }
    if let Some(module) =
        stats.unnamed.iter().find(|module| module.share >= NOTABLY_UNNAMED && remedy(module).is_some())
    {
        notes.extend(hint(module).map(|hint| (DIM, format!("Names: {hint}."))));
    }
    let styled = notes
        .iter()
        .flat_map(|(style, text)| wrap(text, columns).into_iter().map(move |line| format!("{style}{line}{style:#}")));
    [String::new()].into_iter().chain(styled).collect()
}

/// What the figures are of, where an import has events that are no clock.
fn events_note(stats: &Stats, profile: &Profile) -> Option<String> {
    let shown = match &profile.unit {
        Some(event) => format!("the figures are counts of {event}, and not time"),
        None if stats.counted.values().sum::<u64>() < stats.samples => "the figures are time".into(),
        None => "the figures are waits alone; running time takes `perf record -e cpu-clock`".into(),
    };
    let others = stats.counted.iter().filter(|(name, _)| Some(*name) != profile.unit.as_ref());
    let others = Vec::from_iter(others.map(|(name, &samples)| format!("{name} ({})", counted(samples, "sample"))));
    let more = if others.is_empty() { String::new() } else { format!(" --event NAME shows {}.", others.join(", ")) };
    (!stats.counted.is_empty()).then(|| format!("Events: {shown}.{more}"))
}

/// What would name the modules that have the most frames without a name.
pub fn naming_hints(stats: &Stats, most: usize) -> Vec<String> {
    stats.unnamed.iter().filter(|module| module.share >= NOTABLY_UNNAMED / 20.0).filter_map(hint).take(most).collect()
}

fn hint(module: &Unnamed) -> Option<String> {
    let name = module.path.rsplit('/').next().unwrap_or_default();
    Some(format!("{} of frames are unnamed in {name}; {}", share(module.share), remedy(module)?))
}

fn remedy(module: &Unnamed) -> Option<String> {
    Some(match (&module.debug_package, &module.build_id) {
        _ if module.kind == ModuleKind::Jit.word() => {
            "have the runtime write a perf map, if it is not one that dawdle reads".into()
        }
        // Nothing would name the vDSO's inner functions, or what a debug file leaves out.
        _ if module.kind != ModuleKind::Elf.word() || module.has_debug_info || !module.path.starts_with('/') => {
            return None;
        }
        (Some(package), Some(_)) => format!("install {package}, then run `dawdle name`"),
        (None, Some(id)) => format!(
            "put its unstripped copy or debug file (build id {id}) in DIR, then run `dawdle name --debug-dir DIR`"
        ),
        (_, None) => "it has no build id to find a debug file by, so record a build that is not stripped".into(),
    })
}
