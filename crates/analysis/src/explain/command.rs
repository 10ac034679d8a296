//! A launched command as one request: the path back from its exit, through whoever let each process go on.

use std::ops::Range;

use dawdle_profile::{Change, Event, Milestone, Outcome, Request, State};
use rustc_hash::FxHashMap;

use super::{
    explainer::Explainer,
    explanation::{Explanation, PartKind},
    merge::merge,
    piece::Piece,
    timeline::woken_at,
};
use crate::{requests::summary::RequestFacts, stacks::subject::Awaited, view::View};

/// An exit is recorded before the parent is told of it. Freeing a large process's memory lies between.
const EXIT_TO_WAKE_NS: u64 = 50_000_000;

/// By process, in time order.
struct Lives(FxHashMap<u32, Vec<Milestone>>);

impl Lives {
    /// When the process that had this id at `time` was forked, and by which.
    fn birth(&self, pid: u32, time: u64) -> Option<(u64, u32)> {
        self.until(pid, time)
            .find_map(|it| if let Change::Forked(parent) = it.change { Some((it.time_ns, parent)) } else { None })
    }

    /// The latest first.
    fn until(&self, pid: u32, time: u64) -> impl Iterator<Item = &Milestone> {
        self.0.get(&pid).into_iter().flatten().rev().skip_while(move |milestone| milestone.time_ns > time)
    }
}

/// `None` if no command was launched, or its processes were not recorded.
pub fn explain_command(view: &View) -> Option<Explanation> {
    let (profile, mut milestones) = (&view.profile, view.profile.milestones.clone());
    milestones.sort_by_key(|milestone| milestone.time_ns);
    let root = *milestones.iter().find(|milestone| matches!(milestone.change, Change::Execed(_)))?;
    let exit = milestones.iter().find(|it| it.pid == root.pid && it.change == Change::Exited);
    let range =
        root.time_ns.max(profile.info.start_ns)..exit.map_or(profile.end_ns, |exit| exit.time_ns.min(profile.end_ns));
    let (mut lives, mut explainer) = (Lives(FxHashMap::default()), Explainer::new(view));
    milestones.iter().for_each(|milestone| lives.0.entry(milestone.pid).or_default().push(*milestone));
    let exits = Vec::from_iter(milestones.iter().filter(|milestone| milestone.change == Change::Exited).copied());
    let pieces = critical_path(&explainer, &lives, &exits, root.pid, &range);

    // A process's running is one part, and each kind of its waits another.
    let key = |(pid, piece): (u32, Piece)| {
        let place = (piece.kind == PartKind::Wait
            || piece.edge != super::piece::Edge::OfEvent && piece.kind == PartKind::Queued)
            .then(|| explainer.likenesses.of(view, &piece));
        ((pid, piece.kind, place), piece)
    };
    let merged = merge(pieces.into_iter().map(key).collect::<Vec<_>>());
    let part = |((pid, ..), merged): &((u32, _, _), super::merge::Merged)| {
        let execs =
            lives.until(*pid, merged.example.range.end.max(merged.spans.first().map_or(0, |span| span.end)).max(1));
        let files = execs
            .filter_map(|it| if let Change::Execed(files) = it.change { Some(profile.string(files)) } else { None })
            .next();
        let mut part = explainer.part(merged, true, &[]);
        let process = merged.example.event.map(|event| profile.string(profile.thread(event.thread).process).to_owned());
        part.command = process
            .or(part.thread.clone())
            .map(|process| format!("{process} {}", files.unwrap_or_default()).trim_end().into());
        // Whatever it waits for holds the command up.
        (part.pid, part.site.idle) = (Some(*pid), false);
        part
    };
    let parts = merged.iter().map(part).filter(|part| part.ns > 0).collect();
    let outcome = if exit.is_some() { Outcome::Done } else { Outcome::Open };
    let request = Request {
        pid: root.pid,
        start_ns: range.start,
        latency_ns: range.end.saturating_sub(range.start),
        outcome,
        ..Request::default()
    };
    Some(Explanation::new(
        RequestFacts { name: profile.info.target.clone(), ..RequestFacts::of(&request, view) },
        None,
        parts,
    ))
}

/// Each piece with its process. They add up to `range`.
fn critical_path(
    explainer: &Explainer<'_>,
    lives: &Lives,
    exits: &[Milestone],
    root: u32,
    range: &Range<u64>,
) -> Vec<(u32, Piece)> {
    let (view, timelines) = (explainer.view, &explainer.evidence.timelines);
    // An engine that sees no wakers still sees which child had just exited. It only estimates when a wake-up was.
    let exited_child = |pid: u32, wait: &Event| {
        let is_for_child = view.waited_on(wait).is_none_or(|it| it.kind == Awaited::Child || it.kind == Awaited::Pipe);
        let before = &exits[..exits.partition_point(|exit| exit.time_ns <= wait.end_ns())];
        let recent = before.iter().rev().take_while(|exit| {
            exit.time_ns > wait.time_ns && woken_at(wait).saturating_sub(exit.time_ns) < EXIT_TO_WAKE_NS
        });
        let mut children =
            recent.filter(|exit| lives.birth(exit.pid, exit.time_ns).is_some_and(|(_, parent)| parent == pid));
        children.next().filter(|_| is_for_child && !view.has_wakers()).map(|exit| (exit.pid, exit.pid, exit.time_ns))
    };
    let let_go_by = |pid: u32, wait: &Event| {
        let waker = wait.wait().filter(|wait| wait.state != State::Preempted)?.waker?;
        let recorded = waker.thread.filter(|_| waker.stack.is_some_and(|stack| !stack.is_of_kernel_thread()));
        let thread = recorded.map(|thread| view.profile.thread(thread));
        thread.map(|thread| (thread.pid, thread.tid, woken_at(wait))).or_else(|| exited_child(pid, wait))
    };
    let (mut pieces, mut at) = (Vec::new(), (root, root, range.end));
    while let (pid, tid, until) = at
        && until > range.start
    {
        let born = match lives.birth(pid, until).filter(|_| pid != root) {
            // A thread is first seen about when the process's first thread, or one like it, has started it.
            _ if tid != pid => {
                let firsts = [timelines.waits(tid, &(0..until)).next(), timelines.sampled(tid, &(0..until)).next()];
                (pid, pid, firsts.into_iter().flatten().map(|event| event.time_ns).min().unwrap_or(until))
            }
            Some((time, parent)) => (parent, parent, time),
            None => (pid, tid, range.start),
        };
        let own = born.2.max(range.start)..until;
        let ended =
            timelines.waits(tid, &own).rev().filter(|wait| woken_at(wait) < until && woken_at(wait) > own.start);
        at = ended.filter_map(|wait| let_go_by(pid, &wait)).next().unwrap_or(born);
        // Only a file that makes no sense has a process that is its own ancestor.
        if at.2 >= until && tid == pid {
            at.2 = until - 1;
        }
        pieces.extend(
            timelines.pieces(tid, &(at.2.clamp(range.start, until)..until)).into_iter().map(|piece| (pid, piece)),
        );
        if pieces.len() > 4 * (view.profile.events.len() + view.profile.milestones.len()) {
            break;
        }
    }
    pieces
}
