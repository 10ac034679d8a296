//! The default report, on one screen.

use anstyle::{AnsiColor, Style};
use dawdle_analysis::words::chain;
use dawdle_analysis::{Awaited, Cause, Doing, Overview, Row};
use dawdle_profile::{Profile, counter};
use dawdle_text::{counted, fit, percent, time, weight};

use crate::output::terminal::{BOLD, DIM};

const INDENT: usize = 18;
const GUARANTEED_ROWS: usize = 4;
const BAR_COLUMNS: u128 = 30;
/// A row with less than this many thousandths of the time is not worth its lines, unless it is the first of its kind.
const NEGLIGIBLE: u64 = 5;

struct Part<'a> {
    kind: Doing,
    title: &'a str,
    unit: Option<&'a str>,
    style: Style,
    ns: u64,
    rows: &'a [Row],
}

/// With `room`, as many rows as fit in that many lines, the heaviest first; else all.
pub fn lines(
    profile: &Profile,
    overview: &Overview,
    is_filtered: bool,
    columns: usize,
    room: Option<usize>,
) -> Vec<String> {
    let (times, busy_ns) = (&overview.times, overview.times.busy_ns());
    let threads =
        format!("{} in {}", counted(overview.threads as u64, "thread"), counted(overview.processes as u64, "process"));
    let threads = if profile.has_timeline() { threads } else { "summed".into() };
    let facts = format!("{}, {threads}{}", time(profile.duration_ns()), if is_filtered { " (filtered)" } else { "" });
    let target = fit(&profile.info.command_line(), columns.saturating_sub(facts.len() + 2));
    let mut lines = vec![format!("{BOLD}{target}{BOLD:#}: {facts}")];
    if overview.threads == 0 {
        let why = if is_filtered {
            "No event passes the filters."
        } else if !profile.damage.is_empty() {
            "No event is in the intact part of the file."
        } else if profile.counters.group(counter::RECORDS).next().is_some() {
            "This perf.data has no samples."
        } else if !profile.info.has_waits {
            "Nothing was recorded: the target was on a CPU for too short a time to be sampled, and waits were left out."
        } else {
            "Nothing was recorded: the target ran for less than a sampling period."
        };
        return [lines, vec![why.into()]].concat();
    }

    let unit = profile.unit.as_deref();
    let running = fit(unit.unwrap_or("Running"), 40) + " ";
    let part =
        |kind, title, color: AnsiColor, ns, rows| Part { kind, title, unit, style: color.on_default(), ns, rows };
    let mut parts = vec![
        part(Doing::Running, running.as_str(), AnsiColor::Yellow, times.running_ns, &overview.running),
        part(Doing::Queued, "Waiting for a CPU", AnsiColor::Magenta, times.queued_ns, &overview.queued),
        part(Doing::Blocked, "Blocked", AnsiColor::Blue, times.blocked_ns, &overview.blocked),
        Part { style: DIM, ..part(Doing::Idle, "Idle", AnsiColor::White, times.idle_ns, &overview.idle) },
    ];
    parts.retain(|part| {
        if part.kind == Doing::Idle { part.ns > 0 } else { profile.info.has_waits || part.kind == Doing::Running }
    });

    let mut room = room.map(|room| room.saturating_sub(lines.len() + 2 * parts.len()));
    let mut shown: Vec<Vec<String>> = vec![Vec::new(); parts.len()];
    let mut is_full = vec![false; parts.len()];
    let mut candidates: Vec<_> = parts
        .iter()
        .enumerate()
        .flat_map(|(at, part)| part.rows.iter().enumerate().map(move |row| (at, row)))
        .collect();
    // Every kind gets its first few rows before the heaviest gets more, and idle waits come last among equals.
    let round =
        |kind, rank: usize| if kind == Doing::Idle && rank > 0 { GUARANTEED_ROWS } else { rank.min(GUARANTEED_ROWS) };
    let heft = |kind, row: &Row| if kind == Doing::Idle { 0 } else { row.ns };
    candidates
        .sort_by_key(|&(at, (rank, row))| (round(parts[at].kind, rank), std::cmp::Reverse(heft(parts[at].kind, row))));
    for (at, (rank, row)) in candidates {
        let text = row_lines(&parts[at], row, busy_ns, columns);
        let is_minor =
            if parts[at].kind == Doing::Idle { rank >= 3 } else { rank > 0 && row.ns / NEGLIGIBLE < busy_ns / 1000 };
        is_full[at] |= room.is_some_and(|room| is_minor || text.len() > room);
        if !is_full[at] {
            room = room.map(|room| room - text.len());
            shown[at].extend(text);
        }
    }
    for (part, rows) in parts.iter().zip(shown) {
        lines.extend([String::new(), heading(part, busy_ns)]);
        lines.extend(rows);
    }
    lines
}

