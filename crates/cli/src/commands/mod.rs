//! One module for each command.

pub(crate) mod agent;
pub(crate) mod diff;
pub(crate) mod doctor;
pub(crate) mod explain;
pub(crate) mod export;
pub(crate) mod fetch;
pub(crate) mod import;
pub(crate) mod manual;
pub(crate) mod name;
pub(crate) mod probes;
pub(crate) mod record;
pub(crate) mod report;
pub(crate) mod requests;
pub(crate) mod sframe;
pub(crate) mod stats;
pub(crate) mod view;
