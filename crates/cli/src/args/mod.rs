//! Every command, and the arguments that several share.

pub(crate) mod agent;
mod backends;
pub(crate) mod common;
pub(crate) mod diff;
pub(crate) mod doctor;
pub(crate) mod export;
pub(crate) mod fetch;
mod filters;
pub(crate) mod headings;
pub(crate) mod help;
pub(crate) mod import;
mod period;
pub(crate) mod probes;
mod quantities;
pub(crate) mod record;
pub(crate) mod report;
pub(crate) mod requests;
pub(crate) mod sframe;
pub(crate) mod view;

use std::path::PathBuf;

use agent::Agent;
use clap::{Args, Parser, Subcommand};
use common::{DebugDirs, Input};
use diff::Diff;
use doctor::Doctor;
use export::Export;
use fetch::{Fetch, Schema};
use filters::Filters;
use import::Import;
use probes::Probes;
use record::Record;
use report::Report;
use requests::{Explain, Requests};
use sframe::Sframe;
use view::View;

/// Accounts for all of a thread's time (running, waiting for a CPU, blocked), each moment with a whole stack.
#[derive(Parser)]
#[command(name = "dawdle", version, after_help = "Start with:\n  sudo dawdle record -- COMMAND\n  dawdle report")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Record a command, running processes, a cgroup or everything
    #[command(after_long_help = "Examples:\n  sudo dawdle record -- make -j8\n  \
                                 sudo dawdle record -p $(pidof redis-server) -d 10\n  sudo dawdle record -a -d 5")]
    Record(Record),
    /// Record for ever at a low rate, and save the last seconds in full when a request is slow
    #[command(after_long_help = "Examples:\n  sudo dawdle agent -a\n  \
                                 sudo dawdle agent --cgroup /sys/fs/cgroup/system.slice/shop.service --slower-than 250ms\n  \
                                 dawdle agent --config /etc/dawdle/agent.toml --check\n  \
                                 sudo dawdle report /var/lib/dawdle --since 10m")]
    Agent(Box<Agent>),
    /// Show where the time went
    #[command(after_long_help = "Examples:\n  dawdle report\n  dawdle report --by function --kind cpu\n  \
                                 dawdle report --callers malloc\n  dawdle report --lines parse\n  \
                                 dawdle report --thread worker --from 2s --to 2.5s")]
    Report(Report),
    /// Open a page with a flame graph, a timeline of threads, and the requests
    #[command(after_long_help = "Examples:\n  dawdle view\n  dawdle view --from 2s --to 2.5s\n  \
                                 dawdle view --no-open -o bug.html")]
    View(View),
    /// List requests by name, with their latencies, and the slowest
    #[command(after_long_help = "Examples:\n  dawdle requests\n  dawdle requests --request /cart --slowest 20")]
    Requests(Requests),
    /// Say why a request or a command was slow
    #[command(after_long_help = "Examples:\n  dawdle explain --slowest 3\n  dawdle explain --activity 8812\n  \
                                 dawdle explain --tail 99.9 --request /cart\n  dawdle explain --command")]
    Explain(Explain),
    /// Show what got slower or faster between two profiles
    #[command(after_long_help = "Examples:\n  dawdle diff old.dawdle new.dawdle\n  \
                                 dawdle diff old.dawdle new.dawdle --request /cart -o diff.html\n  \
                                 dawdle diff old.dawdle new.dawdle --per run --threshold 5%")]
    Diff(Diff),
    /// Write a profile in another format
    Export(Export),
    /// Show how far a profile can be trusted, and what it cost
    #[command(after_long_help = "Examples:\n  dawdle stats\n  dawdle stats old.dawdle --json")]
    Stats(Stats),
    /// Make a profile of a perf.data. Every command reads one as it is, but imports it anew each time
    #[command(after_long_help = "Examples:\n  perf record -g -- make && dawdle import\n  \
                                 perf record -g -o - -- make | dawdle import -\n  \
                                 dawdle import server.data --symfs server-root --kallsyms server-kallsyms")]
    Import(Import),
    /// Make one profile of what a fleet's agents sent to ClickHouse
    #[command(
        after_long_help = "Examples:\n  dawdle fetch --clickhouse-url http://db:8123 --service shop --since 10m\n  \
                                 dawdle fetch --service shop --label version=2 -o canary.dawdle\n  \
                                 dawdle fetch --since 2h --until 1h --keep-label host"
    )]
    Fetch(Fetch),
    /// Print the SQL of the tables that agents fill in ClickHouse, or create them
    #[command(after_long_help = "Examples:\n  dawdle schema --apply --clickhouse-url http://db:8123\n  \
                                 dawdle schema --cluster fleet > dawdle.sql")]
    Schema(Schema),
    /// Name a profile's frames again, from debug files that were missing when it was recorded
    #[command(after_long_help = "Examples:\n  dawdle name\n  dawdle name --debug-dir . -o named.dawdle")]
    Name(Name),
    /// List the USDT probes and likely functions that requests can be made from
    #[command(
        after_long_help = "Examples:\n  dawdle probes ./server\n  sudo dawdle probes -p 8812 --matching query\n  \
                                 dawdle probes --preset nginx > mine.probes"
    )]
    Probes(Probes),
    /// Print an SFrame section
    #[command(after_long_help = "Examples:\n  dawdle sframe ./server\n  \
                                 dawdle sframe --raw section.bin --address 0x2130 --json")]
    Sframe(Sframe),
    /// Say what can be recorded here, and the command that mends each lack
    #[command(after_long_help = "Examples:\n  dawdle doctor\n  sudo dawdle doctor -p $(pidof -s nginx)\n  \
                                 dawdle doctor ./server --json")]
    Doctor(Doctor),
    /// Print the script that completes dawdle's commands and flags in a shell
    #[command(after_long_help = "Examples:\n  \
                                 dawdle completions bash > ~/.local/share/bash-completion/completions/dawdle\n  \
                                 dawdle completions zsh > ~/.zfunc/_dawdle\n  \
                                 dawdle completions fish > ~/.config/fish/completions/dawdle.fish")]
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Print the man page
    #[command(after_long_help = "Examples:\n  dawdle man | man -l -\n  \
                                 dawdle man | sudo install -Dm 644 /dev/stdin /usr/local/share/man/man1/dawdle.1")]
    Man,
}

#[derive(Args)]
pub struct Stats {
    #[command(flatten)]
    pub input: Input,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub filters: Filters,
}

#[derive(Args)]
pub struct Name {
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub debug: DebugDirs,
    /// Write the result here, and leave FILE as it is
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_definitions_are_consistent_and_every_flag_has_help() {
        let command = crate::args::Arguments::command();
        command.clone().debug_assert();
        for flag in command.get_subcommands().flat_map(|subcommand| subcommand.get_arguments()) {
            assert!(flag.get_help().is_some(), "{}", flag.get_id());
        }
    }
}
