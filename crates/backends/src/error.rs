//! Failures, in words that hold no secret.

/// What went wrong and what mends it, in words that hold no secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

pub(super) type Result<T> = std::result::Result<T, Error>;
