//! What may be wrong with debug information.

use std::path::PathBuf;

/// How the text of every [`Problem`] begins.
pub(crate) const PROBLEM_SUBJECT: &str = "its debug information";

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("{PROBLEM_SUBJECT} cannot be read, or inflates to more than 512 MB or 256 times its size")]
    Unreadable,
    #[error("{PROBLEM_SUBJECT} is faulty: {0}")]
    Faulty(gimli::Error),
    #[error("{PROBLEM_SUBJECT} lacks {}; give `dawdle name` a --debug-dir with that file or a .dwp", .0.display())]
    NoSplitUnit(PathBuf),
    #[error(
        "{PROBLEM_SUBJECT} does not match {}; give `dawdle name` a --debug-dir with that build's .dwo or .dwp",
        .0.display()
    )]
    OtherSplitUnit(PathBuf),
    #[error(
        "{PROBLEM_SUBJECT} lacks the dwz file {}; install it or set DEBUGINFOD_URLS, then run `dawdle name`",
        .0.display()
    )]
    NoSupplement(PathBuf),
}

impl From<gimli::Error> for Problem {
    fn from(error: gimli::Error) -> Problem {
        if error == gimli::Error::Io { Problem::Unreadable } else { Problem::Faulty(error) }
    }
}
