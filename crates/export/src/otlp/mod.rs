//! OpenTelemetry profiles: the body of an OTLP/HTTP request, which is also a `ProfilesData` file.
//!
//! Of the shapes that the protocol allows, this is the one that Pyroscope takes: a sample is one sum, with no times.

mod attributes;
mod dictionary;
mod process;
mod proto;

use std::{
    collections::BTreeMap,
    io::{self, Write},
    ops::Range,
    rc::Rc,
};

use dawdle_analysis::{Doing, View};
use dawdle_profile::{Event, Events, ThreadId};
use dawdle_text::printable;
use dictionary::Dictionary;
use process::Process;
use prost::Message;
use proto::{KeyValue, Profile, Request, ResourceProfiles, Sample, Scope, ScopeProfiles, ValueType};
use rustc_hash::FxHashMap;

use crate::common::{
    about::{VERSION, caveats, losses, signed, unix_ns, window},
    path::{Extra, Path},
    tags::{Circumstances, Tagger, Value},
};

/// A longer recording has several profiles in a row. A wait may make two samples, and Pyroscope takes 16,000 in a profile.
pub const OTLP_BATCH_EVENTS: usize = 8000;
const CPU: &str = "cpu";

/// An `ExportProfilesServiceRequest`, to be posted as `application/x-protobuf` to `/v1development/profiles`.
///
/// `extras` add the attributes that have many values, such as ids.
pub fn otlp(view: &View, extras: &[Extra], out: &mut dyn Write) -> io::Result<()> {
    let mut writer = Writer::new(view, extras);
    for (unit, events) in view.profile.all_events() {
        for from in (0..events.len()).step_by(OTLP_BATCH_EVENTS) {
            writer.write(events, from..events.len().min(from + OTLP_BATCH_EVENTS), unit, out)?;
        }
    }
    writer.dictionary.finish(out)
}

/// A request of its own for some of the [events](View::events), by their places in time order. It is made in memory.
pub fn otlp_part(view: &View, events: Range<usize>, out: &mut dyn Write) -> io::Result<()> {
    let mut writer = Writer::new(view, &[]);
    writer.write(&view.profile.events, events, view.profile.unit.as_deref(), out)?;
    writer.dictionary.finish(out)
}

/// What makes events one sample.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Identity {
    stack: u32,
    attributes: Rc<[u32]>,
    link: u32,
}

type Sums = BTreeMap<Identity, u64>;

struct Writer<'a> {
    view: &'a View,
    extras: &'a [Extra],
    dictionary: Dictionary<'a>,
    tagger: Tagger<'a>,
}

impl<'a> Writer<'a> {
    fn new(view: &'a View, extras: &'a [Extra]) -> Self {
        Writer { view, extras, dictionary: Dictionary::new(view), tagger: Tagger::new(view) }
    }

    /// One batch's time ends where the next one's begins.
    fn write(
        &mut self,
        events: &Events,
        batch: Range<usize>,
        unit: Option<&str>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let (window, time_ns) = (window(self.view), |at: usize| events.at(at).time_ns);
        let Some(last_ns) = batch.clone().next_back().map(time_ns) else { return Ok(()) };
        let from_ns = if batch.start == 0 { window.start } else { time_ns(batch.start) };
        let to_ns = if batch.end == events.len() { window.end } else { time_ns(batch.end) };
        let request = self.batch(events.range(batch), unit, from_ns..to_ns.max(last_ns.saturating_add(1)));
        out.write_all(&request.encode_to_vec())?;
        self.dictionary.flush()
    }

    fn batch(&mut self, events: impl Iterator<Item = Event>, unit: Option<&str>, during: Range<u64>) -> Request {
        let (view, has_pid) = (self.view, self.extras.contains(&Extra::Process));
        // For each process, its sums on a CPU and off it.
        let mut processes = BTreeMap::<Process<'a>, [Sums; 2]>::new();
        let mut identities = FxHashMap::default();
        for event in events {
            let (event, both) = (&event, processes.entry(Process::of(view, &event, has_pid)).or_default());
            let sums = &mut both[usize::from(event.wait().is_some())];
            for (doing, weight) in view.parts(event) {
                let (path, circumstances) = (Path::new(view, event, doing, &[]), Circumstances::of(view, event, doing));
                let identity = identities.entry((event.thread, path, circumstances));
                let identity = identity.or_insert_with(|| self.identity(event.thread, path, &circumstances));
                let sum = sums.entry(identity.clone()).or_default();
                *sum = sum.saturating_add(weight);
            }
        }
        let resource = |(process, both): (Process<'_>, [Sums; 2])| {
            let kinds = [CPU, "off_cpu"].into_iter().zip(both).filter(|(_, sums)| !sums.is_empty());
            let profiles = kinds.map(|(kind, sums)| self.profile(kind, unit, sums, &during)).collect();
            let scope_profiles = vec![ScopeProfiles { scope: Some(scope(view)), profiles }];
            ResourceProfiles { resource: Some(process.resource(view)), scope_profiles }
        };
        Request { resource_profiles: processes.into_iter().map(resource).collect() }
    }

