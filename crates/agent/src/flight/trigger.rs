//! When the flight recorder saves.
//!
//! A pause follows each saving, so that one incident does not fill the folder. It holds back only what is like its
//! cause: a request that is much slower is saved all the same, and one that is still open is saved when the pause ends.

use std::{collections::VecDeque, ops::Range};

use dawdle_profile::{Request, RequestId};
use dawdle_text::time;

/// A request that is this many times as slow as the cause of a pause is saved during it.
const MUCH_SLOWER: u64 = 4;
/// The ends of this many requests are waited for. Some never come.
const MOST_FOLLOWED: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    pub id: RequestId,
    pub start_ns: u64,
}

impl Key {
    pub fn of(request: &Request) -> Key {
        Key { id: request.id, start_ns: request.start_ns }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Slow,
    Signal,
}

/// A request that is over the limit.
pub struct Slow {
    pub key: Key,
    pub title: String,
    /// So far, if it is open.
    pub latency_ns: u64,
}

#[derive(Default)]
pub struct Trigger {
    pause_ns: u64,
    /// By cause: when the pause after the last saving ends.
    paused_until: [u64; 2],
    /// Of the request that began the pause.
    cause_latency_ns: u64,
    is_signal_put_off: bool,
    /// Open requests that began before this have been in a flight, and cause no other until they end.
    saved_before: u64,
    /// Only its end shows who held it up, so that is waited for.
    stuck: Option<Slow>,
    /// They were saved before their ends, and will be again when those come.
    followed: VecDeque<Key>,
    /// With why, in words.
    pub due: Vec<(Cause, String)>,
}

impl Trigger {
    pub fn new(pause_ns: u64) -> Trigger {
        Trigger { pause_ns, ..Trigger::default() }
    }

    /// Gives the time for which the saving is put off, if it is.
    pub fn signal(&mut self, now: u64) -> Option<u64> {
        let left_ns = self.paused_until[Cause::Signal as usize].saturating_sub(now);
        self.is_signal_put_off = true;
        self.save_for_signal(now, false);
        Some(left_ns).filter(|&ns| ns > 0)
    }

    /// Whether a request's end is saved whatever its outcome.
    pub fn awaits(&self, key: Key) -> bool {
        self.stuck.as_ref().is_some_and(|stuck| stuck.key == key) || self.followed.contains(&key)
    }

    pub fn followed(&self) -> impl Iterator<Item = Key> {
        self.followed.iter().copied()
    }

    /// For the requests that ended in one batch. Gives the number of those that the pause passed over.
    pub fn ended(&mut self, mut requests: Vec<Slow>, now: u64) -> u64 {
        requests.sort_by_key(|request| std::cmp::Reverse(request.latency_ns));
        let (mut is_saving, mut skipped) = (false, 0);
        for request in requests {
            let is_in_next_flight = self.stuck.as_ref().is_some_and(|stuck| stuck.key.start_ns <= request.key.start_ns);
            if let Some(at) = self.followed.iter().position(|&key| key == request.key) {
                self.followed.remove(at);
                self.cause_latency_ns = self.cause_latency_ns.max(request.latency_ns);
            } else if self.stuck.take_if(|stuck| stuck.key == request.key).is_some() {
                self.pause_for(request.latency_ns, now);
            } else if is_saving || is_in_next_flight {
                continue;
            } else if self.admits(request.latency_ns, now) {
                self.pause_for(request.latency_ns, now);
            } else {
                skipped += 1;
                continue;
            }
            is_saving = true;
            self.due.push((Cause::Slow, format!("{} took {}", request.title, time(request.latency_ns))));
        }
        skipped
    }

    /// Where the starts lie of the open requests that could cause a saving.
    pub fn unsaved_starts(&self, limit_ns: u64, now: u64) -> Range<u64> {
        self.saved_before..now.saturating_sub(limit_ns)
    }

    /// After each batch, with the oldest of those. `is_leaving` says if a start is about to leave the window.
    pub fn go_on(&mut self, oldest: Option<Slow>, now: u64, is_leaving: impl Fn(u64) -> bool) {
        if self.stuck.is_none() {
            self.stuck = oldest.filter(|request| self.admits(request.latency_ns, now));
        }
        if let Some(stuck) = self.stuck.take_if(|stuck| is_leaving(stuck.key.start_ns)) {
            self.save_open(stuck, now);
        }
        self.save_for_signal(now, false);
    }

    /// The recording is about to end, so nothing can wait any longer.
    pub fn hurry(&mut self, oldest: Option<Slow>, now: u64) {
        if let Some(stuck) = self.stuck.take().or(oldest) {
            self.save_open(stuck, now);
        }
        self.save_for_signal(now, true);
    }

