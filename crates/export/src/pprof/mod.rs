//! pprof's protobuf, not yet compressed: sums by stack and labels.

mod builder;
mod proto;

use std::io::{self, Write};

use builder::Builder;
use dawdle_analysis::{Doing, View};
use dawdle_profile::{Activity, ThreadId};
use dawdle_text::printable;
use proto::{Label, Sample, ValueType};
use rustc_hash::FxHashMap;

use crate::common::{
    about::{VERSION, facts, signed, unix_ns, window},
    path::{Extra, Path},
    tags::{Circumstances, KEYS, Tagger, Value},
};

/// With this many sums, all are written and forgotten. pprof adds up those that recur.
const MAX_SUMS: usize = 50_000;
/// pprof compares numbers as floats.
const MAX_EXACT_NUMBER: u64 = 1 << 53;
const THREAD_KEYS: [&str; 4] = ["pid", "tid", "process", "thread"];
/// After `samples`, and before those of counted events. Profiles can be merged only if they have the same.
const TIMES: [(&str, &[Doing]); 7] = [
    ("cpu", &[Doing::Running]),
    ("queued", &[Doing::Queued]),
    ("blocked", &[Doing::Blocked]),
    ("idle", &[Doing::Idle]),
    ("off_cpu", &[Doing::Queued, Doing::Blocked, Doing::Idle]),
    ("busy", &[Doing::Running, Doing::Queued, Doing::Blocked]),
    ("wall", &[Doing::Running, Doing::Queued, Doing::Blocked, Doing::Idle]),
];

/// A count of events, and their weight.
type Sums<'a> = FxHashMap<(ThreadId, Path<'a>, Circumstances<'a>), (u64, u64)>;

struct Writer<'a> {
    view: &'a View,
    tables: Builder<'a>,
    tagger: Tagger<'a>,
    counted: Vec<&'a str>,
}

pub fn pprof(view: &View, extras: &[Extra], out: &mut dyn Write) -> io::Result<()> {
    let counted = view.profile.all_events().filter_map(|(unit, _)| unit).collect();
    let mut writer = Writer { view, tables: Builder::new(view), tagger: Tagger::new(view), counted };
    let (mut sums, mut seen) = (Sums::default(), Vec::new());
    for (unit, events) in view.profile.all_events() {
        for event in events.unordered() {
            for (doing, weight) in view.parts(&event) {
                let key =
                    (event.thread, Path::new(view, &event, doing, extras), Circumstances::of(view, &event, doing));
                let (count, sum) = sums.entry(key).or_default();
                (*count, *sum) = (*count + 1, sum.saturating_add(weight));
                seen.extend((!seen.contains(&doing)).then_some(doing));
            }
            if sums.len() >= MAX_SUMS {
                writer.write_samples(&mut sums, unit, out)?;
            }
        }
        writer.write_samples(&mut sums, unit, out)?;
    }
    writer.describe(match seen[..] {
        [] | [Doing::Running] => "cpu",
        _ if seen.contains(&Doing::Running) || seen.contains(&Doing::Blocked) => "busy",
        _ => "wall",
    });
    writer.tables.add_mappings();
    writer.tables.flush(out)
}

impl<'a> Writer<'a> {
    fn write_samples(&mut self, sums: &mut Sums<'a>, unit: Option<&str>, out: &mut dyn Write) -> io::Result<()> {
        // Many sums have the same path, and differ in their labels.
        let mut locations = FxHashMap::<Path, Vec<u64>>::default();
        for ((thread, path, circumstances), (count, weight)) in sums.drain() {
            let locate = || path.steps(self.view).iter().rev().map(|step| self.tables.location(step)).collect();
            let location_id = locations.entry(path).or_insert_with(locate).clone();
            let only = |applies: bool, amount| if applies { signed(amount) } else { 0 };
            let times = TIMES.iter().map(|(_, doings)| only(unit.is_none() && doings.contains(&path.doing), weight));
            let counts = self.counted.iter().map(|&event| only(unit == Some(event), weight));
            let value = [only(path.doing == Doing::Running, count)].into_iter().chain(times).chain(counts).collect();
            let sample = Sample { location_id, value, label: self.labels(thread, &circumstances) };
            self.tables.pending.sample.push(sample);
            self.tables.flush(out)?;
        }
        Ok(())
    }

    fn labels(&mut self, thread: ThreadId, circumstances: &Circumstances<'a>) -> Vec<Label> {
        let (profile, tables) = (&self.view.profile, &mut self.tables);
        let thread = profile.thread(thread);
        let [process, name] = [thread.process, thread.name].map(|id| Value::Text(printable(profile.string(id))));
        let own = THREAD_KEYS.into_iter().zip([Value::Tid(thread.pid), Value::Tid(thread.tid), process, name]);
        let mut labels = Vec::new();
        for (key, value) in own.chain(self.tagger.tags(circumstances)) {
            let (str, num) = match value {
                Value::Tid(id) => (0, id.into()),
                Value::Activity(Activity::Id(id)) if id <= MAX_EXACT_NUMBER => (0, signed(id)),
                Value::Activity(_) => (tables.passing_string(value.text().into()), 0),
                _ => (tables.string(&value.text()), 0),
            };
            labels.push(Label { key: tables.string(key), str, num });
        }
        for (key, value) in circumstances.work.labels(self.view) {
            let is_taken = THREAD_KEYS.contains(&&*key) || KEYS.iter().any(|(own, _)| *own == key);
            let key = if is_taken { format!("label.{key}").into() } else { key };
            labels.push(Label { key: tables.string(&key), str: tables.string(&value), num: 0 });
        }
        labels
    }

    fn describe(&mut self, default_time: &str) {
        let (view, tables) = (self.view, &mut self.tables);
        // An event may be named like one of the other types, and pprof finds a type by its name.
        let event_type = |event: &str| match event == "samples" || TIMES.iter().any(|(name, _)| *name == event) {
            true => format!("event.{event}"),
            false => printable(event).into(),
        };
        let mut value_type = |name: &str, unit| ValueType { name: tables.string(name), unit: tables.string(unit) };
        let mut types = vec![value_type("samples", "count")];
        types.extend(TIMES.iter().map(|(name, _)| value_type(name, "nanoseconds")));
        types.extend(self.counted.iter().map(|event| value_type(&event_type(event), "count")));
        let period_type = Some(value_type("cpu", "nanoseconds"));
        let default = tables.string(&view.profile.unit.as_deref().map_or(default_time.into(), event_type));
        let comments = facts(&view.profile).into_iter().map(|(key, text)| format!("{key}: {text}"));
        let comments =
            [format!("dawdle {VERSION}")].into_iter().chain(comments).map(|text| tables.string(&text)).collect();
        let (window, profile) = (window(view), &mut tables.pending);
        (profile.sample_type, profile.default_sample_type, profile.comment) = (types, default, comments);
        (profile.period_type, profile.period) = (period_type, signed(view.profile.info.period_ns));
        profile.time_nanos = signed(unix_ns(view, window.start));
        profile.duration_nanos = signed(window.end - window.start);
    }
}
