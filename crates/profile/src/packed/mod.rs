//! Events and requests in memory, packed to a fraction of their size.

mod event_rows;
pub(crate) mod events;
pub(crate) mod requests;
mod rows;
