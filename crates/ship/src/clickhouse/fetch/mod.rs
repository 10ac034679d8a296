//! A service's part of a fleet's profiles, summed by the server and written as one.

mod code;
mod coverage;
mod sums;
mod writing;

use std::{
    io::{self, BufReader, Write},
    ops::Range,
};

use code::Code;
use coverage::Coverage;
use sums::Sums;

use super::{
    ClickHouse,
    exception::{Exception, Tailed},
    schema::Table,
    wire::{Take, literals},
};
use crate::{Error, Result};

/// A server takes a query of 256 KiB.
const IDS_IN_A_QUERY: usize = 8000;

/// What to fetch. An empty list of services or hosts stands for all.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub services: Vec<String>,
    pub hosts: Vec<String>,
    /// Keys and values, all of which an event must have.
    pub labels: Vec<(String, String)>,
    /// The keys of labels that stay on the events. Each makes the sums less coarse.
    pub kept_labels: Vec<String>,
    /// Nanoseconds since 1970. An agent's profile that reaches into it is taken whole.
    pub during: Range<u64>,
}

/// The server's answers.
pub struct Fetched {
    coverage: Coverage,
    sums: Sums,
    code: Code,
}

impl Selection {
    /// Conditions on a table that has `service` and `labels`, each after an `AND`.
    fn of_owners(&self) -> String {
        let services = (!self.services.is_empty()).then(|| format!(" AND service IN ({})", literals(&self.services)));
        let has =
            |(key, value): &(String, String)| format!(" AND has(labels, {})", literals(&[format!("{key}={value}")]));
        services.into_iter().chain(self.labels.iter().map(has)).collect()
    }
}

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

impl Fetched {
    /// Such as `shop on 3 hosts`.
    pub fn target(&self) -> &str {
        &self.coverage.info.target
    }

    /// Writes a profile that [is summed](dawdle_profile::Profile::is_summed).
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        writing::write(self, out)
    }

    /// What the server should have had, and did not.
    pub fn gaps(&self) -> Vec<String> {
        let (found, expected) = (self.sums.events, self.coverage.events.unwrap_or(self.sums.events));
        let events = (found != expected).then(|| {
            format!(
                "the agents sent {expected} events, and the server has {found}: rows were deleted, or shards changed"
            )
        });
        let stacks = self.code.missing();
        let stacks = (stacks > 0).then(|| format!("the server lacks {stacks} of the stacks"));
        events.into_iter().chain(stacks).collect()
    }
}

fn within(most: usize, found: usize, what: &str) -> io::Result<()> {
    match found <= most {
        true => Ok(()),
        false => Err(io::Error::new(io::ErrorKind::QuotaExceeded, format!("that is more than {most} {what}"))),
    }
}

fn list(ids: impl IntoIterator<Item = u64>) -> String {
    Vec::from_iter(ids.into_iter().map(|id| id.to_string())).join(",")
}
