//! Profiles that have one of everything, with known times.

use std::fs::File;

use dawdle_profile::{Language, *};

use crate::{
    harness::{Lab, MS},
    made_up::parts,
};

pub const HOSTILE: &str = "a;\n\u{1b}[2J\"\\</b>\u{202e} 1";
pub const START_NS: u64 = 5000 * MS;
pub const STARTED_UNIX_NS: u64 = 1_700_000_000_000 * MS;
pub const BLOCKED_NS: u64 = 20 * MS;
pub const TRACE: [u8; 16] = [0xab; 16];

struct Maker {
    writer: FileWriter<File>,
    program: ModuleId,
    address: u64,
}

impl Maker {
    fn new(lab: &Lab) -> Maker {
        let (engine, target, host, kernel) = ("bpf".into(), format!("shop {HOSTILE}"), "box".into(), "6.1".into());
        let (started_unix_ns, start_ns) = (STARTED_UNIX_NS, START_NS);
        let info = Info {
            engine,
            target,
            host,
            kernel,
            started_unix_ns,
            start_ns,
            period_ns: MS,
            has_waits: true,
            ..Info::default()
        };
        let mut writer = Writer::new(File::create(lab.path("profile.dawdle")).unwrap(), &info).unwrap();
        let program = writer.module(ModuleKind::Elf, "/srv/shop", &Vec::from_iter(1..=20));
        Maker { writer, program, address: 0x1000 }
    }

    fn thread(&mut self, pid: u32, tid: u32, name: &str) -> ThreadId {
        let (process, name) = (self.writer.string("shop"), self.writer.string(name));
        self.writer.thread(Thread { pid, tid, process, name })
    }

    /// Each frame has its functions, outermost first.
    fn stack_in(&mut self, module: ModuleId, frames: &[&[&str]]) -> StackId {
        frames.iter().fold(StackId::EMPTY, |callers, functions| {
            self.address += 0x10;
            let (frame, file) = (self.writer.frame(module, self.address, None), self.writer.string("shop.rs"));
            let names = functions.iter().map(|name| Name {
                function: self.writer.string(name),
                file,
                line: 42,
                ..Name::default()
            });
            let names = Vec::from_iter(names);
            self.writer.names(frame, Language::Native, &names);
            self.writer.stack(callers, frame)
        })
    }

    fn stack(&mut self, frames: &[&[&str]]) -> UserStack {
        parts::whole(self.stack_in(self.program, frames))
    }

    fn request(&mut self, activity: u64, name: &str, (from, to): (u64, u64), stints: &[(u32, u64, u64)]) {
        let stints =
            Vec::from_iter(stints.iter().map(|&(tid, from, to)| Stint { tid, from_ns: at(from), to_ns: at(to) }));
        let wakes = stints.iter().skip(1).map(|next| Wake {
            stack: Default::default(),
            tid: 101,
            time_ns: next.from_ns - 1,
            activity: Activity::None,
        });
        let plain =
            parts::request(100, activity, self.writer.string(name), Stint { tid: 0, from_ns: at(from), to_ns: at(to) });
        self.writer.request(&Request { wakes: wakes.collect(), stints, ..plain });
    }

    fn finish(self, end_ms: u64, lost: u64) {
        parts::finish(self.writer, at(end_ms), [("lost.ring_full".into(), lost)]);
    }
}

pub fn at(ms: u64) -> u64 {
    START_NS + ms * MS
}

fn sample(thread: ThreadId, ms: u64, stack: UserStack, activity: Activity) -> Event {
    Event { cpu: Some(1), activity, ..parts::sample(thread, at(ms), stack) }
}

fn waiting(start: Event, wait: Wait) -> Event {
    Event { weight_ns: wait.duration_ns.max(MS), kind: Kind::Wait(wait), ..start }
}

