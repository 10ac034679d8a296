//! The births, execs and exits of a launched command's processes.

use super::ids::StringId;
use crate::file::wire::{Put, Take};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Milestone {
    pub pid: u32,
    pub time_ns: u64,
    pub change: Change,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// By this process.
    Forked(u32),
    /// With the files that its command line names, which tell it from other runs of the program.
    Execed(StringId),
    Exited,
}

impl Milestone {
    pub(crate) fn put(&self, put: &mut Put<'_>) {
        let (kind, value): (u8, u32) = match self.change {
            Change::Forked(parent) => (0, parent),
            Change::Execed(files) => (1, files.0),
            Change::Exited => (2, 0),
        };
        put.number(self.pid).number(self.time_ns).number(kind).number(value);
    }

    /// The inner `None` is for a later release's kind.
    pub(crate) fn take(take: &mut Take<'_>, string_count: usize) -> Option<Option<Milestone>> {
        let (pid, time_ns) = (take.small()?, take.number()?);
        let change = match take.number()? {
            0 => Change::Forked(take.small()?),
            1 => Change::Execed(StringId(take.id(string_count)?)),
            2 => Change::Exited,
            _ => return Some(None),
        };
        Some(Some(Milestone { pid, time_ns, change }))
    }
}
