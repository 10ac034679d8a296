//! What `doctor` has found.

use serde::Serialize;

use super::{check::Check, files::File, situation::Situation};

#[derive(Default, Serialize)]
pub(super) struct Diagnosis {
    #[serde(flatten)]
    pub machine: Option<Machine>,
    pub checks: Vec<Check>,
    pub files: Vec<File>,
}

#[derive(Serialize)]
pub(super) struct Machine {
    /// What `record` would use.
    pub engine: Option<&'static str>,
    pub pid: Option<u32>,
    #[serde(flatten)]
    pub situation: Situation,
}
