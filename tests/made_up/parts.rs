//! The plainest of each thing in a profile, for every maker of one to vary.

use std::fs::File;

use dawdle_profile::*;

use crate::harness::MS;

pub fn whole(frames: StackId) -> UserStack {
    UserStack { frames, end: End::Root, inferred: false }
}

/// A millisecond in user mode.
pub fn sample(thread: ThreadId, time_ns: u64, stack: UserStack) -> Event {
    Event {
        thread,
        time_ns,
        weight_ns: MS,
        stack,
        kernel_stack: StackId::EMPTY,
        cpu: None,
        activity: Activity::None,
        labels: StringId::default(),
        kind: Kind::Cpu(Level::User),
    }
}

/// It has no waker, and the thread ran as soon as it could.
pub fn wait(state: State, duration_ns: u64) -> Wait {
    Wait { state, duration_ns, queued_ns: Some(0), open: false, waker: None, queued_behind: None, ..Wait::default() }
}

/// It is done in this one stint.
pub fn request(pid: u32, activity: u64, name: StringId, stint: Stint) -> Request {
    Request {
        id: RequestId(stint.from_ns ^ activity.rotate_right(20) ^ u64::from(pid) << 32),
        parent: None,
        source: RequestSource::Library,
        calls: Vec::new(),
        pid,
        activity,
        name,
        start_ns: stint.from_ns,
        latency_ns: stint.to_ns - stint.from_ns,
        outcome: Outcome::Done,
        weight: 1,
        is_partial: false,
        stints: vec![stint],
        wakes: Vec::new(),
        socket: None,
        ..Request::default()
    }
}

pub fn finish(mut writer: FileWriter<File>, end_ns: u64, counts: impl IntoIterator<Item = (String, u64)>) {
    let mut counters = Counters::default();
    for (name, count) in counts {
        counters.set(name, count);
    }
    writer.checkpoint(end_ns, &counters);
    writer.finish().unwrap();
}
