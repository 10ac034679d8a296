//! Profiles whose every event is known, for views that must give exact answers.

pub mod parts;

use std::{collections::HashMap, fs::File};

use dawdle_profile::{Language, *};

use crate::harness::{Lab, MS};

pub const SECOND: u64 = 1000 * MS;

pub struct MadeUp {
    writer: FileWriter<File>,
    module: ModuleId,
    frames: HashMap<String, FrameId>,
    length_ns: u64,
    latencies: HashMap<StringId, Latencies>,
    random: fastrand::Rng,
    /// Of the events that are added next.
    pub thread: Thread,
    pub activity: Activity,
    labels: StringId,
}

impl MadeUp {
    /// Of a program `app` with this build id.
    pub fn new(lab: &Lab, file: &str, build: u8, seconds: u64) -> MadeUp {
        MadeUp::with(Info::default(), lab, file, build, seconds)
    }

    /// With the host and the wall clock of `info`.
    pub fn with(info: Info, lab: &Lab, file: &str, build: u8, seconds: u64) -> MadeUp {
        let (target, start_ns) = ("app (pid 10)".into(), SECOND);
        let info = Info { target, start_ns, period_ns: MS, has_waits: true, ..info };
        let mut writer = Writer::new(File::create(lab.path(file)).unwrap(), &info).unwrap();
        let (module, name) = (writer.module(ModuleKind::Elf, "/bin/app", &[build]), writer.string("app"));
        let (thread, activity) = (Thread { pid: 10, tid: 10, process: name, name }, Activity::None);
        let (frames, latencies, labels) = Default::default();
        let random =
            fastrand::Rng::with_seed(file.bytes().fold(1, |seed: u64, byte| seed.rotate_left(7) ^ u64::from(byte)));
        MadeUp { writer, module, frames, length_ns: seconds * SECOND, latencies, random, thread, activity, labels }
    }

    pub fn on_thread(&mut self, pid: u32, tid: u32, name: &str) -> &mut Self {
        let name = self.writer.string(name);
        self.thread = Thread { pid, tid, process: name, name };
        self
    }

    pub fn labelled(&mut self, labels: &[(&str, &str)]) -> &mut Self {
        self.labels =
            self.writer.string(&String::from_iter(labels.iter().map(|(key, value)| format!("{key}\0{value}\0"))));
        self
    }

    /// From 0 to 1.
    pub fn random(&mut self) -> f64 {
        self.random.f64()
    }

    /// `main@3 f@10+g@20 0x1000`: root first, with lines after `@`, inlined functions after `+`, and unnamed addresses.
    fn stack(&mut self, text: &str) -> StackId {
        text.split(' ').fold(StackId::EMPTY, |callers, text| {
            let (writer, made) = (&mut self.writer, self.frames.len() as u64);
            let frame = *self.frames.entry(text.into()).or_insert_with(|| {
                if let Some(hex) = text.strip_prefix("0x") {
                    let address = u64::from_str_radix(hex, 16).unwrap();
                    return writer.frame(self.module, address, Some(address));
                }
                let name = |text: &str| {
                    let (function, line) = text.split_once('@').unwrap_or((text, "0"));
                    Name {
                        function: writer.string(function),
                        file: writer.string("src/app.c"),
                        line: line.parse().unwrap(),
                        ..Name::default()
                    }
                };
                let names: Vec<Name> = text.split('+').map(name).collect();
                let frame = writer.frame(self.module, 0x10_0000 + made, None);
                writer.names(frame, Language::Native, &names);
                frame
            });
            writer.stack(callers, frame)
        })
    }

    /// One event at each offset: a sample, or with `wait_ns` a wait.
    pub fn events(&mut self, stack: &str, offsets: impl IntoIterator<Item = u64>, wait_ns: Option<u64>) -> &mut Self {
        let (frames, thread) = (self.stack(stack), self.writer.thread(self.thread));
        for offset in offsets {
            self.writer.event(&Event {
                weight_ns: wait_ns.unwrap_or(MS),
                activity: self.activity,
                labels: self.labels,
                kind: wait_ns.map_or(Kind::Cpu(Level::User), |ns| Kind::Wait(parts::wait(State::Io, ns))),
                ..parts::sample(thread, SECOND + offset, parts::whole(frames))
            });
        }
        self
    }

    fn evenly(&mut self, count: u64) -> impl Iterator<Item = u64> + use<> {
        let (length_ns, phase) = (self.length_ns, self.random());
        (0..count).map(move |at| ((at as f64 + phase) * length_ns as f64) as u64 / count)
    }

    pub fn samples(&mut self, stack: &str, count: u64) -> &mut Self {
        let offsets = self.evenly(count);
        self.events(stack, offsets, None)
    }

    pub fn waits(&mut self, stack: &str, count: u64, each_ns: u64) -> &mut Self {
        let offsets = self.evenly(count);
        self.events(stack, offsets, Some(each_ns))
    }

    /// It stands for `weight` requests, and is the activity of the events that are added next.
    pub fn request(&mut self, name: &str, id: u64, offset: u64, latency_ns: u64, weight: u32) -> &mut Self {
        let (name, start_ns, Thread { pid, tid, .. }) = (self.writer.string(name), SECOND + offset, self.thread);
        (0..weight).for_each(|_| self.latencies.entry(name).or_default().add(latency_ns));
        let stint = Stint { tid, from_ns: start_ns, to_ns: start_ns + latency_ns };
        self.writer.request(&Request { weight, ..parts::request(pid, id, name, stint) });
        self.activity = Activity::Id(id);
        self
    }

    pub fn finish(mut self) {
        self.latencies.iter().for_each(|(&name, latencies)| self.writer.latencies(name, latencies));
        parts::finish(self.writer, SECOND + self.length_ns, []);
    }
}
