//! `dawdle explain`.

use anyhow::ensure;
use dawdle_analysis::{Choice, Explanation, Part, PartKind, Reason, Site, Tail};
use dawdle_text::{count, counted, fit, percent, time};
use serde_json::json;

use super::{
    report::chain,
    requests::{doubts, outcome, require_requests, title},
};
use crate::{
    args::requests::Explain,
    output::terminal::{self, BOLD, DIM},
};

const INDENT: usize = 18;
const MOST_PARTS: usize = 6;
/// In text; JSON has them all.
const MOST_REQUESTS: usize = 20;
const MOST_TAILS: usize = 5;
const DEFAULT_SLOWEST: usize = 3;

pub fn run(arguments: &Explain) -> anyhow::Result<()> {
    let filter = arguments.filters.filter()?;
    let (view, had_requests) = super::requests::read(&arguments.input, &filter)?;
    crate::input::summed::refuse(&view.profile, "`dawdle explain`", "Use the agent's own files, on its host")?;
    let columns = terminal::size(std::io::stdout()).map_or(100, |(columns, _)| columns.max(60));
    if !arguments.json {
        require_requests(&view.profile, had_requests)?;
    }
    let blocks: Vec<Vec<String>> = if let Some(percentile) = arguments.tail {
        let tails = dawdle_analysis::tail(&view, percentile);
        if arguments.json {
            return Ok(terminal::print_json(&json!({"percentile": percentile, "groups": tails}))?);
        }
        ensure!(!tails.is_empty(), "no request was done. `dawdle explain --slowest 3` shows those that never ended");
        let shown = tails.iter().take(MOST_TAILS).map(|tail| tail_lines(tail, percentile, columns));
        shown.chain(left_out(tails.len(), MOST_TAILS, "name")).collect()
    } else {
        let most = if arguments.json { usize::MAX } else { MOST_REQUESTS };
        let (choice, most) = match (arguments.activity, arguments.slower_than) {
            (Some(id), _) => (Choice::Activity(id), most),
            (_, Some(limit)) => (Choice::SlowerThan(limit.as_nanos() as u64), most),
            _ => (Choice::Slowest, arguments.slowest.unwrap_or(DEFAULT_SLOWEST)),
        };
        let (requests, chosen) = dawdle_analysis::explain(&view, choice, most);
        if let Choice::Activity(id) = choice {
            ensure!(
                chosen > 0,
                "no request {id} is in the profile. Every request is counted, but of the fast ones only a sample is kept; `dawdle requests` lists the slowest"
            );
        }
        if arguments.json {
            return Ok(terminal::print_json(&json!({"requests": requests}))?);
        }
        let limit = arguments.slower_than.filter(|_| chosen == 0);
        let none = limit.map(|limit| vec![format!("No request was slower than {}.", time(limit.as_nanos() as u64))]);
        let more = left_out(chosen, most, "request").filter(|_| !matches!(choice, Choice::Slowest));
        requests.iter().map(|request| request_lines(request, columns)).chain(none).chain(more).collect()
    };
    let blocks: Vec<Vec<String>> = blocks
        .into_iter()
        .chain(doubts(&view.profile, &["lone_end", "never_ended", "abandoned"]).map(|line| vec![line]))
        .chain(
            (!view.profile.info.has_waits)
                .then(|| vec![format!("{DIM}Waits were not recorded, so time off the CPU is not known.{DIM:#}")]),
        )
        .collect();
    Ok(terminal::print_lines(blocks.join(&String::new()))?)
}

fn left_out(all: usize, shown: usize, noun: &str) -> Option<Vec<String>> {
    (all > shown)
        .then(|| vec![format!("{DIM}and {} more; --json has them all{DIM:#}", counted((all - shown) as u64, noun))])
}

fn request_lines(Explanation { request, typical_ns, parts }: &Explanation, columns: usize) -> Vec<String> {
    let typical = typical_ns.map(|ns| format!("   {DIM}(typical: {}){DIM:#}", time(ns))).unwrap_or_default();
    let heading = format!(
        "{BOLD}{}   {}{BOLD:#}{}{typical}",
        title(&request.name, &request.activity),
        time(request.latency_ns),
        outcome(request)
    );
    [vec![heading], parts_lines(parts, request.latency_ns, columns)].concat()
}

