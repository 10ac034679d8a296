//! The flags of `dawdle sframe`.

use std::path::PathBuf;

use anyhow::anyhow;
use clap::{ArgGroup, Args};

#[derive(Args)]
#[command(group = ArgGroup::new("input").required(true).args(["elf", "raw"]))]
pub struct Sframe {
    /// A program or library with an .sframe section
    pub elf: Option<PathBuf>,
    /// A file that holds just the section's bytes
    #[arg(long, value_name = "SECTION", requires = "address")]
    pub raw: Option<PathBuf>,
    /// The section's address, in decimal or with 0x
    #[arg(long, requires = "raw", value_parser = parse_address)]
    pub address: Option<u64>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

fn parse_address(text: &str) -> anyhow::Result<u64> {
    let parsed =
        text.to_lowercase().strip_prefix("0x").map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16));
    parsed.map_err(|_| anyhow!("it is not a number; write it in decimal, or in hexadecimal after 0x"))
}
