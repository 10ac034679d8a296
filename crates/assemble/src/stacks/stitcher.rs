//! Joining events to the user stacks that were walked after them, on the way back to user space.
//!
//! They are matched by thread and cookie, or without a cookie, to the thread's next stack. Records mostly come in time
//! order, but a stack may come before an event that needs it, twice, or never.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

/// A thread's last stacks are kept for late events, and an event is given up once this many others have passed it.
const REMEMBERED: usize = 8;
/// Of all threads together. Past it, the thread with the most gives them up.
const MAX_WAITING: usize = 1 << 18;
/// A stack is forgotten after this many sweeps.
const IDLE_SWEEPS: u32 = 2;

/// What ties an event to its stack.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StitchKey {
    pub tid: u32,
    pub cookie: Option<u64>,
    pub time: u64,
}

/// The events of one entry to the kernel.
struct Batch<E> {
    key: StitchKey,
    events: Vec<E>,
    passed_by: usize,
}

struct Thread<E, S> {
    waiting: Vec<Batch<E>>,
    /// The latest last.
    stacks: VecDeque<(StitchKey, S)>,
    idle_sweeps: u32,
}

pub(crate) struct Stitcher<E, S> {
    threads: FxHashMap<u32, Thread<E, S>>,
    waiting: usize,
    /// Events whose fate is settled, each with its stack unless it is an orphan.
    settled: Vec<(E, Option<S>)>,
}

impl<E, S> Default for Stitcher<E, S> {
    fn default() -> Self {
        Stitcher { threads: FxHashMap::default(), waiting: 0, settled: Vec::new() }
    }
}

impl StitchKey {
    fn is_served_by(self, stack: StitchKey) -> bool {
        match self.cookie.zip(stack.cookie) {
            Some((wanted, given)) => wanted == given,
            None => self.time <= stack.time,
        }
    }
}

impl<E, S: Copy> Stitcher<E, S> {
    pub fn defer(&mut self, key: StitchKey, event: E) {
        let thread = self.thread(key.tid);
        // Without a cookie, a remembered stack is the next one only if one from before the event is remembered too.
        let first = thread.stacks.front().filter(|_| thread.stacks.len() == REMEMBERED);
        let is_too_late = key.cookie.is_none() && first.is_some_and(|(first, _)| key.time < first.time);
        // Records without times all have the same one, and then their order is all there is to go by.
        let serves = |known: StitchKey| key.is_served_by(known) && (key.cookie.is_some() || key.time != known.time);
        if let Some(&(_, stack)) = thread.stacks.iter().find(|(known, _)| serves(*known)) {
            return self.settled.push((event, (!is_too_late).then_some(stack)));
        }
        match thread.waiting.last_mut() {
            Some(batch) if key.cookie.is_some() && batch.key.cookie == key.cookie => batch.events.push(event),
            _ => thread.waiting.push(Batch { key, events: vec![event], passed_by: 0 }),
        }
        self.waiting += 1;
        if self.waiting > MAX_WAITING {
            let count = |thread: &Thread<E, S>| thread.waiting.iter().map(|batch| batch.events.len()).sum::<usize>();
            let busiest = self.threads.iter().max_by_key(|(_, thread)| count(thread)).map(|(&tid, _)| tid);
            self.end_thread(busiest.unwrap_or(key.tid));
        }
    }

    /// Whether a stack with this cookie has come already.
    pub fn has(&self, key: StitchKey) -> bool {
        let stacks = self.threads.get(&key.tid).into_iter().flat_map(|thread| &thread.stacks);
        key.cookie.is_some() && stacks.rev().any(|(known, _)| known.cookie == key.cookie)
    }

    pub fn supply(&mut self, key: StitchKey, stack: S) {
        let thread = self.thread(key.tid);
        if thread.stacks.len() == REMEMBERED {
            thread.stacks.pop_front();
        }
        thread.stacks.push_back((key, stack));
        let is_settled = |batch: &mut Batch<E>| {
            batch.passed_by += usize::from(batch.key.time <= key.time);
            batch.key.is_served_by(key) || batch.passed_by > REMEMBERED
        };
        for batch in thread.waiting.extract_if(.., is_settled).collect::<Vec<_>>() {
            let stack = batch.key.is_served_by(key).then_some(stack);
            self.settle(batch, stack);
        }
    }

    /// No more stacks will come for what this thread has done so far.
    pub fn end_thread(&mut self, tid: u32) {
        let waiting = self.threads.remove(&tid).map(|thread| thread.waiting);
        waiting.into_iter().flatten().for_each(|batch| self.settle(batch, None));
    }

