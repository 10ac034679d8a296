//! Choosing events.

pub(crate) mod choice;
pub(crate) mod misses;
mod requests;

use std::ops::Range;

use choice::{EventKind, Filter, IdleWaits};
use dawdle_profile::{Activity, Event, Profile, Requests, StringId, Thread};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::view::View;

/// Whatever the letter case.
fn contains_any(name: &str, parts: &[String]) -> bool {
    let name = name.to_lowercase();
    parts.iter().any(|part| name.contains(&part.to_lowercase()))
}

/// As reports print it: `Mutex<T>::lock` without its type arguments.
fn bare(function: &str) -> String {
    let mut depth = 0usize;
    let is_outside = |c: &char| {
        let was_outside = depth == 0;
        depth = (depth + usize::from(*c == '<')).saturating_sub(usize::from(*c == '>'));
        was_outside && depth == 0
    };
    // `<Type<T>>::method` is its type's.
    let own = function
        .strip_prefix('<')
        .and_then(|rest| rest.rsplit_once(">::"))
        .map_or(function.into(), |(owner, name)| format!("{owner}::{name}"));
    own.chars().filter(is_outside).collect()
}

impl View {
    pub fn new(profile: Profile, filter: &Filter) -> View {
        let mut view = View::with_all_events(profile, filter);
        filter.apply(&mut view);
        view
    }

    /// Filters the events of a view [that has them all](View::with_all_events).
    pub fn narrow(&mut self, filter: &Filter) {
        filter.apply(self);
    }

    /// For listing and explaining requests: what chooses events chooses the requests that have such an event.
    pub fn of_requests(profile: Profile, filter: &Filter) -> View {
        let mut view = View::with_all_events(profile, filter);
        filter.apply_to_requests_by_events(&mut view);
        view
    }

    /// Only the requests are filtered. Explaining one needs the events of all others.
    pub fn with_all_events(mut profile: Profile, filter: &Filter) -> View {
        filter.choose_unit(&mut profile);
        crate::requests::tasks::resolve(&mut profile);
        let mut view = View::unfiltered(profile);
        filter.apply_to_requests(&mut view);
        // Its requests only stand for their names.
        if !view.profile.has_timeline() {
            view.remember_requests();
            view.profile.requests = Requests::default();
        }
        view
    }
}

impl Filter {
    /// A profile that has no time to show is weighed by its first counted event.
    pub(crate) fn choose_unit(&self, profile: &mut Profile) {
        if let Some(event) = &self.event {
            if !profile.weigh_by(event) {
                profile.events = Default::default();
            }
            profile.counted.clear();
        } else if let Some(first) = profile.counted.first().filter(|_| profile.events.is_empty()) {
            profile.weigh_by(&first.event.clone());
        }
    }

    /// The part of the recording that is left, on the profile's clock.
    pub fn range(&self, profile: &Profile) -> Range<u64> {
        let at = |offset: u64| profile.info.start_ns + offset.min(profile.duration_ns());
        let from = at(self.from_ns.unwrap_or(0));
        from..at(self.to_ns.unwrap_or(u64::MAX)).max(from)
    }

    pub(crate) fn apply(&self, view: &mut View) {
        if *self == (Filter { event: self.event.clone(), ..Filter::default() }) {
            return;
        }
        view.filter = self.clone();
        let (mut allows, range) = (self.of_events(view), Matcher::new(self, &view.profile).range);
        view.idle();
        let (mut events, mut counted) =
            (std::mem::take(&mut view.profile.events), std::mem::take(&mut view.profile.counted));
        let mut keep = |event: &mut Event| allows(view, event) && event.cut_to(&range);
        events.retain(&mut keep);
        counted.iter_mut().for_each(|counted| counted.samples.retain(&mut keep));
        (view.profile.events, view.profile.counted) = (events, counted);
    }

