//! A profile's samples and waits, packed to about a fifth of their size as [`Event`]s.

use std::{ops::Range, sync::OnceLock};

use super::{
    event_rows::{self, SAMPLE_COLUMNS, TIME, WAIT_COLUMNS},
    rows::PackedRows,
};
use crate::model::event::{Event, Kind};

/// An event's place is its row among the samples, or its row among the waits plus the number of samples.
#[derive(Debug, Default)]
pub struct Events {
    samples: PackedRows<SAMPLE_COLUMNS>,
    waits: PackedRows<WAIT_COLUMNS>,
    pub(crate) latest_ns: u64,
    /// Places by time and thread. Sums need no order, so it is found only when asked for.
    order: OnceLock<Vec<u32>>,
}

impl Events {
    pub fn len(&self) -> usize {
        self.samples.len() + self.waits.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The one that has `index` events before it in time order. Panics where there is none.
    #[inline(always)]
    pub fn at(&self, index: usize) -> Event {
        self.in_place(self.order.get_or_init(|| self.sorted())[index] as usize)
    }

    /// In time order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Event> + DoubleEndedIterator + Clone {
        self.range(0..self.len())
    }

    pub fn range(&self, indices: Range<usize>) -> impl ExactSizeIterator<Item = Event> + DoubleEndedIterator + Clone {
        indices.map(
            #[inline(always)]
            |index| self.at(index),
        )
    }

    /// In any order, which is faster and takes no memory.
    pub fn unordered(&self) -> impl Iterator<Item = Event> {
        (0..self.len()).map(
            #[inline(always)]
            |place| self.in_place(place),
        )
    }

    /// Only the waits, in any order.
    pub fn waits(&self) -> impl ExactSizeIterator<Item = Event> {
        (0..self.waits.len()).map(
            #[inline(always)]
            |index| event_rows::wait(self.waits.row(index)),
        )
    }

    /// Those of the waits, which come after the samples'. [`Events::unordered`] goes by place.
    pub fn places_of_waits(&self) -> Range<usize> {
        self.samples.len()..self.len()
    }

    /// Keeps those that `keep` accepts, as it leaves them. It sees them in any order.
    pub fn retain(&mut self, mut keep: impl FnMut(&mut Event) -> bool) {
        let Events { samples, waits, .. } = std::mem::take(self);
        let mut offer = |mut event: Event| {
            if keep(&mut event) {
                self.push(&event);
            }
        };
        samples.consume(|row| offer(event_rows::sample(row)));
        waits.consume(|row| offer(event_rows::wait(row)));
        self.finish();
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, event: &Event) {
        self.latest_ns = self.latest_ns.max(event.time_ns);
        match &event.kind {
            Kind::Cpu(level) => self.samples.push(event_rows::sample_row(event, *level)),
            Kind::Wait(wait) => self.waits.push(event_rows::wait_row(event, wait)),
        }
    }

    /// No more will be pushed. Returns the time of the last.
    pub(crate) fn finish(&mut self) -> u64 {
        self.samples.finish();
        self.waits.finish();
        self.latest_ns
    }

    #[inline(always)]
    pub fn in_place(&self, place: usize) -> Event {
        match place.checked_sub(self.samples.len()) {
            None => event_rows::sample(self.samples.row(place)),
            Some(index) => event_rows::wait(self.waits.row(index)),
        }
    }

    /// Sorts plain numbers, each a place below as much of its time as fits, and then settles the ties.
    #[cold]
    fn sorted(&self) -> Vec<u32> {
        let times = || {
            let of_samples = (0..self.samples.len()).map(|index| self.samples.row(index).get(TIME));
            of_samples.chain((0..self.waits.len()).map(|index| self.waits.row(index).get(TIME)))
        };
        let (earliest_ns, place_bits) = (times().min().unwrap_or(0), (self.len() | 1).ilog2() + 1);
        let dropped_bits = place_bits.saturating_sub((self.latest_ns - earliest_ns).leading_zeros());
        let key = |(place, time): (usize, u64)| (time - earliest_ns) >> dropped_bits << place_bits | place as u64;
        let mut keys = Vec::with_capacity(self.len());
        keys.extend(times().enumerate().map(key));
        keys.sort_unstable();
        let place = |key: &u64| (key & ((1 << place_bits) - 1)) as u32;
        for ties in keys.chunk_by_mut(|a, b| a >> place_bits == b >> place_bits).filter(|ties| ties.len() > 1) {
            ties.sort_by_key(|key| {
                let event = self.in_place(place(key) as usize);
                (event.time_ns, event.thread)
            });
        }
        keys.iter().map(place).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, option, prelude::*, sample::select, test_runner::RngSeed};

    use crate::*;

    fn number() -> impl Strategy<Value = u64> {
        prop_oneof![0..4u64, 0..u64::MAX]
    }

    fn place() -> impl Strategy<Value = (UserStack, StackId, Activity)> {
        let activity = prop_oneof![
            select(vec![Activity::None, Activity::Unknown]),
            any::<u64>().prop_map(Activity::Id),
            any::<[u8; 16]>().prop_map(Activity::Trace)
        ];
        (any::<(u32, bool, u32)>(), select(End::ALL), activity).prop_map(
            |((frames, inferred, kernel), end, activity)| {
                (UserStack { frames: StackId(frames), end, inferred }, StackId(kernel), activity)
            },
        )
    }

    fn event() -> impl Strategy<Value = Event> {
        let thread = || option::of(any::<u32>().prop_map(ThreadId));
        let waker = (select(WakerKind::ALL), thread(), any::<bool>(), place()).prop_map(
            |(kind, thread, has_stack, (stack, kernel_stack, activity))| Waker {
                kind,
                thread,
                stack: has_stack.then_some(stack),
                kernel_stack,
                activity,
            },
        );
        let wait = (select(State::ALL), number(), option::of(number()), any::<bool>(), option::of(waker), thread())
            .prop_map(|(state, duration_ns, queued_ns, open, waker, queued_behind)| {
                Kind::Wait(Wait { state, duration_ns, queued_ns, open, waker, queued_behind, ..Wait::default() })
            });
        let kind = prop_oneof![select(Level::ALL).prop_map(Kind::Cpu), wait];
        (any::<(u32, u32)>(), number(), number(), place(), option::of(any::<u32>()), kind).prop_map(
            |((thread, labels), time_ns, weight_ns, (stack, kernel_stack, activity), cpu, kind)| {
                let (thread, labels) = (ThreadId(thread), StringId(labels));
                Event { thread, time_ns, weight_ns, stack, kernel_stack, cpu, activity, labels, kind }
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 40, failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn events_come_back_whole_and_in_order(mut given in vec(event(), 0..3000)) {
            let mut events = Events::default();
            given.iter().for_each(|event| events.push(event));
            events.finish();
            given.sort_by_key(|event| (event.time_ns, event.thread));
            prop_assert!(events.iter().eq(given.iter().copied()));

            let mut change = |event: &mut Event| {
                event.time_ns = !event.time_ns;
                event.cpu.is_some()
            };
            events.retain(&mut change);
            given.retain_mut(change);
            given.sort_by_key(|event| (event.time_ns, event.thread));
            prop_assert!(events.iter().eq(given.iter().copied()));
            prop_assert_eq!(events.waits().len(), events.unordered().filter(|event| event.wait().is_some()).count());
        }
    }
}
