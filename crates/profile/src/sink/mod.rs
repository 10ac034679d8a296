//! Where a [`Writer`](crate::Writer) puts its records: a file, or memory.

pub(crate) mod memory;

use std::io;

use crate::{
    counter::Counters,
    model::{
        code::{ModuleNotes, Name},
        event::{Event, Thread},
        ids::{FrameId, ModuleId, StackId, StringId, ThreadId},
        info::Info,
        latencies::Latencies,
        milestone::Milestone,
        request::Request,
        words::{Language, ModuleKind},
    },
};

/// One addition to a profile. The writer's method of the same name says what it means.
#[derive(Clone, Copy)]
pub enum Record<'a> {
    Info(&'a Info),
    Note { text: &'a str, is_damage: bool },
    String(&'a str),
    Module { kind: ModuleKind, path: &'a str, build_id: &'a [u8] },
    ModuleNotes { module: ModuleId, notes: &'a ModuleNotes, withdraws_problem: bool },
    Frame { module: ModuleId, address: u64, function_start: Option<u64> },
    Names { frame: FrameId, language: Language, names: &'a [Name] },
    Stack { callers: StackId, frame: FrameId },
    Thread(Thread),
    Event(&'a Event),
    CountedSample { sample: &'a Event, name: StringId },
    WaitOpened(&'a Event),
    WaitClosed(ThreadId),
    Request(&'a Request),
    OpenRequests(&'a [Request]),
    Latencies { name: StringId, latencies: &'a Latencies },
    GroupOf { name: StringId, program: StringId },
    Milestone(Milestone),
    Checkpoint { time_ns: u64, counters: &'a Counters },
}

pub trait Sink {
    /// It cannot fail: what has to be written waits in memory until the next flush.
    fn put(&mut self, record: Record<'_>);

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Marks the profile as whole, and flushes it.
    fn finish(&mut self) -> io::Result<()> {
        self.flush()
    }

    /// The size of the file so far, if there is one.
    fn bytes_written(&self) -> u64 {
        0
    }
}

/// How many strings, modules, frames, stacks and threads there are. Entry 0 of each table is built in.
#[derive(Clone, Copy)]
pub(crate) struct TableSizes {
    pub strings: u32,
    pub modules: u32,
    pub frames: u32,
    pub stacks: u32,
    pub threads: u32,
}

impl TableSizes {
    pub const EMPTY: TableSizes = TableSizes { strings: 1, modules: 1, frames: 1, stacks: 1, threads: 1 };

    /// Counts the entry that the record adds, if any.
    #[inline]
    pub fn count(&mut self, record: &Record<'_>) {
        match record {
            Record::String(_) => self.strings += 1,
            Record::Module { .. } => self.modules += 1,
            Record::Frame { .. } => self.frames += 1,
            Record::Stack { .. } => self.stacks += 1,
            Record::Thread(_) => self.threads += 1,
            _ => {}
        }
    }
}
