//! The processes being recorded: their mappings, files, variables and labels.

pub(crate) mod address_space;
pub(crate) mod cgroup;
pub(crate) mod jit;
pub(crate) mod labels;
pub(crate) mod live_memory;
pub(crate) mod mapped;
pub(crate) mod milestones;
pub(crate) mod modules;
mod moved_text;
pub(crate) mod process;
pub(crate) mod recorded;
pub(crate) mod runtime;
pub(crate) mod table;
mod thread_locals;
pub(crate) mod threads;
pub(crate) mod variable;
