//! A diagnosis for the terminal. Commands are never wrapped, so that they can be copied.

use std::{collections::HashMap, io::stdout};

use anstyle::{AnsiColor, Style};
use dawdle_text::{fit, printable, size, wrap};

use super::{
    check::{Check, Status},
    diagnosis::{Diagnosis, Machine},
    files::File,
};
use crate::output::terminal::{self, BOLD, DIM, WARNING};

const GOOD: Style = AnsiColor::Green.on_default();
/// Where a check's detail starts.
const INDENT: usize = 28;

pub fn lines(diagnosis: &Diagnosis) -> Vec<String> {
    let columns = terminal::size(stdout()).map_or(120, |(columns, _)| columns).clamp(INDENT + 30, 140);
    let mut parts = Vec::new();
    if let Some(Machine { situation, .. }) = &diagnosis.machine {
        parts.push(wrap(&format!("Linux {}; {}", situation.kernel, situation.describe_user()), columns));
    }
    if !diagnosis.files.is_empty() {
        parts.push(table(&diagnosis.files));
    }
    let mut told = HashMap::new();
    parts.push(diagnosis.checks.iter().flat_map(|check| check_lines(check, &mut told, columns)).collect());
    if let Some(Machine { engine, pid, .. }) = &diagnosis.machine {
        let command = format!("`dawdle record{}`", pid.map(|pid| format!(" -p {pid}")).unwrap_or_default());
        parts.push(vec![match engine {
            Some(engine) => format!("{BOLD}{command} would use the {engine} engine.{BOLD:#}"),
            None => format!("{WARNING}{command} would fail: neither engine can start.{WARNING:#}"),
        }]);
    }
    parts.join(&String::new())
}

/// A command is given once: `told` has those that have been, each with its check.
fn check_lines<'a>(check: &'a Check, told: &mut HashMap<&'a str, &'a str>, columns: usize) -> Vec<String> {
    let (style, word) = match check.status {
        Status::Ok => (GOOD, "ok"),
        Status::Limited => (WARNING, "limited"),
        Status::Missing => (WARNING, "missing"),
    };
    let mut lines = wrap(&check.detail.replace('\n', " "), columns - INDENT);
    let fixes: Vec<_> = check.fixes.iter().filter(|fix| !told.contains_key(&*fix.command)).collect();
    if let Some(earlier) = check.fixes.iter().find_map(|fix| told.get(&*fix.command)) {
        lines.push(format!("{DIM}fix:{DIM:#} as for \"{earlier}\""));
    }
    for (index, fix) in fixes.iter().enumerate() {
        let label = if index == 0 && fixes.len() == check.fixes.len() { "fix:" } else { " or:" };
        lines.push(format!("{DIM}{label}{DIM:#} {BOLD}{}{BOLD:#}", printable(&fix.command)));
        let note = wrap(&fix.note, columns - INDENT - 5).into_iter().filter(|line| !line.is_empty());
        lines.extend(note.map(|line| format!("     {DIM}{line}{DIM:#}")));
        told.insert(&fix.command, check.name);
    }
    let head = format!("{style}{word:<9}{style:#}{:<1$}", check.name, INDENT - 9);
    let heads = [head].into_iter().chain(std::iter::repeat(" ".repeat(INDENT)));
    heads.zip(lines).map(|(head, line)| head + &line).collect()
}

fn table(files: &[File]) -> Vec<String> {
    let percent = |share: f64| format!("{:.0}%", share * 100.0);
    let or_none = |words: Vec<String>| if words.is_empty() { "none".into() } else { words.join(", ") };
    let row = |file: &File| {
        let mut tables: Vec<_> =
            file.unwind.iter().filter(|(word, share)| **share >= 0.005 && **word != "code").collect();
        tables.sort_by(|a, b| b.1.total_cmp(a.1));
        [
            fit(file.path.rsplit('/').next().unwrap_or_default(), 32),
            size(file.code_bytes),
            or_none(tables.into_iter().map(|(word, share)| format!("{word} {}", percent(*share))).collect()),
            file.frame_pointer_share.map_or("?".into(), percent),
            percent(file.named_share),
            or_none(file.names.iter().map(|&word| word.into()).collect()),
        ]
    };
    let titles = ["file", "code", "unwind data", "frame pointers", "named", "by"].map(String::from);
    let rows: Vec<[String; 6]> = [titles].into_iter().chain(files.iter().map(row)).collect();
    let [a, b, c, d, e] = std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let mut lines: Vec<String> = (rows.iter())
        .map(|[file, code, unwind, framed, named, by]| {
            format!("{file:a$}  {code:>b$}  {unwind:c$}  {framed:>d$}  {named:>e$}  {by}")
        })
        .collect();
    lines[0] = format!("{BOLD}{}{BOLD:#}", lines[0]);
    lines
}
