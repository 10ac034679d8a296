//! A service's part of a fleet's profiles, summed by the server and written as one.

mod code;
mod coverage;
pub(crate) mod selection;
mod sums;
pub(crate) mod writing;

use std::io::{self, BufReader};

use code::Code;
use coverage::Coverage;
use selection::Selection;
use sums::Sums;
use writing::Fetched;

use super::{
    ClickHouse,
    exception::{Exception, Tailed},
    schema::Table,
    wire::Take,
};
use crate::error::{Error, Result};

impl ClickHouse {
    /// An error if nothing is selected.
    pub fn fetch(&self, selection: &Selection) -> Result<Fetched> {
        let coverage = Coverage::ask(self, selection)?;
        let sums = Sums::ask(self, selection, &coverage)?;
        let code = Code::ask(self, sums.stacks(), &coverage)?;
        Ok(Fetched { coverage, sums, code })
    }

    fn name_of(&self, table: &Table) -> String {
        format!("{}.{}", self.database, table.name)
    }

    /// `row` reads one row. After an error, what it has made of the rows is worthless.
    fn select(&self, query: &str, row: impl FnMut(&mut Take<'_>) -> io::Result<()>) -> Result<()> {
        let (rows, is_framed) = self.read_rows(query, row)?;
        if is_framed {
            return Ok(());
        }
        // A gateway that speaks HTTP/1.0 ends an answer by hanging up, and a cut between two rows would look the same.
        let mut counted = None;
        self.read_rows(&format!("SELECT count() FROM ({query})"), |row| row.u64().map(|all| counted = Some(all)))?;
        match counted == Some(rows) {
            true => Ok(()),
            false => {
                Err(Error(format!("the answer of {} was cut, or its rows changed. Try again", self.client.endpoint)))
            }
        }
    }

    /// Gives how many there were, and whether HTTP would have shown a cut.
    fn read_rows(&self, query: &str, mut row: impl FnMut(&mut Take<'_>) -> io::Result<()>) -> Result<(u64, bool)> {
        let mut reply = self.request("", format!("{query} FORMAT RowBinary").as_str().into())?;
        let (mut body, mut rows) = (BufReader::with_capacity(1 << 16, Tailed::new(reply.reader())), 0);
        let mut read = |take: &mut Take<'_>| {
            while !take.is_at_end()? {
                row(take)?;
                rows += 1;
            }
            io::Result::Ok(())
        };
        let read = read(&mut Take(&mut body));
        let (_, tail) = body.into_inner().finish();
        // An exception's text may pass for rows. A program's text may look like one, but the rows that are
        // fetched end in numbers or in dawdle's own words.
        let has_exception = (read.is_err() || tail.ends_with(b"\n")) && Exception::at_end_of(&tail).is_some();
        match read {
            Err(error) if error.kind() == io::ErrorKind::QuotaExceeded => {
                Err(Error(format!("{error}. Ask for a shorter time, or for fewer services")))
            }
            _ if has_exception => Err(self.refusal(&reply, &tail).into()),
            Err(error) => Err(Error(format!(
                "{}. Try again, and compare its tables with `dawdle schema`",
                self.unreadable(&error).why
            ))),
            Ok(()) => Ok((rows, reply.is_framed())),
        }
    }
}
