//! `dawdle completions` and `dawdle man`, made from the definitions that `--help` is made from.

use std::io::{self, Write};

use clap::{Arg, Command};
use clap_complete::Shell;
use roff::{Roff, bold, italic, roman};

use crate::args::{self, headings::FILTERS_HEADING};

const ENVIRONMENT: [(&str, &str); 3] = [
    ("NO_COLOR", "Turns colour off, as writing to a pipe or a file does. CLICOLOR_FORCE turns it on."),
    ("DEBUGINFOD_URLS", "Servers from which record and name fetch debug files."),
    ("DEBUGINFOD_CACHE_PATH", "Where those are kept."),
];
const EXIT_STATUS: &str = "0 on success, 1 on a failure and 2 for wrong arguments. record exits with its command's \
                           status (128 + n for a signal), 125 for a failure of its own, and 126 or 127 where the \
                           command cannot be run or found. diff exits with 3 if \
                           something got slower than --threshold allows.";

pub fn completions(shell: Shell) -> anyhow::Result<()> {
    // The generator panics if a write fails, so it does not get the stream.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut args::help::definitions(), "dawdle", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// One page for all commands, so that one search covers them.
pub fn man() -> anyhow::Result<()> {
    let (mut root, mut page) = (args::help::definitions().disable_help_subcommand(true), Roff::new());
    root.build();
    let version = format!("dawdle {}", env!("CARGO_PKG_VERSION"));
    page.control("TH", ["DAWDLE", "1", "\"\"", &version, "User Commands"]);
    page.control("SH", ["NAME"]).text([roman("dawdle - a profiler that says why a request was slow")]);
    page.control("SH", ["SYNOPSIS"]).text([bold("dawdle "), italic("COMMAND "), roman("[ARGUMENTS]")]);
    page.control("SH", ["DESCRIPTION"]);
    describe(&mut page, &root);

    page.control("SH", ["COMMANDS"]);
    // A filter that `report` lacks is described with its own command.
    let has_heading = |flag: &&Arg| flag.get_help_heading() == Some(FILTERS_HEADING);
    let filters: Vec<&Arg> =
        root.find_subcommand("report").into_iter().flat_map(Command::get_arguments).filter(has_heading).collect();
    let is_filter = |flag: &&Arg| has_heading(flag) && filters.iter().any(|filter| filter.get_id() == flag.get_id());
    for command in root.get_subcommands() {
        let usage = command.clone().render_usage().to_string();
        page.control("SS", [command.get_name()]).text([bold(usage.trim_start_matches("Usage: "))]).control("PP", []);
        describe(&mut page, command);
        if command.get_arguments().any(|flag| is_filter(&flag)) {
            page.control("PP", []).text([roman("It also takes the "), bold("FILTERS"), roman(" below.")]);
        }
        command.get_arguments().filter(|flag| !is_filter(flag)).for_each(|flag| describe_flag(&mut page, flag));
    }
    page.control("SH", ["FILTERS"]);
    filters.iter().for_each(|flag| describe_flag(&mut page, flag));

    page.control("SH", ["ENVIRONMENT"]);
    for (name, meaning) in ENVIRONMENT {
        page.control("TP", []).text([bold(name)]).text([roman(meaning)]);
    }
    page.control("SH", ["EXIT STATUS"]).text([roman(EXIT_STATUS)]);
    Ok(page.to_writer(&mut io::stdout().lock())?)
}

/// What it does, and its examples.
fn describe(page: &mut Roff, command: &Command) {
    let about = command.get_long_about().or(command.get_about()).unwrap_or_default().to_string();
    paragraphs(page, &about, "PP");
    if let Some(examples) = command.get_after_long_help().or(command.get_after_help()) {
        page.control("PP", []).control("nf", []).text([roman(examples.to_string())]).control("fi", []);
    }
}

fn describe_flag(page: &mut Roff, flag: &Arg) {
    if flag.is_hide_set() || flag.get_id() == "help" {
        return;
    }
    let short = flag.get_short().map(|letter| format!("-{letter}, ")).unwrap_or_default();
    page.control("TP", []).text([bold(format!("{short}{flag}"))]);
    paragraphs(page, &flag.get_long_help().or(flag.get_help()).unwrap_or_default().to_string(), "IP");
    if !flag.get_action().takes_values() {
        return;
    }
    if let [default] = flag.get_default_values() {
        page.text([roman("The default is "), bold(default.to_string_lossy()), roman(".")]);
    }
    let values: Vec<_> = flag.get_possible_values().into_iter().filter(|value| !value.is_hide_set()).collect();
    if values.iter().any(|value| value.get_help().is_some()) {
        for value in &values {
            let help = value.get_help().map(|help| format!(": {help}")).unwrap_or_default();
            page.control("br", []).text([bold(value.get_name()), roman(help)]);
        }
    } else if !values.is_empty() {
        let words: Vec<&str> = values.iter().map(|value| value.get_name()).collect();
        page.text([roman(format!("One of: {}.", words.join(", ")))]);
    }
}

/// `between` is the request that starts another.
fn paragraphs(page: &mut Roff, text: &str, between: &str) {
    for (index, paragraph) in text.split("\n\n").enumerate() {
        if index > 0 {
            page.control(between, []);
        }
        page.text([roman(format!("{}.", paragraph.trim_end_matches('.')))]);
    }
}
