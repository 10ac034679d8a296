//! One JSON object per sample or wait, in time order.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use dawdle_analysis::{View, WaitedOn};
use dawdle_profile::{Activity, Event, Kind, StackId, ThreadId, Wait, Waker};
use dawdle_text::inert_json;
use serde::Serialize;

#[derive(Serialize)]
struct Line<'a> {
    version: u32,
    kind: &'static str,
    pid: u32,
    tid: u32,
    process: &'a str,
    thread: &'a str,
    time_ns: u64,
    offset_ns: u64,
    weight_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    period: Option<u64>,
    cpu: Option<u32>,
    stack: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    frames: Option<Vec<FrameFields<'a>>>,
    kernel_stack: Vec<&'a str>,
    end: &'static str,
    inferred: bool,
    activity: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    activity_unknown: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<&'a str>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<&'a str, &'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    level: Option<&'static str>,
    #[serde(flatten)]
    wait: Option<WaitFields<'a>>,
}

#[derive(Serialize)]
struct FrameFields<'a> {
    language: &'static str,
    file: Option<&'a str>,
    line: Option<u32>,
}

#[derive(Serialize)]
struct WaitFields<'a> {
    state: &'static str,
    duration_ns: u64,
    queued_ns: Option<u64>,
    open: bool,
    idle: bool,
    waker: Option<WakerFields<'a>>,
    queued_behind: Option<Who<'a>>,
    waited_on: Option<WaitedOn>,
    #[serde(skip_serializing_if = "Option::is_none")]
    throttled: Option<ThrottledFields<'a>>,
}

#[derive(Serialize)]
struct ThrottledFields<'a> {
    ns: u64,
    cgroup: &'a str,
    quota_ns: u64,
    period_ns: u64,
}

#[derive(Serialize)]
struct WakerFields<'a> {
    kind: &'static str,
    #[serde(flatten)]
    who: Who<'a>,
    stack: Vec<&'a str>,
    kernel_stack: Vec<&'a str>,
    end: Option<&'static str>,
    activity: Option<String>,
}

#[derive(Default, Serialize)]
struct Who<'a> {
    pid: Option<u32>,
    tid: Option<u32>,
    thread: Option<&'a str>,
}

/// `has_lines` adds the language, file and line of each frame.
pub fn jsonl(view: &View, has_lines: bool, out: &mut dyn Write) -> io::Result<()> {
    let mut lists: Vec<_> = view.profile.all_events().map(|(unit, events)| (unit, events.iter().peekable())).collect();
    loop {
        let heads = lists.iter_mut().filter_map(|(unit, events)| Some((events.peek()?.time_ns, *unit, events)));
        let Some((_, unit, events)) = heads.min_by_key(|&(time_ns, ..)| time_ns) else { return Ok(()) };
        if let Some(event) = events.next() {
            writeln!(
                out,
                "{}",
                inert_json(&serde_json::to_string(&Line {
                    frames: has_lines.then(|| frames(view, event.stack.frames)),
                    ..line(view, &event, unit)
                })?)
            )?;
        }
    }
}

fn line<'a>(view: &'a View, event: &Event, unit: Option<&'a str>) -> Line<'a> {
    let thread = view.profile.thread(event.thread);
    Line {
        version: 1,
        kind: if event.wait().is_some() { "wait" } else { "cpu" },
        pid: thread.pid,
        tid: thread.tid,
        process: view.profile.string(thread.process),
        thread: view.profile.string(thread.name),
        time_ns: event.time_ns,
        offset_ns: event.time_ns.saturating_sub(view.profile.info.start_ns),
        weight_ns: unit.is_none().then_some(event.weight_ns),
        event: unit,
        period: unit.map(|_| event.weight_ns),
        cpu: event.cpu,
        stack: view.names_of(event.stack.frames),
        frames: None,
        kernel_stack: view.names_of(event.kernel_stack),
        end: event.stack.end.word(),
        inferred: event.stack.inferred,
        activity: event.activity.text(),
        activity_unknown: event.activity == Activity::Unknown,
        request: view.request_of(event),
        labels: view.profile.labels(event).collect(),
        level: if let Kind::Cpu(level) = event.kind { Some(level.word()) } else { None },
        wait: event.wait().map(|wait| wait_fields(view, event, wait)),
    }
}

/// Root first, with one for each function.
fn frames(view: &View, stack: StackId) -> Vec<FrameFields<'_>> {
    let of_frame = |id| {
        let frame = view.profile.frame(id);
        (0..view.functions.of_frame(id).len()).rev().map(move |depth| {
            let name = frame.names.get(depth).copied().unwrap_or_default();
            let file = Some(view.profile.string(name.file)).filter(|file| !file.is_empty());
            FrameFields { language: frame.language.word(), file, line: Some(name.line).filter(|&line| line != 0) }
        })
    };
    let mut frames = Vec::from_iter(view.profile.stack(stack).flat_map(of_frame));
    frames.reverse();
    frames
}

fn wait_fields<'a>(view: &'a View, event: &Event, wait: &Wait) -> WaitFields<'a> {
    let idle = view.is_idle(event);
    let waker = |waker: Waker| WakerFields {
        kind: waker.kind.word(),
        who: waker.thread.map(|thread| who(view, thread)).unwrap_or_default(),
        stack: waker.stack.map(|stack| view.names_of(stack.frames)).unwrap_or_default(),
        kernel_stack: view.names_of(waker.kernel_stack),
        end: waker.stack.map(|stack| stack.end.word()),
        activity: waker.activity.text(),
    };
    WaitFields {
        state: wait.state.word(),
        duration_ns: wait.duration_ns,
        queued_ns: wait.queued_ns,
        open: wait.open,
        idle,
        waited_on: view.waited_on(event).filter(|_| !idle),
        throttled: wait.throttled.map(|throttled| ThrottledFields {
            ns: wait.throttled_ns(),
            cgroup: view.profile.string(throttled.quota.cgroup),
            quota_ns: u64::from(throttled.quota.quota_us) * 1000,
            period_ns: u64::from(throttled.quota.period_us) * 1000,
        }),
        waker: wait.waker.map(waker),
        queued_behind: wait.queued_behind.map(|thread| who(view, thread)),
    }
}

fn who(view: &View, id: ThreadId) -> Who<'_> {
    let thread = view.profile.thread(id);
    let (pid, tid) = thread.visible_ids();
    Who { pid, tid, thread: Some(view.profile.string(thread.name)) }
}
