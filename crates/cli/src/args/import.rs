//! The flags of `dawdle import`.

use std::path::PathBuf;

use clap::Args;
use dawdle_unwind::Method;

use super::common::{DEFAULT_FILE, DebugDirs, one_of, parse_folder, parse_input};

#[derive(Args)]
pub struct Import {
    /// What `perf record` wrote; - for standard input
    #[arg(default_value = "perf.data", value_parser = parse_input())]
    pub file: PathBuf,
    /// Write the profile here
    #[arg(short, long, value_name = "OUT", default_value = DEFAULT_FILE)]
    pub output: PathBuf,
    /// Take the recorded programs from this copy of their machine's root folder, on trust where they have no build id
    #[arg(long, value_name = "DIR", value_parser = parse_folder)]
    pub symfs: Option<PathBuf>,
    /// Take the kernel's names from this copy of the recorded machine's /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    pub kallsyms: Option<PathBuf>,
    #[command(flatten)]
    pub debug: DebugDirs,
    /// Walk the stack copies of `--call-graph dwarf` by this source alone
    #[arg(long, default_value = "auto", ignore_case = true, value_parser = one_of(&[
        ("auto", Method::Auto), ("sframe", Method::Sframe), ("eh-frame", Method::EhFrame), ("fp", Method::FramePointer),
    ]))]
    pub unwind: Method,
    /// Print the raw events, with deferred stacks apart from their samples, and write no profile
    #[arg(long, conflicts_with = "output")]
    pub dump_raw: bool,
}
