//! Telling waits for work from waits that hold work up. It is a judgement by names and shapes, which `docs/reference/reports.md`
//! spells out; idle waits are set apart and never dropped.

use std::cell::LazyCell;

use dawdle_profile::{
    Activity, End, Event, Language, Profile, Requests, StackId, State, SubjectKind, UserStack, WakerKind,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{focus::own_depth, library::SAFEPOINT, named::NamedProfile, origin::vm_operation};

/// A recording of everything has dawdle in it, which sleeps only until there is more to record.
const OWN_PROCESS: &str = "dawdle";

/// Node waits there for a child, in an event loop that it makes for that.
pub(super) const SYNCHRONOUS_SPAWN: &str = "node::SyncProcessRunner::Spawn";
/// Words of a function's name, in lower case.
const CONTENDED_WORDS: [&str; 8] = ["lock", "rdlock", "wrlock", "lwlock", "mutex", "barrier", "gil", "semaphore"];
/// PostgreSQL waits for its locks in the event loop in which it waits for clients.
pub(super) const CONTENDED_FUNCTIONS: [&str; 8] = [
    SAFEPOINT,
    "ProcSleep",
    "ProcWaitForSignal",
    "ConditionVariableSleep",
    "ConditionVariableTimedSleep",
    "SyncRepWaitForLSN",
    "pg_sleep",
    "secure_write",
];
/// Parts of the names of functions in which runtimes keep threads that have nothing to do.
const PARKING_FUNCTIONS: [&str; 29] = [
    "ThreadPoolExecutor.getTask",
    "ForkJoinPool.awaitWork",
    "QueuedThreadPool$Runner.idleJobPoll",
    "ReferenceQueue.remove",
    "waitForReferencePendingList",
    "TimerThread.mainLoop",
    "VMThread::wait_for_operation",
    "Threads::destroy_vm",
    "StandardServer.await",
    "Thread_cache::park",
    "wait_for_tasks",
    "getevent_thread_routine",
    "THD::wait_for_work",
    "runtime.stopm",
    "runtime.stoplockedm",
    "runtime.sysmon",
    "runtime.templateThread",
    "runtime.notetsleepg",
    "tokio::runtime::scheduler::multi_thread::park",
    "tokio::runtime::blocking::pool::Inner::run",
    "rayon_core::sleep",
    "ThreadPoolExecutor::getTask",
    "WaitForWork",
    "CompileQueue::get",
    "StartIoThreadMain",
    "MessagePumpDefault::Run",
    "tokio::runtime::park::",
    "pthread_join",
    "pthread_clockjoin",
];

/// What the kernel was waiting for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Call {
    /// Events, connections, signals or children: a thread's way of having nothing to do.
    Listen,
    Poll,
    Futex,
    Sleep,
}

fn call(kernel_function: &str) -> Option<Call> {
    // The compiler marks its copies of a function with a suffix.
    let name = kernel_function.split('.').next()?;
    let name = ["__x64_sys_", "__arm64_sys_", "__do_sys_"].iter().find_map(|it| name.strip_prefix(it)).unwrap_or(name);
    Some(match name {
        "ep_poll" | "do_epoll_wait" | "epoll_wait" | "epoll_pwait" | "io_cqring_wait" | "inet_csk_accept"
        | "do_accept" | "__sys_accept4" | "sigsuspend" | "rt_sigsuspend" | "do_sigtimedwait" | "pause"
        | "signalfd_read_iter" | "inotify_read" | "do_wait" => Call::Listen,
        "do_sys_poll" | "poll_schedule_timeout" | "do_select" | "core_sys_select" => Call::Poll,
        "futex_wait" | "__futex_wait" | "do_futex" | "futex_do_wait" | "futex_wait_queue" | "futex_wait_queue_me" => {
            Call::Futex
        }
        "do_nanosleep" | "hrtimer_nanosleep" => Call::Sleep,
        _ => return None,
    })
}

