//! Time in a table, by one property of its events.

use std::borrow::Cow;

use dawdle_profile::{Activity, End, Event, FunctionId, Kind, StringId, ThreadId};
use rustc_hash::FxHashMap;

use super::{
    group::{Group, sort},
    lines::by_line,
    stack_key::times_by_stack,
};
use crate::view::{Times, View};

const NONE: &str = "[none]";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum By {
    Function,
    Line,
    Thread,
    Process,
    Level,
    State,
    Waker,
    Activity,
    Request,
    /// An event with several labels counts under each.
    Label,
}

/// A name, a pid and a tid.
type Key<'a> = (Cow<'a, str>, Option<u32>, Option<u32>);

/// Those with the most time, idle waits apart, first.
pub fn group(view: &View, by: By) -> Vec<Group> {
    sort(match by {
        By::Function => by_function(view),
        By::Line => by_line(view),
        _ => by_property(view, by),
    })
}

fn by_property(view: &View, by: By) -> Vec<Group> {
    let mut by_value = FxHashMap::<Value, Times>::default();
    for event in view.unordered_events() {
        if let Some(value) = value(view, by, &event) {
            let times = by_value.entry(value).or_default();
            view.parts(&event).for_each(|(doing, ns)| times.add(doing, ns));
        }
    }
    let mut totals = FxHashMap::<Key<'_>, Times>::default();
    for (value, times) in by_value {
        keys(view, value).into_iter().for_each(|key| totals.entry(key).or_default().merge(&times));
    }
    let group =
        |((name, pid, tid), times): (Key<'_>, Times)| Group { name: name.into(), pid, tid, times, ..Group::default() };
    totals.into_iter().map(group).collect()
}

/// What tells an event's group, before it is put in words.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Value {
    Word(&'static str),
    Thread(ThreadId),
    Process(ThreadId),
    Activity(u32, Activity),
    Name(StringId),
    Labels(StringId),
}

#[inline(always)]
fn value(view: &View, by: By, event: &Event) -> Option<Value> {
    Some(match (by, &event.kind) {
        (By::Thread, _) => Value::Thread(event.thread),
        (By::Process, _) => Value::Process(event.thread),
        (By::Activity | By::Request, _) if event.activity == Activity::Unknown => Value::Word("[unknown]"),
        (By::Activity, _) => Value::Activity(view.profile.thread(event.thread).pid, event.activity),
        (By::Request, _) => view.lifetime_of(event).map_or(Value::Word(NONE), |request| Value::Name(request.name)),
        (By::Label, _) => Value::Labels(event.labels),
        (By::Level, Kind::Cpu(level)) => Value::Word(level.word()),
        (By::State, Kind::Cpu(_)) => Value::Word("running"),
        (By::State, Kind::Wait(wait)) => Value::Word(wait.state.word()),
        (By::Waker, Kind::Wait(wait)) => match wait.waker {
            Some(waker) => waker.thread.map_or(Value::Word(waker.kind.word()), Value::Thread),
            None if wait.open => Value::Word("open"),
            None => return None,
        },
        _ => return None,
    })
}

fn keys(view: &View, value: Value) -> Vec<Key<'_>> {
    let profile = &view.profile;
    let keys = match value {
        Value::Word(word) => vec![(word.into(), None, None)],
        Value::Name(name) => vec![(profile.group_title(name), None, None)],
        Value::Thread(id) => {
            let (pid, tid) = profile.real_ids(id);
            vec![(profile.string(profile.thread(id).name).into(), pid, tid)]
        }
        Value::Process(id) => vec![(profile.string(profile.thread(id).process).into(), profile.real_ids(id).0, None)],
        Value::Activity(pid, activity) => Vec::from_iter(activity.text().map(|id| (id.into(), Some(pid), None))),
        Value::Labels(id) => {
            profile.label_set(id).map(|(key, value)| (format!("{key}={value}").into(), None, None)).collect()
        }
    };
    if keys.is_empty() { vec![(NONE.into(), None, None)] } else { keys }
}

fn by_function(view: &View) -> Vec<Group> {
    let mut totals = FxHashMap::<Result<FunctionId, End>, (Times, u64)>::default();
    for (stack, times) in times_by_stack(view) {
        let cut = (stack.end != End::Root).then_some(Err(stack.end));
        let mut functions: Vec<_> = view.functions_of(stack.frames).map(Ok).chain(cut).collect();
        if let Some(&innermost) = functions.first() {
            totals.entry(innermost).or_default().0.merge(&times);
        }
        functions.sort_unstable();
        functions.dedup();
        for function in functions {
            let inclusive = &mut totals.entry(function).or_default().1;
            *inclusive = inclusive.saturating_add(times.busy_ns());
        }
    }
    let group = |(key, (times, inclusive)): (Result<FunctionId, End>, _)| Group {
        times,
        inclusive_ns: Some(inclusive),
        ..key.map_or_else(
            |end| Group { name: end.marker().unwrap_or_default(), ..Group::default() },
            |id| Group::of_function(view, id),
        )
    };
    totals.into_iter().map(group).collect()
}
