//! The events and latencies, as the server adds them up.

use std::{collections::BTreeMap, io};

use dawdle_profile::{End, Latencies, Level, State, WakerKind};

use super::{
    coverage::Coverage,
    selection::{Selection, within},
};
use crate::{
    clickhouse::{
        ClickHouse,
        owners::Sharing,
        rows::UNKNOWN_ACTIVITY,
        schema::{EVENTS, LATENCIES},
        wire::{Take, literal},
    },
    error::Result,
};

/// `diff` tells noise by how steady a sum is over so many stretches of time.
pub const SLICES: u32 = 32;
const MOST_SITES: usize = 2_000_000;
/// As [`Site::take`] reads them.
const SITE_COLUMNS: &str = "kept, is_unknown, process, thread, stack, stack_end, is_inferred, kernel_stack, request, level, \
                            state, knows_queued, is_idle, is_open, queued_behind, waker, waker_process, waker_thread, \
                            waker_request, waker_stack, waker_stack_end, waker_kernel_stack";

#[derive(Default)]
pub struct Sums {
    pub sites: Vec<Site>,
    pub events: u64,
    pub latencies: BTreeMap<String, Latencies>,
    /// Some requests may be those of a process that was not selected.
    pub has_estimates: bool,
    sharing: Sharing,
}

/// All events that differ only in host, ids, time and weight.
pub struct Site {
    pub labels: Vec<String>,
    pub has_unknown_activity: bool,
    pub place: SumKey,
    pub is_inferred: bool,
    /// `None` for a wait.
    pub level: Option<Level>,
    pub state: State,
    pub knows_queued: bool,
    pub is_idle: bool,
    pub is_open: bool,
    pub queued_behind: String,
    pub waker: Option<(WakerKind, SumKey)>,
    pub heaps: Vec<Heap>,
}

pub struct SumKey {
    pub process: String,
    pub thread: String,
    pub request: String,
    pub stack: u64,
    /// `None` where there is no user stack.
    pub end: Option<End>,
    pub kernel_stack: u64,
}

/// A site's events in one slice whose weights are within a factor of two.
#[derive(Clone, Copy)]
pub struct Heap {
    pub slice: u32,
    pub events: u64,
    pub weight_ns: u64,
    pub queued_ns: u64,
}

impl Sums {
    pub fn ask(server: &ClickHouse, selection: &Selection, coverage: &Coverage) -> Result<Sums> {
        let (mut sums, owners) = (Sums::default(), selection.of_owners());
        let (events, latencies) = (server.name_of(&EVENTS), server.name_of(&LATENCIES));
        let keys = selection.kept_labels.iter().map(String::as_str).chain(["service"]);
        let is_kept =
            Vec::from_iter(keys.map(|key| format!("startsWith(each, {})", literal(&format!("{key}="))))).join(" OR ");
        let from = coverage.span.start;
        let slice_ns = coverage.span.end.saturating_sub(from) / u64::from(SLICES) + 1;
        for chosen in coverage.conditions() {
            let query = format!(
                "SELECT {SITE_COLUMNS}, groupArray(slice), groupArray(all_events), groupArray(all_weight), groupArray(all_queued) \
                 FROM (SELECT arrayFilter(each -> {is_kept}, labels) AS kept, activity = '{UNKNOWN_ACTIVITY}' AS is_unknown, {}, \
                 toUInt32(intDiv(greatest(time_ns, toUInt64({from})) - {from}, {slice_ns})) AS slice, \
                 count() AS all_events, sum(weight_ns) AS all_weight, sum(queued_ns) AS all_queued \
                 FROM {events} FINAL WHERE {chosen}{owners} GROUP BY {SITE_COLUMNS}, slice, roundToExp2(weight_ns)) \
                 GROUP BY {SITE_COLUMNS}",
                SITE_COLUMNS.trim_start_matches("kept, is_unknown, ")
            );
            server.select(&query, |row| sums.add_site(row))?;
            let query = format!(
                "SELECT name, sumMap(buckets_ns, counts), max(max_ns), groupUniqArray(shared_with) \
                 FROM {latencies} FINAL WHERE {chosen}{owners} GROUP BY name"
            );
            server.select(&query, |row| sums.add_latencies(row))?;
        }
        sums.has_estimates = match sums.sharing {
            Sharing::Nobody => false,
            Sharing::OwnService => !selection.labels.is_empty(),
            Sharing::OtherServices => !owners.is_empty(),
        };
        Ok(sums)
    }

    pub fn stacks(&self) -> impl Iterator<Item = u64> {
        let places = self.sites.iter().flat_map(|site| site.waker.iter().map(|(_, place)| place).chain([&site.place]));
        places.flat_map(|place| [place.stack, place.kernel_stack]).filter(|&id| id != 0)
    }

    fn add_site(&mut self, row: &mut Take<'_>) -> io::Result<()> {
        let site = Site::take(row)?;
        self.events = site.heaps.iter().fold(self.events, |all, heap| all.saturating_add(heap.events));
        self.sites.push(site);
        within(MOST_SITES, self.sites.len(), "different sums")
    }

    fn add_latencies(&mut self, row: &mut Take<'_>) -> io::Result<()> {
        let (name, mut latencies) = (row.text()?, Latencies::default());
        let counts = row.array(Take::u64)?.into_iter().zip(row.array(Take::u64)?);
        // The bound keeps a sum of such counts from overflowing.
        counts.for_each(|(ns, count)| latencies.add_many(ns, count.min(u64::MAX >> 21)));
        latencies.max_ns = row.u64()?.min(dawdle_profile::MAX_SPAN_NS);
        let sharings = row.array(|row| row.word(Sharing::ALL, Sharing::word, Sharing::OtherServices))?;
        self.sharing = sharings.into_iter().flatten().fold(self.sharing, Ord::max);
        self.latencies.entry(name).or_default().merge(&latencies);
        within(MOST_SITES, self.latencies.len(), "names of requests")
    }
}

impl Site {
    fn take(row: &mut Take<'_>) -> io::Result<Site> {
        let end = |row: &mut Take<'_>| row.word(End::ALL, End::word, End::Unknown);
        let (labels, has_unknown_activity) = (row.array(Take::text)?, row.flag()?);
        let (process, thread, stack, stack_end) = (row.text()?, row.text()?, row.u64()?, end(row)?);
        let (is_inferred, kernel_stack, request) = (row.flag()?, row.u64()?, row.text()?);
        Ok(Site {
            labels,
            has_unknown_activity,
            place: SumKey { process, thread, request, stack, end: stack_end, kernel_stack },
            is_inferred,
            level: row.word(Level::ALL, Level::word, Level::Unknown)?,
            state: row.word(State::ALL, State::word, State::Blocked)?.unwrap_or(State::Blocked),
            knows_queued: row.flag()?,
            is_idle: row.flag()?,
            is_open: row.flag()?,
            queued_behind: row.text()?,
            waker: row.word(WakerKind::ALL, WakerKind::word, WakerKind::Unknown)?.zip(Some(SumKey {
                process: row.text()?,
                thread: row.text()?,
                request: row.text()?,
                stack: row.u64()?,
                end: end(row)?,
                kernel_stack: row.u64()?,
            })),
            heaps: {
                let slices = row.array(Take::u32)?.into_iter().map(|slice| slice.min(SLICES - 1));
                let all = slices.zip(row.array(Take::u64)?).zip(row.array(Take::u64)?).zip(row.array(Take::u64)?);
                all.map(|(((slice, events), weight_ns), queued_ns)| Heap { slice, events, weight_ns, queued_ns })
                    .collect()
            },
        })
    }
}
