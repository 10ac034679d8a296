//! What a report opens with: the few things that stand out, and the longest stalls.

use dawdle_analysis::{
    Pauses, Stall,
    words::{
        findings::{self, LEAST_NS},
        story,
    },
};
use dawdle_text::{counted, fit, time, wrap};

use crate::output::terminal::{BOLD, DIM};

const MOST_PAUSES: usize = 3;
const INDENT: usize = 18;

pub fn lines(sentences: &[String], columns: usize) -> Vec<String> {
    wrap(&sentences.join(" "), columns)
}

pub fn pause_lines(pauses: &[Pauses]) -> Vec<String> {
    let line = |pauses: &Pauses| {
        let each = match pauses.count {
            1 => "once,".into(),
            count => format!("{}, the longest {}", counted(count, "time"), time(pauses.longest_ns)),
        };
        let (what, who) = (fit(&pauses.operation, 40), fit(&pauses.process, 20));
        format!(
            "{:>9}{:9}{what} in {who} ({}) {DIM}{each} at {}{DIM:#}",
            time(pauses.ns),
            "",
            pauses.pid,
            time(pauses.offset_ns)
        )
    };
    let shown = Vec::from_iter(pauses.iter().filter(|pauses| pauses.ns >= LEAST_NS / 2).take(MOST_PAUSES).map(line));
    let heading = shown.first().map(|_| [String::new(), format!("{:INDENT$}{BOLD}Pauses{BOLD:#}", "")]);
    heading.into_iter().flatten().chain(shown).collect()
}

pub fn stall_lines(stalls: &[Stall], columns: usize) -> Vec<String> {
    let mut lines = Vec::from_iter(
        stalls.first().into_iter().flat_map(|_| [String::new(), format!("{:INDENT$}{BOLD}Longest stalls{BOLD:#}", "")]),
    );
    for stall in stalls {
        let [who, when] = findings::stall(stall);
        lines.push(format!("{:>9}{:9}{who} {DIM}({when}){DIM:#}", time(stall.ns), ""));
        lines.extend(
            story::of(&stall.part, columns - INDENT - 2)
                .iter()
                .map(|line| format!("{:INDENT$}  {DIM}{line}{DIM:#}", "")),
        );
    }
    lines
}
