//! Which of the agents' profiles a fetch is of. They are chosen once, so that one which arrives meanwhile is in none of
//! the answers.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use dawdle_profile::{Counters, Info, counter};
use dawdle_text::printable;
use rustc_hash::FxHashSet;

use super::selection::{IDS_IN_A_QUERY, Selection, list, within};
use crate::{
    clickhouse::{
        ClickHouse,
        schema::{EVENTS, PROFILES},
        wire::{Take, literals},
    },
    error::{Error, Result},
};

const MOST_PROFILES: usize = 1_000_000;
const MOST_NOTES: usize = 10;
const SECOND: u64 = 1_000_000_000;
/// An agent's profile is no longer.
const LONGEST_PROFILE_SECONDS: u64 = 86_400;

#[derive(Default)]
pub struct Coverage {
    /// When each began, in seconds, and its id. In order.
    profiles: Vec<(u32, u64)>,
    pub info: Info,
    /// Since 1970: from the first start to the last end.
    pub span: Range<u64>,
    /// The time that an agent recorded, on average. Rates are per second of this.
    pub duration_ns: u64,
    /// How many there should be, where that is known.
    pub events: Option<u64>,
    pub counters: Counters,
    pub notes: Vec<String>,
}

/// What the chosen profiles say of themselves.
#[derive(Default)]
struct Facts {
    agents: BTreeSet<(String, String)>,
    kernels: BTreeSet<String>,
    engines: BTreeSet<String>,
    notes: BTreeSet<String>,
    recorded_ns: u64,
    events: u64,
    unfinished: u64,
}

fn moment(seconds: impl Into<u64>) -> String {
    format!("toDateTime({})", seconds.into().min(u32::MAX.into()))
}

fn shown(unix_ns: u64) -> String {
    format!("{:.0}", jiff::Timestamp::from_nanosecond(unix_ns.into()).unwrap_or_default())
}

fn few(names: BTreeSet<impl AsRef<str>>, plural: &str) -> String {
    match names.len() {
        ..=3 => Vec::from_iter(names.iter().map(AsRef::as_ref)).join(", "),
        count => format!("{count} {plural}"),
    }
}

impl Coverage {
    pub fn ask(server: &ClickHouse, selection: &Selection) -> Result<Coverage> {
        let mut coverage = Coverage {
            profiles: choose(server, selection)?,
            span: Range { start: u64::MAX, end: 0 },
            ..Coverage::default()
        };
        if coverage.profiles.is_empty() {
            return Err(why_none(server, selection)?);
        }
        if !selection.labels.is_empty() {
            coverage.keep_those_with_events(server, selection)?;
        }
        let (mut facts, table) = (Facts::default(), server.name_of(&PROFILES));
        for chosen in coverage.conditions() {
            let query = format!(
                "SELECT host, target, kernel, engine, start_ns, duration_ns, period_ns, has_waits, services, \
                 service_events, counters, counter_values, notes, is_whole FROM {table} FINAL WHERE {chosen}"
            );
            server.select(&query, |row| coverage.add(row, selection, &mut facts))?;
        }
        coverage.sum_up(facts, selection);
        Ok(coverage)
    }

    /// Together they choose the rows of these profiles. Each is for one query.
    pub fn conditions(&self) -> Vec<String> {
        let condition = |some: &[(u32, u64)]| {
            let [first, last] = [some[0], some[some.len() - 1]].map(|(started, _)| moment(started));
            format!("started >= {first} AND started <= {last} AND profile IN ({})", list(some.iter().map(|it| it.1)))
        };
        self.profiles.chunks(IDS_IN_A_QUERY).map(condition).collect()
    }

    /// It chooses the rows of the whole days on which they began.
    pub fn days(&self) -> String {
        let day =
            |profile: Option<&(u32, u64)>| profile.map_or(0, |&(started, _)| u64::from(started) / 86_400 * 86_400);
        let (from, to) = (day(self.profiles.first()), day(self.profiles.last()) + 86_400);
        format!("started >= {} AND started < {}", moment(from), moment(to))
    }

    fn keep_those_with_events(&mut self, server: &ClickHouse, selection: &Selection) -> Result<()> {
        let (mut found, table, owners) = (FxHashSet::default(), server.name_of(&EVENTS), selection.of_owners());
        for chosen in self.conditions() {
            let query = format!("SELECT DISTINCT profile FROM {table} WHERE {chosen}{owners}");
            server.select(&query, |row| row.u64().map(|id| _ = found.insert(id)))?;
        }
        self.profiles.retain(|(_, id)| found.contains(id));
        match self.profiles.is_empty() {
            true => Err(Error("no event of that time has all of those labels. Their spelling must be exact".into())),
            false => Ok(()),
        }
    }

