//! The library's own thread, which sleeps until a batch is ready and then sends a signal or drains it.
//!
//! The kernel can send SIGIO itself, but with `O_ASYNC` it does so at every sample, whatever the watermark.

use std::{
    mem,
    os::fd::{AsFd, OwnedFd},
    process,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread::{self, JoinHandle},
};

use super::{
    Delivery, Options, Target,
    error::{Error, Result},
    shared::Shared,
    system,
};
use crate::writer::system::thread_id;

pub struct Relay {
    thread: JoinHandle<()>,
    is_ending: Arc<AtomicBool>,
    alarm: OwnedFd,
    owner: u32,
}

pub fn check(delivery: Delivery) -> Result<()> {
    let Delivery::Signal(signal) = delivery else { return Ok(()) };
    match system::is_signal_expected(signal) {
        Some(true) => Ok(()),
        Some(false) => {
            Err(Error::invalid(format!("signal {signal} has no handler and is not blocked; see to that first")))
        }
        None => Err(Error::invalid(format!("{signal} is no signal that a program can handle; use SIGIO"))),
    }
}

impl Relay {
    pub fn start(options: &Options, shared: &Arc<Shared>) -> Result<Option<Relay>> {
        let signal = match options.delivery {
            Delivery::Poll => return Ok(None),
            Delivery::Signal(signal) => Some(signal),
            Delivery::Background => None,
        };
        let failed = |cause| Error::cannot("start the sampler's thread", cause);
        let alarm = shared.events.poller.add_alarm().map_err(failed)?;
        let receiver = (options.target == Target::Thread).then(|| thread_id() as u32);
        let is_ending = Arc::new(AtomicBool::new(false));
        let (shared, must_end) = (shared.clone(), is_ending.clone());
        let relay = move || {
            loop {
                let is_ready = shared.events.wait(-1);
                match signal {
                    _ if must_end.load(SeqCst) => return,
                    _ if !is_ready => {}
                    Some(signal) => system::send_signal(signal, receiver),
                    None => _ = shared.drain(&mut |_| {}),
                }
            }
        };
        let thread = system::with_signals_blocked(|| thread::Builder::new().name("dawdle-sampler".into()).spawn(relay));
        Ok(Some(Relay { thread: thread.map_err(failed)?, is_ending, alarm, owner: process::id() }))
    }

    pub fn end(self) {
        // A forked child has no such thread.
        if self.owner != process::id() {
            return mem::forget(self.thread);
        }
        self.is_ending.store(true, SeqCst);
        if system::write_all(self.alarm.as_fd(), &[1]).is_ok() {
            _ = self.thread.join();
        }
    }
}
