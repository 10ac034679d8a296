//! A request's latency in pieces that add up, each with the evidence that leads on from it.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use dawdle_profile::{Call, End, Park, Request, RequestSource, Socket, StackId, SubjectKind, UserStack};

use super::{
    explanation::PartKind,
    piece::{Edge, Piece, length, overlap},
    timeline::{Timelines, is_multiplexed},
};

/// The part of the request that lies in `range`.
pub(super) fn split(timelines: &Timelines<'_>, request: &Request, range: &Range<u64>) -> Vec<Piece> {
    let (range, calls) = (overlap(range, &(request.start_ns..request.end_ns())), Calls::of(request));
    let stints = request.stints.iter().map(|stint| (stint.tid, overlap(&(stint.from_ns..stint.to_ns), &range)));
    let stretches =
        stints.filter(|(_, range)| !range.is_empty()).flat_map(|(tid, range)| timelines.stretches(tid, &range));
    let mut stretches = Vec::from_iter(stretches.flat_map(|stretch| calls.on_thread(timelines, stretch)));
    let socket = request.socket.map(|Socket { tid, ns }| {
        Piece::exact(
            PartKind::Socket,
            overlap(&(request.start_ns..request.start_ns + ns), &range),
            Some(tid),
            Edge::Ready,
        )
    });
    let rest = socket.as_ref().map_or(range.start, |socket| socket.range.end.min(range.end))..range.end;
    let gaps = share_instants(&mut stretches, &rest);
    let mut pieces = Vec::from_iter(
        socket.into_iter().chain(gaps.into_iter().flat_map(|gap| unscheduled(timelines, request, &calls, gap))),
    );
    let mut between = BTreeMap::<u32, (Vec<Range<u64>>, f64)>::new();
    for stretch in stretches.into_iter().filter(|stretch| stretch.ns > 0.0) {
        if let (PartKind::Cpu, Some(tid)) = (stretch.kind, stretch.tid) {
            let (ranges, total) = between.entry(tid).or_default();
            ranges.push(stretch.range);
            *total += stretch.ns;
        } else {
            pieces.push(stretch);
        }
    }
    pieces.extend(between.iter().flat_map(|(&tid, (ranges, ns))| timelines.share_out(tid, ranges, *ns)));
    pieces.retain(|piece| piece.ns > 0.0);
    pieces.iter_mut().for_each(|piece| piece.request = Some((request.activity, request.name)));
    pieces
}

/// The times for which a request waited for each call, in order. Of calls that overlap, it is the one that ends last.
struct Calls(Vec<(Range<u64>, Edge)>);

impl Calls {
    fn of(request: &Request) -> Calls {
        let (mut calls, mut counts) = (Vec::<&Call>::from_iter(&request.calls), BTreeMap::<_, usize>::new());
        calls.iter().for_each(|call| *counts.entry((call.name, call.peer)).or_default() += 1);
        calls.sort_by_key(|call| std::cmp::Reverse(call.to_ns));
        let (mut spans, mut until) = (Vec::new(), u64::MAX);
        for call in calls {
            if call.from_ns < call.to_ns.min(until) {
                spans.push((call.from_ns..call.to_ns.min(until), Edge::Call(*call, counts[&(call.name, call.peer)])));
                until = call.from_ns;
            }
        }
        spans.reverse();
        Calls(spans)
    }

    /// Cuts a piece where calls begin and end. `inside` gives what a part in a call becomes, given the call's whole span.
    fn cut(&self, piece: Piece, inside: impl Fn(Piece, &Range<u64>) -> Option<Piece>) -> Vec<Piece> {
        let (mut parts, mut from) = (Vec::new(), piece.range.start);
        let first = self.0.partition_point(|(span, _)| span.end <= from);
        for (span, edge) in self.0[first..].iter().take_while(|(span, _)| span.start < piece.range.end) {
            if let Some(part) = inside(Piece { edge: *edge, ..piece.within(span) }, span) {
                parts.push(piece.within(&(std::mem::replace(&mut from, part.range.end)..part.range.start)));
                parts.push(part);
            }
        }
        parts.push(piece.within(&(from..piece.range.end)));
        parts.retain(|part| !part.range.is_empty());
        parts
    }

    fn on_thread(&self, timelines: &Timelines<'_>, stretch: Piece) -> Vec<Piece> {
        let Some((event, wait)) = stretch.event.and_then(|event| Some((event, *event.wait()?))) else {
            // The wait for a quick call is too short to be kept. Through a slow one with no wait, the thread ran.
            return self.cut(stretch, |part, span| {
                let event = timelines.sampled(part.tid?, span).find(|event| event.wait().is_some());
                (length(span) <= 2 * timelines.wait_period_ns).then_some(Piece { kind: PartKind::Wait, event, ..part })
            });
        };
        let is_for_call = match wait.subject.kind {
            _ if self.0.is_empty() || stretch.edge != Edge::OfEvent => false,
            SubjectKind::Server | SubjectKind::Answer | SubjectKind::Events => true,
            SubjectKind::Futex => !timelines.view.is_contended(event.stack.frames),
            _ => stretch.kind == PartKind::Queued,
        };
        if is_for_call { self.cut(stretch, |part, _| Some(part)) } else { vec![stretch] }
    }
}

