//! A request's latency in pieces that add up.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use dawdle_profile::{Request, Socket};

use super::{
    explanation::PartKind,
    timeline::{Piece, Stretch, Timelines},
};

pub(super) fn split(timelines: &Timelines<'_>, request: &Request) -> Vec<Piece> {
    let of_stint = |stint: &dawdle_profile::Stint| {
        let tid = stint.tid;
        timelines.stretches(tid, &(stint.from_ns..stint.to_ns)).into_iter().map(move |stretch| (tid, stretch))
    };
    let stretches: Vec<(u32, Stretch)> = request.stints.iter().flat_map(of_stint).collect();
    let (shares, mut pieces) = share_instants(&stretches, request);

    let mut between = BTreeMap::<u32, (Vec<Range<u64>>, f64)>::new();
    for ((tid, stretch), ns) in stretches.iter().zip(shares).filter(|(_, ns)| *ns > 0.0) {
        if stretch.wait.is_some() {
            pieces.push(stretch.piece(*tid, ns));
        } else {
            let (ranges, total) = between.entry(*tid).or_default();
            ranges.push(stretch.range.clone());
            *total += ns;
        }
    }
    pieces.extend(between.iter().flat_map(|(&tid, (ranges, ns))| timelines.share_out(tid, ranges, *ns)));
    pieces
}

/// Each instant goes to the stretches of the first kind that covers it, in equal shares. Returns what each stretch
/// got, and the pieces that none covers.
fn share_instants(stretches: &[(u32, Stretch)], request: &Request) -> (Vec<f64>, Vec<Piece>) {
    // At one time, ends come before starts.
    let bounds = |(index, (_, stretch)): (usize, &(u32, Stretch))| {
        [(stretch.range.start, true, index), (stretch.range.end, false, index)]
    };
    let mut bounds: Vec<(u64, bool, usize)> = stretches.iter().enumerate().flat_map(bounds).collect();
    bounds.sort_unstable();
    let (mut shares, mut uncovered) = (vec![0.0; stretches.len()], Vec::new());
    let (mut active, mut last) = (BTreeSet::<(PartKind, usize)>::new(), request.start_ns);
    if let Some(Socket { tid, ns }) = request.socket {
        last += ns;
        let range = request.start_ns..last;
        uncovered.push(Piece {
            kind: PartKind::Socket,
            ns: ns as f64,
            is_exact: true,
            tid: Some(tid),
            event: None,
            range,
        });
    }
    let mut leave_uncovered = |range: Range<u64>, taker: Option<u32>| {
        let kind = if request.is_partial { PartKind::Unknown } else { PartKind::Unscheduled };
        let ns = range.end.saturating_sub(range.start) as f64;
        uncovered.push(Piece { kind, ns, is_exact: !request.is_partial, tid: taker, event: None, range });
    };
    for (time, is_start, index) in bounds {
        match active.first() {
            _ if time <= last => {}
            None => leave_uncovered(last..time, Some(stretches[index].0)),
            Some(&(first, _)) => {
                let winners = || active.iter().take_while(move |(kind, _)| *kind == first);
                let each = (time - last) as f64 / winners().count() as f64;
                winners().for_each(|&(_, winner)| shares[winner] += each);
            }
        }
        last = last.max(time);
        let key = (stretches[index].1.kind, index);
        _ = if is_start { active.insert(key) } else { active.remove(&key) };
    }
    leave_uncovered(last..request.end_ns(), None);
    (shares, uncovered)
}
