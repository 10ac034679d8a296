//! The flags of `dawdle view`.

use std::path::PathBuf;

use clap::Args;

use super::{common::Input, filters::Filters};

#[derive(Args)]
pub struct View {
    #[command(flatten)]
    pub input: Input,
    /// Where to write the page [default: FILE.html]
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
    /// Only print where the page is
    #[arg(long)]
    pub no_open: bool,
    #[command(flatten)]
    pub filters: Filters,
}
