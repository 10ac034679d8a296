//! The requests that have not ended. A hang is about those, and may well end with the recorder being killed.

use std::{io::Write, ops::Range};

use dawdle_profile::Request;

use super::Assembler;
use crate::request_log::keep_longest_stints;

/// A request is listed once it has lasted this long.
const LISTED_AGE_NS: u64 = 200_000_000;
const MOST_LISTED: usize = 1000;
/// Of one list, shared equally.
const MOST_STINTS: usize = 4000;

impl<W: Write> Assembler<W> {
    /// The oldest of those that began in `starts`, as they stand at `time`.
    pub fn open_requests(&self, starts: &Range<u64>, most: usize, time: u64) -> Vec<Request> {
        let all = self.processes.all().flat_map(|process| {
            process.requests.begun_in(starts).map(move |(start_ns, id)| (start_ns, id, &process.requests))
        });
        let mut found = Vec::from_iter(all);
        found.sort_unstable_by_key(|&(start_ns, id, _)| (start_ns, id));
        found.into_iter().take(most).filter_map(|(_, id, requests)| requests.so_far(id, time)).collect()
    }

    /// Lists them in the file, for the case that it goes no further than `time`.
    pub fn write_open_requests(&mut self, time: u64) {
        let mut open = self.open_requests(&(0..time.saturating_sub(LISTED_AGE_NS)), MOST_LISTED, time);
        for process in self.processes.all() {
            open.extend(process.requests.held_so_far(process.pid, self.recording.start..time, &mut self.writer));
        }
        let most_stints = (MOST_STINTS / open.len().max(1)).max(1);
        for request in &mut open {
            keep_longest_stints(request, most_stints);
            request.wakes.drain(..request.wakes.len().saturating_sub(most_stints));
        }
        if std::mem::replace(&mut self.has_listed_requests, !open.is_empty()) || !open.is_empty() {
            self.writer.open_requests(&open);
        }
    }
}
