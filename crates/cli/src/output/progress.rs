//! A sign of life for work that takes long only on large profiles, and does not know how far it has come.

use std::{
    io::{IsTerminal, stderr},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use crate::commands::record::status_line::StatusLine;

/// Work that is over sooner shows nothing.
const INTERVAL: Duration = Duration::from_millis(500);

/// Shows `doing` and the time so far on a terminal, while `work` runs. That must not write to the terminal.
pub fn showing<T>(doing: impl Fn() -> String + Send, work: impl FnOnce() -> T) -> T {
    if !stderr().is_terminal() {
        return work();
    }
    thread::scope(|scope| {
        let ((_working, done), began) = (mpsc::channel::<()>(), Instant::now());
        _ = thread::Builder::new().spawn_scoped(scope, move || {
            let mut line = StatusLine::at_cursor();
            while done.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                line.show(|| format!("{} · {:.1} s", doing(), began.elapsed().as_secs_f64()));
            }
        });
        work()
    })
}
