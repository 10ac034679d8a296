//! Text for people: a profiled program's words made harmless ([`printable`]), fitted to a width ([`fit`]), and amounts
//! with their units ([`time`], [`size`]).
//!
//! It must not know profiles, or print anything.
//!
//! This crate is a part of the `dawdle` command, and promises no stable API.
#![forbid(unsafe_code)]

mod escape;
mod io_error;
mod layout;
mod units;

pub use escape::{inert_json, printable};
pub use io_error::plain;
pub use layout::{fit, fit_name, quoted, wrap};
pub use units::{count, counted, percent, share, size, span, time, weight};