    fn identity(&mut self, thread: ThreadId, path: Path<'a>, circumstances: &Circumstances<'a>) -> Identity {
        let (view, dictionary) = (self.view, &mut self.dictionary);
        let thread = view.profile.thread(thread);
        let doing = match path.doing {
            Doing::Running => "running",
            Doing::Queued => "queued",
            Doing::Blocked => "blocked",
            Doing::Idle => "idle",
        };
        let mut attributes = vec![
            dictionary.attribute("thread.name", &*printable(view.profile.string(thread.name))),
            dictionary.attribute("dawdle.doing", doing),
        ];
        if self.extras.contains(&Extra::Thread) {
            attributes.push(dictionary.attribute("thread.id", i64::from(thread.tid)));
        }
        let tags = self.tagger.tags(circumstances).into_iter();
        for (key, value) in tags.filter(|(key, _)| attributes::has_tag(key, self.extras)) {
            let key = ["dawdle.", key].concat();
            attributes.push(match value {
                Value::Tid(tid) => dictionary.attribute(&key, i64::from(tid)),
                Value::Activity(activity) => dictionary.activity(&key, activity),
                _ => dictionary.attribute(&key, &*value.text()),
            });
        }
        let labels = attributes::of_labels(circumstances.work.labels(view), self.extras);
        attributes.extend(labels.iter().map(|(key, value)| dictionary.attribute(key, &**value)));
        let link = circumstances.trace.map_or(0, |trace| dictionary.link(trace));
        Identity { stack: dictionary.stack(path), attributes: attributes.into(), link }
    }

    fn profile(&mut self, kind: &str, unit: Option<&str>, sums: Sums, during: &Range<u64>) -> Profile {
        // Pyroscope joins the name to others with `:`, and refuses a `-`.
        let (name, measure) = unit.map_or((kind.into(), "nanoseconds"), |event| (attributes::word(event), "count"));
        let sample_type = ValueType { name: self.dictionary.string(&name), unit: self.dictionary.string(measure) };
        let sample = |(Identity { stack, attributes, link }, sum): (Identity, u64)| Sample {
            stack,
            attributes: attributes.to_vec(),
            link,
            values: vec![signed(sum)],
        };
        let is_periodic = kind == CPU && unit.is_none();
        Profile {
            period_type: is_periodic.then(|| sample_type.clone()),
            period: if is_periodic { signed(self.view.profile.info.period_ns) } else { 0 },
            sample_type: Some(sample_type),
            samples: sums.into_iter().map(sample).collect(),
            time_unix_nano: unix_ns(self.view, during.start),
            duration_nano: during.end.saturating_sub(during.start),
            attributes: self.caveats(),
        }
    }

    /// They are the whole recording's. On the scope, each new wording would start a series.
    fn caveats(&mut self) -> Vec<u32> {
        let (profile, dictionary) = (&self.view.profile, &mut self.dictionary);
        let lost = losses(profile).map(|(cause, count)| (format!("dawdle.lost.{}", printable(cause)), signed(count)));
        let mut attributes = Vec::from_iter(lost.map(|(key, count)| dictionary.attribute(&key, count)));
        let others = caveats(profile).into_iter().filter(|(key, _)| *key != "lost");
        attributes.extend(others.map(|(key, text)| dictionary.attribute(&format!("dawdle.{key}"), text.as_str())));
        attributes
    }
}

fn scope(view: &View) -> Scope {
    let attributes = vec![KeyValue::new("dawdle.engine", &*printable(&view.profile.info.engine))];
    Scope { name: "dawdle".into(), version: VERSION.into(), attributes }
}
