//! The flags that name a backend.

use std::{ffi::OsStr, path::PathBuf};

use anyhow::{Context, anyhow};
use clap::{Arg, Args, Command, builder::TypedValueParser, error::ErrorKind};
use dawdle_backends::{Endpoint, Identifier, Otlp};
use dawdle_text::plain;

use super::{
    headings::BACKENDS_HEADING,
    quantities::{parse_cap, parse_size},
};

const URL_VARIABLE: &str = "DAWDLE_CLICKHOUSE_URL";

/// Where the agent sends its profiles.
#[derive(Args)]
pub struct Backends {
    #[command(flatten)]
    pub clickhouse: ClickHouse,
    /// An OTLP/HTTP receiver, such as http://collector:4318
    #[arg(long, value_name = "URL", value_parser = Url, help_heading = BACKENDS_HEADING)]
    pub otlp_url: Option<Endpoint>,
    /// Send the headers in this file, each a line of `Name: value` [default: those in $OTEL_EXPORTER_OTLP_HEADERS]
    #[arg(long, value_name = "FILE", value_parser = parse_file, help_heading = BACKENDS_HEADING)]
    pub otlp_headers_file: Option<PathBuf>,
    /// Trust the certificates in this PEM file for the receiver, in place of the system's authorities
    #[arg(long, value_name = "FILE", value_parser = parse_file, help_heading = BACKENDS_HEADING)]
    pub otlp_ca_file: Option<PathBuf>,
    /// Split profiles into requests of at most this size, before compression
    #[arg(long, value_name = "SIZE", default_value = "4MiB", value_parser = parse_request_size, help_heading = BACKENDS_HEADING)]
    pub otlp_max_request_size: usize,
    /// The folder in which profiles wait for a backend [default: spool, in the folder of profiles]
    #[arg(long, value_name = "DIR", help_heading = BACKENDS_HEADING)]
    pub spool_dir: Option<PathBuf>,
    /// Drop the oldest profiles when more than this waits for one backend
    #[arg(long, value_name = "SIZE", default_value = "256MB", value_parser = parse_cap, help_heading = BACKENDS_HEADING)]
    pub spool_max_size: u64,
}

#[derive(Args)]
pub struct ClickHouse {
    /// ClickHouse's HTTP address, such as http://db:8123
    ///
    /// Without it, `fetch` and `schema` take $DAWDLE_CLICKHOUSE_URL.
    #[arg(long, value_name = "URL", value_parser = Url, help_heading = BACKENDS_HEADING)]
    pub clickhouse_url: Option<Endpoint>,
    /// The database that has dawdle's tables
    #[arg(long, value_name = "NAME", default_value = "dawdle", help_heading = BACKENDS_HEADING)]
    pub clickhouse_database: Identifier,
    /// Log in to ClickHouse as this user
    #[arg(long, value_name = "NAME", default_value = "default", help_heading = BACKENDS_HEADING)]
    pub clickhouse_user: String,
    /// The file that has the password [default: the password is $DAWDLE_CLICKHOUSE_PASSWORD]
    #[arg(long, value_name = "FILE", value_parser = parse_file, help_heading = BACKENDS_HEADING)]
    pub clickhouse_password_file: Option<PathBuf>,
    /// Trust the certificates in this PEM file for ClickHouse, in place of the system's authorities
    #[arg(long, value_name = "FILE", value_parser = parse_file, help_heading = BACKENDS_HEADING)]
    pub clickhouse_ca_file: Option<PathBuf>,
}

impl ClickHouse {
    pub fn at(&self, endpoint: &Endpoint) -> Result<dawdle_backends::ClickHouse, dawdle_backends::Error> {
        let (password_file, ca_file) = (self.clickhouse_password_file.as_deref(), self.clickhouse_ca_file.as_deref());
        dawdle_backends::ClickHouse::new(
            endpoint,
            self.clickhouse_database.clone(),
            &self.clickhouse_user,
            password_file,
            ca_file,
        )
    }

    /// At the flag's URL, or else the variable's.
    pub fn required(&self) -> anyhow::Result<dawdle_backends::ClickHouse> {
        let endpoint = match (&self.clickhouse_url, std::env::var(URL_VARIABLE)) {
            (Some(endpoint), _) => endpoint.clone(),
            (None, Ok(url)) if !url.is_empty() => url.parse().context(URL_VARIABLE)?,
            _ => anyhow::bail!("name the server with --clickhouse-url, or in {URL_VARIABLE}"),
        };
        Ok(self.at(&endpoint)?)
    }
}

fn parse_file(text: &str) -> anyhow::Result<PathBuf> {
    match std::fs::metadata(text) {
        Ok(status) if status.is_file() => Ok(text.into()),
        Ok(_) => Err(anyhow!("it is not a regular file, and so cannot be read again for each request")),
        Err(error) => Err(anyhow!("give the path of a file: {}", plain(&error))),
    }
}

fn parse_request_size(text: &str) -> anyhow::Result<usize> {
    let bytes =
        usize::try_from(parse_size(text)?).ok().filter(|bytes| (Otlp::LEAST_REQUEST_BYTES..=64 << 20).contains(bytes));
    bytes.context("it must be from 16KiB to 64MiB")
}

/// clap's own parsers repeat a wrong value, which may have a password in it.
#[derive(Clone)]
struct Url;

impl TypedValueParser for Url {
    type Value = Endpoint;

    fn parse_ref(&self, _: &Command, flag: Option<&Arg>, text: &OsStr) -> Result<Endpoint, clap::Error> {
        let name = flag.and_then(Arg::get_long).unwrap_or_default();
        let parsed = text.to_string_lossy().parse();
        parsed.map_err(|why| clap::Error::raw(ErrorKind::ValueValidation, format!("--{name}: {why}\n")))
    }
}
