//! The thread that takes one spool's profiles to one backend.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant, SystemTime},
};

use dawdle_analysis::{Filter, View};
use dawdle_profile::Profile;

use super::{
    backoff::Backoff,
    payloads::Payloads,
    spool::{Entry, Spool},
};
use crate::backend::{Backend, Outcome};

/// With more waiting, a sender rests this many times as long as it packed, so that catching up keeps to the agent's budget.
const REST_FACTOR: u32 = 300;
/// But it gets through at least this many seconds of profiles each second.
const LEAST_PACE: u32 = 4;

/// One profile is in memory at a time, however many backends there are. Nobody waits for a server while holding it.
static PACKING: Mutex<()> = Mutex::new(());

pub type Log = Arc<dyn Fn(&str) + Send + Sync>;

/// What a sender shares with the agent.
pub struct Depot {
    pub name: &'static str,
    pub state: Mutex<State>,
    pub changed: Condvar,
    pub log: Log,
}

pub struct State {
    pub spool: Spool,
    /// The sender goes on without a pause, and stops at the first failure.
    pub is_closing: bool,
    pub has_stopped: bool,
}

impl Depot {
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn wait_while(&self, most: Duration, holds: impl FnMut(&mut State) -> bool) -> MutexGuard<'_, State> {
        self.changed.wait_timeout_while(self.lock(), most, holds).unwrap_or_else(PoisonError::into_inner).0
    }

    pub fn say(&self, words: &str) {
        (self.log)(&format!("{}: {words}", self.name));
    }
}

pub struct Sender<B: Backend> {
    backend: B,
    depot: Arc<Depot>,
    backoff: Backoff,
    load: Option<Load<B::Label>>,
    /// A server that stays down is told of once.
    last_said: String,
}

/// The oldest profile, packed.
struct Load<L> {
    name: String,
    payloads: Payloads<L>,
    next: usize,
    is_refused: bool,
    rest: Duration,
}

enum Pause {
    Rest(Duration),
    AfterFailure { wait: Duration, is_asked: bool },
}

impl<B: Backend> Sender<B> {
    pub fn run(backend: B, depot: Arc<Depot>) {
        let (backoff, load, last_said) = Default::default();
        let mut sender = Sender { backend, depot: depot.clone(), backoff, load, last_said };
        while let Some((entry, path, is_closing)) = sender.take_oldest() {
            let pause = sender.step(&entry, &path).unwrap_or_else(|error| {
                sender.load = None;
                sender.failed(&format!("cannot use the spool: {error}"), None)
            });
            let mut state = depot.lock();
            state.spool.is_sending = false;
            state.spool.make_room();
            drop(state);
            match pause {
                Pause::AfterFailure { .. } if is_closing => break,
                // Closing cuts a wait short for one more attempt, unless the server asked for it.
                Pause::AfterFailure { wait, is_asked: true } => drop(depot.wait_while(wait, |_| true)),
                Pause::Rest(wait) | Pause::AfterFailure { wait, .. } => {
                    drop(depot.wait_while(wait, |it| !it.is_closing))
                }
            }
        }
        depot.lock().has_stopped = true;
        depot.changed.notify_all();
    }

    fn take_oldest(&self) -> Option<(Entry, PathBuf, bool)> {
        let mut state = self.depot.wait_while(Duration::MAX, |it| it.spool.oldest().is_none() && !it.is_closing);
        let entry = state.spool.oldest()?.clone();
        state.spool.is_sending = true;
        Some((entry.clone(), state.spool.path(&entry), state.is_closing))
    }

    /// Makes one request, or finishes with the profile.
    fn step(&mut self, entry: &Entry, path: &Path) -> io::Result<Pause> {
        let load = match self.load.take().filter(|load| load.name == entry.name) {
            Some(load) => Some(load),
            None => self.pack(entry, path)?,
        };
        let Some(mut load) = load else { return Ok(Pause::Rest(Duration::ZERO)) };
        let Some((label, body)) = load.payloads.get(load.next)? else { return Ok(self.finish(&load)) };
        let (bytes, done) = (body.len, B::done_after(label));
        let refusal = match self.backend.post(label, body) {
            Outcome::Retry { why, not_before, must_repack } => {
                self.load = Some(load).filter(|_| !must_repack);
                return Ok(self.failed(&why, not_before));
            }
            Outcome::Repack(why) => {
                self.say(why);
                return Ok(Pause::Rest(Duration::ZERO));
            }
            Outcome::Taken { warning } => {
                warning.into_iter().for_each(|warning| self.say(warning));
                None
            }
            Outcome::Refused(why) => Some(why),
        };
        (load.next, load.is_refused) = (load.next + 1, load.is_refused || refusal.is_some());
        self.settled(bytes, done, refusal, load.next == load.payloads.len());
        if load.next == load.payloads.len() {
            return Ok(self.finish(&load));
        }
        self.load = Some(load);
        Ok(Pause::Rest(Duration::ZERO))
    }