/// A time in which no thread had the request, split at the moment that it could go on.
fn unscheduled(timelines: &Timelines<'_>, request: &Request, calls: &Calls, gap: Range<u64>) -> Vec<Piece> {
    let before = request.stints.iter().filter(|stint| stint.to_ns <= gap.start).max_by_key(|stint| stint.to_ns);
    let after = request.stints.iter().filter(|stint| stint.from_ns >= gap.end).min_by_key(|stint| stint.from_ns);
    let (taker, taken_at) = (after.map(|stint| stint.tid), after.map_or(request.end_ns(), |stint| stint.from_ns));
    let whole = match request.is_partial {
        true => Piece { is_exact: false, ..Piece::exact(PartKind::Unknown, gap, None, Edge::None) },
        false => Piece::exact(PartKind::Unscheduled, gap, taker, Edge::None),
    };
    let since = before.map_or(request.start_ns, |stint| stint.from_ns);
    let mut wakes = Vec::from_iter(request.wakes.iter().filter(|wake| (since..=taken_at).contains(&wake.time_ns)));
    wakes.sort_by_key(|wake| wake.time_ns);
    // A future stays ready. A goroutine is only made ready when it is parked, so it had been parked again.
    wakes.dedup_by(|later, _| later.stack == StackId::EMPTY);
    let answered = calls.0.iter().rev().map(|(span, _)| span.end).find(|&end| end <= taken_at);
    let answered = answered.filter(|&end| end >= before.map_or(request.start_ns, |stint| stint.to_ns));
    // A program that marks its own requests and has no futures passes them from thread to thread through queues.
    let is_queued =
        request.source == RequestSource::Library && request.wakes.is_empty() && before.map(|stint| stint.tid) != taker;
    let classify = |piece: Piece| match (piece.edge, wakes.last()) {
        (Edge::Call(..), _) => vec![Piece { kind: PartKind::Unscheduled, is_exact: true, ..piece }],
        _ if request.is_partial => vec![piece],
        _ if wakes.iter().all(|wake| wake.stack == StackId::EMPTY)
            && answered.is_some_and(|end| end <= piece.range.start) =>
        {
            vec![Piece { edge: Edge::Ready, ..piece }]
        }
        (_, Some(last)) => {
            let starts = std::iter::once(0).chain(wakes.iter().map(|wake| wake.time_ns));
            let parked = wakes
                .iter()
                .zip(starts)
                .map(|(&&wake, from)| Piece { edge: Edge::Woken(wake), ..piece.within(&(from..wake.time_ns)) });
            parked.chain([Piece { edge: Edge::Ready, ..piece.within(&(last.time_ns..u64::MAX)) }]).collect()
        }
        _ if is_queued => vec![Piece { edge: Edge::Ready, ..piece }],
        _ => vec![piece],
    };
    calls
        .cut(whole, |part, _| Some(part))
        .into_iter()
        .flat_map(classify)
        .flat_map(|piece| by_parks(timelines, request, piece))
        .collect()
}

/// Where the task was found in several places, each has the time that is nearest to it.
fn by_parks(timelines: &Timelines<'_>, request: &Request, piece: Piece) -> Vec<Piece> {
    let is_during = |park: &&Park| {
        park.from_ns <= piece.range.end && park.to_ns >= piece.range.start && piece.kind == PartKind::Unscheduled
    };
    let (mut parks, mut from, mut parts) =
        (request.parks.iter().filter(is_during).peekable(), piece.range.start, Vec::new());
    while let Some(park) = parks.next() {
        let to = parks.peek().map_or(piece.range.end, |next| park.to_ns.midpoint(next.from_ns)).max(from);
        let parked_in = Some(UserStack { frames: park.stack, end: End::Root, inferred: false });
        let edge = match piece.edge {
            Edge::Call(..) => piece.edge,
            _ if park.is_ready => Edge::Ready,
            // It has run unseen since it could go on, and is parked again.
            Edge::Ready if timelines.view.parked_for(park.stack).is_some() => Edge::None,
            edge => edge,
        };
        // A loop sleeps only when no task is ready, so by then this one has run unseen.
        let polls =
            |tid| timelines.waits(tid, &(park.to_ns..to)).find(|it| is_multiplexed(it) && it.time_ns > park.to_ns);
        let until = piece.tid.filter(|&tid| edge == Edge::Ready && timelines.is_loop(tid)).and_then(polls);
        let until = until.map_or(to, |poll| poll.time_ns.max(from));
        parts.push(Piece { parked_in, edge, ..piece.within(&(std::mem::replace(&mut from, to)..until)) });
        parts.extend((until < to).then(|| Piece { edge: Edge::None, ..piece.within(&(until..to)) }));
    }
    if parts.is_empty() { vec![piece] } else { parts }
}

/// Each instant goes to the stretches of the first kind that covers it, in equal shares. Gives each stretch what it
/// got, and returns the times that none covers.
fn share_instants(stretches: &mut [Piece], range: &Range<u64>) -> Vec<Range<u64>> {
    // At one time, ends come before starts.
    let bounds =
        |(index, stretch): (usize, &Piece)| [(stretch.range.start, true, index), (stretch.range.end, false, index)];
    let mut bounds: Vec<(u64, bool, usize)> = stretches.iter().enumerate().flat_map(bounds).collect();
    bounds.sort_unstable();
    stretches.iter_mut().for_each(|stretch| stretch.ns = 0.0);
    let (mut active, mut last, mut gaps) = (BTreeSet::<(PartKind, usize)>::new(), range.start, Vec::new());
    for (time, is_start, index) in bounds {
        match active.first() {
            _ if time <= last => {}
            None => gaps.push(last..time),
            Some(&(first, _)) => {
                let winners = || active.iter().take_while(move |(kind, _)| *kind == first);
                let each = (time - last) as f64 / winners().count() as f64;
                winners().for_each(|&(_, winner)| stretches[winner].ns += each);
            }
        }
        last = last.max(time);
        let key = (stretches[index].kind, index);
        _ = if is_start { active.insert(key) } else { active.remove(&key) };
    }
    gaps.extend((last < range.end).then_some(last..range.end));
    gaps
}
