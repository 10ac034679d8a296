//! Profiles past one machine: to an OTLP receiver, into ClickHouse, and back out. `docs/reference/backends.md` is the manual.
//!
//! Each backend has a spool on disk and a sender of its own, so that one that is down holds nothing else up. `fetch` makes
//! a profile of ClickHouse's sums.
//!
//! It must not know how a profile is recorded, or flags: it is given files and addresses.
//!
//! This crate is a part of the `dawdle` command, and promises no stable API.
#![forbid(unsafe_code)]

mod backend;
mod clickhouse;
mod delivery;
mod destination;
mod endpoint;
mod error;
mod http;
mod otlp;
mod secrets;

pub use clickhouse::{
    ClickHouse,
    fetch::{selection::Selection, writing::Fetched},
    schema::schema,
    wire::Identifier,
};
pub use delivery::{
    held_folder::{HeldFolder, MakeFolder},
    shipper::Shipper,
    spool::Health,
};
pub use destination::Destination;
pub use endpoint::Endpoint;
pub use error::Error;
pub use otlp::Otlp;