    fn finish(&self, load: &Load<B::Label>) -> Pause {
        let spool = &mut self.depot.lock().spool;
        spool.remove_oldest();
        spool.health.sent_profiles += u64::from(!load.is_refused);
        Pause::Rest(if spool.oldest().is_some() { load.rest } else { Duration::ZERO })
    }

    /// `None` if it is no profile, and has been dropped.
    fn pack(&mut self, entry: &Entry, path: &Path) -> io::Result<Option<Load<B::Label>>> {
        let (_alone, began) = (PACKING.lock(), Instant::now());
        let profile = match File::open(path).map_err(Into::into).and_then(Profile::read) {
            Ok(profile) => profile,
            Err(dawdle_profile::Error::Io(error)) if is_passing(&error) => return Err(error),
            Err(error) => {
                self.depot.say(&format!("{} is dropped, as it cannot be read: {error}", entry.name));
                let spool = &mut self.depot.lock().spool;
                spool.remove_oldest();
                spool.health.dropped_profiles += 1;
                return Ok(None);
            }
        };
        let duration = Duration::from_nanos(profile.duration_ns());
        let view = View::new(profile, &Filter::default());
        let mut fill = |mut payloads| self.backend.pack(&view, entry.done, &mut payloads).map(|()| payloads);
        // Only sending makes room on a disk that the spool has filled.
        let payloads =
            Payloads::new(path.parent().unwrap_or(path)).and_then(&mut fill).or_else(|error| match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Payloads::in_memory().and_then(&mut fill),
                _ => Err(error),
            })?;
        let rest = (began.elapsed() * REST_FACTOR).min(duration / LEAST_PACE);
        Ok(Some(Load { name: entry.name.clone(), payloads, next: 0, is_refused: false, rest }))
    }

    fn settled(&mut self, bytes: u64, done: usize, refusal: Option<String>, is_last: bool) {
        // A server that takes only a profile's first requests, again and again, is still failing.
        let is_progress = done > 0 || is_last;
        let mut state = self.depot.lock();
        let (advanced, health) = (state.spool.advance(done), &mut state.spool.health);
        let was_failing = health.is_failing;
        health.is_failing = refusal.is_some() || was_failing && !is_progress;
        if refusal.is_some() {
            health.refused_requests += 1;
        } else {
            (health.sent_bytes, health.last_sent) = (health.sent_bytes + bytes, Some(SystemTime::now()));
        }
        drop(state);
        if is_progress {
            self.backoff = Backoff::default();
        }
        if let Err(error) = advanced {
            self.say(format!("cannot note in the spool what was sent, so a restart would repeat it: {error}"));
        }
        match refusal {
            Some(why) => self.say(format!("{why}. That request is not sent again")),
            None if was_failing && is_progress => self.say("it takes profiles again".into()),
            None => {}
        }
    }

    fn failed(&mut self, why: &str, not_before: Option<Duration>) -> Pause {
        self.say(format!("{}. Profiles wait in the spool", why.trim_end_matches('.')));
        let health = &mut self.depot.lock().spool.health;
        (health.is_failing, health.retries) = (true, health.retries + 1);
        Pause::AfterFailure { wait: self.backoff.next(not_before), is_asked: not_before.is_some() }
    }

    fn say(&mut self, words: String) {
        if words != self.last_said {
            self.depot.say(&words);
            self.last_said = words;
        }
    }
}

/// A lack of memory, threads or descriptors, and no fault of the file.
fn is_passing(error: &io::Error) -> bool {
    const TOO_MANY_FILES: [i32; 2] = [23, 24];
    matches!(error.kind(), io::ErrorKind::OutOfMemory | io::ErrorKind::WouldBlock)
        || error.raw_os_error().is_some_and(|code| TOO_MANY_FILES.contains(&code))
}
