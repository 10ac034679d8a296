//! The flags of `dawdle report`.

use clap::{ArgGroup, Args};
use dawdle_analysis::By;

use super::{
    common::{Input, one_of},
    filters::{Filters, parse_name},
};

pub const GROUPINGS: [(&str, By); 10] = [
    ("activity", By::Activity),
    ("request", By::Request),
    ("label", By::Label),
    ("function", By::Function),
    ("line", By::Line),
    ("thread", By::Thread),
    ("process", By::Process),
    ("level", By::Level),
    ("state", By::State),
    ("waker", By::Waker),
];

#[derive(Args)]
#[command(group = ArgGroup::new("which").args(["by", "callers", "callees", "lines"]))]
pub struct Report {
    #[command(flatten)]
    pub input: Input,
    /// A table by this, in place of the overview
    #[arg(long, ignore_case = true, value_parser = one_of(&GROUPINGS))]
    pub by: Option<By>,
    /// Who calls this function, as a tree
    #[arg(long, value_name = "FUNCTION", value_parser = parse_name)]
    pub callers: Option<String>,
    /// What this function calls, as a tree
    #[arg(long, value_name = "FUNCTION", value_parser = parse_name)]
    pub callees: Option<String>,
    /// The source lines of this function, with the time of what they call
    #[arg(long, value_name = "FUNCTION", value_parser = parse_name)]
    pub lines: Option<String>,
    /// Show up to this many rows in each part [default: what fits on the screen]
    #[arg(short = 'n', long, value_name = "ROWS")]
    pub top: Option<usize>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub filters: Filters,
}
