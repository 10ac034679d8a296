//! What may be wrong with a file.

use std::{fmt, io};

use super::chunk;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is empty")]
    Empty,
    #[error("it is not a dawdle profile")]
    NotAProfile,
    #[error("it has format version {0}, and this dawdle reads version {max}; use a newer dawdle", max = chunk::VERSION)]
    Newer(u32),
    #[error("its first bytes are damaged or cut off, and nothing can be read without them")]
    Headless,
    #[error("it unpacks to over {} times its size, which no file of dawdle's does", chunk::MAX_RATIO)]
    Bomb,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// What is wrong with a file that could be read in part.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Damage {
    Skipped {
        offset: usize,
        len: usize,
    },
    /// The recorder was killed, is still running or ran out of space, or the file was cut short.
    Unfinished,
    /// The chunk there has the right checksum, so it was written that way.
    Senseless {
        offset: usize,
    },
    /// What was wrong with the `perf.data` that it was made from.
    Imported(String),
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Damage::Skipped { offset, len } => write!(f, "{len} damaged bytes at offset {offset} were skipped"),
            Damage::Senseless { offset } => {
                write!(f, "it ends at offset {offset}, in a chunk with a record that makes no sense or passes a limit")
            }
            Damage::Imported(text) => f.write_str(text),
            Damage::Unfinished => {
                f.write_str("it has no end: the recorder was killed or is still running, or the file is cut short")
            }
        }
    }
}
