//! Profiles in the formats of other tools, one module to a format.
//!
//! This crate is a part of the `dawdle` command, and promises no stable API.
#![forbid(unsafe_code)]

mod about;
mod firefox;
mod folded;
mod html;
mod jsonl;
mod message;
mod otlp;
mod path;
mod perfetto;
mod pprof;
mod speedscope;
mod spool;
mod table;
mod tags;
pub mod text;
mod tracks;

pub use about::lost;
pub use firefox::firefox;
pub use folded::folded;
pub use html::{html, html_diff};
pub use jsonl::jsonl;
pub use otlp::{OTLP_BATCH_EVENTS, otlp, otlp_part};
pub use path::Extra;
pub use perfetto::perfetto;
pub use pprof::pprof;
pub use speedscope::speedscope;