    fn save_open(&mut self, request: Slow, now: u64) {
        let age_ns = now - request.key.start_ns;
        self.due.push((Cause::Slow, format!("{} had not ended after {}", request.title, time(age_ns))));
        self.pause_for(age_ns, now);
        // A much younger request has too little of itself in this flight.
        self.saved_before = self.saved_before.max(now - age_ns / MUCH_SLOWER);
        self.followed.push_front(request.key);
        self.followed.truncate(MOST_FOLLOWED);
    }

    fn save_for_signal(&mut self, now: u64, is_last: bool) {
        let paused_until = &mut self.paused_until[Cause::Signal as usize];
        if self.is_signal_put_off && (is_last || now >= *paused_until) {
            (self.is_signal_put_off, *paused_until) = (false, now + self.pause_ns);
            self.due.push((Cause::Signal, "a signal asked for it".into()));
        }
    }

    fn admits(&self, latency_ns: u64, now: u64) -> bool {
        now >= self.paused_until[Cause::Slow as usize] || latency_ns / MUCH_SLOWER >= self.cause_latency_ns
    }

    fn pause_for(&mut self, latency_ns: u64, now: u64) {
        (self.paused_until[Cause::Slow as usize], self.cause_latency_ns) = (now + self.pause_ns, latency_ns);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;
    const NEVER: u64 = 1 << 30;

    /// Ten minutes with a limit of 250 ms and the default window and pause. A request is a name, a start and a latency,
    /// in milliseconds. Each cause comes with its second.
    fn flights(requests: &[(&str, u64, u64)], signals: &[u64]) -> Vec<String> {
        let (mut trigger, mut said) = (Trigger::new(60_000 * MS), Vec::new());
        for now in (2000..=600_000).step_by(2000) {
            let slow = |&(name, start, latency): &(&str, u64, u64)| Slow {
                key: Key { id: RequestId(start), start_ns: start * MS },
                title: name.into(),
                latency_ns: latency.min(now - start) * MS,
            };
            let ended = requests.iter().filter(|(_, start, latency)| (now - 2000..now).contains(&(start + latency)));
            trigger.ended(ended.map(slow).collect(), now * MS);
            let starts = trigger.unsaved_starts(250 * MS, now * MS);
            let oldest = requests.iter().find(|it| it.1 + it.2 >= now && starts.contains(&(it.1 * MS)));
            trigger.go_on(oldest.map(slow), now * MS, |start| (now + 3000) * MS >= start + 10_000 * MS);
            if signals.contains(&now) {
                trigger.signal(now * MS);
            }
            said.extend(trigger.due.drain(..).map(|(_, why)| format!("{}: {why}", now / 1000)));
        }
        said
    }

    #[test]
    fn a_pause_holds_back_only_what_is_like_its_cause() {
        let requests = [("blip", 1000, 300), ("like", 5000, 900), ("worse", 8100, 1500), ("as bad", 20_000, 2500)];
        assert_eq!(flights(&requests, &[]), ["2: blip took 300 ms", "10: worse took 1.50 s"]);
    }

    #[test]
    fn a_hang_after_a_blip_is_saved_with_its_start_and_with_its_end() {
        assert_eq!(
            flights(&[("blip", 1000, 300), ("hang", 1500, 30_000)], &[]),
            ["2: blip took 300 ms", "10: hang had not ended after 8.50 s", "32: hang took 30.0 s"]
        );
    }

    #[test]
    fn what_outlasts_a_pause_is_saved_at_its_end() {
        assert_eq!(
            flights(&[("slow", 500, 7000), ("hang", 50_000, NEVER)], &[]),
            ["8: slow took 7.00 s", "68: hang had not ended after 18.0 s"]
        );
    }

    #[test]
    fn requests_that_never_end_cause_one_flight_and_hide_nothing_later() {
        let requests = [("stream", 1000, NEVER), ("twin", 1100, NEVER), ("query", 300_000, 400)];
        assert_eq!(flights(&requests, &[]), ["8: stream had not ended after 7.00 s", "302: query took 400 ms"]);
    }

    #[test]
    fn requests_that_pile_up_on_a_deadlock_cause_a_flight_for_each_pause() {
        let requests = Vec::from_iter((1..600).map(|second| ("victim", second * 1000, NEVER)));
        let seconds =
            Vec::from_iter(flights(&requests, &[]).iter().map(|line| line.split(':').next().unwrap().to_owned()));
        assert_eq!(seconds, ["8", "36", "96", "156", "216", "276", "336", "396", "456", "516", "576"]);
    }

    #[test]
    fn signals_in_a_pause_are_answered_once_at_its_end() {
        assert_eq!(flights(&[], &[2000, 10_000, 20_000]), ["2: a signal asked for it", "62: a signal asked for it"]);
    }
}
