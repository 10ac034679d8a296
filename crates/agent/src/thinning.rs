//! Keeping as much as a lower rate would have, with weights that leave every sum unbiased.

use std::mem::take;

use dawdle_profile::{Activity, Event, Outcome, Request, Requests, StringId};
use rustc_hash::{FxHashMap, FxHashSet};

/// Of a batch's quick requests, about this many make the fair sample.
const REQUESTS_SAMPLED: u64 = 30;
/// Of a batch's requests that did not end well, and are quick.
const UNFINISHED_KEPT: usize = 30;

/// Lays weights end to end, and draws one point in each period. Totals then vary far less than by a coin for each.
#[derive(Default)]
struct Draw {
    position: u64,
    period_start: u64,
    point: Option<u64>,
}

pub struct Thinning {
    /// `None` keeps all.
    period_ns: Option<u64>,
    /// For samples and for waits.
    draws: [Draw; 2],
    /// The pids and activities of the events kept in this batch, and in the one before.
    mentioned: [FxHashSet<(u32, u64)>; 2],
    random: fastrand::Rng,
}

impl Draw {
    /// How many points lie in the next `weight`.
    fn hits(&mut self, weight: u64, period: u64, random: &mut fastrand::Rng) -> u64 {
        self.position += weight;
        let mut hits = 0;
        while *self.point.get_or_insert_with(|| self.period_start + random.u64(..period)) < self.position {
            (hits, self.period_start, self.point) = (hits + 1, self.period_start + period, None);
        }
        hits
    }
}

impl Thinning {
    pub fn new(period_ns: Option<u64>) -> Thinning {
        Thinning { period_ns, draws: Default::default(), mentioned: Default::default(), random: fastrand::Rng::new() }
    }

    /// If so, it has been given its new weight.
    pub fn keeps(&mut self, event: &mut Event, pid: u32) -> bool {
        let Some(period_ns) = self.period_ns else { return true };
        if event.weight_ns < period_ns {
            let draw = &mut self.draws[usize::from(event.wait().is_some())];
            event.weight_ns = period_ns * draw.hits(event.weight_ns, period_ns, &mut self.random);
        }
        if let Activity::Id(id) = event.activity
            && event.weight_ns > 0
        {
            self.mentioned[0].insert((pid, id));
        }
        event.weight_ns > 0
    }

    /// Of a batch, after its events: each name's slowest, those that a kept event names, and a fair sample that
    /// favours the slow and the rare.
    pub fn requests(&mut self, requests: &Requests) -> Vec<Request> {
        let Some(period_ns) = self.period_ns else { return requests.unordered().collect() };
        // By name and the latency's power of four: how many. By name: the longest.
        let (mut counts, mut longest) = (FxHashMap::<_, u64>::default(), FxHashMap::<StringId, u64>::default());
        let class = |request: &Request| (request.name, (request.latency_ns | 1).ilog2() / 2);
        for request in requests.unordered().filter(|request| request.outcome == Outcome::Done) {
            *counts.entry(class(&request)).or_default() += 1;
            let longest = longest.entry(request.name).or_default();
            *longest = request.latency_ns.max(*longest);
        }
        let (of_each, mut unfinished) = (REQUESTS_SAMPLED.div_ceil(counts.len().max(1) as u64), 0);
        let choose = |mut request: Request| {
            let is_mentioned = self.mentioned.iter().any(|set| set.contains(&(request.pid, request.activity)));
            if request.latency_ns >= period_ns {
                return Some(request);
            }
            if request.outcome != Outcome::Done {
                unfinished += 1;
                return (is_mentioned || unfinished <= UNFINISHED_KEPT).then_some(request);
            }
            let one_in = counts[&class(&request)].div_ceil(of_each) as u32;
            request.weight = if self.random.u32(..one_in) == 0 { request.weight.saturating_mul(one_in) } else { 0 };
            (request.weight > 0 || is_mentioned || longest[&request.name] == request.latency_ns).then_some(request)
        };
        let kept = requests.unordered().filter_map(choose).collect();
        self.mentioned[1] = take(&mut self.mentioned[0]);
        kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_in_step_with_the_period_is_drawn_fairly_and_the_total_holds() {
        let (mut draw, mut random, mut drawn) = (Draw::default(), fastrand::Rng::with_seed(1), [0u64; 3]);
        for _ in 0..20_000 {
            for (total, weight) in drawn.iter_mut().zip([10, 30, 60]) {
                *total += draw.hits(weight, 100, &mut random);
            }
        }
        assert_eq!(drawn.iter().sum::<u64>(), 20_000);
        assert!(
            drawn.into_iter().zip([2000, 6000, 12_000]).all(|(found, truth)| found.abs_diff(truth) < 200),
            "{drawn:?}"
        );
    }

    #[test]
    fn the_sample_of_requests_stands_for_all_and_has_the_slow() {
        let request = |activity: u64| Request {
            pid: 1,
            activity,
            name: StringId::default(),
            start_ns: activity,
            latency_ns: if activity == 77 { 2_000_000 } else { 1000 + activity },
            outcome: Outcome::Done,
            weight: 2,
            stints: Vec::new(),
            ..Request::default()
        };
        let (all, mut weight) = (Requests::from_iter((0..1000).map(request)), 0);
        let mut thinning = Thinning { random: fastrand::Rng::with_seed(1), ..Thinning::new(Some(1_000_000)) };
        for _ in 0..200 {
            let kept = thinning.requests(&all);
            assert!(kept.len() < 60 && kept.contains(&request(77)));
            weight += kept.iter().map(|request| request.weight).sum::<u32>();
        }
        assert!(weight.abs_diff(400_000) < 20_000, "{weight}");
    }
}
