//! Profiles whose every figure is known.

use std::{collections::HashMap, fs::File, path::Path};

use dawdle_profile::{Language, *};

use crate::{harness::MS, made_up::parts};

const START_NS: u64 = 5000 * MS;
const PID: u32 = 10;

/// Times are milliseconds from the start, and stacks are names between spaces.
pub struct Script {
    pub writer: FileWriter<File>,
    /// It is added to every name.
    suffix: String,
    frames: HashMap<String, FrameId>,
    modules: [ModuleId; 2],
}

impl Script {
    pub fn new(path: &Path, suffix: &str, has_waits: bool) -> Script {
        let [target, host, engine] = ["shop", "host", "engine"].map(|name| format!("{name}{suffix}"));
        let info = Info { target, host, engine, start_ns: START_NS, period_ns: MS, has_waits, ..Info::default() };
        let mut writer = Writer::new(File::create(path).unwrap(), &info).unwrap();
        let modules =
            [ModuleKind::Elf, ModuleKind::Kernel].map(|kind| writer.module(kind, &format!("/bin/shop{suffix}"), &[]));
        Script { writer, suffix: suffix.into(), frames: HashMap::new(), modules }
    }

    pub fn string(&mut self, name: &str) -> StringId {
        self.writer.string(&format!("{name}{}", self.suffix))
    }

    pub fn thread(&mut self, tid: u32, name: &str) -> ThreadId {
        let (process, name) = (self.string("shop"), self.string(name));
        self.writer.thread(Thread { pid: PID, tid, process, name })
    }

    fn frames(&mut self, names: &str, is_kernel: bool) -> StackId {
        names.split_whitespace().fold(StackId::EMPTY, |callers, name| {
            let frame = self.frames.get(name).copied().unwrap_or_else(|| {
                let frame = self.writer.frame(self.modules[usize::from(is_kernel)], self.frames.len() as u64, None);
                let function = self.string(name);
                self.writer.names(
                    frame,
                    Language::Native,
                    &[Name { function, file: StringId::default(), line: 0, ..Name::default() }],
                );
                *self.frames.entry(name.into()).or_insert(frame)
            });
            self.writer.stack(callers, frame)
        })
    }

    /// One that does not start at `main` is cut.
    pub fn stack(&mut self, names: &str) -> UserStack {
        let end = if names.starts_with("main") { End::Root } else { End::NoUnwindInfo };
        UserStack { frames: self.frames(names, false), end, inferred: false }
    }

    pub fn run(&mut self, thread: ThreadId, times: std::ops::Range<u64>, names: &str, activity: u64) {
        let stack = self.stack(names);
        times.for_each(|at| {
            self.writer.event(&Event { activity: Activity::from_id(activity), ..sample(thread, at, stack) })
        });
    }

    pub fn wait(&mut self, thread: ThreadId, at: u64, [user, kernel]: [&str; 2], activity: u64, wait: Wait) {
        let (stack, kernel_stack) = (self.stack(user), self.frames(kernel, true));
        let (weight_ns, activity, kind) = (wait.duration_ns, Activity::from_id(activity), Kind::Wait(wait));
        self.writer.event(&Event { weight_ns, kernel_stack, activity, kind, ..sample(thread, at, stack) });
    }

    pub fn request(&mut self, activity: u64, name: &str, tid: u32, times: std::ops::Range<u64>) {
        self.request_with(activity, name, tid, times, |request| request);
    }

    pub fn request_with(
        &mut self,
        activity: u64,
        name: &str,
        tid: u32,
        times: std::ops::Range<u64>,
        change: fn(Request) -> Request,
    ) {
        let (name, [from_ns, to_ns]) = (self.string(name), [times.start, times.end].map(|ms| START_NS + ms * MS));
        let mut latencies = Latencies::default();
        latencies.add(to_ns - from_ns);
        self.writer.latencies(name, &latencies);
        self.writer.request(&change(parts::request(PID, activity, name, Stint { tid, from_ns, to_ns })));
    }

    pub fn checkpoint(&mut self, at: u64) {
        self.writer.checkpoint(START_NS + at * MS, &Counters::default());
        self.writer.flush().unwrap();
    }

    pub fn finish(self, at: u64, lost: u64) {
        let counter = format!("{}ring_full{}", counter::LOST, self.suffix);
        parts::finish(self.writer, START_NS + at * MS, [(counter, lost)]);
    }
}

pub fn sample(thread: ThreadId, at: u64, stack: UserStack) -> Event {
    Event { cpu: Some(0), ..parts::sample(thread, START_NS + at * MS, stack) }
}

/// Of which the engine knows only the length.
pub fn blind_wait(ms: u64) -> Wait {
    Wait { queued_ns: None, ..parts::wait(State::Blocked, ms * MS) }
}

/// Ten seconds, in which 7 s are running, 0.5 s waiting for a CPU, 1.5 s blocked and 4 s idle.
///
/// `worker-1` parses for 4 s, for 80 requests. It then waits 2 s for a lock, for `GET /cart #7`, and is idle for the
/// rest. `worker-2` holds that lock for `POST /reindex #8` from 3.6 s to 5.5 s, and later runs 1.1 s with a cut stack.
pub fn shop(path: &Path, suffix: &str) {
    let mut script = Script::new(path, suffix, true);
    let (one, two) = (script.thread(11, "worker-1"), script.thread(12, "worker-2"));
    for at in (0..4000).step_by(50) {
        script.run(one, at..at + 50, "main serve parse", 100 + at);
        script.request(100 + at, "GET /cart", 11, at..at + 50);
    }
    let waker = Waker {
        kind: WakerKind::Thread,
        thread: Some(two),
        stack: Some(script.stack("main serve unlock")),
        kernel_stack: StackId::EMPTY,
        activity: Activity::Id(8),
    };
    let wait = Wait { state: State::Sleep, queued_ns: Some(500 * MS), waker: Some(waker), ..blind_wait(2000) };
    script.wait(one, 4000, ["main serve lock", "futex_wait"], 7, wait);
    script.request(7, "GET /cart", 11, 4000..6000);
    script.wait(
        one,
        6000,
        ["main poll", "ep_poll"],
        0,
        Wait { queued_ns: Some(0), waker: None, duration_ns: 4000 * MS, ..wait },
    );
    script.run(two, 3600..5500, "main serve rebuild", 8);
    script.request(8, "POST /reindex", 12, 3600..5500);
    script.run(two, 8000..9100, "compiled", 0);
    script.finish(10_000, 3);
}

/// 64 threads that run for `ms`, in 40,000 stacks. A tenth of it is in `tenth`, at every tenth sample.
pub fn busy(path: &Path, ms: u64) {
    let (mut script, mut random) = (Script::new(path, "", true), fastrand::Rng::with_seed(1));
    let mut below = |limit: u64| random.u64(..limit);
    let mut names =
        || (0..24).fold("main".to_owned(), |names, depth| format!("{names} f{}", below(2 + depth * depth * 5)));
    let stacks = Vec::from_iter((0..40_000).map(|_| script.stack(&names())));
    let tenth = script.stack("main tenth");
    let threads = Vec::from_iter((0..64).map(|number| script.thread(100 + number, &format!("worker-{number}"))));
    for at in 0..ms {
        for &thread in &threads {
            let stack = if at % 10 == 0 { tenth } else { stacks[below(stacks.len() as u64) as usize] };
            script.writer.event(&sample(thread, at, stack));
        }
    }
    script.finish(ms, 0);
}
