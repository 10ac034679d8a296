//! The `dawdle` command: arguments, wiring and terminal output.
//!
//! `args` declares the flags, `commands` has a module for each command, `input` opens profiles in all their forms, and
//! `output` writes to the terminal and to files.
//!
//! It must not work out an answer: that belongs to the crates that it wires together.

mod args;
mod commands;
mod input;
mod output;

use std::{io, process::ExitCode};

use args::Command;

fn main() -> ExitCode {
    output::terminal::show_log();
    // `record` passes its command's status on, so its own failures need one that commands do not use.
    let is_record = std::env::args_os().nth(1).is_some_and(|command| command == "record");
    let arguments = match args::help::parse() {
        Ok(arguments) => arguments,
        Err(error) => {
            _ = error.print();
            return if is_record && error.use_stderr() {
                commands::record::subject::OWN_FAILURE
            } else {
                error.exit_code() as u8
            }
            .into();
        }
    };
    let succeeded = |()| 0;
    let outcome = match arguments.command {
        Command::Record(arguments) => commands::record::run(&arguments),
        Command::Agent(arguments) => commands::agent::run(*arguments).map(succeeded),
        Command::Report(arguments) => commands::report::run(&arguments).map(succeeded),
        Command::View(arguments) => commands::view::run(&arguments).map(succeeded),
        Command::Export(arguments) => commands::export::run(&arguments).map(succeeded),
        Command::Requests(arguments) => commands::requests::run(&arguments).map(succeeded),
        Command::Explain(arguments) => commands::explain::run(&arguments).map(succeeded),
        Command::Diff(arguments) => commands::diff::run(&arguments),
        Command::Stats(arguments) => commands::stats::run(&arguments).map(succeeded),
        Command::Import(arguments) => commands::import::run(&arguments).map(succeeded),
        Command::Fetch(arguments) => commands::fetch::run(&arguments).map(succeeded),
        Command::Schema(arguments) => commands::fetch::schema(&arguments).map(succeeded),
        Command::Name(arguments) => commands::name::run(&arguments).map(succeeded),
        Command::Probes(arguments) => commands::probes::run(&arguments).map(succeeded),
        Command::Sframe(arguments) => commands::sframe::run(&arguments).map(succeeded),
        Command::Doctor(arguments) => commands::doctor::run(&arguments),
        Command::Completions { shell } => commands::manual::completions(shell).map(succeeded),
        Command::Man => commands::manual::man().map(succeeded),
    };
    ExitCode::from(outcome.unwrap_or_else(|error| {
        if !is_record
            && error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return 0;
        }
        output::terminal::error(&error);
        if is_record { commands::record::subject::OWN_FAILURE } else { 1 }
    }))
}
