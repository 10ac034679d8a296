//! Finding out whether a recording would start, by going as far as a live engine.

use dawdle_elf::DebugSearch;
use dawdle_unwind::Method;

use crate::{Defer, EngineKind, Error, Notice, Settings, Target, engine, preflight};

/// Starts the engine as a [`Recorder`](crate::Recorder) with the usual settings would, and stops it unread.
pub fn try_engine(
    engine: Option<EngineKind>,
    target: Target,
    frequency_hz: u32,
    notices: &mut Vec<Notice>,
) -> Result<EngineKind, Error> {
    let settings = Settings {
        engine,
        defer: Defer::Auto,
        target,
        description: String::new(),
        arguments: String::new(),
        frequency_hz,
        max_overhead: None,
        is_frugal: false,
        records_waits: true,
        method: Method::Auto,
        activity_variable: None,
        probing: None,
        times_sockets: true,
        search: DebugSearch::default(),
        checks_walker: false,
        raw_dump: None,
    };
    preflight::check(&settings)?;
    engine::start(&settings, notices).map(|started| started.kind)
}