    /// Forgets quiet threads, and gives up the events that a later stack has passed; if `is_final`, all.
    pub fn sweep(&mut self, is_final: bool) {
        let mut given_up = Vec::new();
        self.threads.retain(|_, thread| {
            thread.idle_sweeps += 1;
            let is_idle = thread.idle_sweeps >= IDLE_SWEEPS;
            given_up.extend(thread.waiting.extract_if(.., |batch| is_final || is_idle && batch.passed_by > 0));
            !is_idle || !thread.waiting.is_empty()
        });
        given_up.into_iter().for_each(|batch| self.settle(batch, None));
    }

    pub fn take_settled(&mut self) -> Vec<(E, Option<S>)> {
        std::mem::take(&mut self.settled)
    }

    fn thread(&mut self, tid: u32) -> &mut Thread<E, S> {
        let new = || Thread { waiting: Vec::new(), stacks: VecDeque::new(), idle_sweeps: 0 };
        let thread = self.threads.entry(tid).or_insert_with(new);
        thread.idle_sweeps = 0;
        thread
    }

    fn settle(&mut self, batch: Batch<E>, stack: Option<S>) {
        self.waiting -= batch.events.len();
        self.settled.extend(batch.events.into_iter().map(|event| (event, stack)));
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    /// Words such as `a1@5` for an event and `A1@7` for a stack: thread, cookie (or `-`) and time. Gives each event's
    /// place in the script and its stack's.
    fn stitch(script: &str) -> Vec<(usize, Option<usize>)> {
        let mut stitcher = Stitcher::default();
        for (place, word) in script.split(' ').enumerate() {
            let (letter, (cookie, time)) = (word.as_bytes()[0], word[1..].split_once('@').unwrap());
            let key = StitchKey {
                tid: letter.to_ascii_lowercase().into(),
                cookie: cookie.parse().ok(),
                time: time.parse().unwrap(),
            };
            match letter {
                b'a'..=b'z' => stitcher.defer(key, place),
                _ if stitcher.has(key) => {}
                _ => stitcher.supply(key, place),
            }
        }
        stitcher.sweep(true);
        let mut settled = stitcher.take_settled();
        settled.sort_unstable();
        settled
    }

    #[test]
    fn a_stack_may_come_early_twice_late_or_never() {
        assert_eq!(stitch("A1@1 a1@2"), [(1, Some(0))]);
        assert_eq!(stitch("a1@1 A1@2 A1@3 a1@4"), [(0, Some(1)), (3, Some(1))]);
        assert_eq!(stitch("a1@1 a2@3 A2@4 A1@2"), [(0, Some(3)), (1, Some(2))]);
        assert_eq!(stitch("a1@1 a2@2 A2@3 a3@4"), [(0, None), (1, Some(2)), (3, None)]);
    }

    #[test]
    fn threads_may_share_a_cookie() {
        assert_eq!(stitch("a1@1 b1@2 B1@3"), [(0, None), (1, Some(2))]);
    }

    #[test]
    fn without_a_cookie_the_next_stack_serves() {
        assert_eq!(stitch("A-@1 a-@2 a-@3 A-@4 a-@5"), [(1, Some(3)), (2, Some(3)), (4, None)]);
        assert_eq!(stitch("A-@1 A-@4 A-@6 a-@2"), [(3, Some(1))]);
        assert_eq!(stitch("a-@0 A-@0 a-@0 A-@0"), [(0, Some(1)), (2, Some(3))]);
    }

    #[test]
    fn a_thread_that_never_returns_takes_bounded_memory() {
        let mut stitcher = Stitcher::<(), ()>::default();
        (0..=MAX_WAITING as u64).for_each(|time| stitcher.defer(StitchKey { tid: 1, cookie: Some(1), time }, ()));
        assert_eq!((stitcher.take_settled().len(), stitcher.waiting), (MAX_WAITING + 1, 0));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn in_any_order_each_event_comes_out_once_and_with_no_other_stack(
            records in prop::collection::vec((any::<bool>(), 0..3u32, 1..20u64, 0..50u64), 0..200),
        ) {
            let mut stitcher = Stitcher::default();
            for (place, &(is_event, tid, cookie, time)) in records.iter().enumerate() {
                let key = StitchKey { tid, cookie: Some(cookie), time };
                if is_event { stitcher.defer(key, place) } else { stitcher.supply(key, (tid, cookie)) }
                if place % 37 == 36 {
                    stitcher.sweep(false);
                }
            }
            stitcher.sweep(true);
            let mut settled = stitcher.take_settled();
            settled.sort_unstable();
            prop_assert!(settled.iter().map(|event| event.0).eq((0..records.len()).filter(|&place| records[place].0)));
            for (place, stack) in settled {
                prop_assert!(stack.is_none_or(|stack| stack == (records[place].1, records[place].2)));
            }
        }
    }
}
