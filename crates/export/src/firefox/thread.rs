//! One thread's samples and markers, a column for each of their fields.

use std::{
    fmt,
    io::{self, Write},
    ops::Range,
};

use serde_json::Value;

use super::category::Category;
use crate::common::spool::{Column, Spool};

const SAMPLE_FIELDS: [&str; 4] = ["stack", "time", "weight", "threadCPUDelta"];
const MARKER_FIELDS: [&str; 6] = ["name", "startTime", "endTime", "phase", "category", "data"];

/// Nanoseconds, shown exactly as milliseconds.
#[derive(Clone, Copy)]
pub struct Ms(pub u64);

impl fmt::Display for Ms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:06}", self.0 / 1_000_000, self.0 % 1_000_000)
    }
}

/// Times are from the start of the recording.
pub struct Thread {
    samples: [Column; SAMPLE_FIELDS.len()],
    markers: [Column; MARKER_FIELDS.len()],
    last_sample_ns: u64,
}

pub struct Marker<'a> {
    /// A shared string.
    pub name: u32,
    pub category: Category,
    /// An instant if it is empty.
    pub during: Range<u64>,
    /// The members of a JSON object.
    pub data: &'a str,
}

impl Thread {
    pub fn new(spool: &mut Spool) -> Self {
        let (samples, markers) = (SAMPLE_FIELDS.map(|_| spool.column()), MARKER_FIELDS.map(|_| spool.column()));
        Thread { samples, markers, last_sample_ns: 0 }
    }

    pub fn sample(
        &mut self,
        spool: &mut Spool,
        stack: u32,
        time_ns: u64,
        weight: &dyn fmt::Display,
        cpu_ns: u64,
    ) -> io::Result<()> {
        self.last_sample_ns = self.last_sample_ns.max(time_ns);
        let cells: [&dyn fmt::Display; _] = [&stack, &Ms(self.last_sample_ns), weight, &cpu_ns];
        self.samples.into_iter().zip(cells).try_for_each(|(column, cell)| spool.add_json(column, cell))
    }

    pub fn marker(&self, spool: &mut Spool, marker: Marker) -> io::Result<()> {
        let Marker { name, category, during, data } = marker;
        let (is_interval, end) = (during.start < during.end, Ms(during.end));
        let end: &dyn fmt::Display = if is_interval { &end } else { &"null" };
        let cells: [&dyn fmt::Display; _] =
            [&name, &Ms(during.start), end, &u8::from(is_interval), &(category as u8), &format_args!("{{{data}}}")];
        self.markers.into_iter().zip(cells).try_for_each(|(column, cell)| spool.add_json(column, cell))
    }

    /// `facts` is an object of all else that is known of it.
    pub fn write(&self, spool: &Spool, facts: &Value, weight_type: &str, out: &mut dyn Write) -> io::Result<()> {
        write!(out, "{},", facts.to_string().trim_end_matches('}'))?;
        let table = |fields: &[&str], columns: &[Column], out: &mut dyn Write| {
            fields.iter().zip(columns).try_for_each(|(field, &column)| spool.copy_json(field, column, out))?;
            write!(out, "\"length\":{}}}", spool.items(columns[0]))
        };
        write!(out, r#""samples":{{"weightType":"{weight_type}","#)?;
        table(&SAMPLE_FIELDS, &self.samples, out)?;
        write!(out, r#","markers":{{"#)?;
        table(&MARKER_FIELDS, &self.markers, out)?;
        writeln!(out, "}}")
    }
}
