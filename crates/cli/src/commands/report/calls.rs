//! `report --callers`, `--callees` and `--lines`: one function's time.

use anyhow::anyhow;
use dawdle_analysis::words::chain;
use dawdle_analysis::{Call, Direction, Function, Group, NoFunction, Times, View};
use dawdle_profile::{Module, ModuleKind};
use dawdle_text::{count, fit, quoted, weight};

use super::table::Layout;
use crate::output::terminal::{BOLD, DIM};

const MOST_CANDIDATES: usize = 10;
/// A branch with less than this many thousandths of the function's time is not worth a line.
const NEGLIGIBLE: u64 = 5;

pub fn find<'a>(view: &'a View, name: &str, is_filtered: bool) -> anyhow::Result<Function<'a>> {
    Function::find(view, name).map_err(|why| match why {
        NoFunction::Unknown(similar) => {
            let events = if is_filtered { "event that passes the filters" } else { "event" };
            let similar = Vec::from_iter(similar.iter().filter(|other| *other != name).map(|name| fit(name, 80)));
            let hint = if similar.is_empty() { String::new() } else { format!(" Similar: {}.", similar.join(", ")) };
            anyhow!("no {events} has a function named {name}.{hint} `dawdle report --by function` lists them")
        }
        NoFunction::Ambiguous(groups) => {
            let row = |Group { name, file, times, .. }: &Group| {
                let name = file.as_ref().map_or(name.clone(), |file| format!("{file}:{name}"));
                let ns = if times.busy_ns() > 0 { times.busy_ns() } else { times.idle_ns };
                format!("\n{:>10}  {}", weight(ns, view.profile.unit.as_deref()), quoted(&fit(&name, 1000)))
            };
            let rows: String = groups.iter().take(MOST_CANDIDATES).map(row).collect();
            let more = groups.len().saturating_sub(MOST_CANDIDATES);
            let more = if more > 0 { format!("\nand {} more", count(more as u64)) } else { String::new() };
            anyhow!("{} functions have {name} in their name. Give one of them:{rows}{more}", count(groups.len() as u64))
        }
    })
}

/// What would give the module's frames their lines.
pub fn lines_hint(module: &Module) -> String {
    let remedy = match &module.notes.debug_package {
        _ if module.kind != ModuleKind::Elf => "dawdle reads lines only from the debug information of ELF files".into(),
        _ if module.notes.has_debug_info => "its debug information has none for that code".into(),
        Some(package) => format!("install {package}, then run `dawdle name`"),
        None => "build it with -g (in Rust, debug = \"line-tables-only\"), or give its debug file to \
                 `dawdle name --debug-dir DIR`"
            .into(),
    };
    format!("Lines: {} has none, so there are addresses; {remedy}.", module.file_name())
}

/// Calls that follow each other, on one line.
#[derive(Clone, Copy)]
struct Run<'a> {
    calls: &'a [Call],
    /// Of the whole way to the last of them.
    times: Times,
    /// How many runs lead to it.
    level: usize,
}

/// A run goes on while it keeps `percent` of its time. Branches off its middle are left out, and counted.
fn runs(tree: &[Call], percent: u128) -> (Vec<Run<'_>>, usize) {
    let keeps = |first: u64, next: u64| u128::from(next) * 100 >= u128::from(first) * percent;
    let (mut runs, mut at, mut left_out) = (Vec::new(), 0, 0);
    // The first and last depth of each run that leads here.
    let mut above = Vec::<(usize, usize)>::new();
    while let Some(first) = tree.get(at) {
        above.retain(|&(from, _)| from < first.depth);
        if above.last().is_some_and(|&(_, to)| to + 1 != first.depth) {
            at += 1 + tree[at + 1..].iter().take_while(|call| call.depth > first.depth).count();
            left_out += 1;
            continue;
        }
        let goes_on = |&(call, depth): &(&Call, usize)| {
            let has_most =
                keeps(first.times.busy_ns(), call.times.busy_ns()) && keeps(first.times.idle_ns, call.times.idle_ns);
            first.depth > 0 && call.depth == depth && has_most
        };
        let more = tree[at + 1..].iter().zip(first.depth + 1..).take_while(goes_on).count();
        runs.push(Run { calls: &tree[at..=at + more], times: tree[at + more].times, level: above.len() });
        above.push((first.depth, first.depth + more));
        at += more + 1;
    }
    (runs, left_out)
}

/// Up to `rows` of the heaviest branches. With `is_default`, negligible ones are left out even if there is room.
pub fn tree_lines(
    tree: &[Call],
    direction: Direction,
    layout: &Layout<'_>,
    rows: usize,
    is_default: bool,
) -> Vec<String> {
    let ((mut runs, left_out), Some(root)) = (runs(tree, if is_default { 90 } else { 100 }), tree.first()) else {
        return Vec::new();
    };
    let size = |times: &Times| (times.busy_ns(), times.idle_ns);
    let is_notable = |times: &Times| {
        times.busy_ns() / NEGLIGIBLE > root.times.busy_ns() / 1000
            || times.idle_ns / NEGLIGIBLE > root.times.idle_ns / 1000
    };
    let mut order = Vec::from_iter((0..runs.len()).filter(|&at| at == 0 || !is_default || is_notable(&runs[at].times)));
    order.sort_by_key(|&at| (std::cmp::Reverse(size(&runs[at].times)), runs[at].level));
    order.truncate(rows.max(1));
    order.sort_unstable();
    let hidden = left_out + runs.len() - order.len();
    runs = order.into_iter().map(|at| runs[at]).collect();

    let (title, arrow) = if direction == Direction::Callers { ("callers", " < ") } else { ("callees", " > ") };
    let mut lines = vec![layout.heading(title)];
    for run in &runs {
        let indent =
            "  ".repeat(run.level.min(layout.room / 4).saturating_sub(1)) + if run.level > 0 { arrow } else { "" };
        let room = layout.room.saturating_sub(indent.len());
        let name = |call: &Call| {
            let name = if run.level == 0 {
                call.name.clone()
            } else {
                chain::shorten(&call.name, chain::LONGEST_NAME.min(room / 3))
            };
            let name = if run.level > 0 && name.len() > room / 3 { chain::without_path(&name) } else { name };
            if call.inlined { name + " (inlined)" } else { name }
        };
        let names =
            chain::abridged(&Vec::from_iter(run.calls.iter().map(name)), arrow, room, direction == Direction::Callees);
        let style = if run.level == 0 { BOLD } else { anstyle::Style::new() };
        let cells = layout.cells(&Group { times: run.times, ..Group::default() });
        lines.push(format!("{cells}  {DIM}{indent}{DIM:#}{style}{names}{style:#}"));
    }
    if hidden > 0 {
        lines.push(format!("{DIM}and {} more; -n shows them{DIM:#}", count(hidden as u64)));
    }
    lines
}