/// In 50 ms, request 7 runs on `worker`, and from 10 ms on is blocked for 20 and queued for 2, behind request 9.
pub fn shop(lab: &Lab) {
    let mut maker = Maker::new(lab);
    let [main, worker, holder] =
        [(100, "shop"), (101, "worker"), (102, HOSTILE)].map(|(tid, name)| maker.thread(100, tid, name));
    let [before_exec, after_exec] = ["sh", "cat"].map(|name| maker.thread(200, 101, name));
    let outsider = maker.thread(0, 0, "outsider");
    let kernel = maker.writer.module(ModuleKind::Kernel, "[kernel]", &[]);
    let [futex, epoll] = ["futex_wait", "do_epoll_wait"].map(|name| maker.stack_in(kernel, &[&[name], &["schedule"]]));
    let render = maker.stack(&[&["main"], &["<Cart as Page>::render", "inlined"]]);
    let [lock, unlock, hostile] = ["lock", "unlock", HOSTILE].map(|name| maker.stack(&[&["main"], &[name]]));
    let cut = UserStack { end: End::NoUnwindInfo, inferred: true, ..maker.stack(&[&[]]) };
    let labels = maker.writer.string(&format!("tenant\0acme\0thread\0{HOSTILE}\0"));
    let sleep = parts::wait(State::Sleep, 0);
    let waker = |thread, stack, activity| {
        Some(Waker { kind: WakerKind::Thread, thread: Some(thread), stack, kernel_stack: StackId::EMPTY, activity })
    };
    let on_lock = Wait {
        duration_ns: BLOCKED_NS + 2 * MS,
        queued_ns: Some(2 * MS),
        waker: waker(holder, Some(unlock), Activity::Id(9)),
        queued_behind: Some(outsider),
        ..sleep
    };
    let plain = |thread, ms, stack| sample(thread, ms, stack, Activity::None);
    let mut events = vec![
        waiting(
            Event { kernel_stack: epoll, ..plain(main, 0, render) },
            Wait { duration_ns: 50 * MS, open: true, ..sleep },
        ),
        waiting(Event { kernel_stack: futex, labels, ..sample(worker, 10, lock, Activity::Id(7)) }, on_lock),
        // A short wait weighs more than it lasts. The next is of an engine that knows little.
        waiting(
            plain(worker, 41, cut),
            Wait { duration_ns: 1000, waker: waker(outsider, None, Activity::None), ..sleep },
        ),
        waiting(plain(worker, 43, cut), Wait { state: State::Blocked, duration_ns: 3 * MS, queued_ns: None, ..sleep }),
        waiting(
            plain(holder, 33, cut),
            Wait { duration_ns: 2 * MS, waker: waker(worker, Some(cut), Activity::None), ..sleep },
        ),
        waiting(
            plain(holder, 36, cut),
            Wait { state: State::Preempted, duration_ns: MS, queued_ns: Some(MS), ..sleep },
        ),
        sample(holder, 40, render, Activity::Trace(TRACE)),
        sample(holder, 41, render, Activity::Unknown),
        sample(holder, 42, render, Activity::Id(u64::MAX)),
        Event { kind: Kind::Cpu(Level::Kernel), kernel_stack: futex, ..plain(before_exec, 47, lock) },
        plain(after_exec, 48, cut),
    ];
    events.extend((5..10).map(|ms| sample(worker, ms, render, Activity::Id(7))));
    events.extend((9..30).map(|ms| sample(holder, ms, hostile, Activity::Id(9))));
    events.iter().for_each(|event| maker.writer.event(event));
    maker.request(8, "GET /cart", (2, 40), &[(102, 2, 3), (101, 35, 40)]);
    maker.request(7, "GET /cart", (4, 35), &[(101, 4, 35)]);
    maker.request(9, HOSTILE, (8, 31), &[(102, 8, 31)]);
    maker.finish(50, 3);
}

/// One sample of time, three of cycles and one of page faults.
pub fn with_counted_events(lab: &Lab) {
    let mut maker = Maker::new(lab);
    let sample = sample(maker.thread(100, 101, "worker"), 1, maker.stack(&[&["main"], &["render"]]), Activity::None);
    maker.writer.event(&sample);
    for (event, period) in [("cycles", 1_000_001), ("cycles", 1_000_001), ("cycles", 1_000_001), ("page-faults", 5)] {
        let name = maker.writer.string(event);
        maker.writer.counted_sample(&Event { weight_ns: period, ..sample }, name);
    }
    maker.finish(2, 0);
}

/// A sample each millisecond, and two in a row with each activity.
pub fn long(lab: &Lab, samples: u64) {
    let mut maker = Maker::new(lab);
    let (thread, stack) = (maker.thread(100, 101, "worker"), maker.stack(&[&["main"]]));
    (0..samples).for_each(|ms| maker.writer.event(&sample(thread, ms, stack, Activity::Id(1 + ms.div_ceil(2)))));
    maker.finish(samples, 0);
}
