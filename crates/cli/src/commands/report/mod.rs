//! `dawdle report`.

mod calls;
mod headline;
mod overview;
mod table;
pub(crate) mod trust;

use dawdle_analysis::{By, Diagnosis, Direction, Filter, Group, View, diagnose, group, overview, stats};
use dawdle_text::wrap;
use serde_json::{Value, json};
use table::Layout;

use crate::{
    args::report::{GROUPINGS, Report},
    input::open::read_profile_for,
    output::terminal::{self, DIM},
};

/// For output that is no terminal.
const DEFAULT_SCREEN: (usize, usize) = (120, 40);
const NARROWEST: usize = 60;
const DEFAULT_OVERVIEW_ROWS: usize = 8;
const FEWEST_ROWS: usize = 5;

/// A view, and the screen or document that it goes to.
struct Sheet<'a> {
    view: &'a View,
    arguments: &'a Report,
    is_filtered: bool,
    columns: usize,
    /// What the footer leaves.
    lines: usize,
}

enum Body {
    Json(Value),
    Text(Vec<String>),
}

pub fn run(arguments: &Report) -> anyhow::Result<()> {
    let filter = arguments.filters.filter()?;
    let profile = read_profile_for(&arguments.input, &filter)?;
    if arguments.by == Some(By::Activity) {
        crate::input::summed::refuse(&profile, "--by activity", "Use --by request")?;
    }
    // Of the whole recording, whatever the filters leave.
    let stats = stats(&profile);
    let mut view = View::with_all_events(profile, &filter);
    let is_overview = matches!(arguments, Report { callers: None, callees: None, lines: None, by: None, .. });
    let diagnosis = if is_overview { diagnose(&view, &filter) } else { Diagnosis::default() };
    view.narrow(&filter);
    let (columns, lines) = terminal::size(std::io::stdout()).unwrap_or(DEFAULT_SCREEN);
    let (columns, is_filtered) = (columns.max(NARROWEST), Filter { event: None, ..filter } != Filter::default());
    let footer = trust::lines(&stats, &view.profile, columns);
    // The next prompt needs a line too.
    let sheet = Sheet { view: &view, arguments, is_filtered, columns, lines: lines.saturating_sub(footer.len() + 1) };
    let body = match arguments {
        Report { callers: Some(name), .. } => sheet.calls(name, Direction::Callers)?,
        Report { callees: Some(name), .. } => sheet.calls(name, Direction::Callees)?,
        Report { lines: Some(name), .. } => sheet.source_lines(name)?,
        Report { by: Some(by), .. } => sheet.table(*by),
        _ => sheet.overview(&diagnosis),
    };
    Ok(match body {
        Body::Text(lines) => terminal::print_lines([lines, footer].concat()),
        Body::Json(mut document) => {
            document["duration_ns"] = json!(view.profile.duration_ns());
            (document["unit"], document["stats"]) = (json!(view.profile.unit.as_deref().unwrap_or("ns")), json!(stats));
            terminal::print_json(&document)
        }
    }?)
}

impl Sheet<'_> {
    /// Under a heading, and above a line about the rest and `notes` more.
    fn rows(&self, notes: usize) -> usize {
        let fitting =
            if self.arguments.json { usize::MAX } else { self.lines.saturating_sub(notes + 3).max(FEWEST_ROWS) };
        self.arguments.top.unwrap_or(fitting)
    }

    fn layout(&self, groups: &[Group]) -> Layout<'_> {
        Layout::of(groups, self.view.profile.unit.as_deref(), self.columns)
    }

    fn note(&self, text: Option<String>) -> Vec<String> {
        let lines = text.iter().flat_map(|text| wrap(text, self.columns));
        lines.map(|line| format!("{DIM}{line}{DIM:#}")).collect()
    }

    fn overview(&self, diagnosis: &Diagnosis) -> Body {
        let overview = overview(self.view, diagnosis, self.arguments.top.unwrap_or(DEFAULT_OVERVIEW_ROWS));
        let has_time = overview.threads > 0 && self.view.profile.unit.is_none();
        let findings = if has_time {
            dawdle_analysis::words::findings::sentences(&overview, &diagnosis.stalls)
        } else {
            Vec::new()
        };
        let pauses = if has_time { dawdle_analysis::pauses(self.view) } else { Vec::new() };
        if self.arguments.json {
            let mut document = json!(overview);
            document["pauses"] = json!(pauses);
            (document["findings"], document["stalls"]) = (json!(findings), json!(diagnosis.stalls));
            return Body::Json(document);
        }
        let mut opening = if has_time { headline::lines(&findings, self.columns) } else { Vec::new() };
        // A small screen has room for fewer stalls.
        let fitting = (0..=diagnosis.stalls.len())
            .rev()
            .map(|count| headline::stall_lines(&diagnosis.stalls[..count], self.columns));
        opening.extend(fitting.into_iter().find(|lines| lines.len() <= self.lines / 3).unwrap_or_default());
        opening.extend(headline::pause_lines(&pauses));
        let room = self.arguments.top.is_none().then_some(self.lines.saturating_sub(opening.len()));
        let mut lines = overview::lines(&self.view.profile, &overview, self.is_filtered, self.columns, room);
        lines.splice(1..1, opening);
        Body::Text(lines)
    }

    fn table(&self, by: By) -> Body {
        let word = GROUPINGS.iter().find(|(_, grouping)| *grouping == by).map_or("", |(word, _)| word);
        let groups = group(self.view, by);
        if self.arguments.json {
            return Body::Json(json!({"by": word, "groups": groups[..groups.len().min(self.rows(0))]}));
        }
        let lacks_lines = by == By::Line && groups.iter().take(FEWEST_ROWS).any(|group| group.line.is_none());
        let hint = "Lines: they come from debug information (-g). For a function without, `--lines FUNCTION` gives \
                    addresses, and says what would give lines.";
        let note = self.note(lacks_lines.then(|| hint.into()));
        Body::Text([self.layout(&groups).lines(&groups, word, self.rows(note.len())), note].concat())
    }

    fn calls(&self, name: &str, direction: Direction) -> anyhow::Result<Body> {
        let function = calls::find(self.view, name, self.is_filtered)?;
        if self.arguments.json {
            let word = if direction == Direction::Callers { "callers" } else { "callees" };
            return Ok(Body::Json(json!({"function": function.name(), word: function.tree(direction, self.rows(0))})));
        }
        let tree = function.tree(direction, usize::MAX);
        let mut layout =
            self.layout(&Vec::from_iter(tree.first().map(|root| Group { times: root.times, ..Group::default() })));
        layout.whole_ns = function.all_busy_ns;
        Ok(Body::Text(calls::tree_lines(&tree, direction, &layout, self.rows(0), self.arguments.top.is_none())))
    }

    fn source_lines(&self, name: &str) -> anyhow::Result<Body> {
        let function = calls::find(self.view, name, self.is_filtered)?;
        let (groups, lineless) = function.lines();
        if self.arguments.json {
            return Ok(Body::Json(
                json!({"function": function.name(), "lines": groups[..groups.len().min(self.rows(0))]}),
            ));
        }
        let note = self.note(lineless.first().map(|&module| calls::lines_hint(self.view.profile.module(module))));
        let mut layout = self.layout(&groups);
        (layout.whole_ns, layout.is_inclusive) = (function.all_busy_ns, true);
        let title = format!("line of {}", function.name());
        Ok(Body::Text([layout.lines(&groups, &title, self.rows(note.len())), note].concat()))
    }
}
