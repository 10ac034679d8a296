//! The agent's side: it hands over its files, and never waits for a server.

use std::{
    path::Path,
    sync::{Arc, Condvar, Mutex},
    thread,
    time::{Duration, Instant},
};

use super::{
    held_folder::MakeFolder,
    sender::{Depot, Log, Sender, State},
    spool::{Health, Spool},
};
use crate::{
    backend::Backend,
    destination::Destination,
    error::{Error, Result},
};

/// A spool and a thread for each destination.
#[derive(Clone, Default)]
pub struct Shipper {
    depots: Vec<Arc<Depot>>,
}

impl Shipper {
    /// Each destination may keep `most_bytes` in `spool`. What an earlier agent left there is sent first.
    pub fn start(
        destinations: Vec<Destination>,
        spool: &Path,
        make: MakeFolder,
        most_bytes: u64,
        log: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Shipper> {
        let log: Log = Arc::new(log);
        let start = |destination| match destination {
            Destination::Otlp(backend) => start(backend, spool, make, most_bytes, log.clone()),
            Destination::ClickHouse(backend) => start(backend, spool, make, most_bytes, log.clone()),
        };
        Ok(Shipper { depots: destinations.into_iter().map(start).collect::<Result<_>>()? })
    }

    /// Call it before a finished profile gets this name. If the agent is then killed, the next one offers it.
    pub fn expect(&self, profile: &Path) {
        // A spool that cannot be written is told of when the profile is offered.
        self.depots.iter().for_each(|depot| _ = depot.lock().spool.expect(profile));
    }

    /// The file may be deleted afterwards, but not changed.
    pub fn offer(&self, profile: &Path) {
        for depot in &self.depots {
            let mut state = depot.lock();
            let before = state.spool.health.dropped_profiles;
            let added = state.spool.add(profile);
            let dropped = state.spool.health.dropped_profiles;
            drop(state);
            depot.changed.notify_all();
            match added {
                Err(error) => {
                    let name = profile.file_name().unwrap_or_default().display();
                    depot.say(&format!("{name} cannot be spooled, and is not sent: {error}"));
                }
                // The first, and then ever more seldom.
                Ok(()) if dropped.checked_ilog2() > before.checked_ilog2() => {
                    depot.say(&format!("the spool is full, so its oldest profiles are dropped: {dropped} so far"));
                }
                Ok(()) => {}
            }
        }
    }

    /// By the backend's name.
    pub fn health(&self) -> Vec<(&'static str, Health)> {
        self.depots.iter().map(|depot| (depot.name, depot.lock().spool.health.clone())).collect()
    }

    /// Sends what can be sent within `patience`. The rest stays in the spool.
    pub fn close(&self, patience: Duration) {
        let deadline = Instant::now() + patience;
        for depot in &self.depots {
            depot.lock().is_closing = true;
            depot.changed.notify_all();
        }
        for depot in &self.depots {
            let state = depot.wait_while(deadline.saturating_duration_since(Instant::now()), |it| !it.has_stopped);
            let left = state.spool.health.waiting_profiles;
            drop(state);
            if left > 0 {
                depot.say(&format!("profiles that wait in the spool for the next start: {left}"));
            }
        }
    }
}

fn start<B: Backend>(backend: B, spool: &Path, make: MakeFolder, most_bytes: u64, log: Log) -> Result<Arc<Depot>> {
    let folder = spool.join(B::NAME);
    let spool = Spool::open(&folder, make, most_bytes).map_err(|error| {
        Error(format!("cannot use {} as a spool: {error}. Choose another folder", folder.display()))
    })?;
    let (dropped, state) = (spool.health.dropped_profiles, State { spool, is_closing: false, has_stopped: false });
    let depot = Arc::new(Depot { name: B::NAME, state: Mutex::new(state), changed: Condvar::new(), log });
    if dropped > 0 {
        depot.say(&format!("profiles of an earlier run that the spool has no room for: {dropped}"));
    }
    let (shared, thread) = (depot.clone(), thread::Builder::new().name(format!("ship-{}", B::NAME)));
    thread
        .spawn(move || Sender::run(backend, shared))
        .map_err(|error| Error(format!("cannot start a thread: {error}")))?;
    Ok(depot)
}
