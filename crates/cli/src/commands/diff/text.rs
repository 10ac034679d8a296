//! A comparison for the terminal.

use anstyle::{AnsiColor, Style};
use dawdle_analysis::words::chain;
use dawdle_analysis::{Change, Diff, FunctionChange, Per, Recording, Regression, RequestChange, Verdict};
use dawdle_text::{count, counted, fit, share, time, weight, wrap};

use crate::{
    args,
    output::terminal::{self, BOLD, DIM, WARNING},
};

const DEFAULT_ROWS: usize = 10;
const INDENT: usize = 41;
const MORE: Style = AnsiColor::Red.on_default();
const LESS: Style = AnsiColor::Blue.on_default();

struct Page<'a> {
    diff: &'a Diff,
    shows_noise: bool,
    rows: usize,
    /// For names.
    room: usize,
}

pub fn lines(diff: &Diff, regressions: &[Regression], arguments: &args::diff::Diff) -> Vec<String> {
    let columns = terminal::size(std::io::stdout()).map_or(120, |(columns, _)| columns.max(INDENT + 24));
    let page =
        Page { diff, shows_noise: arguments.all, rows: arguments.top.unwrap_or(DEFAULT_ROWS), room: columns - INDENT };
    let per = match diff.per {
        Per::Second => "per second",
        Per::Request => "per request",
        Per::Run => "per run",
    };
    let mut lines = vec![recording("before", &diff.before, columns), recording("after", &diff.after, columns)];
    lines.extend([String::new(), heading(&format!("in all, {per}"))]);
    let running = diff.unit.as_deref().unwrap_or("running");
    for (title, change) in
        [(running, Some(diff.running)), ("waiting for a CPU", diff.queued), ("blocked", diff.blocked)]
    {
        lines.extend(change.map(|change| page.row(&change, &[fit(title, page.room)])).unwrap_or_default());
    }
    let functions = diff.functions.iter().filter(|row| row.own.before_count + row.own.after_count > 0 || row.is_spread);
    let waits = diff.waits.iter().map(|row| (row.change, chain::lines(&row.stack, false, page.room, 2)));
    let parts = [
        page.part(&format!("{running}, by function"), functions.map(|row| (*row.main(), page.function(row)))),
        page.part("blocked, by wait", waits),
        page.part("requests, by name", diff.requests.iter().flat_map(|row| page.request(row))),
    ];
    let is_quiet = parts.iter().all(Vec::is_empty);
    lines.extend(parts.concat());
    lines.push(String::new());

    let mut notes = Vec::from_iter(diff.notes.iter().map(|note| (WARNING, format!("Note: {note}."))));
    let lone = |word, has: fn(&RequestChange) -> bool| {
        let names = Vec::from_iter(diff.requests.iter().filter(|row| has(row)).map(|row| fit(&row.name, 40)));
        let more = if names.len() > 5 { format!(" and {} more", names.len() - 5) } else { String::new() };
        (!names.is_empty())
            .then(|| (DIM, format!("Requests only {word}: {}{more}.", names[..names.len().min(5)].join(", "))))
    };
    notes.extend(
        lone("before", |row| row.after_count == 0).into_iter().chain(lone("after", |row| row.before_count == 0)),
    );
    if !arguments.all {
        let what = if is_quiet { "No function, wait or request" } else { "Nothing else" };
        notes.push((
            if is_quiet { Style::new() } else { DIM },
            format!("{what} differs by more than noise; --all shows the rest."),
        ));
    }
    notes.extend(per_hint(diff, arguments.per).map(|hint| (DIM, hint.into())));
    for (style, note) in notes {
        lines.extend(wrap(&note, columns).iter().map(|line| format!("{style}{line}{style:#}")));
    }
    lines.extend(arguments.threshold.map(|percent| verdict(percent, regressions, columns)).unwrap_or_default());
    lines
}

fn recording(word: &str, recording: &Recording, columns: usize) -> String {
    let mut facts = format!("{}, {}", time(recording.duration_ns), counted(recording.events, "event"));
    if let Some(requests) = recording.requests.filter(|&requests| requests > 0) {
        let rate = requests as f64 * 1e9 / recording.duration_ns.max(1) as f64;
        facts += &format!(", {}", counted(requests, "request"));
        facts += &if rate >= 10.0 { format!(" ({} a second)", count(rate as u64)) } else { String::new() };
    }
    format!(
        "{DIM}{word:>6}{DIM:#}  {BOLD}{}{BOLD:#}: {facts}",
        fit(&recording.target, columns.saturating_sub(facts.len() + 10).max(8))
    )
}

