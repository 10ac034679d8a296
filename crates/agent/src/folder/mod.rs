//! The agent's folder, and the files that follow one another in it.

pub(crate) mod claim;
pub(crate) mod disk;
pub(crate) mod file_name;
pub(crate) mod rotation;
pub(crate) mod store;
