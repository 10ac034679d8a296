//! Whose doing a piece of time was: the largest of the pieces that it waited for, followed to the root.

use std::{collections::BTreeSet, ops::Range};

use dawdle_profile::{
    Activity, End, Event, Quota, Request, RequestSource, StackId, ThreadId, UserStack, Wake, Waker, WakerKind,
};

use super::{
    explainer::Explainer,
    explanation::{CallFacts, PartKind, Reason, Release, Site},
    history::transaction_start,
    merge::merge,
    piece::{Edge, Piece, length},
    split::split,
    turns::{Turn, Waking, last_waking},
};
use crate::requests::summary::RequestFacts;

const MAX_HOPS: usize = 8;

/// The largest kind of work among some pieces.
struct Occupation {
    /// The largest piece of it, of the thread and the request that had the most.
    piece: Piece,
    ns: u64,
    /// How many requests, or threads without one, did that.
    activities: usize,
    /// When that thread did it for that request.
    during: Range<u64>,
}

impl Explainer<'_> {
    /// `chain` has the threads already met, which a cause does not lead back to.
    pub(super) fn cause(&mut self, piece: &Piece, chain: &mut Vec<u32>) -> Option<Box<Reason>> {
        let (evidence, range) = (&self.evidence, &piece.range);
        let pieces = match (piece.edge, piece.kind) {
            (Edge::Throttled(quota), _) => return Some(Box::new(self.quota(quota, range))),
            // The request that served it says more, and those of a shared connection may have any waker.
            (Edge::Call(call, _), _) if call.served_by.and_then(|id| evidence.request(id)).is_some() => return None,
            (Edge::OfEvent | Edge::Call(..), PartKind::Wait) => return self.waker(piece, chain).map(Box::new),
            (Edge::OfEvent, PartKind::Queued) => return self.cpu_holder(piece, chain).map(Box::new),
            (Edge::Woken(wake), _) if wake.stack != StackId::EMPTY => {
                return self.readier(&wake, piece, chain).map(Box::new);
            }
            (Edge::Woken(wake), _) => evidence.of_wake(&wake, range),
            (Edge::Ready, _) => evidence.instead(piece.tid?, range),
            _ => return None,
        };
        let occupation = self.occupation(pieces)?;
        let thread = self.thread_of(&occupation.piece)?;
        // A loop is the cause of its own requests' waits, and may wait for a thread that has been met.
        chain.retain(|&tid| Some(tid) != occupation.piece.tid || piece.kind == PartKind::Wait);
        Some(Box::new(self.reason(thread, Some(occupation), None, range, chain)))
    }

    /// Of a goroutine that served no request, all that is known is where it was when it made another ready.
    fn readier(&mut self, wake: &Wake, piece: &Piece, chain: &mut Vec<u32>) -> Option<Reason> {
        let range = &piece.range;
        let request = self.evidence.request_at(wake.tid, wake.activity, wake.time_ns);
        let occupation = self
            .occupation(request.map(|request| split(&self.evidence.timelines, &request, range)).unwrap_or_default());
        let thread = self.evidence.timelines.thread(wake.tid)?;
        let is_whole = self.view.has_function(wake.stack, |name| name == "runtime.goexit");
        let end = if is_whole { End::Root } else { End::ChainEnded };
        let stack = Some(UserStack { frames: wake.stack, end, inferred: false });
        let waker = Waker {
            kind: WakerKind::Thread,
            thread: Some(thread),
            stack,
            kernel_stack: StackId::EMPTY,
            activity: wake.activity,
        };
        // Goroutines share their threads.
        chain.clear();
        let reason = self.reason(thread, occupation, Some(Waking { waker, time_ns: wake.time_ns }), range, chain);
        let is_fellow = reason.is_woken
            && reason.cause.is_some()
            && reason.site.focus == Site::of(self.view, piece.parked_in).focus;
        let mut reason = Reason { earlier: Vec::new(), is_fellow, ..reason };
        if let Some(Reason { cause: Some(holder), .. }) =
            reason.cause.take_if(|next| is_fellow && next.is_fellow).map(|next| *next)
        {
            reason.cause = Some(Box::new(Reason { passed_over: holder.passed_over + 1, ..*holder }));
        }
        Some(reason)
    }

    fn thread_of(&self, piece: &Piece) -> Option<ThreadId> {
        piece.event.map(|event| event.thread).or_else(|| self.evidence.timelines.thread(piece.tid?))
    }

    fn quota(&self, Quota { cgroup, quota_us, period_us }: Quota, range: &Range<u64>) -> Reason {
        let [quota_ns, period_ns] = [quota_us, period_us].map(|us| Some(u64::from(us) * 1000));
        let cgroup = Some(self.view.profile.string(cgroup).into());
        Reason {
            kind: "quota",
            cgroup,
            quota_ns,
            period_ns,
            ns: length(range),
            during: range.clone(),
            ..Reason::default()
        }
    }

    fn cpu_holder(&mut self, piece: &Piece, chain: &mut Vec<u32>) -> Option<Reason> {
        let (holder, ns) = self.evidence.timelines.cpu_holder(&piece.event?, &piece.range)?;
        let mut pieces = self.evidence.timelines.pieces(self.view.profile.thread(holder).tid, &piece.range);
        pieces.retain(|its| {
            its.kind == PartKind::Cpu
                && its.event.is_some_and(|sample| Some(sample.cpu) == piece.event.map(|wait| wait.cpu))
        });
        let running = self.occupation(pieces);
        Some(Reason { ns, ..self.reason(holder, running, None, &piece.range, chain) })
    }

    fn waker(&mut self, piece: &Piece, chain: &mut Vec<u32>) -> Option<Reason> {
        let (wait, range) = (piece.event?, &piece.range);
        let waking = last_waking(&self.evidence.timelines, wait)?;
        if waking.waker.thread.is_none() {
            let reason = Reason { kind: waking.waker.kind.word(), ns: length(range), ..Reason::default() };
            return Some(reason).filter(|_| self.view.polled_for(wait.stack.frames).is_none());
        }
        let turns = self.locks.turns(&self.evidence.timelines, &wait, waking, range);
        let is_lock =
            self.view.is_contended(wait.stack.frames) || self.view.waited_on(&wait).is_some_and(|it| it.is_lock());
        let mut pieces = Vec::new();
        turns.iter().for_each(|turn| self.evidence.of_turn(turn, is_lock, &mut pieces));
        let (occupation, last) = (self.occupation(pieces), turns.first()?);
        let during = occupation.as_ref().map(|main| main.during.clone());
        let has_it = |turn: &Turn| {
            during.as_ref().is_some_and(|during| {
                !turn.span.is_empty() && turn.span.start <= during.start && during.start < turn.span.end
            })
        };
        let at = turns.iter().position(has_it).unwrap_or(0);
        let (turn, view) = (&turns[at], self.view);
        let thread = occupation.as_ref().and_then(|main| self.thread_of(&main.piece)).unwrap_or(turn.holder);
        // Of a short wait, it is only certain that the thread had the lock when it let go.
        let span = if turn.span.is_empty() { turn.waking.time_ns..turn.waking.time_ns } else { turn.span.clone() };
        let root = self.reason(thread, occupation, Some(turn.waking), &span, chain);
        // The thread that ended the wait had only been next in the queue.
        let Some(own_wait) = last.own_wait.filter(|_| at > 0 && root.activities == 1) else { return Some(root) };
        let own = Piece {
            event: Some(own_wait),
            ..Piece::exact(
                PartKind::Wait,
                own_wait.time_ns..own_wait.end_ns(),
                Some(view.profile.thread(last.holder).tid),
                Edge::None,
            )
        }
        .within(range);
        let (ns, passed_over) = (root.ns, turns[1..at].iter().filter(|turn| turn.own_wait.is_some()).count());
        let fellow = Occupation { during: own.range.clone(), piece: own, ns, activities: 1 };
        let fellow = self.reason(last.holder, Some(fellow), None, range, chain);
        Some(Reason { is_fellow: true, cause: Some(Box::new(Reason { passed_over, ..root })), ..fellow })
    }

    /// First what was mostly done and for which kind of request, then where, and then by whom: neither a function's
    /// samples nor a name's requests must lose by being many.
    fn occupation(&mut self, mut pieces: Vec<Piece>) -> Option<Occupation> {
        fn keep_heaviest<K: Ord>(pieces: &mut Vec<Piece>, mut key: impl FnMut(&Piece) -> K) -> Option<(Piece, u64)> {
            let (heaviest, largest) =
                merge(pieces.iter().map(|piece| (key(piece), piece.clone())).collect::<Vec<_>>()).into_iter().next()?;
            pieces.retain(|piece| key(piece) == heaviest);
            Some((largest.example, largest.ns as u64))
        }
        let view = self.view;
        pieces.retain(|piece| piece.kind != PartKind::Unknown && piece.ns > 0.0);
        keep_heaviest(&mut pieces, |piece| (piece.kind, piece.request_name(view)))?;
        let of_kind = pieces.clone();
        let (_, of_place_ns) = keep_heaviest(&mut pieces, |piece| self.likenesses.of(view, piece))?;
        let who = |piece: &Piece| (piece.activity(), piece.tid.filter(|_| piece.activity().text().is_none()));
        let parties = BTreeSet::from_iter(pieces.iter().map(who));
        let activities = parties.len();
        // Where a thread ran, or lost its CPU, is a matter of chance.
        let is_anywhere = |piece: &Piece| {
            matches!(piece.kind, PartKind::Cpu | PartKind::Queued) && !matches!(piece.edge, Edge::Throttled(_))
        };
        let anywhere = of_kind.iter().filter(|piece| is_anywhere(piece) && parties.contains(&who(piece)));
        let anywhere_ns = anywhere.map(|piece| piece.ns).sum::<f64>() as u64;
        let (piece, _) = keep_heaviest(&mut pieces, |piece| (piece.activity(), piece.tid))?;
        let during =
            pieces.iter().map(|piece| piece.range.start).min()?..pieces.iter().map(|piece| piece.range.end).max()?;
        Some(Occupation { ns: if is_anywhere(&piece) { anywhere_ns } else { of_place_ns }, piece, activities, during })
    }

    /// If nothing was recorded of the thread in `range`, `waking` says where it was at the end.
    fn reason(
        &mut self,
        id: ThreadId,
        occupation: Option<Occupation>,
        waking: Option<Waking>,
        range: &Range<u64>,
        chain: &mut Vec<u32>,
    ) -> Reason {
        let view = self.view;
        let (thread, waker) = (view.profile.thread(id), waking.map(|waking| waking.waker));
        let (woke_at, (pid, tid)) = (waking.map_or(range.end, |waking| waking.time_ns), thread.visible_ids());
        let piece = occupation.as_ref().map(|main| &main.piece);
        let activity = piece.map(Piece::activity).or(waker.map(|waker| waker.activity)).unwrap_or_default();
        let name_at_waking = |activity: Activity| view.request_at(thread.pid, activity, &(woke_at..woke_at));
        let moment =
            piece.map_or(range.end, |piece| piece.range.start.max(piece.event.map_or(0, |event| event.time_ns)));
        let earlier = waker.map_or(Vec::new(), |_| self.histories.before(thread.pid, thread.tid, moment));
        // Outside a transaction, a request on a socket leaves nothing behind that the next one could hold.
        let is_moot = |last: &Request| last.source == RequestSource::Socket && transaction_start(last).is_none();
        let earlier =
            if activity.text().is_some() && earlier.last().is_some_and(is_moot) { Vec::new() } else { earlier };
        let released_by = waker.map(|waker| waker.activity).filter(|&last| last != activity);
        let event: Option<Event> = piece.and_then(|piece| piece.event);
        let mut reason = Reason {
            in_transaction: earlier.last().is_some_and(|last| transaction_start(last).is_some()),
            earlier: earlier.iter().map(|request| RequestFacts::of(request, view)).collect(),
            released_by: released_by.and_then(|last| {
                Some(Release { activity: last.text()?, name: name_at_waking(last).map(String::from) })
            }),
            kind: waker.map_or(WakerKind::Thread, |waker| waker.kind).word(),
            pid,
            tid,
            thread: Some(view.profile.string(thread.name).into()),
            activity: activity.text(),
            name: piece.map_or_else(|| name_at_waking(activity), |piece| piece.request_name(view)).map(String::from),
            activities: occupation.as_ref().map_or(1, |main| main.activities),
            ns: occupation.as_ref().map_or(length(range), |main| main.ns),
            during: occupation.as_ref().filter(|main| main.piece.is_exact).map_or(range, |main| &main.during).clone(),
            is_woken: piece.is_some_and(|piece| matches!(piece.edge, Edge::Woken(_))),
            doing: piece.map(|piece| piece.kind),
            site: match piece {
                Some(&Piece { parked_in: Some(stack), .. }) => Site::of_park(view, stack),
                Some(piece) => Site::of_piece(view, piece.kind, event),
                None => Site::of(view, waker.and_then(|waker| waker.stack)),
            },
            ..Reason::default()
        };
        let client = earlier
            .last()
            .filter(|_| reason.is_idle_in_transaction())
            .and_then(|last| self.evidence.request(last.parent?));
        let goes_on = reason.site.pause().is_none()
            && chain.len() < MAX_HOPS
            && self.depth < 2 * MAX_HOPS
            && !chain.contains(&thread.tid);
        chain.push(thread.tid);
        match (piece.filter(|_| goes_on), client) {
            (None, _) => {}
            // The transaction is that of the request which made its statements.
            (Some(_), Some(client)) if client.end_ns() >= reason.during.end => {
                let its = self.occupation(split(&self.evidence.timelines, &client, &reason.during));
                let thread = its.as_ref().and_then(|main| self.thread_of(&main.piece));
                reason.cause = thread.map(|thread| Box::new(self.reason(thread, its, None, &reason.during, chain)));
            }
            (Some(piece), _) => {
                let served =
                    Vec::from_iter(piece.call().and_then(|call| call.served_by).map(|id| (id, piece.range.clone())));
                reason.call = self.call_facts(piece, &served, chain).map(Box::<CallFacts>::new);
                self.depth += 1;
                reason.cause = self.cause(piece, chain);
                self.depth -= 1;
            }
        }
        reason
    }
}
