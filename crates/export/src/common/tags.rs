//! What is known of an event besides its stack, as keys and values. Every format uses the same keys.

use std::{borrow::Cow, rc::Rc};

use dawdle_analysis::{Doing, View};
use dawdle_profile::{
    Activity, Event, Kind, Level, Quota, StackId, State, StringId, ThreadId, Trace, UserStack, WakerKind,
};
use dawdle_text::printable;
use rustc_hash::FxHashMap;

const PLACE_FRAMES: usize = 3;

/// What a thread was working for.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Work<'a> {
    pub request: Option<&'a str>,
    pub activity: Activity,
    pub labels: StringId,
}

/// Events with equal circumstances have equal tags.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Circumstances<'a> {
    pub work: Work<'a>,
    inferred: bool,
    level: Option<Level>,
    state: Option<State>,
    open: bool,
    behind: Option<ThreadId>,
    quota: Option<Quota>,
    pub trace: Option<Trace>,
    waker: Option<(WakerKind, Option<ThreadId>, Option<UserStack>, Work<'a>)>,
}

pub enum Value<'a> {
    /// Printable, and one of a number that does not grow with the recording.
    Text(Cow<'a, str>),
    Shared(Rc<str>),
    Tid(u32),
    /// There may be as many as there are events. It is an id or a trace.
    Activity(Activity),
}

pub type Tag<'a> = (&'static str, Value<'a>);

/// Every key of a [`Tag`], with its title.
pub const KEYS: [(&str, &str); 15] = [
    ("request", "Request"),
    ("activity", "Activity"),
    ("level", "Level"),
    ("state", "State"),
    ("open", "Outlasted the recording"),
    ("inferred", "Stack partly inferred"),
    ("queued_behind", "Queued behind"),
    ("throttled_cgroup", "Throttled cgroup"),
    ("quota", "Its quota"),
    ("waker", "Ended by"),
    ("waker_thread", "Waker"),
    ("waker_tid", "Waker's tid"),
    ("waker_stack", "Waker was in"),
    ("waker_request", "Waker's request"),
    ("waker_activity", "Waker's activity"),
];

impl<'a> Work<'a> {
    pub fn of(view: &'a View, event: &Event) -> Work<'a> {
        Work { request: view.request_of(event), activity: event.activity, labels: event.labels }
    }

    pub fn activity_text(&self) -> Option<String> {
        self.activity.text().or((self.activity == Activity::Unknown).then(|| "unknown".into()))
    }

    /// Printable.
    pub fn labels<'v>(&self, view: &'v View) -> impl Iterator<Item = (Cow<'v, str>, Cow<'v, str>)> + use<'v> {
        view.profile.label_set(self.labels).map(|(key, value)| (printable(key), printable(value)))
    }

    pub fn tags(&self) -> impl Iterator<Item = Tag<'a>> + use<'a> {
        self.tags_as("request", "activity")
    }

    fn tags_as(&self, request: &'static str, activity: &'static str) -> impl Iterator<Item = Tag<'a>> + use<'a> {
        let id = match self.activity {
            Activity::None => None,
            Activity::Unknown => Some(Value::Text("unknown".into())),
            known => Some(Value::Activity(known)),
        };
        self.request.map(|name| (request, Value::Text(printable(name)))).into_iter().chain(id.map(|id| (activity, id)))
    }
}

