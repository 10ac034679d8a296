//! A made-up recording of a busy server: 64 threads that take requests, compute, and wait for each other.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    io::{self, Write},
};

use dawdle_profile::{Language, RequestId, Sink, *};

const THREADS: u32 = 64;
const PID: u32 = 1000;
const PERIOD_NS: u64 = 1_001_001;
const SECOND: u64 = 1_000_000_000;
const FUNCTIONS: u64 = 5000;
const SAMPLED_STACKS: usize = 100_000;
const WAITING_STACKS: usize = 2000;
const KERNEL_STACKS: usize = 10_000;
const REQUEST_NAMES: usize = 20;
const EVENTS_PER_REQUEST: u64 = 5;

struct Random(u64);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        ((self.0 >> 32) * limit) >> 32
    }

    /// A few are common and most are rare, as with stacks.
    fn pick<T: Copy>(&mut self, all: &[T]) -> T {
        all[(all.len() as f64).powf(self.below(1 << 30) as f64 / f64::from(1 << 30)) as usize - 1]
    }
}

/// Each branches off from an earlier one, and is up to `deepest` frames deep.
fn stacks(
    writer: &mut Writer<impl Sink>,
    random: &mut Random,
    kind: ModuleKind,
    count: usize,
    deepest: u64,
) -> Vec<StackId> {
    let (module, file) = (writer.module(kind, &format!("/srv/{}", kind.word()), &[]), writer.string("src/server.rs"));
    let frame = |number: u64| {
        let function = writer.string(&format!("{}::part_{}::function_{}", kind.word(), number / 400, number / 4));
        let frame = writer.frame(module, number * 64, Some(number / 4 * 256));
        writer.names(frame, Language::Native, &[Name { function, file, line: number as u32 + 1, ..Name::default() }]);
        frame
    };
    let frames: Vec<FrameId> = (0..FUNCTIONS * 4).map(frame).collect();
    let mut paths = vec![vec![StackId::EMPTY]];
    for _ in 0..count {
        let mut path = paths[random.below(paths.len() as u64) as usize].clone();
        let depth = (deepest / 2 + random.below(deepest / 2)) as usize;
        path.truncate(depth - 1 - random.below(3) as usize);
        while path.len() <= depth {
            path.push(writer.stack(path[path.len() - 1], random.pick(&frames)));
        }
        paths.push(path);
    }
    paths[1..].iter().map(|path| path[path.len() - 1]).collect()
}

struct Worker {
    thread: ThreadId,
    /// When its last event ended.
    last_ns: u64,
    is_waiting: bool,
    /// An id and a start.
    request: Option<(u64, u64)>,
}

impl Worker {
    fn activity(&self) -> Activity {
        self.request.map_or(Activity::None, |(id, _)| Activity::Id(id))
    }
}

