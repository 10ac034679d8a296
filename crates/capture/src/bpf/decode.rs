//! From the bytes that the BPF programs write to raw events.

use dawdle_events::{
    RawContext, RawEvent, RawKind, RawLabels, RawStack, RawWait, Readying, RequestChange, RequestEvent, Rest, Slot,
    StackCopy, Task, Unfinished,
};
use dawdle_profile::{Activity, Level, RequestSource, State};
use dawdle_unwind::{CodeAddress, Cursor, Frame, RuleSource, Stop, arch::Registers};
use zerocopy::FromBytes;

use super::abi::{self, kind, level, state, stop};

#[derive(Clone, Copy)]
pub struct Decoder {
    /// How far the recorder's clock is ahead of the kernel's, in a time namespace.
    pub clock_offset: i64,
}

/// One event's parts.
pub struct Written<'a> {
    pub header: abi::Event,
    words: &'a [[u8; 8]],
    cursor: Option<abi::Cursor>,
    runtime: &'a [u8],
    labels: &'a [u8],
    details: &'a [u8],
}

impl<'a> Written<'a> {
    /// Takes the first event off `bytes`.
    pub fn split(bytes: &mut &'a [u8]) -> Option<Written<'a>> {
        let (header, mut rest) = abi::Event::read_from_prefix(bytes).ok()?;
        let words =
            rest.split_off(..8 * (usize::from(header.kernel_depth) + usize::from(header.user_depth)))?.as_chunks().0;
        let cursor_bytes = if header.stop == stop::UNFINISHED { size_of::<abi::Cursor>() } else { 0 };
        let cursor = abi::Cursor::read_from_bytes(rest.split_off(..cursor_bytes)?).ok();
        let runtime = rest.split_off(..header.runtime_bytes.into())?;
        let labels = rest.split_off(..header.label_bytes.into())?;
        let details = rest.split_off(..header.detail_bytes.into())?;
        *bytes = rest;
        Some(Written { header, words, cursor, runtime, labels, details })
    }
}

pub fn task(names: abi::Names) -> Task {
    Task { pid: names.pid, tid: names.tid, process: names.process, thread: names.thread }
}

fn source(number: u64) -> RuleSource {
    RuleSource::ALL.get(number as usize).copied().unwrap_or(RuleSource::FramePointer)
}

impl Decoder {
    pub fn own_time(&self, kernel_time: u64) -> u64 {
        kernel_time.saturating_add_signed(self.clock_offset)
    }

    pub fn kernel_time(&self, own_time: u64) -> u64 {
        own_time.saturating_add_signed(-self.clock_offset)
    }

    /// `None` for the kinds that only name a thread. An unfinished stack has no pages as yet, and a sample no weight.
    pub fn event(&self, written: &Written<'_>) -> Option<RawEvent> {
        let header = &written.header;
        let cookie = Some(header.cookie).filter(|&cookie| cookie != 0);
        let kind = match header.kind {
            kind::SAMPLE | kind::EARLY_SAMPLE => {
                let level = if header.level_or_state == level::USER { Level::User } else { Level::Kernel };
                RawKind::Sample { level, weight_ns: 0, is_hooked: header.kind == kind::EARLY_SAMPLE }
            }
            kind::WAIT => {
                RawKind::Wait { wait: self.wait(written), period_ns: header.period.into(), slot: Slot::ALWAYS }
            }
            kind::OPEN_WAIT => RawKind::OpenWait { wait: self.wait(written), cookie },
            kind::WAKER => {
                RawKind::Waker { woken_tid: header.other.tid, out_time: self.own_time(header.out_time), told: None }
            }
            kind::EXIT_STACK => RawKind::ExitStack { is_exiting: header.is_exiting != 0 },
            kind::USER_STACK => RawKind::UserStack { cookie },
            kind::WALK_START => RawKind::WalkStart,
            _ => return None,
        };
        let (kernel, user) = written.words.split_at(header.kernel_depth.into());
        let frame = |word: u64| Frame {
            address: word % (1 << abi::size::ADDRESS_BITS),
            found_by: source(word >> abi::size::ADDRESS_BITS),
        };
        let frames = user.iter().copied().map(u64::from_ne_bytes).map(frame).collect();
        let context = RawContext {
            time: self.own_time(header.time),
            task: task(header.who),
            image: header.image,
            stack: RawStack {
                frames,
                version: header.version,
                rest: rest(written),
                runtime: super::runtimes::stack(written.runtime).map(Box::new),
            },
            cpu: (header.kind != kind::OPEN_WAIT).then_some(header.cpu.into()),
            activity: activity(header),
            labels: labels(written),
        };
        Some(RawEvent { context, kernel_stack: kernel.iter().copied().map(u64::from_ne_bytes).collect(), kind })
    }

    pub fn readying(&self, bytes: &[u8]) -> Option<Readying> {
        let (abi::Readying { pid, tid, time, task, woken, frames, .. }, _) =
            abi::Readying::read_from_prefix(bytes.first().filter(|&&it| it == kind::READYING).map(|_| bytes)?).ok()?;
        let callers = frames.into_iter().take_while(|&pc| pc != 0).collect();
        Some(Readying { time: self.own_time(time), pid, tid, task, woken, callers })
    }

