//! Made-up timelines for tests. Times are in microseconds, and a stack is written `main > serve > lock`.

use std::ops::Range;

use dawdle_profile::*;
use rustc_hash::FxHashMap;

use crate::{Filter, View};

pub const PID: u32 = 100;
const PERIOD_US: u64 = 1000;

/// How a wait ended.
#[derive(Clone, Copy)]
pub enum By {
    Timer,
    /// A thread, with its activity.
    Thread(u32, u64),
}

/// It keeps what the recorder would: a sample each millisecond, and short waits by chance.
pub struct Timeline {
    writer: Writer<MemorySink>,
    module: ModuleId,
    frames: FxHashMap<String, FrameId>,
    threads: FxHashMap<u32, ThreadId>,
    requests: Vec<Request>,
    random: fastrand::Rng,
    end_us: u64,
}

fn ns(us: u64) -> u64 {
    us * 1000
}

pub fn futex(key: u32) -> Subject {
    Subject { kind: SubjectKind::Futex, key: 2 * key, ..Subject::default() }
}

pub fn on(kind: SubjectKind) -> Subject {
    Subject { kind, ..Subject::default() }
}

impl Timeline {
    pub fn new(seed: u64) -> Timeline {
        let info = Info { period_ns: ns(PERIOD_US), has_waits: true, ..Info::default() };
        let mut writer = Writer::with_sink(MemorySink::default(), &info).unwrap();
        let (module, (frames, threads, requests)) = (writer.module(ModuleKind::Elf, "/shop", &[]), Default::default());
        Timeline { writer, module, frames, threads, requests, random: fastrand::Rng::with_seed(seed), end_us: 0 }
    }

    fn thread(&mut self, tid: u32) -> ThreadId {
        let (process, name) = (self.writer.string("shop"), self.writer.string(&format!("thread-{tid}")));
        *self.threads.entry(tid).or_insert_with(|| self.writer.thread(Thread { pid: PID, tid, process, name }))
    }

    fn stack(&mut self, names: &str) -> StackId {
        names.split(" > ").filter(|name| !name.is_empty()).fold(StackId::EMPTY, |callers, name| {
            let address = self.frames.len() as u64;
            let frame = *self.frames.entry(name.into()).or_insert_with(|| {
                let (frame, function) = (self.writer.frame(self.module, address, None), self.writer.string(name));
                self.writer.names(frame, Language::Native, &[Name::bare(function)]);
                frame
            });
            self.writer.stack(callers, frame)
        })
    }

    fn event(&mut self, tid: u32, activity: u64, at_us: u64, stack: &str) -> Event {
        Event {
            thread: self.thread(tid),
            time_ns: ns(at_us),
            weight_ns: ns(PERIOD_US),
            stack: UserStack { frames: self.stack(stack), end: End::Root, inferred: false },
            kernel_stack: StackId::EMPTY,
            cpu: Some(0),
            activity: Activity::from_id(activity),
            labels: StringId::default(),
            kind: Kind::Cpu(Level::User),
        }
    }

    /// The time is a stint of the request, if it has begun.
    fn work(&mut self, tid: u32, activity: u64, during: &Range<u64>) {
        self.end_us = self.end_us.max(during.end);
        let Some(request) = self.requests.iter_mut().rfind(|request| request.activity == activity) else { return };
        match request.stints.last_mut().filter(|last| last.tid == tid && last.to_ns == ns(during.start)) {
            Some(last) => last.to_ns = ns(during.end),
            None => request.stints.push(Stint { tid, from_ns: ns(during.start), to_ns: ns(during.end) }),
        }
        request.latency_ns = request.latency_ns.max(ns(during.end) - request.start_ns);
    }

    /// It lasts until the end of its last stint.
    pub fn begin(&mut self, activity: u64, name: &str, at_us: u64) -> &mut Request {
        let (id, name, source) = (RequestId(activity), self.writer.string(name), RequestSource::Library);
        let request = Request {
            id,
            source,
            pid: PID,
            activity,
            name,
            start_ns: ns(at_us),
            outcome: Outcome::Done,
            weight: 1,
            ..Request::default()
        };
        self.requests.push(request);
        self.request(activity)
    }

