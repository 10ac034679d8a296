//! Profile in, plain data out. Nothing here prints, or knows how events are captured.
#![forbid(unsafe_code)]

mod filter;
mod focus;
mod grouping;
mod idle;
mod overview;
mod stats;
mod top;
mod view;

pub use filter::{EventKind, Filter, IdleWaits};
pub use grouping::{By, Group, group};
pub use overview::{Cause, Overview, Row, overview};
pub use stats::{Stats, Unnamed, stats};
pub use view::{Doing, Times, View};
