//! Why a debug file could not be fetched.

use std::{io, path::PathBuf, time::Duration};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no server has it")]
    NotFound,
    #[error("the download was stopped")]
    Stopped,
    #[error("{server} sent {sent} for {} s (DEBUGINFOD_TIMEOUT sets this)", .timeout.as_secs())]
    TimedOut { server: String, sent: &'static str, timeout: Duration },
    #[error("{server} cannot be reached: {reason}")]
    Unreachable { server: String, reason: String },
    #[error("{server}: {reason}")]
    Server { server: String, reason: String },
    #[error("cannot write to the cache {}: {source} (DEBUGINFOD_CACHE_PATH moves it)", .cache.display())]
    Cache { cache: PathBuf, source: io::Error },
}