    /// Everything but the time range. What goes by names is worked out once, and not for each event.
    pub(crate) fn of_events<'a>(&'a self, view: &View) -> impl FnMut(&View, &Event) -> bool + use<'a> {
        let (profile, matcher) = (&view.profile, Matcher::new(self, &view.profile));
        let threads: Vec<bool> = profile
            .threads()
            .map(|(_, thread)| self.allows_process(profile, thread) && self.allows_thread(profile, thread))
            .collect();
        let stacks = (!self.functions.is_empty()).then(|| {
            view.stacks_with(|name| {
                contains_any(name, &self.functions) || name.contains('<') && contains_any(&bare(name), &self.functions)
            })
        });
        let mut labels = FxHashMap::<StringId, bool>::default();
        move |view, event| {
            let has_function = |has: &Vec<bool>| has[event.stack.frames.index()] || has[event.kernel_stack.index()];
            threads[event.thread.index()]
                && self.allows_kind(view, event)
                && stacks.as_ref().is_none_or(has_function)
                && matcher.allows_activity(event.activity)
                && (self.requests.is_empty()
                    || view.lifetime_of(event).is_some_and(|it| matcher.allows_request(it.name)))
                && (self.labels.is_empty()
                    || *labels.entry(event.labels).or_insert_with(|| self.allows_labels(view, event)))
        }
    }

    fn allows_kind(&self, view: &View, event: &Event) -> bool {
        let kind = if event.wait().is_some() { EventKind::Wait } else { EventKind::Cpu };
        self.kind.is_none_or(|wanted| wanted == kind)
            && (self.states.is_empty() || event.wait().is_some_and(|wait| self.states.contains(&wait.state)))
            && (self.idle == IdleWaits::Include || view.is_idle(event) == (self.idle == IdleWaits::Only))
    }

    fn allows_labels(&self, view: &View, event: &Event) -> bool {
        let is_same = |a: &str, b: &str| a.to_lowercase() == b.to_lowercase();
        let has = |(key, value): &(String, String)| {
            view.profile.labels(event).any(|label| is_same(label.0, key) && is_same(label.1, value))
        };
        self.labels.iter().all(has)
    }

    fn allows_process(&self, profile: &Profile, thread: &Thread) -> bool {
        (self.pids.is_empty() || self.pids.contains(&thread.pid))
            && (self.processes.is_empty() || names_task(profile.string(thread.process), &self.processes))
    }

    fn allows_thread(&self, profile: &Profile, thread: &Thread) -> bool {
        let is_meant = |wanted: &String| match wanted.parse::<u32>() {
            Ok(tid) => tid == thread.tid,
            Err(_) => names_task(profile.string(thread.name), std::slice::from_ref(wanted)),
        };
        self.threads.is_empty() || self.threads.iter().any(is_meant)
    }
}

/// The kernel cuts the name of a thread or process, and people type all of it.
fn names_task(name: &str, parts: &[String]) -> bool {
    const LONGEST_TASK_NAME: usize = 15;
    let is_cut_from =
        |part: &String| name.len() == LONGEST_TASK_NAME && part.to_lowercase().starts_with(&name.to_lowercase());
    contains_any(name, parts) || parts.iter().any(is_cut_from)
}

/// What events and requests are both chosen by, in a profile's own terms. `None` allows all.
struct Matcher {
    request_names: Option<FxHashSet<StringId>>,
    activities: Option<FxHashSet<Activity>>,
    range: Range<u64>,
}

impl Matcher {
    fn new(filter: &Filter, profile: &Profile) -> Matcher {
        let activity = |text: &String| match text.len() {
            32 => Some(Activity::Trace(u128::from_str_radix(text, 16).ok()?.to_be_bytes())),
            _ => Some(Activity::Id(text.parse().ok()?)),
        };
        let names =
            || profile.strings().filter(|(_, text)| contains_any(text, &filter.requests)).map(|(id, _)| id).collect();
        let at = |offset: u64| profile.info.start_ns.saturating_add(offset);
        Matcher {
            request_names: (!filter.requests.is_empty()).then(names),
            activities: (!filter.activities.is_empty())
                .then(|| filter.activities.iter().filter_map(activity).collect()),
            range: filter.from_ns.map_or(0, at)..filter.to_ns.map_or(u64::MAX, at),
        }
    }

    fn allows_request(&self, name: StringId) -> bool {
        self.request_names.as_ref().is_none_or(|names| names.contains(&name))
    }

    fn allows_activity(&self, activity: Activity) -> bool {
        self.activities.as_ref().is_none_or(|activities| activities.contains(&activity))
    }
}