impl<'a> Circumstances<'a> {
    /// Of one of the event's [parts](View::parts). The waker goes with the part that it ended.
    pub fn of(view: &'a View, event: &Event, doing: Doing) -> Circumstances<'a> {
        let (wait, is_queued) = (event.wait(), doing == Doing::Queued);
        let waker = wait.filter(|_| !is_queued).and_then(|wait| wait.waker).map(|waker| {
            let (request, activity) = (view.request_of_waker(event), waker.activity);
            (waker.kind, waker.thread, waker.stack, Work { request, activity, labels: StringId::default() })
        });
        Circumstances {
            work: Work::of(view, event),
            inferred: event.stack.inferred,
            level: if let Kind::Cpu(level) = event.kind { Some(level) } else { None },
            state: wait.map(|wait| wait.state),
            open: wait.is_some_and(|wait| wait.open),
            behind: wait.filter(|_| is_queued).and_then(|wait| wait.queued_behind),
            quota: view.quota_behind(event, doing),
            trace: view.trace_of(event),
            waker,
        }
    }
}

/// When a wait's queued part began.
pub fn woken_at(event: &Event) -> u64 {
    let blocked_ns = event.wait().map_or(0, |wait| wait.duration_ns.saturating_sub(wait.queued_ns.unwrap_or(0)));
    event.time_ns.saturating_add(blocked_ns)
}

pub struct Tagger<'a> {
    view: &'a View,
    places: FxHashMap<(UserStack, StackId), Rc<str>>,
}

impl<'a> Tagger<'a> {
    pub fn new(view: &'a View) -> Self {
        Tagger { view, places: FxHashMap::default() }
    }

    /// Without the program's labels, whose keys could be anything.
    pub fn tags(&mut self, of: &Circumstances<'a>) -> Vec<Tag<'a>> {
        let profile = &self.view.profile;
        let word = |word: &'static str| Value::Text(word.into());
        let name = |id| Value::Text(printable(profile.string(profile.thread(id).name)));
        let mut tags = Vec::with_capacity(KEYS.len());
        tags.extend(of.work.tags());
        tags.extend(of.level.map(|level| ("level", word(level.word()))));
        tags.extend(of.state.map(|state| ("state", word(state.word()))));
        tags.extend(of.open.then(|| ("open", word("true"))));
        tags.extend(of.inferred.then(|| ("inferred", word("true"))));
        tags.extend(of.behind.map(|id| ("queued_behind", name(id))));
        if let Some(Quota { cgroup, quota_us, period_us }) = of.quota {
            tags.push(("throttled_cgroup", Value::Text(printable(profile.string(cgroup)))));
            tags.push(("quota", Value::Text(format!("{quota_us} us in {period_us} us").into())));
        }
        if let Some((kind, thread, stack, work)) = of.waker {
            let tid = thread.and_then(|id| profile.thread(id).visible_ids().1);
            let stack = stack.filter(|stack| !stack.is_of_kernel_thread());
            tags.push(("waker", word(kind.word())));
            tags.extend(thread.map(|id| ("waker_thread", name(id))));
            tags.extend(tid.map(|tid| ("waker_tid", Value::Tid(tid))));
            tags.extend(stack.map(|stack| ("waker_stack", Value::Shared(self.place(stack, StackId::EMPTY)))));
            tags.extend(work.tags_as("waker_request", "waker_activity"));
        }
        tags
    }

    /// The last of the frames that matter, root first, on one printable line. A viewer would cut off its end.
    pub fn place(&mut self, stack: UserStack, kernel_stack: StackId) -> Rc<str> {
        let kernel_stack = if stack.is_of_kernel_thread() { kernel_stack } else { StackId::EMPTY };
        let describe = || {
            let mut names = self.view.focus_of(stack, kernel_stack);
            let first = usize::from(stack.end.marker().is_some());
            if names.len() > first + PLACE_FRAMES {
                names.splice(first..names.len() - PLACE_FRAMES, ["…".into()]);
            }
            printable(&names.join(" > ")).into()
        };
        self.places.entry((stack, kernel_stack)).or_insert_with(describe).clone()
    }
}

impl Value<'_> {
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Value::Text(text) => Cow::Borrowed(text),
            Value::Shared(text) => Cow::Borrowed(text),
            Value::Tid(tid) => tid.to_string().into(),
            Value::Activity(activity) => activity.text().unwrap_or_default().into(),
        }
    }
}
