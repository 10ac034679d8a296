//! Requests from programs that nobody rebuilt.
//!
//! [`Rules`] say in a small language where requests begin and end. A [`Planner`] turns them into the [`Site`]s of one
//! file. An engine puts a probe on each, and gives the [`Hit`]s to a [`Matcher`].

mod arch;
mod fetch;
mod matcher;
mod near;
mod plan;
mod role;
mod rules;
mod site;
mod syntax;

pub use fetch::{Fetch, MAX_FETCHES, MAX_STEPS, MAX_TEXTS, Operation, Rewind, Step};
pub use matcher::{Matcher, emitter::Finding};
pub use near::suggestion;
pub use plan::{
    Planner,
    candidates::Candidate,
    draft::{File, Plan},
};
pub use role::Role;
pub use rules::{PRESETS, Rules};
pub use site::{Hit, SavedCall, Site};
pub use syntax::cursor::Mistake;
