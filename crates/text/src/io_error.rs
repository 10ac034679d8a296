//! The system's errors in plain words.

use std::io;

/// The system's words for an error, without its number or the name of a temporary file.
pub fn plain(error: &io::Error) -> String {
    error.to_string().split(" (os error").next().unwrap_or_default().to_lowercase()
}