fn heading(part: &Part<'_>, busy_ns: u64) -> String {
    let Part { title, style, ns, .. } = *part;
    if part.kind == Doing::Idle {
        return format!(
            "{BOLD}{:>9}{:7}  {title}{BOLD:#} {DIM}(waiting for work; not in the shares){DIM:#}",
            time(ns),
            ""
        );
    }
    let bar =
        "█".repeat(((u128::from(ns) * BAR_COLUMNS + u128::from(busy_ns / 2)) / u128::from(busy_ns.max(1))) as usize);
    format!("{BOLD}{:>9}{:>7}  {title:18}{BOLD:#}{style}{bar}{style:#}", weight(ns, part.unit), percent(ns, busy_ns))
}

fn row_lines(part: &Part<'_>, row: &Row, busy_ns: u64, columns: usize) -> Vec<String> {
    let (room, is_blocked) = (columns - INDENT, part.kind == Doing::Blocked);
    let mut frames = row.stack.clone();
    if let Some((last, state)) = frames.last_mut().zip(row.state.filter(|&state| state != "sleep")) {
        *last = format!("{last} [{state}]");
    }
    let share = if part.kind == Doing::Idle { String::new() } else { percent(row.ns, busy_ns) };
    let mut lines = chain::lines(&frames, row.has_more_callers, room, if is_blocked { 2 } else { 1 });
    for (at, line) in lines.iter_mut().enumerate() {
        let (ns, share) = if at == 0 { (weight(row.ns, part.unit), share.as_str()) } else { Default::default() };
        *line = format!("{ns:>9}{share:>7}  {line}");
    }
    if let Some(waited_on) = row.waited_on.as_ref().filter(|it| !matches!(it.kind, Awaited::Lock | Awaited::Gil)) {
        lines.push(format!("{:INDENT$}  {DIM}waiting for {}{DIM:#}", "", fit(&waited_on.words(), room - 14)));
    }
    // A thread that held the CPU for a small part of the time is no explanation.
    if let Some(cause) = row.cause.as_ref().filter(|cause| is_blocked || cause.ns >= row.ns / 4) {
        let text = cause_lines(cause, row.ns, is_blocked, room - 2);
        lines.extend(text.iter().map(|line| format!("{:INDENT$}  {DIM}{line}{DIM:#}", "")));
    }
    lines
}

fn cause_lines(cause: &Cause, row_ns: u64, is_blocked: bool, columns: usize) -> Vec<String> {
    let (thread, share) = (fit(cause.thread.as_deref().unwrap_or_default(), 32), percent(cause.ns, row_ns));
    let words = match cause.kind {
        "quota" => format!("throttled by the CPU quota of {}", fit(cause.cgroup.as_deref().unwrap_or_default(), 60)),
        _ if !is_blocked => format!("while the CPU ran {thread}"),
        _ if cause.holder => format!("behind {thread}"),
        "open" => "still waiting at the end".into(),
        "timer" => "ended by a timer".into(),
        "irq" => "ended by an interrupt".into(),
        "kernel" => format!("ended by the kernel's {thread}"),
        "thread" => format!("ended by {thread}"),
        _ => "ended by something that was not noted".into(),
    };
    let lead = format!("{share} {words}");
    if cause.stack.is_empty() {
        return vec![lead];
    }
    let indent = unicode_width::UnicodeWidthStr::width(lead.as_str()) + 4;
    let frames = chain::lines(&cause.stack, false, columns.saturating_sub(indent).max(20), 2);
    let lead = |at| if at == 0 { format!("{lead} in ") } else { " ".repeat(indent) };
    frames.iter().enumerate().map(|(at, line)| lead(at) + line).collect()
}