/// By the end of a file's path, where Python's threads wait for work or for each other's end.
const PYTHON_PARKING: [(&str, &str); 8] = [
    ("/queue.py", "get"),
    ("/futures/thread.py", "_worker"),
    ("/threading.py", "join"),
    ("/threading.py", "_wait_for_tstate_lock"),
    ("/threading.py", "_shutdown"),
    ("/selectors.py", "select"),
    ("/gunicorn/arbiter.py", "sleep"),
    ("/multiprocessing/queues.py", "get"),
];
/// Python waits for its queues as it does for its locks.
const ANY_PYTHON_WAIT: &str = "PyThread_acquire_lock";
/// A request that begins this soon after a wait is what the thread waited for.
const TAKEN_UP_WITHIN_NS: u64 = 2_000_000;

/// A thread, its two stacks, and what it waited on.
type Site = (u32, StackId, StackId, SubjectKind);

/// What is known of a site.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Signs {
    stack: UserStack,
    is_main_thread: bool,
    is_woken_by_threads: bool,
}

/// What is known of the waits of all threads with one user stack.
#[derive(Default)]
struct Habit {
    waiters: FxHashSet<u32>,
    /// By the thread that ended them, their weight.
    wakers: FxHashMap<u32, u64>,
    /// How many ended, and after how many of those the thread took a request up.
    ended: u64,
    before_requests: u64,
}

impl Habit {
    /// Not every request is kept.
    fn precedes_requests(&self) -> bool {
        self.before_requests > 0 && self.before_requests * 4 >= self.ended
    }

    /// Those who wait for a lock let each other through. Those who wait for work get it from someone else.
    fn is_fed_by_others(&self) -> bool {
        let weight = |is_own: bool| {
            self.wakers
                .iter()
                .filter(|(tid, _)| self.waiters.contains(tid) == is_own)
                .map(|(_, &ns)| u128::from(ns))
                .sum::<u128>()
        };
        self.waiters.len() > 1 && weight(false) >= 9 * weight(true)
    }
}

pub(crate) struct Idle(FxHashSet<Site>);

#[inline(always)]
fn site(profile: &Profile, event: &Event) -> Option<Site> {
    // A thread that works for something is not waiting for work, and nor is one that waits for its own call.
    let wait = event.wait().filter(|wait| {
        wait.state == State::Sleep && !matches!(wait.subject.kind, SubjectKind::Server | SubjectKind::Answer)
    })?;
    matches!(event.activity, Activity::None | Activity::Unknown)
        .then(|| (profile.thread(event.thread).tid, event.stack.frames, event.kernel_stack, wait.subject.kind))
}

