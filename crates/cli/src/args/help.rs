//! What holds for the help of every command: `-h` is for scanning, and `--help` has everything.

use clap::{Arg, Command, CommandFactory, FromArgMatches, ValueHint};

use super::{
    Arguments,
    headings::{BACKENDS_HEADING, FILTERS_HEADING},
};

const RARE: [&str; 18] = [
    "activity-variable",
    "debug-info",
    "defer",
    "flight-frequency",
    "flight-ignore",
    "flight-pause",
    "flight-window",
    "keep-root",
    "max-age",
    "max-overhead",
    "max-size",
    "no-payloads",
    "no-socket-time",
    "pause",
    "probe-budget",
    "raw-names",
    "resume",
    "rotate-every",
];

pub fn parse() -> Result<Arguments, clap::Error> {
    let mut definitions = definitions();
    let matches = definitions.try_get_matches_from_mut(std::env::args_os())?;
    Arguments::from_arg_matches(&matches).map_err(|error| error.format(&mut definitions))
}

/// For parsing, help, completions and the man page alike.
pub fn definitions() -> Command {
    Arguments::command().max_term_width(120).mut_subcommands(|command| fold(command).mut_args(hint_value))
}

/// `-h` only names the filters, which several commands share, and the flags that few need.
fn fold(command: Command) -> Command {
    let is_folded = |flag: &Arg| {
        let (heading, name) = (flag.get_help_heading(), flag.get_long().unwrap_or_default());
        heading == Some(FILTERS_HEADING)
            || RARE.contains(&name)
            || heading == Some(BACKENDS_HEADING) && !name.ends_with("-url")
    };
    let names: Vec<&str> = command.get_arguments().filter(|flag| is_folded(flag)).filter_map(Arg::get_long).collect();
    if names.is_empty() {
        return command;
    }
    let summary = format!("--help also explains --{}", names.join(" --"));
    command.after_help(summary).mut_args(|flag| if is_folded(&flag) { flag.hide_short_help(true) } else { flag })
}

/// Without a hint, a shell offers file names for every value.
fn hint_value(flag: Arg) -> Arg {
    let hint = match flag.get_value_names().and_then(<[_]>::first).map(|name| name.as_str()) {
        Some("DIR") => ValueHint::DirPath,
        _ if flag.is_trailing_var_arg_set() => ValueHint::CommandWithArguments,
        _ if flag.get_action().takes_values() && flag.get_value_hint() == ValueHint::Unknown => ValueHint::Other,
        _ => return flag,
    };
    flag.value_hint(hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The calls of dawdle in a line for a shell, with 1 for what `$(...)` gives.
    fn calls(line: &str) -> Vec<String> {
        let line = line
            .split_once("$(")
            .map_or(line.into(), |(before, rest)| format!("{before}1{}", rest.split_once(')').unwrap().1));
        let parts = line.split(['|', '&', '>']).map(|part| part.trim().trim_start_matches("sudo "));
        parts.filter(|part| part.starts_with("dawdle ")).map(String::from).collect()
    }

    #[test]
    fn every_command_has_examples_that_parse() {
        for command in definitions().get_subcommands() {
            let examples = command.get_after_long_help().unwrap_or_default().to_string();
            let calls: Vec<String> = examples.lines().flat_map(calls).collect();
            assert!(calls.len() >= 2, "{} needs examples", command.get_name());
            for call in calls {
                if let Err(error) = definitions().try_get_matches_from(call.split_whitespace()) {
                    assert!(error.to_string().contains("No such file"), "{call}: {error}");
                }
            }
        }
    }

    #[test]
    fn the_adjusted_definitions_are_consistent() {
        definitions().debug_assert();
    }
}
