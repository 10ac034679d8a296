//! The flags of `dawdle fetch` and `dawdle schema`.

use std::path::PathBuf;

use clap::Args;
use dawdle_backends::{Identifier, Selection};

use super::{
    backends::ClickHouse,
    common::DEFAULT_FILE,
    filters::parse_label,
    period::{Moment, Period, parse_moment},
};

#[derive(Args)]
pub struct Fetch {
    /// Only this service. May be repeated
    #[arg(long, value_name = "NAME")]
    service: Vec<String>,
    /// Only this host. May be repeated
    #[arg(long, value_name = "NAME")]
    host: Vec<String>,
    /// Only events with this label. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,
    /// Keep these labels apart, for `report --by label`; `service` always is
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    keep_label: Vec<String>,
    /// From this time on: so long ago (10m, 2h), or local (03:00, '2026-03-01 03:00'), or with a zone
    #[arg(long, value_name = "WHEN", value_parser = parse_moment, allow_hyphen_values = true, default_value = "10m")]
    since: Moment,
    /// Until this time, which is written in the same ways [default: now]
    #[arg(long, value_name = "WHEN", value_parser = parse_moment, allow_hyphen_values = true)]
    until: Option<Moment>,
    /// Where to write the profile
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_FILE)]
    pub output: PathBuf,
    #[command(flatten)]
    pub server: ClickHouse,
}

#[derive(Args)]
pub struct Schema {
    /// Spread the rows over the shards of this cluster. Each of its servers needs the tables
    #[arg(long, value_name = "NAME")]
    pub cluster: Option<Identifier>,
    /// Create on the server what is missing, in place of printing the SQL
    #[arg(long)]
    pub apply: bool,
    #[command(flatten)]
    pub server: ClickHouse,
}

impl Fetch {
    pub fn selection(&self) -> anyhow::Result<Selection> {
        Ok(Selection {
            services: self.service.clone(),
            hosts: self.host.clone(),
            labels: self.label.clone(),
            kept_labels: self.keep_label.clone(),
            during: Period { since: Some(self.since), until: self.until }.range()?,
        })
    }
}
