//! The page: one HTML file that shows a profile ([`html`]) or a comparison ([`html_diff`]), and fetches nothing.
//!
//! `src` packs the data, and `script` and `style` are built into the page beside it. `docs/internals/page.md` has the design.
//!
//! It must not work anything out that the terminal's views need too: that belongs to the analysis crate.
//!
//! This crate is a part of the `dawdle` command, and promises no stable API.
#![forbid(unsafe_code)]

mod about;
mod diagnosis;
mod diff;
mod document;
mod events;
mod explained;
mod page;
mod requests;
mod stacks;
mod thinning;

pub use diff::html_diff;
pub use page::html;
