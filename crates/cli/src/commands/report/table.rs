//! Tables of times: one row to a group.

use dawdle_analysis::Group;
use dawdle_text::{count, fit, percent, weight};
use unicode_width::UnicodeWidthStr;

use crate::output::terminal::{BOLD, DIM};

type Column = (&'static str, fn(&Group) -> u64);

const COLUMNS: [Column; 5] = [
    ("running", |group| group.times.running_ns),
    ("queued", |group| group.times.queued_ns),
    ("blocked", |group| group.times.blocked_ns),
    ("idle", |group| group.times.idle_ns),
    ("inclusive", |group| group.inclusive_ns.unwrap_or(0)),
];
const SHARE_WIDTH: usize = 6;
const TIME_WIDTH: usize = 10;

/// The columns that some group has time in.
pub struct Layout<'a> {
    columns: Vec<Column>,
    unit: Option<&'a str>,
    /// What shares are of.
    pub whole_ns: u64,
    /// A row's share is of its inclusive time, and not of its own.
    pub is_inclusive: bool,
    /// For names.
    pub room: usize,
}

impl<'a> Layout<'a> {
    pub fn of(groups: &[Group], unit: Option<&'a str>, screen_columns: usize) -> Self {
        let columns: Vec<Column> =
            COLUMNS.into_iter().filter(|(_, value)| groups.iter().any(|group| value(group) > 0)).collect();
        let whole_ns = groups.iter().fold(0u64, |total, group| total.saturating_add(group.times.busy_ns()));
        let room = screen_columns.saturating_sub(SHARE_WIDTH + TIME_WIDTH * columns.len() + 2).max(20);
        Layout { columns, unit, whole_ns, is_inclusive: false, room }
    }

    pub fn heading(&self, by: &str) -> String {
        let title = |title| if self.unit.is_some() && title == "running" { "count" } else { title };
        let titles: String = self.columns.iter().map(|&(word, _)| format!("{:>TIME_WIDTH$}", title(word))).collect();
        format!("{BOLD}{:>SHARE_WIDTH$}{titles}  {}{BOLD:#}", "share", fit(by, self.room))
    }

    pub fn cells(&self, group: &Group) -> String {
        let cell = |ns| format!("{:>TIME_WIDTH$}", if ns == 0 { "-".into() } else { weight(ns, self.unit) });
        let cells: String = self.columns.iter().map(|(_, value)| cell(value(group))).collect();
        let ns = group.inclusive_ns.filter(|_| self.is_inclusive).unwrap_or(group.times.busy_ns());
        format!("{:>SHARE_WIDTH$}{cells}", percent(ns, self.whole_ns))
    }

    pub fn lines(&self, groups: &[Group], by: &str, most_rows: usize) -> Vec<String> {
        if groups.is_empty() {
            return vec![format!("No event has a {by}, or passes the filters.")];
        }
        let mut lines = vec![self.heading(by)];
        for group in groups.iter().take(most_rows) {
            let id = group.tid.or(group.pid).filter(|&id| id != 0).map(|id| id.to_string());
            let file = group.file.clone().filter(|_| group.line.is_none());
            let aside = id.or(group.function.clone()).or(file).map(|aside| format!(" {}", fit(&aside, self.room / 2)));
            let (aside, mut name) = (aside.unwrap_or_default(), group.name.as_str());
            let room = self.room - aside.width();
            // The end of a file's path says the most.
            while let Some((_, rest)) = name.split_once('/').filter(|_| group.line.is_some() && name.width() > room) {
                name = rest;
            }
            lines.push(format!("{}  {}{DIM}{aside}{DIM:#}", self.cells(group), fit(name, room)));
        }
        if groups.len() > most_rows {
            lines.push(format!("{DIM}and {} more; -n shows them{DIM:#}", count((groups.len() - most_rows) as u64)));
        }
        lines
    }
}