/// Returns how many requests there are.
pub fn write(out: impl Write, events: u64) -> io::Result<u64> {
    let (engine, target) = ("bpf".into(), "a made-up server".into());
    let info = Info { engine, target, start_ns: SECOND, period_ns: PERIOD_NS, has_waits: true, ..Info::default() };
    let (mut writer, mut random) = (Writer::new(out, &info)?, Random(1));
    let user = stacks(&mut writer, &mut random, ModuleKind::Elf, SAMPLED_STACKS, 44);
    let kernel = stacks(&mut writer, &mut random, ModuleKind::Kernel, KERNEL_STACKS, 16);
    let (waiting, sleeping) = (&user[user.len() - WAITING_STACKS..], &kernel[..20]);
    let names: Vec<_> = (0..REQUEST_NAMES).map(|number| writer.string(&format!("GET /page/{number}"))).collect();
    let worker = |number| {
        let (process, name) = (writer.string("server"), writer.string(&format!("worker-{number}")));
        let thread = writer.thread(Thread { pid: PID, tid: PID + number, process, name });
        Worker { thread, last_ns: SECOND, is_waiting: false, request: None }
    };
    let mut workers: Vec<Worker> = (0..THREADS).map(worker).collect();
    let mut due: BinaryHeap<_> = (0..workers.len()).map(|at| Reverse((SECOND + PERIOD_NS + at as u64, at))).collect();
    let (mut latencies, mut begun, mut flushed_ns) = (vec![Latencies::default(); REQUEST_NAMES], 0, SECOND);
    let (name_indices, mut done, mut end_ns) = (Vec::from_iter(0..REQUEST_NAMES), 0, SECOND);
    let whole = |frames| UserStack { frames, end: End::Root, inferred: false };

    for _ in 0..events {
        let Some(Reverse((now, at))) = due.pop() else { break };
        let (worker, other) = (&workers[at], &workers[random.below(THREADS.into()) as usize]);
        let frames = random.pick(if worker.is_waiting { waiting } else { &user });
        // A place in the program makes one system call or none, and that leads to a few places in the kernel.
        let call = frames.index() * 7919 % (KERNEL_STACKS * 3);
        let mut event = Event {
            thread: worker.thread,
            time_ns: now,
            weight_ns: PERIOD_NS,
            stack: whole(frames),
            kernel_stack: kernel.get(call..call + 16).map_or(StackId::EMPTY, |near| random.pick(near)),
            cpu: Some(random.below(32) as u32),
            activity: worker.activity(),
            labels: StringId::default(),
            kind: Kind::Cpu(Level::User),
        };
        if worker.is_waiting {
            let duration_ns = now - worker.last_ns - random.below(1000);
            let waker = Some(Waker {
                kind: WakerKind::Thread,
                thread: Some(other.thread),
                stack: Some(whole(random.pick(&waiting[call % (WAITING_STACKS - 16)..][..16]))),
                kernel_stack: random.pick(sleeping),
                activity: other.activity(),
            });
            let (queued_ns, queued_behind) = (Some(random.below(20_000)), Some(other.thread).filter(|_| now % 4 == 0));
            event.kind = Kind::Wait(Wait {
                state: State::Sleep,
                duration_ns,
                queued_ns,
                open: false,
                waker,
                queued_behind,
                ..Wait::default()
            });
            (event.time_ns, event.weight_ns) = (now - duration_ns, duration_ns.max(PERIOD_NS));
            event.kernel_stack = sleeping[call % sleeping.len()];
        }
        writer.event(&event);

        let worker = &mut workers[at];
        if worker.request.is_none() || random.below(EVENTS_PER_REQUEST) == 0 {
            if let Some((activity, start_ns)) = worker.request.take() {
                let (name, latency_ns) = (random.pick(&name_indices), now + 1 - start_ns);
                latencies[name].add(latency_ns);
                done += 1;
                writer.request(&Request {
                    id: RequestId(done),
                    pid: PID,
                    activity,
                    name: names[name],
                    start_ns,
                    latency_ns,
                    outcome: Outcome::Done,
                    // Most are kept only because an event names them.
                    weight: if done % 4 == 0 { 4 } else { 0 },
                    stints: vec![Stint { tid: PID + at as u32, from_ns: start_ns, to_ns: now + 1 }],
                    ..Request::default()
                });
            }
            // Otherwise its next event is between requests.
            if random.below(8) > 0 {
                begun += 1;
                worker.request = Some((begun, now + 1));
            }
        }
        (worker.last_ns, worker.is_waiting, end_ns) = (now + 1, random.below(2) == 0, now);
        let longest_ns = if random.below(1000) == 0 { 200 * PERIOD_NS } else { 4 * PERIOD_NS };
        due.push(Reverse((now + if worker.is_waiting { 30_000 + random.below(longest_ns) } else { PERIOD_NS }, at)));
        if now - flushed_ns > SECOND {
            flushed_ns = now;
            writer.flush()?;
        }
    }
    names.iter().zip(&latencies).filter(|(_, of)| of.count() > 0).for_each(|(&name, of)| writer.latencies(name, of));
    writer.checkpoint(end_ns, &Counters::default());
    writer.finish()?.flush()?;
    Ok(done)
}