    pub fn socket_read(&self, bytes: &[u8]) -> Option<RequestEvent> {
        let (read, _) = abi::Read::read_from_prefix(bytes).ok().filter(|_| bytes[0] == kind::SOCKET_READ)?;
        let change = RequestChange::SocketRead { arrived: (read.arrived != 0).then(|| self.own_time(read.arrived)) };
        Some(RequestEvent {
            time: self.own_time(read.time),
            pid: read.pid,
            tid: read.tid,
            source: RequestSource::Socket,
            change,
        })
    }

    fn wait(&self, Written { header, details, .. }: &Written<'_>) -> RawWait {
        let state = match header.level_or_state {
            state::SLEEP => State::Sleep,
            state::IO => State::Io,
            state::UNINTERRUPTIBLE => State::Uninterruptible,
            state::PREEMPTED => State::Preempted,
            state::STOPPED => State::Stopped,
            _ => State::Blocked,
        };
        RawWait {
            state,
            out_time: self.own_time(header.out_time),
            wake_time: (header.wake_time != 0).then(|| self.own_time(header.wake_time)),
            is_wake_time_known: header.wake_time != 0 || header.kind == kind::OPEN_WAIT,
            cpu_holder: (header.other.tid != 0).then(|| task(header.other)),
            evidence: super::details::evidence(details),
        }
    }
}

fn activity(header: &abi::Event) -> Activity {
    match header.activity_kind {
        abi::activity::NO_ACTIVITY => Activity::None,
        abi::activity::ACTIVITY_ID => Activity::Id(u128::from_le_bytes(header.activity) as u64),
        abi::activity::ACTIVITY_TRACE => Activity::Trace(header.activity),
        _ => Activity::Unknown,
    }
}

fn labels(written: &Written<'_>) -> Option<RawLabels> {
    let text = |bytes: &[u8], length: u8| match bytes.get(..length.into()) {
        Some(whole) => String::from_utf8_lossy(whole).into_owned(),
        None => format!("{}…", String::from_utf8_lossy(bytes)),
    };
    let pair = |label: abi::GoLabel| (text(&label.key, label.key_length), text(&label.value, label.value_length));
    let go_labels =
        written.labels.chunks(size_of::<abi::GoLabel>()).filter_map(|bytes| abi::GoLabel::read_from_bytes(bytes).ok());
    match written.header.label_kind {
        abi::labels::OTEL_ATTRIBUTES => Some(RawLabels::OtelAttributes(written.labels.into())),
        abi::labels::GO_LABELS => Some(RawLabels::Pairs(go_labels.map(pair).collect())),
        _ => None,
    }
}

fn rest(written: &Written<'_>) -> Rest {
    if let Some(at) = &written.cursor {
        let place = CodeAddress { pc: at.pc, interrupted: at.interrupted != 0 };
        let cursor =
            Cursor { place, registers: Registers::new(at.registers, at.known), found_by: source(at.found_by.into()) };
        let mut memory = StackCopy::default();
        if at.code != 0 {
            memory.add(at.pc, at.code.to_ne_bytes());
        }
        return Rest::Unfinished(Box::new(Unfinished { cursor, memory }));
    }
    match written.header.stop {
        stop::ROOT => Rest::Stopped(Stop::Root),
        stop::NO_UNWIND_INFO => Rest::Stopped(Stop::NoUnwindInfo),
        stop::UNREADABLE => Rest::Stopped(Stop::Unreadable),
        stop::REGISTER_LOST => Rest::Stopped(Stop::RegisterLost),
        stop::BAD_FRAME => Rest::Stopped(Stop::BadFrame),
        stop::TOO_DEEP => Rest::Stopped(Stop::TooDeep),
        stop::STACK_GONE => Rest::Gone { is_exiting: written.header.is_exiting != 0 },
        stop::DEFERRED => Rest::Deferred { cookie: Some(written.header.cookie) },
        stop::UNSUPPORTED => Rest::Unsupported,
        stop::KERNEL_THREAD => Rest::KernelThread,
        _ => Rest::NotWalked,
    }
}

#[cfg(test)]
mod tests {
    use zerocopy::FromZeros;

    use super::*;

    #[test]
    fn a_wait_whose_wake_up_was_not_seen_has_no_time_queued() {
        let decoder = Decoder { clock_offset: 0 };
        let is_known = |kind, wake_time| {
            let header = abi::Event { kind, wake_time, level_or_state: state::SLEEP, ..abi::Event::new_zeroed() };
            decoder
                .wait(&Written { header, words: &[], cursor: None, runtime: &[], labels: &[], details: &[] })
                .is_wake_time_known
        };
        assert!(is_known(kind::WAIT, 5) && is_known(kind::OPEN_WAIT, 0) && !is_known(kind::WAIT, 0));
    }
}
