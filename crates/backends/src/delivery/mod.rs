//! Getting each profile to a backend once: the spool on disk, and the thread that empties it.

pub(crate) mod backoff;
pub(crate) mod held_folder;
pub(crate) mod payloads;
mod sender;
pub(crate) mod shipper;
pub(crate) mod spool;
