//! Failures, each with an `errno` for a program to act on and words that name the cause and the fix.

use std::{fmt::Display, io};

use libc::{EINVAL, ESRCH};

#[derive(Debug)]
pub struct Error {
    pub errno: i32,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(errno: i32, message: impl Into<String>) -> Error {
        Error { errno, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Error {
        Error::new(EINVAL, message)
    }

    pub fn cannot(what: impl Display, cause: io::Error) -> Error {
        Error::new(cause.raw_os_error().unwrap_or(EINVAL), format!("cannot {what}: {cause}"))
    }

    pub fn no_process(pid: u32) -> Error {
        Error::new(ESRCH, format!("there is no running process {pid}"))
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> io::Error {
        let kind = match error.errno {
            ESRCH => io::ErrorKind::NotFound,
            errno => io::Error::from_raw_os_error(errno).kind(),
        };
        io::Error::new(kind, error.message)
    }
}