fn tail_lines(tail: &Tail, percentile: f64, columns: usize) -> Vec<String> {
    let (name, all) =
        (fit(&tail.name, 60), counted(tail.seen, "request") + if tail.count.is_none() { " seen" } else { "" });
    let heading = format!(
        "{BOLD}{name}{BOLD:#}   {all}, typically {}; p{percentile} is {}",
        time(tail.typical_ns),
        time(tail.tail_ns)
    );
    let lead = format!(
        "Those at or above it take {} longer {DIM}(the mean of {}){DIM:#}:",
        time(tail.excess_ns),
        count(tail.examined as u64)
    );
    if tail.parts.is_empty() || tail.excess_ns == 0 {
        return vec![heading, "Those at or above it are no different from the rest.".into()];
    }
    let [ns, share] = [time(tail.less_ns), percent(tail.less_ns, tail.excess_ns)].map(|figure| format!("-{figure}"));
    let less = format!("{DIM}{ns:>9}{share:>7}  less of what typical requests spend their time on{DIM:#}");
    let less = Vec::from_iter((tail.less_ns > tail.excess_ns / 1000).then_some(less));
    [vec![heading, lead], parts_lines(&tail.parts, tail.excess_ns, columns), less].concat()
}

fn parts_lines(parts: &[Part], whole_ns: u64, columns: usize) -> Vec<String> {
    let shown = parts.iter().take(MOST_PARTS).take_while(|part| part.ns >= whole_ns / 100).count();
    let row = |ns, text: &str| format!("{:>9}{:>7}  {text}", time(ns), percent(ns, whole_ns));
    let mut lines = Vec::new();
    for part in &parts[..shown] {
        let sentences = sentences(part, columns - INDENT);
        lines.push(row(part.ns, &sentences[0]));
        lines.extend(sentences[1..].iter().map(|sentence| format!("{:INDENT$}{sentence}", "")));
    }
    let rest = parts[shown..].iter().fold(0u64, |total, part| total.saturating_add(part.ns));
    lines.extend(
        (rest > 0)
            .then(|| format!("{DIM}{}{DIM:#}", row(rest, &counted((parts.len() - shown) as u64, "smaller part")))),
    );
    lines
}

/// ` in a > b`, leaving `used` columns for other words.
fn place(site: &Site, columns: usize, used: usize) -> String {
    let frames: Vec<String> = site.gist.iter().map(|name| chain::without_path(name)).collect();
    let line = chain::lines(&frames, false, columns.saturating_sub(used + 4).max(30), 1).concat();
    let line = line.trim_start_matches("… > ");
    if line.is_empty() { String::new() } else { format!(" in {line}") }
}

/// What a thread was doing and, if no other thread is behind that, what it was waiting for.
fn doing(kind: PartKind, site: &Site, cause: Option<&Reason>, columns: usize) -> String {
    let waiting_for = match (site.state, cause.map(|cause| cause.kind)) {
        _ if kind != PartKind::Wait => "",
        _ if site.open => ", and still was at the end",
        (Some("io"), _) => ", waiting for the disk",
        (Some("stopped"), _) => ", stopped",
        (_, Some("timer")) => ", until a timer ran out",
        (_, Some("irq")) => ", waiting for a device or the network",
        _ => "",
    };
    let verb = match kind {
        PartKind::Cpu => "running",
        PartKind::Queued => "waiting for a CPU",
        PartKind::Wait if site.idle => "idle",
        PartKind::Wait => "blocked",
        PartKind::Unscheduled => return "on no thread: in a queue, or its future was pending".into(),
        PartKind::Socket => return "in its socket: arrived, and not yet read".into(),
        PartKind::Unknown => return "not known: too short to have been sampled, or not recorded".into(),
    };
    format!("{verb}{}{waiting_for}", place(site, columns, verb.len() + waiting_for.len()))
}