fn heading(title: &str) -> String {
    format!("{BOLD}{:>9}{:>10}{:>11}{:>9}  {}{BOLD:#}", "before", "after", "change", "", fit(title, 80))
}

/// Where the default may not be what was meant.
fn per_hint(diff: &Diff, asked: Option<Per>) -> Option<&'static str> {
    let (before, after) = (diff.before.duration_ns, diff.after.duration_ns);
    match diff.per {
        _ if asked.is_some() || before.abs_diff(after) < before / 10 => None,
        Per::Second => Some("The lengths differ. If both runs did the same work, --per run compares their totals."),
        Per::Run => Some("The lengths differ. If the runs did not do the same work, use --per second."),
        Per::Request => None,
    }
}

fn verdict(threshold: f64, regressions: &[Regression], columns: usize) -> Vec<String> {
    if regressions.is_empty() {
        return vec![format!("Nothing got slower by more than {threshold}%.")];
    }
    let row = |row: &Regression| format!("{:>9}  {}", growth(row.percent / 100.0), fit(&row.name, columns - 11));
    let heading = format!("{MORE}{BOLD}Slower by more than {threshold}%:{BOLD:#}");
    [heading].into_iter().chain(regressions.iter().take(DEFAULT_ROWS).map(row)).collect()
}

fn growth(fraction: f64) -> String {
    match fraction {
        9999.0.. => "new".into(),
        9.0.. => format!("×{:.0}", fraction + 1.0),
        ..0.0 => format!("-{}", share(-fraction)),
        _ => format!("+{}", share(fraction)),
    }
}

impl Page<'_> {
    fn part(&self, title: &str, rows: impl Iterator<Item = (Change, Vec<String>)>) -> Vec<String> {
        let mut rows = rows.filter(|(change, _)| self.shows_noise || change.is_real());
        let mut lines: Vec<String> =
            rows.by_ref().take(self.rows).flat_map(|(change, text)| self.row(&change, &text)).collect();
        let more = rows.count() as u64;
        lines.extend((more > 0).then(|| format!("{DIM}and {} more; -n shows them{DIM:#}", count(more))));
        if lines.is_empty() { lines } else { [vec![String::new(), heading(title)], lines].concat() }
    }

    fn row(&self, change: &Change, text: &[String]) -> Vec<String> {
        let amount = |ns: f64| match ns.abs() {
            // Events can be rarer than requests.
            small @ 0.005..9.995 => format!("{small:.2}{}", if self.diff.unit.is_none() { " ns" } else { "" }),
            large => weight(large.round() as u64, self.diff.unit.as_deref()),
        };
        let (style, ratio) = match change.verdict {
            Verdict::Noise => (DIM, if change.growth_ns() == 0.0 { "same" } else { "noise" }.into()),
            Verdict::Less if change.after_ns == 0.0 => (LESS, "gone".into()),
            verdict => {
                (if verdict == Verdict::More { MORE } else { LESS }, growth(change.growth_ns() / change.before_ns))
            }
        };
        let sign = match change.growth_ns() {
            ..0.0 => "-",
            0.0 => "",
            _ => "+",
        };
        let (before, after) = (amount(change.before_ns), amount(change.after_ns));
        let figures = format!(
            "{before:>9}{after:>10}{style}{:>11}{ratio:>9}{style:#}  ",
            format!("{sign}{}", amount(change.growth_ns()))
        );
        let line = |(at, line): (usize, &String)| {
            if at == 0 { format!("{figures}{line}") } else { format!("{:INDENT$}{line}", "") }
        };
        if text.is_empty() { vec![figures] } else { text.iter().enumerate().map(line).collect() }
    }

    fn function(&self, row: &FunctionChange) -> Vec<String> {
        let frames = [&row.callers[..], std::slice::from_ref(&row.name)].concat();
        let aside = if row.is_spread { " with its callees" } else { "" };
        let mut lines = chain::lines(&frames, false, self.room - aside.len(), 1);
        lines[0] += &format!("{DIM}{aside}{DIM:#}");
        if !row.includes.is_empty() {
            let words = format!("  includes {}, inlined or renamed", row.includes.join(", "));
            lines.push(format!("{DIM}{}{DIM:#}", fit(&words, self.room)));
        }
        lines
    }

    fn request(&self, row: &RequestChange) -> impl Iterator<Item = (Change, Vec<String>)> {
        let counts = format!(" ({}, then {})", count(row.before_count), count(row.after_count));
        row.measures().map(move |(word, change)| {
            let counts = if self.room > counts.len() + 30 { counts.as_str() } else { "" };
            (change, vec![format!("{word:7} {}{DIM}{counts}{DIM:#}", fit(&row.name, self.room - 8 - counts.len()))])
        })
    }
}
