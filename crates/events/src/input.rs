//! Everything that a source hands to the assembler.

use crate::{
    event::RawEvent,
    request::RequestEvent,
    runtime::{CodeCopy, Readying},
    side_band::SideBand,
    transfer::Transfer,
};

pub enum Input {
    Event(Box<RawEvent>),
    SideBand { time: u64, pid: u32, change: SideBand },
    Request(RequestEvent),
    Transfer(Transfer),
    Code(CodeCopy),
    Readying(Readying),
    SideBandLost { time: u64 },
    Exited { time: u64, tid: u32 },
}

impl Input {
    pub fn time(&self) -> u64 {
        match self {
            Input::Event(event) => event.context.time,
            Input::Code(_) => 0,
            Input::Readying(readying) => readying.time,
            Input::Request(read) => read.time,
            Input::Transfer(transfer) => transfer.time,
            Input::SideBand { time, .. } | Input::SideBandLost { time } | Input::Exited { time, .. } => *time,
        }
    }
}
