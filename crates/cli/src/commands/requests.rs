//! `dawdle requests`.

use anyhow::ensure;
use dawdle_analysis::words::story::title;
use dawdle_analysis::{Filter, Probes, RequestFacts, RequestGroup, RequestSummary, View};
use dawdle_profile::{Profile, counter};
use dawdle_text::{count, fit, fit_name, time, wrap};

use crate::{
    args::{common::Input, requests::Requests},
    input::open::read_profile_for,
    output::terminal::{self, BOLD, DIM, WARNING},
};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const MOST_GROUPS: usize = 20;

pub fn run(arguments: &Requests) -> anyhow::Result<()> {
    let filter = arguments.filters.filter()?;
    let (view, had_requests) = read(&arguments.input, &filter)?;
    crate::input::summed::check_request_filter(&view.profile, &filter)?;
    let summary = dawdle_analysis::requests(&view, arguments.slowest);
    if arguments.json {
        return Ok(terminal::print_json(&summary)?);
    }
    require_requests(&view.profile, had_requests)?;
    Ok(terminal::print_lines(lines(&summary, &view.profile))?)
}

/// With the requests that pass the filter, and whether there were any before it.
pub fn read(input: &Input, filter: &Filter) -> anyhow::Result<(View, bool)> {
    let profile = read_profile_for(input, filter)?;
    let had_requests = !profile.requests.is_empty();
    Ok((View::of_requests(profile, filter), had_requests))
}

pub fn require_requests(profile: &Profile, had_requests: bool) -> anyhow::Result<()> {
    let has_some = !profile.requests.is_empty() || !profile.has_timeline() && !profile.latencies.is_empty();
    ensure!(has_some || !had_requests, "no request passes the filters. `dawdle requests` lists them all");
    if let Some(doubts) = doubts(profile, &[]).filter(|_| !has_some) {
        terminal::say(doubts);
    }
    if let Some(probes) = Probes::of(profile).filter(|_| !has_some) {
        anyhow::bail!(
            "no request began: the probes were hit {} times. `sudo dawdle probes -p PID` shows which are busy",
            count(probes.hits)
        );
    }
    let has_activities = || profile.events.unordered().any(|event| event.activity.text().is_some());
    ensure!(
        has_some || !has_activities(),
        "no request began during this recording, but threads had activities: see `dawdle report --by activity`"
    );
    ensure!(
        has_some,
        "this profile has no requests. The bpf engine finds them on a server's sockets, `record --preset` and `record --request` make them from probes, or a program marks them with the dawdle library: dawdle_begin and dawdle_end in C, or its tower or tracing layer in Rust"
    );
    Ok(())
}

/// ` on nginx`, for a request that was found on a socket.
pub fn program(request: &RequestFacts) -> String {
    let process = request.process.as_ref().filter(|_| request.source == Some("socket"));
    process.map(|process| format!(" on {}", fit(process, 20))).unwrap_or_default()
}

pub fn outcome(request: &RequestFacts) -> &'static str {
    match request.outcome {
        "open" => " and never ended",
        "abandoned" if request.source == Some("socket") => " until its client left",
        "abandoned" => " until its id was used again",
        "lost" => " or more; its end was lost",
        _ => "",
    }
}

/// What makes the counts less than exact, apart from the kinds in `ignored`.
pub fn doubts(profile: &Profile, ignored: &[&str]) -> Option<String> {
    let journal = profile
        .counters
        .group(counter::LOST)
        .filter(|(cause, _)| cause.starts_with("journal") || ["probe_hits", "socket_transfers"].contains(cause));
    let all = profile
        .counters
        .group(counter::REQUEST_FAULTS)
        .chain(journal)
        .filter(|&(word, count)| count > 0 && !ignored.contains(&word));
    let words: Vec<String> = all.map(|(word, number)| format!("{} {}", count(number), doubt(word))).collect();
    (!words.is_empty()).then(|| format!("Not counted as done, or not by name: {}.", words.join("; ")))
}

/// It follows a number.
fn doubt(word: &str) -> String {
    let words = match word {
        "lone_end" => "ended whose beginning was not seen",
        "abandoned" => "were given up before their end",
        "never_ended" => "had not ended when their process or the recording did",
        "too_many_open" => "were forgotten, since too many were open",
        "too_many_names" => "are under [other], since there were too many names",
        "across_gap" => "had an end that was lost or not seen",
        "journal_missed" => "processes were gone before their requests could be read",
        "unparsed" => "reads had more requests than could be copied",
        "too_many_connections" => "transfers were not followed, since there were too many connections",
        "probe_hits" => "hits of probes were lost",
        "socket_transfers" => "reads and writes of sockets were lost",
        "journal_full" => "records were dropped, since a journal was full",
        _ => return format!("were lost ({})", fit(word, 40)),
    };
    words.into()
}

