//! Profiles in the formats of other tools, one file to a format.
#![forbid(unsafe_code)]

mod folded;
mod jsonl;
pub mod text;

pub use folded::folded;
pub use jsonl::jsonl;
