//! Why a recording cannot be imported.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("it begins like a perf.data, but {0}, and nothing can be read without that")]
    Header(&'static str),
    #[error("it has to be copied to a temporary file, which failed: {0}. Set TMPDIR, or name the file itself")]
    Spool(io::Error),
    #[error(transparent)]
    Read(#[from] io::Error),
    #[error(transparent)]
    Write(io::Error),
}
