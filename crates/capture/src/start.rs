//! Choosing an engine, and starting it.

use dawdle_events::Task;

use crate::{
    bpf::BpfEngine,
    engine::Engine,
    error::Error,
    machine::preflight::{self, check_bpf},
    notice::Notice,
    perf::PerfEngine,
    settings::{EngineKind, Settings, Target},
};

/// A live engine.
pub(crate) struct Started {
    pub engine: Box<dyn Engine>,
    pub kind: EngineKind,
    /// The threads that are targets from the start.
    pub targets: Vec<Task>,
}

/// The one that was asked for, or else the best that works here.
pub(crate) fn start(settings: &Settings, notices: &mut Vec<Notice>) -> Result<Started, Error> {
    let mut fell_back = None;
    if settings.engine != Some(EngineKind::Perf) {
        match (check_bpf().and_then(|()| BpfEngine::start(settings, notices)), settings.bpf_only()) {
            (Ok((engine, targets)), _) => {
                return Ok(Started { engine: Box::new(engine), kind: EngineKind::Bpf, targets });
            }
            (Err(Error::NotPrivileged(_)), Some(flag)) => return Err(Error::NotPrivileged(flag)),
            (Err(error), None) if settings.engine.is_none() => fell_back = Some(Notice::FellBack(error)),
            (Err(error), _) => return Err(error),
        }
    } else if let Some(flag) = settings.bpf_only() {
        return Err(Error::NeedsBpf(flag));
    }
    *notices = Vec::from_iter(fell_back);
    let (engine, targets) = PerfEngine::start(settings, notices)?;
    Ok(Started { engine: Box::new(engine), kind: EngineKind::Perf, targets })
}

/// Starts the engine as a [`Recorder`](crate::Recorder) with the usual settings would, and stops it unread.
pub fn try_engine(
    engine: Option<EngineKind>,
    target: Target,
    frequency_hz: u32,
    notices: &mut Vec<Notice>,
) -> Result<EngineKind, Error> {
    let settings = Settings { engine, ..Settings::usual(target, frequency_hz) };
    preflight::check(&settings)?;
    start(&settings, notices).map(|started| started.kind)
}
