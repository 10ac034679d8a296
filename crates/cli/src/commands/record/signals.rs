//! The signals that ask dawdle to stop.

use std::io;

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGXFSZ, c_int};
use signal_hook::iterator::{SignalsInfo, exfiltrator::WithOrigin};

const STOPPING: [c_int; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];
/// With these: a file size limit is then a plain write error, and a child's status is kept even if it was to be ignored.
pub const CAUGHT: [c_int; 7] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXFSZ, SIGCHLD, SIGTSTP];

pub struct Signals(SignalsInfo<WithOrigin>);

#[derive(Clone, Copy)]
pub struct Signal {
    pub number: c_int,
    /// A process sent it. The terminal's go to the command as well.
    pub is_for_dawdle_alone: bool,
}

impl Signal {
    pub fn exit_status(self) -> u8 {
        128 + self.number as u8
    }
}

/// As a mask.
pub fn ignored() -> u64 {
    dawdle_procfs::status(std::process::id(), "SigIgn")
        .and_then(|mask| u64::from_str_radix(&mask, 16).ok())
        .unwrap_or(0)
}

pub fn is_in(mask: u64, signal: c_int) -> bool {
    mask >> (signal - 1) & 1 == 1
}

impl Signals {
    pub fn catch() -> io::Result<Signals> {
        let is_under_nohup = is_in(ignored(), SIGHUP);
        SignalsInfo::new(CAUGHT.into_iter().filter(|&signal| signal != SIGHUP || !is_under_nohup)).map(Signals)
    }

    /// One that has come since the last call.
    pub fn next(&mut self) -> Option<Signal> {
        self.next_or_suspend(|| {})
    }

    /// The same, with something to do before Ctrl-Z takes effect.
    pub fn next_or_suspend(&mut self, tidy_up: impl FnOnce()) -> Option<Signal> {
        let pending: Vec<_> = self.0.pending().collect();
        if pending.iter().any(|origin| origin.signal == SIGTSTP) {
            tidy_up();
            _ = signal_hook::low_level::emulate_default_handler(SIGTSTP);
        }
        let origin = pending.into_iter().rfind(|origin| STOPPING.contains(&origin.signal))?;
        Some(Signal { number: origin.signal, is_for_dawdle_alone: origin.process.is_some() })
    }
}
