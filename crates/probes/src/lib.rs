//! Requests from programs that nobody rebuilt.
//!
//! [`Rules`] say in a small language where requests begin and end. A [`Planner`] turns them into the [`Site`]s of one
//! file. An engine puts a probe on each and gives the [`Hit`]s to a [`Tracker`], which makes of them the calls that the
//! program would have made to the library. Nothing here talks to the kernel.
//!
//! This crate is a part of the `dawdle` command, and promises no stable API.
#![forbid(unsafe_code)]

mod arch;
mod governor;
mod names;
mod near;
mod plan;
mod rules;
mod site;
mod syntax;
mod tracker;

pub use governor::{Governor, Order, Usage};
pub use near::suggestion;
pub use plan::{Candidate, File, Plan, Planner};
pub use rules::{PRESETS, Role, Rules};
pub use site::{Fetch, Hit, MAX_FETCHES, MAX_STEPS, MAX_TEXTS, Operation, Rewind, SavedCall, Site, Step};
pub use syntax::Mistake;
pub use tracker::{Finding, Tracker};