    fn add(&mut self, row: &mut Take<'_>, selection: &Selection, facts: &mut Facts) -> std::io::Result<()> {
        facts.agents.insert((row.text()?, row.text()?));
        facts.kernels.insert(row.text()?);
        facts.engines.insert(row.text()?);
        let (start_ns, duration_ns) = (row.u64()?, row.u64()?);
        self.span = self.span.start.min(start_ns)..self.span.end.max(start_ns.saturating_add(duration_ns));
        facts.recorded_ns = facts.recorded_ns.saturating_add(duration_ns);
        self.info.period_ns = self.info.period_ns.max(row.u64()?);
        self.info.has_waits |= row.flag()?;
        for (service, events) in row.array(Take::text)?.into_iter().zip(row.array(Take::u64)?) {
            if selection.services.is_empty() || selection.services.contains(&service) {
                facts.events = facts.events.saturating_add(events);
            }
        }
        let mut counters = Counters::default();
        let named = row.array(Take::text)?.into_iter().zip(row.array(Take::u64)?);
        named.for_each(|(name, value)| counters.set(name, value));
        self.counters.add_part(&counters, 1.0);
        facts.notes.extend(row.array(Take::text)?.into_iter().take(MOST_NOTES.saturating_sub(facts.notes.len())));
        facts.unfinished += u64::from(!row.flag()?);
        Ok(())
    }

    fn sum_up(&mut self, facts: Facts, selection: &Selection) {
        let (agents, span_ns) = (facts.agents.len() as u64, self.span.end.saturating_sub(self.span.start));
        self.duration_ns = (facts.recorded_ns / agents.max(1)).clamp(1, span_ns.clamp(1, dawdle_profile::MAX_SPAN_NS));
        self.events = selection.labels.is_empty().then_some(facts.events);
        // Views show cost as a share of the duration, and that should be one agent's.
        let of_one =
            |ns: u64| (u128::from(ns) * u128::from(self.duration_ns) / u128::from(facts.recorded_ns.max(1))) as u64;
        let times = self.counters.group("").filter(|(name, _)| name.ends_with("_ns") && !name.contains(".longest_"));
        for (name, ns) in BTreeMap::from_iter(times.map(|(name, ns)| (name.to_owned(), of_one(ns)))) {
            self.counters.set(name, ns);
        }
        self.counters.set(counter::SUMMED_AGENTS, agents.max(1));

        let host = few(facts.agents.iter().map(|(host, _)| host).collect(), "hosts");
        let services = Some(few(selection.services.iter().collect(), "services")).filter(|names| !names.is_empty());
        let labels = String::from_iter(selection.labels.iter().map(|(key, value)| format!(" {key}={value}")));
        self.info = Info {
            engine: few(facts.engines, "engines"),
            target: format!("{}{labels} on {host}", services.as_deref().unwrap_or("all services")),
            host,
            kernel: few(facts.kernels, "kernels"),
            started_unix_ns: self.span.start,
            ..self.info.clone()
        };
        let (from, to, count) = (shown(self.span.start), shown(self.span.end), self.profiles.len());
        self.notes.push(format!(
            "this is the sum of {count} of the agents' profiles, from {from} to {to}. It has no timeline and no single \
             requests, and the times and ids in it are made up"
        ));
        if facts.unfinished > 0 {
            let count = facts.unfinished;
            self.notes.push(format!("{count} of them had no end or was damaged, as when an agent is killed"));
        }
        self.notes.extend(facts.notes);
    }
}

fn during(selection: &Selection) -> String {
    let Range { start, end } = selection.during;
    let (earliest, latest) = (moment((start / SECOND).saturating_sub(LONGEST_PROFILE_SECONDS)), moment(end / SECOND));
    format!("started >= {earliest} AND started <= {latest} AND start_ns < {end} AND start_ns + duration_ns > {start}")
}

fn choose(server: &ClickHouse, selection: &Selection) -> Result<Vec<(u32, u64)>> {
    let mut query = format!("SELECT started, profile FROM {} WHERE {}", server.name_of(&PROFILES), during(selection));
    if !selection.services.is_empty() {
        query += &format!(" AND arrayExists(each -> each IN ({}), services)", literals(&selection.services));
    }
    if !selection.hosts.is_empty() {
        query += &format!(" AND host IN ({})", literals(&selection.hosts));
    }
    let mut profiles = BTreeSet::new();
    server.select(&format!("{query} LIMIT {}", 2 * MOST_PROFILES), |row| {
        profiles.insert((row.u32()?, row.u64()?));
        within(MOST_PROFILES, profiles.len(), "of the agents' profiles")
    })?;
    Ok(Vec::from_iter(profiles))
}

fn why_none(server: &ClickHouse, selection: &Selection) -> Result<Error> {
    let (table, during) = (server.name_of(&PROFILES), during(selection));
    let commonest = |what: &str| {
        let query = format!(
            "SELECT {what} AS name FROM {table} WHERE {during} GROUP BY name ORDER BY count() DESC, name LIMIT 12"
        );
        let mut names = Vec::new();
        server.select(&query, |row| row.text().map(|name| names.push(printable(&name).into_owned())))?;
        Result::Ok(names.join(", "))
    };
    let (services, hosts) = (commonest("arrayJoin(services)")?, commonest("host")?);
    if !hosts.is_empty() {
        return Ok(Error(format!(
            "no profile of that time has that service and host. The commonest services then are {services}, and the \
             hosts {hosts}"
        )));
    }
    let mut newest_ns = 0;
    server.select(&format!("SELECT max(start_ns + duration_ns) FROM {table}"), |row| {
        row.u64().map(|ns| newest_ns = ns)
    })?;
    Ok(Error(match newest_ns {
        0 => "the server has no profile yet. An agent sends each when it is finished".into(),
        _ => format!("the server has no profile of that time; its newest ends at {}", shown(newest_ns)),
    }))
}