impl Idle {
    pub fn find(view: &NamedProfile, requests: &Requests) -> Idle {
        let (mut sites, mut habits) = (FxHashMap::<Site, Signs>::default(), FxHashMap::<StackId, Habit>::default());
        let (mut own, has_wakers, profile) = (FxHashSet::default(), view.has_wakers(), &view.profile);
        let taken_up = LazyCell::new(|| first_stints(requests));
        for event in profile.events.waits() {
            let Some((site, wait)) = site(profile, &event).zip(event.wait()) else { continue };
            // Where wake-ups are not seen, any may have been a thread's.
            let is_unseen = wait.queued_ns.is_none() || !has_wakers;
            // A wait as long as the recording ends when the program does.
            let by_thread = wait.waker.is_some_and(|waker| waker.kind == WakerKind::Thread || is_unseen)
                && event.weight_ns / 9 < profile.duration_ns() / 10;
            let thread = profile.thread(event.thread);
            let first = || {
                own.extend((profile.string(thread.process) == OWN_PROCESS).then_some(site));
                habits.entry(site.1).or_default().waiters.insert(site.0);
                Signs { stack: event.stack, is_main_thread: thread.pid == site.0, is_woken_by_threads: false }
            };
            sites.entry(site).or_insert_with(first).is_woken_by_threads |= by_thread;
            if let Some(habit) = habits.get_mut(&site.1).filter(|_| by_thread && site.3 != SubjectKind::Events) {
                let (end, waker) = (event.end_ns(), wait.waker.and_then(|waker| waker.thread));
                let next = taken_up.get(&site.0).and_then(|times| times.get(times.partition_point(|&time| time < end)));
                habit.ended += 1;
                habit.before_requests += u64::from(next.is_some_and(|time| time - end < TAKEN_UP_WITHIN_NS));
                let ns = habit.wakers.entry(waker.map_or(site.0, |waker| profile.thread(waker).tid)).or_default();
                *ns = ns.saturating_add(event.weight_ns);
            }
        }
        let mut verdicts = FxHashMap::default();
        sites.retain(|&(_, stack, kernel_stack, subject), &mut signs| {
            // The agents have judged, and a sum has an activity for each sleep that they found not to be idle.
            let judge = || !profile.has_timeline() || is_idle(view, kernel_stack, subject, signs, &habits[&stack]);
            *verdicts.entry((signs, kernel_stack, subject)).or_insert_with(judge)
        });
        Idle(sites.into_keys().chain(own).collect())
    }

    #[inline(always)]
    pub fn contains(&self, profile: &Profile, event: &Event) -> bool {
        site(profile, event).is_some_and(|site| self.0.contains(&site))
    }
}

/// By thread, when it began to work for each request, in order.
fn first_stints(requests: &Requests) -> FxHashMap<u32, Vec<u64>> {
    let mut times = FxHashMap::<u32, Vec<u64>>::default();
    for request in requests.unordered() {
        let firsts = request.stints.chunk_by(|a, b| a.tid == b.tid).map(|run| run[0]);
        firsts.for_each(|stint| times.entry(stint.tid).or_default().push(stint.from_ns));
    }
    times.values_mut().for_each(|times| times.sort_unstable());
    times
}

fn is_idle(view: &NamedProfile, kernel_stack: StackId, subject: SubjectKind, signs: Signs, habit: &Habit) -> bool {
    let Signs { stack, is_main_thread, is_woken_by_threads } = signs;
    let names = || view.telling_names(stack.frames);
    if stack.is_of_kernel_thread() || !view.is_on_gil(stack.frames) && is_parked_in_python(view, stack.frames) {
        return true;
    }
    // HotSpot's own thread waits for its collectors as they wait for work.
    if view.has_function(stack.frames, |name| vm_operation(name).is_some()) {
        return false;
    }
    if names().any(|name| is_contended(name) && !(name.starts_with(ANY_PYTHON_WAIT) && habit.precedes_requests()))
        || view.is_sending(kernel_stack)
        || names().any(|name| name == SYNCHRONOUS_SPAWN)
    {
        return false;
    }
    if names().any(|name| PARKING_FUNCTIONS.iter().any(|part| name.contains(part)))
        || matches!(subject, SubjectKind::Listener | SubjectKind::Client)
    {
        return true;
    }
    // A pool's thread that is not parked is in the middle of a job.
    let runs_job = |name: &str| name.ends_with("ThreadPoolExecutor.runWorker") || name.ends_with("ForkJoinTask.doExec");
    if names().any(|name| name == "java.lang.Thread.sleep") && view.has_function(stack.frames, runs_job) {
        return false;
    }
    // A wait that is next to the thread's start function is its main loop.
    let within = |depth| stack.end == End::Root && own_depth(view, stack.frames) <= depth;
    let is_in_pool = || {
        habit.is_fed_by_others()
            && names().any(|name| ["cond_", "Park", "::park"].iter().any(|part| name.contains(part)))
    };
    match view.functions_of(kernel_stack).find_map(|id| call(view.functions.name(id))) {
        Some(Call::Listen) => true,
        Some(Call::Poll) => {
            within(4) || habit.precedes_requests() || subject != SubjectKind::Unknown && !is_woken_by_threads
        }
        // libuv waits for work in its poll, so this is in the middle of a callback.
        Some(Call::Futex) if view.has_function(stack.frames, |name| name == "uv_run") => false,
        Some(Call::Futex) => {
            habit.precedes_requests() || !is_main_thread && (within(2) || !is_woken_by_threads || is_in_pool())
        }
        Some(Call::Sleep) => !is_main_thread && within(1),
        None => subject == SubjectKind::Pipe && habit.precedes_requests(),
    }
}

