//! Recording without an end. `docs/reference/agent.md` is the manual.
//!
//! [`run`] takes batches from a continuous recorder. It writes them as segments to a `folder`, keeps the last seconds in
//! the `flight` recorder, hands finished files to the backends, and serves `metrics`. [`FileName`] is for readers of
//! that folder.
//!
//! It must not know flags or the terminal: it is given a [`Config`], and speaks through the `log` crate.
//!
//! This crate is a part of the `dawdle` command, and promises no stable API.

mod clock;
mod config;
mod flight;
mod folder;
mod labels;
mod metrics;
mod process;
mod run;
mod segment;
mod thinning;
mod watch;

pub use config::{Config, MULTILINE};
pub use folder::file_name::{FLIGHTS, FileName};
pub use labels::Labels;
pub use run::{prepare, run};
