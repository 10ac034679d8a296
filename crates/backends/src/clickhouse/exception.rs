//! Finding the server's exception in a reply.
//!
//! A server that has sent its status, for the sake of progress headers or of the first rows, cannot take the 200 back.
//! It adds `X-ClickHouse-Exception-Code` if it is still writing headers, and in any case ends the body with the
//! exception's text. Since 24.11 the line `__exception__` precedes that, and the last chunk is withheld. Since 25.11 the
//! text also stands between two tags, and a second `__exception__` follows.

use std::io::{self, Read};

use crate::http::MOST_REPLY_BYTES;

/// An exception that is longer, with its stack trace, is told as an answer that cannot be read.
const TAIL_BYTES: usize = 32 << 10;
const START: &str = "Code: ";

#[derive(Debug, PartialEq, Eq)]
pub struct Exception {
    pub code: u32,
    pub text: String,
}

impl Exception {
    /// The one with which `body` ends, after any rows.
    pub fn at_end_of(body: &[u8]) -> Option<Exception> {
        let text = String::from_utf8_lossy(body.rsplit(|&byte| byte == 0).next()?);
        text.match_indices(START).find_map(|(at, _)| {
            let (code, _) = text[at + START.len()..].split_once([',', '.'])?;
            let text = text[at..].split("\r\n__exception__").next()?.split(", e.what()").next()?;
            Some(Exception { code: code.parse().ok()?, text: text.replace("e.displayText() = ", "").trim().into() })
        })
    }
}

/// A reader that remembers what it gave last.
pub struct Tailed<R> {
    reader: R,
    tail: Vec<u8>,
}

impl<R: Read> Tailed<R> {
    pub fn new(reader: R) -> Self {
        Tailed { reader, tail: Vec::new() }
    }

    /// Reads what is left, which should be short, and gives the tail whether or not that fails.
    pub fn finish(mut self) -> (io::Result<()>, Vec<u8>) {
        let read = match io::copy(&mut (&mut self).take(MOST_REPLY_BYTES), &mut io::sink()) {
            Ok(MOST_REPLY_BYTES) => Err(io::Error::other("it is larger than 4 MiB")),
            read => read.map(drop),
        };
        (read, self.tail)
    }
}

impl<R: Read> Read for Tailed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.reader.read(buffer)?;
        self.tail.extend(&buffer[..len]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        Ok(len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_releases_form_is_found_after_rows() {
        for (form, text) in [
            (
                "Code: 241, e.displayText() = DB::Exception: No, e.what() = DB::Exception\n",
                "Code: 241, DB::Exception: No",
            ),
            ("Code: 241. DB::Exception: Code: 5. No\n", "Code: 241. DB::Exception: Code: 5. No"),
            ("__exception__\r\nCode: 241. DB::Exception: No\n", "Code: 241. DB::Exception: No"),
            (
                "\r\n__exception__\r\nTAG\r\nCode: 241. DB::Exception: No\n29 TAG\r\n__exception__\r\n",
                "Code: 241. DB::Exception: No\n29 TAG",
            ),
            ("std::exception. Code: 241, type: std::bad_alloc\n", "Code: 241, type: std::bad_alloc"),
        ] {
            let body = [b"Code: 1. in a row\0\xffCode: red.", form.as_bytes()].concat();
            assert_eq!(Exception::at_end_of(&body), Some(Exception { code: 241, text: text.into() }));
        }
        assert_eq!(Exception::at_end_of(b"Code: 1. in a row\0\0\n"), None);
    }
}
