//! Telling waits for work from waits that hold work up. It is a judgement by names and shapes, which `docs/reports.md`
//! spells out; idle waits are set apart and never dropped.

use dawdle_profile::{Activity, End, Event, Profile, StackId, State, UserStack, WakerKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{focus::own_depth, named::NamedProfile};

/// Only this many innermost functions say what a wait is for.
const TELLING_FRAMES: usize = 12;

/// A recording of everything has dawdle in it, which sleeps only until there is more to record.
const OWN_PROCESS: &str = "dawdle";

/// Words of a function's name, in lower case.
const CONTENDED_WORDS: [&str; 8] = ["lock", "rdlock", "wrlock", "lwlock", "mutex", "barrier", "gil", "semaphore"];
/// PostgreSQL waits for its locks in the event loop in which it waits for clients.
const CONTENDED_FUNCTIONS: [&str; 7] = [
    "ProcSleep",
    "ProcWaitForSignal",
    "ConditionVariableSleep",
    "ConditionVariableTimedSleep",
    "SyncRepWaitForLSN",
    "pg_sleep",
    "secure_write",
];
/// Parts of the names of functions in which runtimes keep threads that have nothing to do.
const PARKING_FUNCTIONS: [&str; 16] = [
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
    let name = kernel_function.split('.').next()?.trim_start_matches("__x64_sys_").trim_start_matches("__do_sys_");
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

/// A thread and its two stacks.
type Site = (u32, StackId, StackId);

pub(crate) struct Idle(FxHashSet<Site>);

#[inline(always)]
fn site(profile: &Profile, event: &Event) -> Option<Site> {
    // A thread that works for something is not waiting for work.
    event
        .wait()
        .filter(|wait| wait.state == State::Sleep && matches!(event.activity, Activity::None | Activity::Unknown))?;
    Some((profile.thread(event.thread).tid, event.stack.frames, event.kernel_stack))
}

impl Idle {
    pub fn find(view: &NamedProfile) -> Idle {
        // Each with its user stack, whether it is a main thread's, and whether a thread ever ended a wait there.
        let mut sites = FxHashMap::<Site, (UserStack, bool, bool)>::default();
        let (mut own, has_wakers) = (FxHashSet::default(), view.has_wakers());
        let is_own = |thread| view.profile.string(view.profile.thread(thread).process) == OWN_PROCESS;
        for event in view.profile.events.waits() {
            if let Some(site) = site(&view.profile, &event) {
                // Where wake-ups are not seen, any may have been a thread's.
                let by_thread = event.wait().is_some_and(|wait| {
                    let is_unseen = wait.queued_ns.is_none() || !has_wakers;
                    wait.waker.is_some_and(|waker| waker.kind == WakerKind::Thread || is_unseen)
                });
                // Such a wait ends when the program does.
                let by_thread = by_thread && event.weight_ns / 9 < view.profile.duration_ns() / 10;
                let is_main = view.profile.thread(event.thread).pid == site.0;
                let first = || {
                    own.extend(is_own(event.thread).then_some(site));
                    (event.stack, is_main, false)
                };
                sites.entry(site).or_insert_with(first).2 |= by_thread;
            }
        }
        let mut verdicts = FxHashMap::default();
        sites.retain(|&(_, _, kernel_stack), &mut (stack, is_main, is_woken)| {
            // The agents have judged, and a sum has an activity for each sleep that they found not to be idle.
            *verdicts.entry((stack, kernel_stack, is_main, is_woken)).or_insert_with(|| {
                !view.profile.has_timeline() || is_idle(view, stack, kernel_stack, is_main, is_woken)
            })
        });
        Idle(sites.into_keys().chain(own).collect())
    }

    #[inline(always)]
    pub fn contains(&self, profile: &Profile, event: &Event) -> bool {
        site(profile, event).is_some_and(|site| self.0.contains(&site))
    }
}

fn is_idle(
    view: &NamedProfile,
    stack: UserStack,
    kernel_stack: StackId,
    is_main_thread: bool,
    is_woken_by_threads: bool,
) -> bool {
    if stack.is_of_kernel_thread() {
        return true;
    }
    let names = || view.functions_of(stack.frames).take(TELLING_FRAMES).map(|id| view.functions.name(id));
    if names().any(is_contended) {
        return false;
    }
    if names().any(|name| PARKING_FUNCTIONS.iter().any(|part| name.contains(part))) {
        return true;
    }
    // A wait that is next to the thread's start function is its main loop.
    let within = |depth| stack.end == End::Root && own_depth(view, stack.frames) <= depth;
    match view.functions_of(kernel_stack).find_map(|id| call(view.functions.name(id))) {
        Some(Call::Listen) => true,
        Some(Call::Poll) => within(4),
        Some(Call::Futex) => !is_main_thread && (within(2) || !is_woken_by_threads),
        Some(Call::Sleep) => !is_main_thread && within(1),
        None => false,
    }
}

pub(crate) fn is_contended(function: &str) -> bool {
    let has_word =
        || words(own_name(function)).any(|word| CONTENDED_WORDS.iter().any(|known| known.eq_ignore_ascii_case(word)));
    CONTENDED_FUNCTIONS.contains(&function) || has_word()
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
