//! What several formats share.

pub(crate) mod about;
pub(crate) mod interner;
pub(crate) mod message;
pub(crate) mod path;
pub(crate) mod spool;
pub(crate) mod tags;
pub(crate) mod tracks;
