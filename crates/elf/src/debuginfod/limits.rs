//! How long a download may take and how large it may be, by elfutils' variables.

use std::time::Duration;

use super::{error::Error, server::Server};

const DEFAULT_TIMEOUT_SECONDS: u64 = 90;
const DEFAULT_RETRIES: u64 = 2;
const DEFAULT_MAX_BYTES: u64 = 4 << 30;
/// A server must send this much in each timeout.
pub const LEAST_PROGRESS_BYTES: u64 = 100 << 10;

#[derive(Debug, PartialEq, Eq)]
pub struct Limits {
    pub timeout: Option<Duration>,
    pub retries: u64,
    max_time: Option<Duration>,
    max_bytes: Option<u64>,
}

impl Limits {
    /// A number that is 0 or negative lifts its limit.
    pub fn new(environment: impl Fn(&str) -> Option<String>) -> Limits {
        let limit = |name, default| {
            let given = environment(name).and_then(|text| text.trim().parse::<i64>().ok());
            Some(given.map_or(default, |number| number.max(0).unsigned_abs())).filter(|&number| number > 0)
        };
        let seconds = |seconds: u64| Duration::from_secs(seconds.min(u32::MAX.into()));
        Limits {
            timeout: limit("DEBUGINFOD_TIMEOUT", DEFAULT_TIMEOUT_SECONDS).map(seconds),
            retries: limit("DEBUGINFOD_RETRY_LIMIT", DEFAULT_RETRIES).unwrap_or(0),
            max_time: limit("DEBUGINFOD_MAXTIME", 0).map(seconds),
            max_bytes: limit("DEBUGINFOD_MAXSIZE", DEFAULT_MAX_BYTES),
        }
    }

    /// `stalled` is how long the server has taken for less than [`LEAST_PROGRESS_BYTES`], of which it sent `trickle`.
    pub fn check_progress(&self, server: &Server, stalled: Duration, trickle: u64) -> Result<(), Error> {
        let sent = if trickle == 0 { "nothing" } else { "less than 100 KiB" };
        let passed = self.timeout.filter(|&timeout| stalled > timeout);
        passed.map_or(Ok(()), |timeout| Err(Error::TimedOut { server: server.name.clone(), sent, timeout }))
    }

    /// `time` is all that has been spent on the file.
    pub fn check_totals(&self, server: &Server, time: Duration, bytes: u64) -> Result<(), Error> {
        if let Some(most) = self.max_time.filter(|&most| time > most) {
            return Err(
                server.failed(format!("the file takes over {} s (DEBUGINFOD_MAXTIME sets this)", most.as_secs()))
            );
        }
        if let Some(most) = self.max_bytes.filter(|&most| bytes > most) {
            return Err(server.failed(format!("the file is over {most} bytes (DEBUGINFOD_MAXSIZE sets this)")));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_has_as_long_as_elfutils_gives_it() {
        let (usual, server) = (Limits::new(|_| None), Server::new(1, "localhost"));
        let waits = |seconds| usual.check_progress(&server, Duration::from_secs(seconds), 0).is_ok();
        assert_eq!((waits(90), waits(91), usual.retries, usual.max_time), (true, false, 2, None));
        assert_eq!(Limits::new(|_| Some("soon".into())), usual);
        for text in ["0", "-1"] {
            let none = Limits { timeout: None, retries: 0, max_time: None, max_bytes: None };
            assert_eq!(Limits::new(|_| Some(text.into())), none);
        }
    }
}
