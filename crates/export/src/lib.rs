//! Profiles in the formats of other tools, one module to a format. `docs/reference/exports.md` is the manual.
//!
//! Each takes an analysis `View` and a writer, and they share one way to name stacks and tag events.
//!
//! It must not know where its output goes, or work out anything that the reports need too.
//!
//! This crate is a part of the `dawdle` command, and promises no stable API.
#![forbid(unsafe_code)]

mod common;
mod firefox;
mod folded;
mod jsonl;
mod otlp;
mod perfetto;
mod pprof;
mod speedscope;

pub use common::{about::lost, path::Extra};
pub use firefox::firefox;
pub use folded::folded;
pub use jsonl::jsonl;
pub use otlp::{OTLP_BATCH_EVENTS, otlp, otlp_part};
pub use perfetto::perfetto;
pub use pprof::pprof;
pub use speedscope::speedscope;
