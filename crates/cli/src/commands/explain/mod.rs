//! `dawdle explain`.

use anyhow::{Context, ensure};
use dawdle_analysis::{
    Choice, Explanation, Part, Tail, roll_up,
    words::story::{self, title},
};
use dawdle_text::{count, counted, fit_name, percent, time};
use serde_json::json;

use super::requests::{doubts, outcome, require_requests};
use crate::{
    args::requests::Explain,
    output::terminal::{self, BOLD, DIM},
};

const INDENT: usize = 18;
const MOST_PARTS: usize = 6;
const MOST_PARTS_OF_COMMAND: usize = 15;
/// In text; JSON has them all.
const MOST_REQUESTS: usize = 20;
const MOST_TAILS: usize = 5;
const DEFAULT_SLOWEST: usize = 3;

pub fn run(arguments: &Explain) -> anyhow::Result<()> {
    let filter = arguments.filters.filter()?;
    let (view, had_requests) = super::requests::read(&arguments.input, &filter)?;
    crate::input::summed::refuse(&view.profile, "`dawdle explain`", "Use the agent's own files, on its host")?;
    let columns = terminal::size(std::io::stdout()).map_or(100, |(columns, _)| columns.max(60));
    let asks_for_requests = arguments.activity.is_some()
        || arguments.trace.is_some()
        || arguments.tail.is_some()
        || arguments.slower_than.is_some()
        || arguments.slowest.is_some();
    let is_command = arguments.command || !had_requests && !asks_for_requests && !view.profile.milestones.is_empty();
    if !arguments.json && !is_command {
        require_requests(&view.profile, had_requests)?;
    }
    let blocks: Vec<Vec<String>> = if is_command {
        let command = dawdle_analysis::explain_command(&view)
            .context("this profile is not of a launched command. Make one with `dawdle record -- COMMAND`")?;
        if arguments.json {
            return Ok(terminal::print_json(&json!({"requests": [command]}))?);
        }
        vec![command_lines(&command, columns), trust_lines(&[command])]
    } else if let Some(percentile) = arguments.tail {
        let tails = dawdle_analysis::tail(&view, percentile);
        if arguments.json {
            return Ok(terminal::print_json(&json!({"percentile": percentile, "groups": tails}))?);
        }
        ensure!(!tails.is_empty(), "no request was done. `dawdle explain --slowest 3` shows those that never ended");
        let shown = tails.iter().take(MOST_TAILS).map(|tail| tail_lines(tail, percentile, columns));
        shown.chain(left_out(tails.len(), MOST_TAILS, "name")).collect()
    } else {
        let most = if arguments.json { usize::MAX } else { MOST_REQUESTS };
        let (choice, most) = match (arguments.activity, arguments.trace, arguments.slower_than) {
            (Some(id), ..) => (Choice::Activity(id), most),
            (_, Some(id), _) => (Choice::Trace(id), most),
            (.., Some(limit)) => (Choice::SlowerThan(limit.as_nanos() as u64), most),
            _ => (Choice::Slowest, arguments.slowest.unwrap_or(DEFAULT_SLOWEST)),
        };
        let (requests, chosen) = dawdle_analysis::explain(&view, choice, most);
        if let Choice::Activity(id) = choice {
            ensure!(
                chosen > 0,
                "no request {id} is in the profile. Every request is counted, but of the fast ones only a sample is kept; `dawdle requests` lists the slowest"
            );
        }
        ensure!(
            chosen > 0 || arguments.trace.is_none(),
            "no request of that trace is in the profile. Every request is counted, but of the fast ones only a sample is kept"
        );
        if arguments.json {
            return Ok(terminal::print_json(&json!({"requests": requests}))?);
        }
        let limit = arguments.slower_than.filter(|_| chosen == 0);
        let none = limit.map(|limit| vec![format!("No request was slower than {}.", time(limit.as_nanos() as u64))]);
        let more = left_out(chosen, most, "request").filter(|_| !matches!(choice, Choice::Slowest));
        requests
            .iter()
            .map(|request| request_lines(request, columns))
            .chain(none)
            .chain(more)
            .chain((chosen > 0).then(|| trust_lines(&requests)))
            .collect()
    };
    let blocks: Vec<Vec<String>> = blocks
        .into_iter()
        .chain(
            doubts(&view.profile, &["lone_end", "never_ended", "abandoned"])
                .map(|text| dawdle_text::wrap(&text, columns)),
        )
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

fn trust_lines(requests: &[Explanation]) -> Vec<String> {
    let total = |ns: fn(&Explanation) -> u64| requests.iter().map(ns).fold(0, u64::saturating_add);
    let (unexplained_ns, whole_ns) = (total(|it| it.unexplained_ns), total(|it| it.request.latency_ns));
    vec![format!(
        "{DIM}Trust: {} of this time was not recorded, or has no evidence of its cause.{DIM:#}",
        percent(unexplained_ns, whole_ns)
    )]
}

fn command_lines(Explanation { request, parts, .. }: &Explanation, columns: usize) -> Vec<String> {
    let heading = format!(
        "{BOLD}{}   {}{BOLD:#}{}   {DIM}(along its critical path){DIM:#}",
        fit_name(&request.name, 60),
        time(request.latency_ns),
        outcome(request)
    );
    [vec![heading], parts_lines(parts, request.latency_ns, MOST_PARTS_OF_COMMAND, columns)].concat()
}

fn request_lines(Explanation { request, typical_ns, parts, .. }: &Explanation, columns: usize) -> Vec<String> {
    let typical = typical_ns.map(|ns| format!("   {DIM}(typical: {}){DIM:#}", time(ns))).unwrap_or_default();
    let heading = format!(
        "{BOLD}{}{}   {}{BOLD:#}{}{typical}",
        title(&request.name, &request.activity),
        super::requests::program(request),
        time(request.latency_ns),
        outcome(request)
    );
    [vec![heading], parts_lines(parts, request.latency_ns, MOST_PARTS, columns)].concat()
}

fn tail_lines(tail: &Tail, percentile: f64, columns: usize) -> Vec<String> {
    let (name, all) =
        (fit_name(&tail.name, 60), counted(tail.seen, "request") + if tail.count.is_none() { " seen" } else { "" });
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
    if tail.seen == 1 {
        return vec![heading, "There is no other request of this name to compare it with.".into()];
    }
    if tail.parts.is_empty() || tail.excess_ns == 0 {
        return vec![heading, "Those at or above it are no different from the rest.".into()];
    }
    let [ns, share] = [time(tail.less_ns), percent(tail.less_ns, tail.excess_ns)].map(|figure| format!("-{figure}"));
    let less = format!("{DIM}{ns:>9}{share:>7}  less of what typical requests spend their time on{DIM:#}");
    let less = Vec::from_iter((tail.less_ns > tail.excess_ns / 1000).then_some(less));
    [vec![heading, lead], parts_lines(&tail.parts, tail.excess_ns, MOST_PARTS, columns), less].concat()
}

fn parts_lines(parts: &[Part], whole_ns: u64, most: usize, columns: usize) -> Vec<String> {
    let parts = roll_up(parts);
    let shown = parts.iter().take(most).take_while(|part| part.ns >= whole_ns / 100).count();
    let row = |ns, text: &str| format!("{:>9}{:>7}  {text}", time(ns), percent(ns, whole_ns));
    let mut lines = Vec::new();
    for part in &parts[..shown] {
        let sentences = story::of(part, columns - INDENT);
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
