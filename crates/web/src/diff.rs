//! The page of a comparison: differential flame graphs, in which every frame has its verdict.

use std::io::{self, Write};

use dawdle_analysis::{Change, Diff, DiffStack, Doing, Filter, Tallies, Verdict};
use dawdle_profile::End;
use serde::Serialize;

use crate::{
    about, document,
    stacks::{FrameKind, Stacks},
};

/// Frames narrower than this share of their graph are left out, or wider ones if the page would be too large.
const NARROWEST: f64 = 1.0 / 20_000.0;
const MOST_CHANGES: usize = 12;
const KINDS: [(&str, &[Doing]); 4] = [
    ("cpu", &[Doing::Running]),
    ("blocked", &[Doing::Blocked]),
    ("queued", &[Doing::Queued]),
    ("all", &[Doing::Running, Doing::Queued, Doing::Blocked]),
];

#[derive(Serialize)]
struct Payload<'a> {
    page: &'static str,
    per: dawdle_analysis::Per,
    unit: Option<&'a str>,
    sides: [Side<'a>; 2],
    notices: &'a [String],
    running: Change,
    queued: Option<Change>,
    blocked: Option<Change>,
    changes: &'a [Listed<'a>],
    stacks: Stacks,
    graphs: Vec<Graph>,
}

#[derive(Serialize)]
struct Side<'a> {
    target: &'a str,
    duration: u64,
    events: u64,
}

/// A change that is beyond the noise.
#[derive(Serialize)]
struct Listed<'a> {
    kind: &'static str,
    /// The first is the one to look for.
    names: &'a [String],
    measure: &'static str,
    change: Change,
}

/// A column for each field of a node. The root is the first.
#[derive(Default, Serialize)]
struct Graph {
    show: &'static str,
    inverted: bool,
    paths: Vec<u32>,
    /// Before and after, of what is in none of the node's children.
    own: Vec<[f32; 2]>,
    events: Vec<[u64; 2]>,
    noise: Vec<Option<f32>>,
    verdicts: Vec<Option<Verdict>>,
}

pub fn html_diff(diff: &Diff, filter: &Filter, out: &mut dyn Write) -> io::Result<()> {
    let notices = diff.notes.iter().map(|note| format!("Note: {note}.")).chain(about::filters(filter));
    let (notices, changes, mut narrowest) = (Vec::from_iter(notices), changes(diff), NARROWEST);
    let sides = || {
        [&diff.before, &diff.after].map(|side| Side {
            target: &side.program,
            duration: side.duration_ns,
            events: side.events,
        })
    };
    loop {
        let mut stacks = Stacks::default();
        let kinds = KINDS[..if diff.blocked.is_some() { KINDS.len() } else { 1 }].iter();
        let graphs = kinds
            .flat_map(|&kind| [(kind, false), (kind, true)])
            .map(|((show, doings), inverted)| Graph { show, ..graph(diff, doings, inverted, narrowest, &mut stacks) })
            .collect();
        let packed = document::pack(&Payload {
            page: "diff",
            per: diff.per,
            unit: diff.unit.as_deref(),
            sides: sides(),
            notices: &notices,
            running: diff.running,
            queued: diff.queued,
            blocked: diff.blocked,
            changes: &changes,
            stacks,
            graphs,
        })?;
        if packed.len() <= document::MOST_PACKED_BYTES || narrowest > 1.0 {
            return document::write(&packed, out);
        }
        narrowest *= 4.0;
    }
}

fn changes(diff: &Diff) -> Vec<Listed<'_>> {
    use std::slice::from_ref;
    let requests = diff.requests.iter().flat_map(|row| {
        row.measures().map(|(measure, change)| Listed { kind: "request", names: from_ref(&row.name), measure, change })
    });
    let functions = diff.functions.iter().map(|row| {
        let measure = if row.is_spread { "with callees" } else { "" };
        Listed { kind: "function", names: from_ref(&row.name), measure, change: *row.main() }
    });
    let waits =
        diff.waits.iter().map(|row| Listed { kind: "wait", names: &row.stack, measure: "", change: row.change });
    let is_real = |listed: &Listed<'_>| listed.change.is_real();
    let functions = functions.filter(is_real).take(MOST_CHANGES);
    requests
        .filter(is_real)
        .take(MOST_CHANGES)
        .chain(functions)
        .chain(waits.filter(is_real).take(MOST_CHANGES))
        .collect()
}

fn graph(diff: &Diff, doings: &[Doing], inverted: bool, narrowest: f64, stacks: &mut Stacks) -> Graph {
    let markers = Vec::from_iter(End::ALL.iter().filter_map(|end| end.marker()));
    let function_at = |stack: &DiffStack, depth: usize| {
        let index = if inverted { stack.frames.len().checked_sub(depth + 1)? } else { depth };
        stack.frames.get(index).copied()
    };
    let change_of = |run: &[&DiffStack]| {
        let mut tallies = Tallies::default();
        run.iter().for_each(|stack| tallies.merge(&stack.tallies));
        diff.change(&tallies)
    };
    let mut chosen = Vec::from_iter(diff.stacks.iter().filter(|stack| doings.contains(&stack.doing)));
    if inverted {
        chosen.sort_by(|a, b| a.frames.iter().rev().cmp(b.frames.iter().rev()));
    }
    let (all, mut graph) = (change_of(&chosen), Graph { inverted, ..Graph::default() });
    let mut pending = vec![(&chosen[..], 0, 0, all)];
    while let Some((run, depth, path, change)) = pending.pop() {
        let mut own = [0.0; 2];
        for part in run.chunk_by(|a, b| function_at(a, depth) == function_at(b, depth)) {
            let of_part = if part.len() == run.len() { change } else { change_of(part) };
            let is_wide = of_part.before_ns + of_part.after_ns >= narrowest * (all.before_ns + all.after_ns);
            let Some(name) = function_at(part[0], depth).filter(|_| is_wide).map(|at| &diff.names[at as usize]) else {
                own = [own[0] + of_part.before_ns, own[1] + of_part.after_ns];
                continue;
            };
            let frame = stacks.frame(if markers.contains(name) { FrameKind::Cut } else { FrameKind::User }, name);
            pending.push((part, depth + 1, stacks.extend(path, frame), of_part));
        }
        graph.paths.push(path);
        graph.own.push(own.map(|ns| ns as f32));
        graph.events.push([change.before_count, change.after_count]);
        graph.noise.push(change.noise_ns.map(|ns| ns as f32));
        graph.verdicts.push(change.is_real().then_some(change.verdict));
    }
    graph
}