fn lines(summary: &RequestSummary, profile: &Profile) -> Vec<String> {
    let columns = terminal::size(std::io::stdout()).map_or(120, |(columns, _)| columns);
    let groups = &summary.groups[..summary.groups.len().min(MOST_GROUPS)];
    let powers = || groups.iter().flat_map(|group| &group.histogram).map(|bar| bar.from_ns.ilog2());
    let (lowest, highest) = (powers().min().unwrap_or(0), powers().max().unwrap_or(0));
    let scale = format!("{} to {}", time(1 << lowest), time(2 << highest));
    let width = (highest - lowest + 1).max(scale.chars().count() as u32) as usize;
    let titles: String = ["p50", "p90", "p99", "p99.9", "max"].map(|title| format!("{title:>9}")).concat();
    // On a narrow screen, the name matters more than the histogram.
    let has_room = columns >= 58 + width + 20;
    let cell = |text: String| if has_room { format!("{text:width$}  ") } else { String::new() };
    let first = if profile.counters.has_unseen_requests() { "seen" } else { "count" };
    let mut lines = vec![format!("{BOLD}{first:>11}{titles}  {}name{BOLD:#}", cell(scale))];
    let has_programs = groups.iter().any(|group| group.process != groups[0].process);
    for group in groups {
        let times = [group.p50_ns, group.p90_ns, group.p99_ns, group.p999_ns, group.max_ns]
            .map(|ns| format!("{:>9}", time(ns)));
        let bars = cell((lowest..=highest).map(|power| bar(group, 1 << power)).collect());
        let program =
            group.process.as_ref().filter(|_| has_programs).map(|process| format!(" on {}", fit(process, 20)));
        let errors = (group.errors > 0).then(|| format!(" ({} failed)", count(group.errors)));
        let aside = program.unwrap_or_default() + &errors.unwrap_or_default();
        let name = fit_name(&group.name, columns.saturating_sub(58 + bars.chars().count() + aside.len()).max(30));
        let name = if aside.is_empty() { name } else { format!("{name}{DIM}{aside}{DIM:#}") };
        let count = format!("{}{}", if group.estimated { "~" } else { "" }, count(group.seen));
        lines.push(format!("{count:>11}{}  {bars}{name}", times.concat()));
    }
    if groups.iter().any(|group| group.estimated) {
        lines.push(format!("{DIM}~ is estimated from the sample of requests that was kept{DIM:#}"));
    }
    if summary.groups.len() > groups.len() {
        lines.push(format!(
            "{DIM}and {} more names; --request or --json shows them{DIM:#}",
            count((summary.groups.len() - groups.len()) as u64)
        ));
    }
    if !profile.has_timeline() {
        lines.push(String::new());
        let notes = profile.notes.iter().flat_map(|note| wrap(&format!("Note: {note}."), columns));
        lines.extend(notes.map(|line| format!("{DIM}{line}{DIM:#}")));
    } else if !summary.slowest.is_empty() {
        lines.push(String::new());
        lines.push(format!("{BOLD}Slowest{BOLD:#} {DIM}(`dawdle explain --activity ID` says why){DIM:#}"));
    }
    lines.extend(summary.slowest.iter().map(|request| {
        let name =
            title(&request.name, &request.activity) + &if has_programs { program(request) } else { String::new() };
        format!(
            "{:>11}  {name} {DIM}began at {}{}{DIM:#}",
            time(request.latency_ns),
            time(request.offset_ns),
            outcome(request)
        )
    }));
    if let Some(probes) = Probes::of(profile).filter(|probes| probes.skipped_ns > 0) {
        let skipped = dawdle_text::percent(probes.skipped_ns, profile.duration_ns());
        lines.push(format!(
            "{WARNING}There were more than were seen:{WARNING:#} the probes were out for {skipped} of the time,"
        ));
        lines.push("to stay within --probe-budget. With --probe-budget 100, all requests are counted.".into());
    }
    if let skipped_ns @ 1.. = profile.counters.get(dawdle_profile::counter::SOCKETS_SKIPPED_NS) {
        let skipped = dawdle_text::percent(skipped_ns, profile.duration_ns());
        lines.push(format!(
            "{WARNING}There were more than were seen:{WARNING:#} sockets were not read for {skipped} of the time."
        ));
    }
    lines.extend(
        doubts(profile, &[])
            .iter()
            .flat_map(|text| wrap(text, columns))
            .map(|line| format!("{WARNING}{line}{WARNING:#}")),
    );
    lines
}

/// By the count's logarithm, so that one slow request in a million shows.
fn bar(group: &RequestGroup, from_ns: u64) -> char {
    let Some(bar) = group.histogram.iter().find(|bar| bar.from_ns == from_ns && bar.count > 0) else { return ' ' };
    let tallest = group.histogram.iter().map(|bar| bar.count).max().unwrap_or(1);
    BARS[((bar.count as f64).ln() / (tallest as f64).ln().max(1.0) * 7.0).round() as usize % BARS.len()]
}
