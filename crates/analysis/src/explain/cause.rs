//! Whose doing a piece of time was: what that thread did meanwhile, followed through its own waits to the root.

use std::ops::Range;

use dawdle_profile::{Event, StackId, ThreadId, Waker, WakerKind};

use super::{
    Explainer,
    explanation::{PartKind, Reason, Release, Site},
    history::{Histories, transaction_start},
    merge::merge,
    timeline::{Piece, overlap, phases},
};
use crate::{requests::summary::RequestFacts, stacks::focus::focus, view::thread_family};

const MAX_HOPS: usize = 8;
/// Of threads that waited at the same place and only passed a lock on, this many are shown, and this many passed over.
const FELLOWS_SHOWN: usize = 2;
const MAX_FELLOWS: usize = 10_000;

/// What a thread did for most of some time.
struct Occupation {
    piece: Piece,
    /// How many activities it did that for.
    activities: usize,
}

#[derive(Clone, Copy)]
struct Waking {
    waker: Waker,
    time_ns: u64,
}

impl Explainer<'_> {
    /// `chain` has the threads already met, which a cause does not lead back to.
    pub(super) fn cause(&mut self, piece: &Piece, chain: &mut Vec<u32>) -> Option<Box<Reason>> {
        let reason = match piece.kind {
            PartKind::Wait => self.waker(piece, chain)?,
            PartKind::Queued => {
                let holder = self.timelines.cpu_holder(&piece.event?, &piece.range)?;
                let running = self.occupation(holder, &piece.range, |kind| kind == PartKind::Cpu);
                self.reason(holder, running, None, &piece.range, chain)
            }
            PartKind::Unscheduled | PartKind::Socket => self.meanwhile(piece.tid?, &piece.range, chain)?,
            PartKind::Cpu | PartKind::Unknown => return None,
        };
        Some(Box::new(reason))
    }

    pub(super) fn meanwhile(&mut self, tid: u32, range: &Range<u64>, chain: &mut Vec<u32>) -> Option<Reason> {
        let thread = *self.threads.get(&tid)?;
        let occupation = self.occupation(thread, range, |_| true);
        Some(self.reason(thread, occupation, None, range, chain))
    }

    fn waker(&mut self, piece: &Piece, chain: &mut Vec<u32>) -> Option<Reason> {
        let view = self.timelines.view;
        let (place, mut waking, mut range) =
            (self.likenesses.of(view, piece), self.last_waking(piece.event?)?, piece.range.clone());
        for passed_over in 0.. {
            let Some(thread) = waking.waker.thread else { break };
            let occupation = self.occupation(thread, &range, |_| true);
            let may_pass = chain.len() > FELLOWS_SHOWN && passed_over < MAX_FELLOWS;
            // The last hops are for the root, however many queues lie before it.
            let is_running_out = chain.len() + FELLOWS_SHOWN >= MAX_HOPS;
            let fellow = occupation.as_ref().map(|main| &main.piece).filter(|its| {
                let is_held_up = its.kind == PartKind::Wait && its.event.is_some_and(|event| !view.is_idle(&event));
                may_pass && (self.likenesses.of(view, its) == place || is_running_out && is_held_up)
            });
            match fellow.and_then(|its| {
                Some((
                    self.last_waking(its.event?).filter(|next| next.waker.thread.is_some())?,
                    overlap(&its.range, &range),
                ))
            }) {
                Some(next) => (waking, range) = next,
                None => {
                    return Some(Reason {
                        passed_over,
                        ..self.reason(thread, occupation, Some(waking), &range, chain)
                    });
                }
            }
        }
        Some(Reason { kind: waking.waker.kind.word(), ..Reason::default() })
    }

    /// A timer that a thread sets to look around, as for deadlocks, ends nothing if the thread goes straight back to
    /// the same wait. Then it is whoever ends that. A wake-up that was not seen may have been such a timer's.
    fn last_waking(&self, wait: Event) -> Option<Waking> {
        let view = self.timelines.view;
        let waking_of = |event: Event| {
            let wait = event.wait().filter(|_| !view.never_ended(&event))?;
            Some(Waking { waker: wait.waker?, time_ns: phases(&event, wait)[0].1.end })
        };
        let is_timer = |waking: &Option<Waking>| {
            waking.is_some_and(|waking| matches!(waking.waker.kind, WakerKind::Timer | WakerKind::Unknown))
        };
        let first = waking_of(wait);
        if !is_timer(&first) {
            return first;
        }
        let place = |event: &Event| focus(view, event.stack, StackId::EMPTY);
        let again =
            self.timelines.resumptions(wait).take_while(|next| next.stack == wait.stack || place(next) == place(&wait));
        again.map(waking_of).find(|last| !is_timer(last)).flatten().filter(|last| last.waker.thread.is_some()).or(first)
    }

    /// First what it mostly did and for which kind of request, then where, and then for which request: neither a
    /// function's samples nor a name's requests must lose by being many.
    fn occupation(&mut self, thread: ThreadId, range: &Range<u64>, counts: fn(PartKind) -> bool) -> Option<Occupation> {
        fn keep_heaviest<K: Ord>(pieces: &mut Vec<Piece>, mut key: impl FnMut(&Piece) -> K) -> Option<(Piece, usize)> {
            let merged = merge(pieces.iter().map(|piece| (key(piece), piece.clone())).collect::<Vec<_>>());
            let (heaviest, largest) = merged.first()?;
            pieces.retain(|piece| key(piece) == *heaviest);
            Some((largest.example.clone(), merged.len()))
        }
        let view = self.timelines.view;
        let mut pieces = self.timelines.pieces(view.profile.thread(thread).tid, range);
        pieces.retain(|piece| piece.event.is_some() && counts(piece.kind));
        keep_heaviest(&mut pieces, |piece| (piece.kind, piece.event.and_then(|event| view.request_of(&event))))?;
        keep_heaviest(&mut pieces, |piece| self.likenesses.of(view, piece))?;
        let (piece, activities) = keep_heaviest(&mut pieces, |piece| piece.event.map(|event| event.activity))?;
        Some(Occupation { piece, activities })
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
        let view = self.timelines.view;
        let (thread, waker) = (view.profile.thread(id), waking.map(|waking| waking.waker));
        let woke_at = waking.map_or(range.end, |waking| waking.time_ns);
        let (pid, tid) = thread.visible_ids();
        let (piece, activities) = occupation.map(|main| (main.piece, main.activities)).unzip();
        let event = piece.as_ref().and_then(|piece| piece.event);
        let activity = event.map(|event| event.activity).or(waker.map(|waker| waker.activity)).unwrap_or_default();
        let goes_on = chain.len() < MAX_HOPS && !chain.contains(&thread.tid);
        chain.push(thread.tid);
        let when = piece
            .as_ref()
            .map(|piece| overlap(&piece.range, range))
            .filter(|when| !when.is_empty())
            .unwrap_or(range.clone());
        let name = event.map_or_else(
            || view.request_at(thread.pid, activity, &(woke_at..woke_at)),
            |event| view.request_of(&event),
        );
        let moment = event.map_or(range.end, |event| event.time_ns);
        let earlier = waker.map_or(&[][..], |_| {
            self.histories.get_or_init(|| Histories::of(view)).before(thread.pid, thread.tid, moment)
        });
        let released_by = waker.map(|waker| waker.activity).filter(|&last| last != activity).and_then(|last| {
            let name = view.request_at(thread.pid, last, &(woke_at..woke_at)).map(String::from);
            Some(Release { activity: last.text()?, name })
        });
        Reason {
            in_transaction: earlier.last().is_some_and(|last| transaction_start(last).is_some()),
            earlier: earlier.iter().map(|request| RequestFacts::of(request, &view.profile)).collect(),
            released_by,
            kind: waker.map_or(WakerKind::Thread, |waker| waker.kind).word(),
            pid,
            tid,
            thread: Some(view.profile.string(thread.name).into()),
            activity: activity.text(),
            name: name.map(String::from),
            activities: activities.unwrap_or(1),
            passed_over: 0,
            during: piece.as_ref().filter(|piece| piece.is_exact).map_or(range, |_| &when).clone(),
            doing: piece.as_ref().map(|piece| piece.kind),
            site: Site::of(view, event.map(|event| event.stack).or(waker.and_then(|waker| waker.stack)), event),
            cause: piece.filter(|_| goes_on).and_then(|piece| self.cause(&Piece { range: when, ..piece }, chain)),
        }
    }
}

/// What makes two causes the same to a reader: the last thread on the way to the root, and what it did.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Culprit(String, Option<PartKind>, Vec<String>);

impl Culprit {
    pub fn of(cause: &Reason) -> Culprit {
        let mut root = cause;
        // Who kept the culprit from its CPU is another matter.
        while let Some(next) =
            root.cause.as_deref().filter(|next| next.thread.is_some() && root.doing == Some(PartKind::Wait))
            && !root.is_idle_in_transaction()
        {
            root = next;
        }
        if root.is_idle_in_transaction() {
            return Culprit(String::new(), None, root.earlier.iter().map(|request| request.name.clone()).collect());
        }
        let thread = root.thread.as_deref().map(thread_family);
        let is_waiting = root.doing == Some(PartKind::Wait);
        let who = root.name.as_deref().or(thread).unwrap_or(root.kind).into();
        Culprit(who, root.doing.filter(|_| is_waiting), if is_waiting { root.site.focus.clone() } else { Vec::new() })
    }
}