fn sentences(part: &Part, columns: usize) -> Vec<String> {
    let samples = if part.samples > 0 { format!(" ({})", counted(part.samples, "sample")) } else { String::new() };
    let mut sentences = vec![doing(part.kind, &part.site, part.cause.as_deref(), columns - samples.len()) + &samples];
    follow("woken by", part.woken_by.as_deref(), columns, &mut sentences);
    // Those in the same queue before it only passed the lock on.
    let (mut cause, mut fellows) = (part.cause.as_deref(), 0);
    while let Some(next) =
        cause.filter(|reason| is_fellow_victim(part, reason)).and_then(|reason| reason.cause.as_deref())
    {
        (cause, fellows) = (Some(next), fellows + 1 + next.passed_over as u64);
    }
    let link = if fellows == 0 {
        link(part.kind).into()
    } else {
        format!("behind {} waiting there, and", counted(fellows, "other"))
    };
    follow(&link, cause, columns, &mut sentences);
    sentences
}

fn is_fellow_victim(part: &Part, reason: &Reason) -> bool {
    let has_culprit = reason.cause.as_ref().is_some_and(|cause| cause.thread.is_some());
    part.kind == PartKind::Wait
        && reason.doing == Some(PartKind::Wait)
        && reason.site.focus == part.site.focus
        && has_culprit
}

fn link(effect: PartKind) -> &'static str {
    match effect {
        PartKind::Queued => "held by",
        PartKind::Unscheduled => "taken up by",
        PartKind::Socket => "read by",
        _ => "behind",
    }
}

/// A line for each thread on the way to the root cause, and one for what it was doing.
fn follow(link_word: &str, reason: Option<&Reason>, columns: usize, sentences: &mut Vec<String>) {
    let Some((reason, thread)) = reason.and_then(|reason| Some((reason, fit(reason.thread.as_ref()?, 20)))) else {
        return;
    };
    let thread = reason.tid.map_or(thread.clone(), |tid| format!("{thread} ({tid})"));
    let name = reason.name.as_deref().unwrap_or("activity");
    let work = reason.activity.as_ref().map(|id| match reason.activities {
        1 => title(name, id),
        several => format!("{} × {}", count(several as u64), fit(name, 60)),
    });
    let who = match work {
        Some(work) if [PartKind::Unscheduled, PartKind::Socket].map(link).contains(&link_word) => {
            format!("{thread} after {work}")
        }
        Some(work) => format!("{work} on {thread}"),
        None => thread,
    };
    let Some(kind) = reason.doing else {
        sentences.push(format!("{link_word} {who}{}", place(&reason.site, columns, link_word.len() + who.len() + 1)));
        return sentences.extend(history(reason, columns));
    };
    sentences.push(format!("{link_word} {who}, which was"));
    let cause = reason.cause.as_deref();
    // Who then sends it more to do is beside the point.
    if reason.is_idle_in_transaction() {
        return sentences.extend(history(reason, columns));
    }
    sentences.push(doing(kind, &reason.site, cause, columns));
    if kind != PartKind::Wait || cause.is_none_or(|cause| cause.thread.is_none()) {
        sentences.extend(history(reason, columns));
    }
    follow(link(kind), cause, columns, sentences);
}

/// The requests that may have taken the lock, where the thread's own at the time need not be the one.
fn history(reason: &Reason, columns: usize) -> Vec<String> {
    if reason.earlier.is_empty() || !reason.in_transaction && reason.activity.is_some() {
        return Vec::new();
    }
    let lead = match reason.in_transaction {
        true if reason.is_idle_in_transaction() => "idle inside a transaction, in which it had run",
        true => "inside a transaction, in which it had run",
        false => "after",
    };
    let listed = reason.earlier.iter().map(|request| format!("   {}", fit(&request.name, columns - 3)));
    let until = reason
        .released_by
        .as_ref()
        .and_then(|last| Some(format!("until {}", title(last.name.as_ref()?, &last.activity))));
    [lead.to_owned()].into_iter().chain(listed).chain(until).collect()
}