    pub fn request(&mut self, activity: u64) -> &mut Request {
        self.requests.iter_mut().rfind(|request| request.activity == activity).unwrap()
    }

    pub fn call(&mut self, activity: u64, name: &str, during: Range<u64>, served_by: Option<u64>) {
        let (name, peer) = (self.writer.string(name), self.writer.string("10.0.0.1:80"));
        let call =
            Call { name, peer, from_ns: ns(during.start), to_ns: ns(during.end), served_by: served_by.map(RequestId) };
        self.request(activity).calls.push(call);
    }

    /// Its task was found like this at every look.
    pub fn park(&mut self, activity: u64, during: Range<u64>, stack: &str, is_ready: bool) {
        let park = Park { from_ns: ns(during.start), to_ns: ns(during.end), stack: self.stack(stack), is_ready };
        self.request(activity).parks.push(park);
    }

    pub fn run(&mut self, tid: u32, activity: u64, during: Range<u64>, stack: &str) {
        self.work(tid, activity, &during);
        for at_us in (during.start.next_multiple_of(PERIOD_US)..during.end).step_by(PERIOD_US as usize) {
            let sample = self.event(tid, activity, at_us, stack);
            self.writer.event(&sample);
        }
    }

    pub fn wait(&mut self, tid: u32, activity: u64, during: Range<u64>, stack: &str, subject: Subject, by: By) {
        let (kind, thread, its) = match by {
            By::Timer => (WakerKind::Timer, None, 0),
            By::Thread(tid, activity) => (WakerKind::Thread, Some(self.thread(tid)), activity),
        };
        let unlock = thread.map(|_| UserStack { frames: self.stack("wake"), end: End::Root, inferred: false });
        let waker =
            Waker { kind, thread, stack: unlock, kernel_stack: StackId::EMPTY, activity: Activity::from_id(its) };
        self.off_cpu(
            tid,
            activity,
            during,
            stack,
            Wait { state: State::Sleep, queued_ns: Some(0), waker: Some(waker), subject, ..Wait::default() },
        );
    }

    /// `behind` had the CPU for the last so many microseconds.
    pub fn queue(&mut self, tid: u32, activity: u64, during: Range<u64>, behind: (u32, u64), throttled_us: u64) {
        let quota = Quota { cgroup: self.writer.string("/shop"), quota_us: 10_000, period_us: 100_000 };
        let wait = Wait {
            state: State::Preempted,
            queued_ns: Some(ns(during.end - during.start)),
            queued_behind: Some(self.thread(behind.0)),
            held_ns: Some(ns(behind.1)),
            throttled: (throttled_us > 0).then_some(Throttled { ns: ns(throttled_us), quota }),
            ..Wait::default()
        };
        self.off_cpu(tid, activity, during, "main > serve", wait);
    }

    /// By a thread that is not known.
    pub fn preempt(&mut self, tid: u32, activity: u64, during: Range<u64>, stack: &str) {
        let queued_ns = Some(ns(during.end - during.start));
        self.off_cpu(tid, activity, during, stack, Wait { state: State::Preempted, queued_ns, ..Wait::default() });
    }

    fn off_cpu(&mut self, tid: u32, activity: u64, during: Range<u64>, stack: &str, wait: Wait) {
        self.work(tid, activity, &during);
        let length_us = during.end - during.start;
        let kernel_stack = self.stack(match wait.subject.kind {
            SubjectKind::Futex => "futex_wait",
            SubjectKind::Events | SubjectKind::Answer if stack.ends_with("select") => "do_select",
            SubjectKind::Events | SubjectKind::Answer => "ep_poll",
            _ => "schedule",
        });
        let kind = Kind::Wait(Wait { duration_ns: ns(length_us), ..wait });
        let event = Event {
            weight_ns: ns(length_us.max(PERIOD_US)),
            kernel_stack,
            kind,
            ..self.event(tid, activity, during.start, stack)
        };
        if self.random.u64(1..=PERIOD_US) <= length_us {
            self.writer.event(&event);
        }
    }

    pub fn view(mut self) -> View {
        self.requests.iter().for_each(|request| self.writer.request(request));
        self.writer.checkpoint(ns(self.end_us), &Counters::default());
        View::new(self.writer.sink.into_profile(), &Filter::default())
    }
}
