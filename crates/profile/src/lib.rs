//! The event model and the profile file. `docs/format.md` describes the bytes.
//!
//! Nothing here knows how events are captured.
#![forbid(unsafe_code)]

mod chunk;
pub mod counter;
mod functions;
mod model;
mod read;
mod record;
mod wire;
mod words;
mod write;

pub use counter::Counters;
pub use functions::{FunctionId, Functions};
pub use model::*;
pub use read::{Damage, Error};
pub use words::{End, Level, ModuleKind, State, WakerKind};
pub use write::Writer;
