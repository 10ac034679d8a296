//! What a profile is made of. Nothing here knows how it is stored.

pub(crate) mod activity;
pub(crate) mod code;
mod cut;
pub(crate) mod event;
pub(crate) mod ids;
pub(crate) mod info;
pub(crate) mod latencies;
pub(crate) mod milestone;
pub(crate) mod request;
pub(crate) mod words;
