//! A profile as inserts. Sending any of them again does no harm.

use std::io::{self, Write};

use dawdle_analysis::View;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    ClickHouse,
    owners::Owners,
    rows::Rows,
    schema::{EVENTS, FRAMES, LATENCIES, PROFILES, REQUESTS, STACKS, Table},
    stacks::Stacks,
    wire::Put,
};
use crate::{
    backend::{Backend, Outcome},
    delivery::payloads::{Body, Payloads},
};

const LEAST_INSERT_BYTES: usize = 256 << 10;
const BUFFER_BYTES: usize = 64 << 10;
/// The reply then means that the shards have the rows, and not only that they are queued for them.
const TO_THE_SHARDS: &str = "insert_distributed_sync=1";

impl Backend for ClickHouse {
    const NAME: &'static str = "clickhouse";
    type Label = &'static Table;

    fn pack(&mut self, view: &View, _: usize, payloads: &mut Payloads<&'static Table>) -> io::Result<()> {
        let (profile, stacks, owners) = (&view.profile, Stacks::of(view), Owners::of(&view.profile));
        let most = self.insert_bytes;
        let rows = Rows::new(view, &stacks, &owners);
        let (new_stacks, new_frames) = self.known.news(&stacks, rows.started);
        add(most, payloads, &FRAMES, new_frames, |put, frame| stacks.put_frame(put.u32(rows.started), frame))?;
        add(most, payloads, &STACKS, new_stacks, |put, stack| stacks.put_stack(put.u32(rows.started), stack))?;
        add(most, payloads, &EVENTS, (0..).zip(view.unordered_events()), |put, (at, event)| {
            rows.event(put, at, &event)
        })?;
        add(most, payloads, &REQUESTS, (0..).zip(rows.slow_requests()), |put, (at, slow)| {
            rows.request(put, at, &slow)
        })?;
        add(most, payloads, &LATENCIES, (0..).zip(owners.shares(profile)), |put, (at, of)| {
            rows.latencies(put, at, &of)
        })?;
        add(most, payloads, &PROFILES, [()], |put, ()| rows.profile(put))
    }

    fn post(&mut self, table: &&'static Table, body: Body<'_>) -> Outcome {
        let query = table.insert(&self.database);
        let parameters = format!("&{TO_THE_SHARDS}&query={}", utf8_percent_encode(&query, NON_ALPHANUMERIC));
        // To an insert that succeeds, ClickHouse has nothing to say.
        let is_silent = |said: Vec<u8>| if said.trim_ascii().is_empty() { Ok(()) } else { Err(self.not_clickhouse()) };
        match self.execute(&parameters, body).and_then(is_silent) {
            Ok(()) => {
                if table.name == PROFILES.name {
                    self.known.confirm();
                }
                Outcome::Taken { warning: None }
            }
            // The server that comes back may lack what this one had.
            Err(failure) => {
                let shrinks = failure.is_too_large && self.insert_bytes > LEAST_INSERT_BYTES;
                if shrinks {
                    self.insert_bytes = (self.insert_bytes / 4).max(LEAST_INSERT_BYTES);
                }
                let must_repack = self.known.forget() || shrinks || failure.lacks_tables && table.name != FRAMES.name;
                Outcome::Retry { why: failure.why, not_before: None, must_repack }
            }
        }
    }
}

fn add<T>(
    most_bytes: usize,
    payloads: &mut Payloads<&'static Table>,
    table: &'static Table,
    rows: impl IntoIterator<Item = T>,
    put: impl Fn(&mut Put<'_>, T),
) -> io::Result<()> {
    let (mut rows, mut buffer) = (rows.into_iter().peekable(), Vec::new());
    while rows.peek().is_some() {
        payloads.add(table, |out| {
            let mut written = 0;
            while let Some(row) = rows.next_if(|_| written < most_bytes) {
                put(&mut Put(&mut buffer), row);
                if buffer.len() >= BUFFER_BYTES {
                    written += buffer.len();
                    out.write_all(&buffer)?;
                    buffer.clear();
                }
            }
            out.write_all(&buffer).map(|()| buffer.clear())
        })?;
    }
    Ok(())
}
