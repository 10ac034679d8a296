//! Which pieces of other threads' time a piece waited for. Each rule follows a recorded edge back in time, and gives
//! nothing where the edges end.

use std::{
    cell::{OnceCell, RefCell},
    ops::Range,
};

use dawdle_profile::{Activity, Event, Request, RequestId, ThreadId, Wake};
use rustc_hash::FxHashMap;

use super::{
    explanation::PartKind,
    piece::{Piece, length},
    split::split,
    timeline::{Timelines, is_multiplexed, woken_at},
    turns::Turn,
};

/// A loop that was woken and acted within this share of its sleep was woken for that.
const PROMPT_ONE_IN: u64 = 10;
const MOST_KNOWN_TURNS: usize = 30_000;
const PIECES_OF_A_BRIEF_TURN: usize = 8;

type TurnKey = (ThreadId, Range<u64>, u64, Activity, bool);

pub(super) struct Evidence<'a> {
    pub timelines: Timelines<'a>,
    /// The places of all requests, by id.
    requests: OnceCell<Vec<u32>>,
    /// All the threads in a convoy wait for the same brief turns.
    turns: RefCell<FxHashMap<TurnKey, Box<[Piece]>>>,
}

impl<'a> Evidence<'a> {
    pub fn new(timelines: Timelines<'a>) -> Self {
        Evidence { timelines, requests: OnceCell::new(), turns: RefCell::default() }
    }

    /// If it was kept.
    pub fn request(&self, id: RequestId) -> Option<Request> {
        let all = self.timelines.view.all_requests();
        let places = self.requests.get_or_init(|| {
            let mut places = Vec::from_iter(0..all.len() as u32);
            places.sort_by_cached_key(|&place| all.head(place).id);
            places
        });
        Some(all.get(places[places.binary_search_by_key(&id, |&place| all.head(place).id).ok()?]))
    }

    pub fn request_at(&self, tid: u32, activity: Activity, time: u64) -> Option<Request> {
        let view = self.timelines.view;
        let head = view.find_request(view.profile.thread(self.timelines.thread(tid)?).pid, activity, &(time..time))?;
        Some(view.all_requests().get(head.place))
    }

    /// What the holder of a turn did with it. With `is_lock`, it kept the lock while it had nothing to do.
    pub fn of_turn(&self, turn: &Turn, is_lock: bool, into: &mut Vec<Piece>) {
        let mut known = self.turns.borrow_mut();
        let key = (turn.holder, turn.span.clone(), turn.waking.time_ns, turn.waking.waker.activity, is_lock);
        match known.get(&key) {
            Some(pieces) => into.extend_from_slice(pieces),
            None => {
                let pieces = self.find_turn(turn, is_lock);
                into.extend_from_slice(&pieces);
                if known.len() == MOST_KNOWN_TURNS {
                    known.clear();
                }
                known.extend((pieces.len() <= PIECES_OF_A_BRIEF_TURN).then(|| (key, pieces.into())));
            }
        }
    }

    fn find_turn(&self, turn: &Turn, is_lock: bool) -> Vec<Piece> {
        let (tid, span) = (self.timelines.view.profile.thread(turn.holder).tid, &turn.span);
        let request = self.request_at(tid, turn.waking.waker.activity, turn.waking.time_ns);
        let request = request.as_ref();
        let before = span.start..request.map_or(span.end, |request| request.start_ns.clamp(span.start, span.end));
        let mut pieces = request.map(|request| split(&self.timelines, request, span)).unwrap_or_default();
        pieces.extend(match request {
            _ if is_lock => self.timelines.pieces(tid, &before),
            // It had not arrived yet.
            Some(request) if request.socket.is_some() || self.timelines.is_loop(tid) => Vec::new(),
            Some(_) => self.since_idle(tid, &before),
            None => self.leading_to(tid, &before, turn.waking.time_ns),
        });
        pieces
    }

    /// What led a thread to make a future ready. A runtime's worker does that for timers and sockets, between any others' work.
    pub fn of_wake(&self, wake: &Wake, range: &Range<u64>) -> Vec<Piece> {
        if let Some(request) = self.request_at(wake.tid, wake.activity, wake.time_ns) {
            return split(&self.timelines, &request, range);
        }
        let mut pieces = self.leading_to(wake.tid, range, wake.time_ns);
        let others = pieces.iter().filter(|piece| piece.activity() != wake.activity && piece.event.is_some());
        let since = others.map(|piece| piece.range.end).max();
        pieces.retain(|piece| since.is_none_or(|since| piece.range.start > since));
        pieces
    }

    /// What a thread did instead of taking up a request that could go on.
    pub fn instead(&self, tid: u32, range: &Range<u64>) -> Vec<Piece> {
        let paused = self.timelines.pauses(tid, range);
        if paused.iter().map(|piece| piece.ns).sum::<f64>() > length(range) as f64 / 2.0 {
            return paused;
        }
        let pieces = self.since_idle(tid, range);
        // Any of Go's threads could have taken it up.
        let is_go =
            |event: Event| self.timelines.view.has_function(event.stack.frames, |name| name.starts_with("runtime."));
        if pieces.iter().filter_map(|piece| piece.event).take(4).any(is_go) { Vec::new() } else { pieces }
    }

    /// The thread's time in `range` that led up to its act at `acted_at`.
    fn leading_to(&self, tid: u32, range: &Range<u64>, acted_at: u64) -> Vec<Piece> {
        if !self.timelines.is_loop(tid) {
            return self.since_idle(tid, range);
        }
        // A loop does many unrelated things, and may have gone round unseen.
        let since = self.timelines.last_occupation(tid, &(range.start..acted_at));
        self.since_idle(tid, &(since.min(range.end)..range.end))
    }

    /// A thread that waits for work has nothing in hand, so what it did before that is beside the point.
    fn since_idle(&self, tid: u32, range: &Range<u64>) -> Vec<Piece> {
        let view = self.timelines.view;
        let is_free = |wait: &Event| {
            view.is_idle(wait)
                || is_multiplexed(wait) && wait.activity == Activity::None && !view.is_contended(wait.stack.frames)
        };
        let Some(idle) = self.timelines.waits(tid, range).rev().find(is_free) else {
            return self.timelines.pieces(tid, range);
        };
        let woken = woken_at(&idle).clamp(range.start, range.end);
        let mut pieces = self.timelines.pieces(tid, &(woken..range.end));
        // A loop is woken by many things. One that it had been busy with for long need not be this.
        let is_prompt = range.end - woken <= (woken - idle.time_ns.min(woken)) / PROMPT_ONE_IN;
        if !is_multiplexed(&idle) || is_prompt && idle.time_ns <= range.start + length(range) / 2 {
            let stretches = self.timelines.stretches(tid, &(idle.time_ns.max(range.start)..woken));
            pieces.extend(stretches.into_iter().filter(|stretch| stretch.kind == PartKind::Wait));
        }
        pieces
    }
}
