//! Profiles past one machine: to an OTLP receiver, into ClickHouse, and back out of it. `docs/backends.md` is the manual.
//!
//! This crate is a part of the `dawdle` command, and promises no stable API.
#![forbid(unsafe_code)]

mod backend;
mod backoff;
mod clickhouse;
mod courier;
mod endpoint;
mod held_folder;
mod http;
mod otlp;
mod parcels;
mod secrets;
mod shipper;
mod spool;

pub use backend::Destination;
pub use clickhouse::{ClickHouse, Fetched, Identifier, Selection, schema};
pub use endpoint::Endpoint;
pub use held_folder::{HeldFolder, MakeFolder};
pub use otlp::Otlp;
pub use shipper::Shipper;
pub use spool::Health;

/// What went wrong and what mends it, in words that hold no secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

type Result<T> = std::result::Result<T, Error>;
