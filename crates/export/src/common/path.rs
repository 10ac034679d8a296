//! The stack that every format shows for a part of an event: its frames, and marks for what is no code.

use std::borrow::Cow;

use dawdle_analysis::{Doing, View};
use dawdle_profile::{Event, FrameId, Module, ModuleKind, Quota, StackId, ThreadId, UserStack, WakerKind};
use dawdle_text::printable;

use super::tags::Work;

/// What else can be made frames, so that a flame graph is split by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extra {
    Process,
    Thread,
    Request,
    Activity,
    Label,
    Waker,
}

/// Equal paths have equal [steps](Path::steps).
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Path<'a> {
    process: Option<(u32, &'a str)>,
    thread: Option<ThreadId>,
    work: Work<'a>,
    stack: UserStack,
    kernel_stack: StackId,
    pub doing: Doing,
    quota: Option<Quota>,
    waker: Option<(WakerKind, &'a str, Option<UserStack>)>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Step {
    Code(FrameId),
    /// In the thread that ended the wait.
    WakerCode(FrameId),
    /// The last of a wait's own steps.
    Waiting(Doing),
    /// Printable, and in brackets.
    Mark(String),
}

/// One of the functions at a step. A step has several where some were inlined.
pub struct Call<'a> {
    pub name: Cow<'a, str>,
    /// Empty where unknown.
    pub file: Cow<'a, str>,
    /// 0 where unknown.
    pub line: u32,
}

impl<'a> Path<'a> {
    pub fn new(view: &'a View, event: &Event, doing: Doing, extras: &[Extra]) -> Path<'a> {
        let (has, profile) = (|extra| extras.contains(&extra), &view.profile);
        let thread = profile.thread(event.thread);
        let waker = event.wait().filter(|_| has(Extra::Waker) && doing != Doing::Queued).and_then(|wait| wait.waker);
        Path {
            process: has(Extra::Process).then(|| (thread.pid, profile.string(thread.process))),
            thread: has(Extra::Thread).then_some(event.thread),
            work: Work {
                request: has(Extra::Request).then(|| view.request_of(event)).flatten(),
                activity: if has(Extra::Activity) { event.activity } else { Default::default() },
                labels: if has(Extra::Label) { event.labels } else { Default::default() },
            },
            stack: event.stack,
            kernel_stack: event.kernel_stack,
            doing,
            quota: view.quota_behind(event, doing),
            waker: waker.map(|waker| {
                (waker.kind, waker.thread.map_or("", |id| profile.string(profile.thread(id).name)), waker.stack)
            }),
        }
    }

    /// Root first; never empty.
    pub fn steps(&self, view: &View) -> Vec<Step> {
        let mark = |text: String| Step::Mark(format!("[{}]", printable(&text)));
        let frames = |stack| Vec::from_iter(view.profile.stack(stack)).into_iter().rev();
        let thread = self.thread.map(|id| view.profile.thread(id));
        let mut steps = Vec::from_iter(self.process.map(|(pid, name)| mark(format!("process {name} {pid}"))));
        steps.extend(thread.map(|thread| mark(format!("thread {} {}", view.profile.string(thread.name), thread.tid))));
        steps.extend(self.work.request.map(|name| mark(format!("request {name}"))));
        steps.extend(self.work.activity_text().map(|id| mark(format!("activity {id}"))));
        steps.extend(self.work.labels(view).map(|(key, value)| mark(format!("{key}={value}"))));
        steps.extend(self.stack.end.marker().map(Step::Mark));
        steps.extend(frames(self.stack.frames).chain(frames(self.kernel_stack)).map(Step::Code));
        steps.extend((self.doing != Doing::Running).then_some(Step::Waiting(self.doing)));
        steps.extend(self.quota.map(|quota| mark(format!("throttled by {}", view.profile.string(quota.cgroup)))));
        if let Some((kind, name, stack)) = self.waker {
            steps.push(mark(format!("woken by {}", if name.is_empty() { kind.word() } else { name })));
            steps.extend(stack.and_then(|stack| stack.end.marker()).map(Step::Mark));
            steps.extend(stack.into_iter().flat_map(|stack| frames(stack.frames)).map(Step::WakerCode));
        }
        if steps.is_empty() {
            steps.push(mark("no stack".into()));
        }
        steps
    }

    /// Where a waker was when it ended a wait.
    pub fn of_waker(stack: UserStack, kernel_stack: StackId) -> Path<'a> {
        let (work, doing) = (Work::default(), Doing::Running);
        Path { process: None, thread: None, work, stack, kernel_stack, doing, quota: None, waker: None }
    }
}

impl Step {
    pub fn frame(&self) -> Option<FrameId> {
        match *self {
            Step::Code(frame) | Step::WakerCode(frame) => Some(frame),
            Step::Waiting(_) | Step::Mark(_) => None,
        }
    }

    pub fn module<'a>(&self, view: &'a View) -> Option<&'a Module> {
        self.frame().map(|frame| view.profile.module(view.profile.frame(frame).module))
    }

    pub fn is_kernel(&self, view: &View) -> bool {
        self.module(view).is_some_and(|module| module.kind == ModuleKind::Kernel)
    }

    /// Outermost first, and printable.
    pub fn calls<'a>(&'a self, view: &'a View) -> Vec<Call<'a>> {
        let bare = |name: &'a str| vec![Call { name: name.into(), file: "".into(), line: 0 }];
        let frame = match self {
            Step::Code(frame) | Step::WakerCode(frame) => *frame,
            Step::Waiting(Doing::Queued) => return bare("[waiting for a CPU]"),
            Step::Waiting(Doing::Idle) => return bare("[idle]"),
            Step::Waiting(_) => return bare("[blocked]"),
            Step::Mark(text) => return bare(text),
        };
        let names = &view.profile.frame(frame).names;
        let call = |(depth, &function)| Call {
            name: printable(view.functions.name(function)),
            file: printable(names.get::<usize>(depth).map_or("", |name| view.profile.string(name.file))),
            line: names.get(depth).map_or(0, |name| name.line),
        };
        view.functions.of_frame(frame).iter().enumerate().map(call).collect()
    }
}

/// As a viewer shows it.
pub fn title(doing: Doing) -> &'static str {
    match doing {
        Doing::Running => "Running",
        Doing::Queued => "Waiting for a CPU",
        Doing::Blocked => "Blocked",
        Doing::Idle => "Idle",
    }
}
