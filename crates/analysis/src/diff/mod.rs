//! What got slower or faster between two recordings.

mod inlining;
mod matching;
pub(crate) mod noise;
pub(crate) mod rows;
pub(crate) mod side;
pub(crate) mod stack;

use noise::{Change, Judge, Tallies, Verdict};
use rows::{FunctionChange, RequestChange, WaitChange};
use serde::Serialize;
use side::Side;
use stack::DiffStack;

use crate::view::Doing;

/// With fewer on either side, requests are hardly what the program was busy with.
const FEWEST_REQUESTS: u64 = 20;
const SIDES: [&str; 2] = ["BEFORE", "AFTER"];

/// What times are divided by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Per {
    Second,
    Request,
    /// Nothing: both recordings are of the same work.
    Run,
}

#[derive(Debug, Serialize)]
pub struct Diff {
    pub per: Per,
    /// The event that every `_ns` counts, if that is not time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    pub before: Recording,
    pub after: Recording,
    pub running: Change,
    /// `None` unless both sides have waits.
    pub queued: Option<Change>,
    pub blocked: Option<Change>,
    /// In each list, changes come before noise, and the largest first.
    pub functions: Vec<FunctionChange>,
    pub waits: Vec<WaitChange>,
    pub requests: Vec<RequestChange>,
    /// What makes the comparison less than fair.
    pub notes: Vec<String>,
    /// For a flame graph: in order of their frames, each once for each kind of time.
    #[serde(skip)]
    pub stacks: Vec<DiffStack>,
    #[serde(skip)]
    pub names: Vec<String>,
    #[serde(skip)]
    judge: Judge,
}

#[derive(Debug, Serialize)]
pub struct Recording {
    pub target: String,
    /// The same without a command's arguments.
    #[serde(skip)]
    pub program: String,
    /// Of the part that the filters leave.
    pub duration_ns: u64,
    pub events: u64,
    /// `None` if the probes were out for a part of the time.
    pub requests: Option<u64>,
}

/// Something that grew by more than a threshold.
#[derive(Debug, Serialize)]
pub struct Regression {
    /// `running`, `blocked`, `function`, `wait` or `request`.
    pub kind: &'static str,
    pub name: String,
    pub percent: f64,
}