fn is_parked_in_python(view: &NamedProfile, stack: StackId) -> bool {
    let native = view
        .profile
        .stack(stack)
        .map(|id| view.profile.frame(id))
        .take_while(|frame| frame.language == Language::Native);
    let is_simple_queue = |name: &str| name.starts_with("_queue.") || name.starts_with("_queue_SimpleQueue_get");
    if native
        .map(|frame| view.profile.module(frame.module).file_name())
        .chain(view.telling_names(stack))
        .any(is_simple_queue)
    {
        return true;
    }
    let frames =
        view.profile.stack(stack).map(|id| view.profile.frame(id)).filter(|frame| frame.language == Language::Python);
    let mut places = frames
        .filter_map(|frame| frame.names.last())
        .map(|name| (view.profile.string(name.file), own_name(view.profile.string(name.function))));
    // A condition variable's caller says what it is for.
    let place = places.find(|&(file, function)| !(file.ends_with("/threading.py") && function == "wait"));
    place.is_some_and(|(file, function)| {
        PYTHON_PARKING
            .iter()
            .any(|&(its_file, its)| file.ends_with(its_file) && function == its && !file.ends_with("/util/queue.py"))
    })
}

pub(crate) fn is_contended(function: &str) -> bool {
    CONTENDED_FUNCTIONS.contains(&function) || names_lock(function)
}

pub(crate) fn names_lock(function: &str) -> bool {
    function.starts_with("ObjectMonitor::enter")
        || function == "ObjectMonitor::EnterI"
        || function.ends_with("Semaphore.acquire")
        || !function.ends_with(".lockAndDoSelect")
            && words(own_name(function))
                .any(|word| CONTENDED_WORDS.iter().any(|known| known.eq_ignore_ascii_case(word)))
}

/// Without its path and its type arguments.
fn own_name(function: &str) -> &str {
    let mut depth = 0;
    let is_outside = |(_, c): &(usize, char)| {
        depth += i32::from(*c == '>') - i32::from(*c == '<');
        depth == 0 && !matches!(c, '<' | ':')
    };
    let end = function.char_indices().rev().find(is_outside).map_or(0, |(at, c)| at + c.len_utf8());
    function[..end].rsplit([':', '.']).next().unwrap_or_default()
}

/// Split at underscores, and where a capital follows a small letter.
fn words(name: &str) -> impl Iterator<Item = &str> {
    let together = |a: &u8, b: &u8| {
        a.is_ascii_alphabetic() && b.is_ascii_alphabetic() && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    name.as_bytes().chunk_by(together).filter_map(|word| str::from_utf8(word).ok())
}

#[cfg(test)]
mod tests {
    use crate::stacks::idle::is_contended;

    #[test]
    fn locks_are_known_by_whole_words_of_their_own_name() {
        for name in
            ["pthread_mutex_lock", "LWLockAcquire", "XactLockTableWait", "sync.(*Mutex).Lock", "Mutex<T>::lock_slow"]
        {
            assert!(is_contended(name), "{name}");
        }
        for name in
            ["clock_nanosleep", "tokio::block_on", "std::condition_variable::wait<std::unique_lock<std::mutex> >", "é"]
        {
            assert!(!is_contended(name), "{name}");
        }
    }
}