/// Why two recordings cannot be compared.
#[derive(Debug, thiserror::Error)]
pub enum Incomparable {
    #[error("BEFORE measures {before} and AFTER {after}. Record both alike, or choose one with --event")]
    Units { before: String, after: String },
    #[error("neither profile has an event that passes the filters, so there is nothing to compare")]
    Empty,
    #[error(
        "{0} has only some of its requests, because the probes were out for a part of the time. Use --per second, or \
         record with --probe-budget 100"
    )]
    UnseenRequests(&'static str),
    #[error("no request was done in {0}. Use --per second or --per run")]
    NoRequests(&'static str),
}

pub fn diff(before: &Side, after: &Side, per: Option<Per>) -> Result<Diff, Incomparable> {
    let sides = [before, after];
    let per = per.unwrap_or_else(|| natural_divisor(sides));
    refuse_unlike(sides, per)?;
    let count_variance = |side: &Side| {
        let share = |of: &dawdle_profile::Latencies| of.count() as f64 / side.request_count() as f64;
        side.requests.values().map(|(of, _)| of.count_variance() * share(of).powi(2)).sum::<f64>()
    };
    let mut judge = Judge {
        divisors: sides.map(|side| match per {
            Per::Second => side.duration_ns.max(1) as f64 / 1e9,
            Per::Request => side.request_count() as f64,
            Per::Run => 1.0,
        }),
        divisor_variance: if per == Per::Request { count_variance(before) + count_variance(after) } else { 0.0 },
        periods_ns: sides.map(|side| if side.unit.is_none() { side.info.period_ns as f64 } else { 0.0 }),
        deviations: 0.0,
    };
    let (has_waits, mut names) = (before.info.has_waits && after.info.has_waits, matching::Names::default());
    let mut stacks = matching::match_stacks(sides, &mut names);
    stacks.retain(|stack| has_waits || stack.doing == Doing::Running);
    let (stacks, folded) = inlining::fold(stacks, &names, &judge);
    let sums = rows::Sums::of(&stacks, &names);
    judge.deviations = noise::deviations(sums.comparisons() + 3 * before.requests.len());
    let total = |doing| {
        let mut all = Tallies::default();
        stacks.iter().filter(|stack| stack.doing == doing).for_each(|stack| all.merge(&stack.tallies));
        judge.change(&all)
    };
    let recording = |side: &Side| Recording {
        target: side.info.command_line(),
        program: side.info.target.clone(),
        duration_ns: side.duration_ns,
        events: side.events,
        requests: side.has_all_requests.then(|| side.request_count()),
    };
    Ok(Diff {
        per,
        unit: before.unit.clone(),
        before: recording(before),
        after: recording(after),
        running: total(Doing::Running),
        queued: has_waits.then(|| total(Doing::Queued)),
        blocked: has_waits.then(|| total(Doing::Blocked)),
        functions: sums.functions(&stacks, &names, &folded, &judge),
        waits: sums.waits(&names, &judge),
        requests: rows::requests(sides, &judge),
        notes: notes(sides, per),
        stacks,
        names: names.all,
        judge,
    })
}

/// Commands with the same arguments are taken to have done the same work.
fn natural_divisor(sides: [&Side; 2]) -> Per {
    let [before, after] = sides.map(|side| (side.info.is_launched && side.agents == 0).then_some(&side.info.arguments));
    match before.is_some() && before == after {
        _ if sides.iter().all(|side| side.has_all_requests && side.request_count() >= FEWEST_REQUESTS) => Per::Request,
        true => Per::Run,
        false => Per::Second,
    }
}

fn refuse_unlike(sides: [&Side; 2], per: Per) -> Result<(), Incomparable> {
    let [before, after] = sides.map(|side| side.unit.as_deref().unwrap_or("time"));
    if before != after {
        return Err(Incomparable::Units { before: before.into(), after: after.into() });
    }
    if sides.iter().all(|side| side.events == 0 && side.requests.is_empty()) {
        return Err(Incomparable::Empty);
    }
    if let Some(side) = (0..2).find(|&side| per == Per::Request && !sides[side].has_all_requests) {
        return Err(Incomparable::UnseenRequests(SIDES[side]));
    }
    match (0..2).find(|&side| per == Per::Request && sides[side].request_count() == 0) {
        Some(side) => Err(Incomparable::NoRequests(SIDES[side])),
        None => Ok(()),
    }
}

fn notes(sides @ [before, after]: [&Side; 2], per: Per) -> Vec<String> {
    let mut notes = Vec::new();
    for (name, side) in SIDES.into_iter().zip(sides) {
        if side.events == 0 {
            notes.push(format!("{name} has no event that passes the filters"));
        }
        if !side.info.has_waits && (before.info.has_waits || after.info.has_waits) {
            notes.push(format!("{name} has no waits, so only running time is compared"));
        }
        let total = |doing| side.stacks.iter().filter(|it| it.doing == doing).map(|it| it.tally.ns).sum::<f64>();
        let (running, queued) = (total(Doing::Running), total(Doing::Queued));
        if running > 0.0 && queued > 2.0 * running {
            let times = queued / running;
            notes.push(format!(
                "{name} waited for a CPU {times:.0} times as long as it ran; a busy machine changes every row"
            ));
        }
        if side.lost > side.events / 100 {
            notes.push(format!("{name} lost {} records, so its times may be too low", side.lost));
        }
    }
    let [agents_before, agents_after] = sides.map(|side| side.agents.max(1));
    if agents_before != agents_after && per != Per::Request {
        notes.push(format!("BEFORE sums {agents_before} and AFTER {agents_after} agents, and times are of them all"));
    }
    let facts = |side: &Side| [&side.info.engine, &side.info.kernel].map(String::clone);
    for ((what, before), after) in ["engines", "kernels"].into_iter().zip(facts(before)).zip(facts(after)) {
        if before != after {
            notes.push(format!("the {what} differ ({before} and {after}), which may be a cause of change"));
        }
    }
    notes
}

impl Diff {
    pub fn change(&self, tallies: &Tallies) -> Change {
        self.judge.change(tallies)
    }

    /// What grew beyond the noise and by more than `percent`: running time of all of it before, blocked time of running
    /// and blocked time before, and a request's measure of itself. Waiting for a CPU is mostly the machine's doing.
    pub fn regressions(&self, percent: f64) -> Vec<Regression> {
        let running_ns = self.running.before_ns;
        let busy_ns = running_ns + self.blocked.map_or(0.0, |blocked| blocked.before_ns);
        let mut all = vec![("running", "running time".into(), self.running, running_ns)];
        all.extend(self.blocked.map(|blocked| ("blocked", "blocked time".into(), blocked, busy_ns)));
        all.extend(self.functions.iter().map(|row| ("function", row.name.clone(), *row.main(), running_ns)));
        all.extend(self.waits.iter().map(|row| ("wait", row.stack.join(" > "), row.change, busy_ns)));
        for row in &self.requests {
            let named =
                |(word, change): (_, Change)| ("request", format!("{word} of {}", row.name), change, change.before_ns);
            all.extend(row.measures().map(named));
        }
        let grown = all.into_iter().filter(|(_, _, change, _)| change.verdict == Verdict::More);
        let mut found: Vec<Regression> = grown
            .map(|(kind, name, change, of_ns)| Regression {
                kind,
                name,
                percent: 100.0 * change.growth_ns() / of_ns.max(1.0),
            })
            .filter(|regression| regression.percent > percent)
            .collect();
        found.sort_by(|a, b| b.percent.total_cmp(&a.percent));
        found
    }
}
