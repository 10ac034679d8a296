//! What a thread waited on, from what was recorded with the wait and from its stacks.

use dawdle_profile::{Event, StackId, State, SubjectKind};
use serde::Serialize;

use super::{
    focus::is_page_fault,
    idle::{CONTENDED_FUNCTIONS, SYNCHRONOUS_SPAWN, names_lock},
    named::NamedProfile,
};

/// Only this many innermost functions say what a wait is for.
pub(crate) const TELLING_FRAMES: usize = 14;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct WaitedOn {
    pub kind: Awaited,
    /// A peer's address, or the end of a file's path.
    pub name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Awaited {
    Reclaim,
    MajorFault,
    Writeback,
    Child,
    RowLock,
    DatabaseLock,
    FileLock,
    Lock,
    Gil,
    Safepoint,
    /// These five are why Go has parked a goroutine.
    Channel,
    Goroutines,
    Collector,
    Timer,
    Network,
    /// To answer or to connect.
    Peer,
    /// To take more bytes.
    SlowPeer,
    Client,
    SlowClient,
    Pipe,
    FullPipe,
    File,
}

impl WaitedOn {
    /// It follows "waiting for".
    pub fn words(&self) -> String {
        let or = |otherwise: &str| self.name.clone().unwrap_or_else(|| otherwise.into());
        match self.kind {
            Awaited::Reclaim => "memory to be reclaimed".into(),
            Awaited::MajorFault => "a page to be read in (a major fault)".into(),
            Awaited::Writeback => "dirty pages to be written back".into(),
            Awaited::Child => "a child process".into(),
            Awaited::RowLock => "a row lock".into(),
            Awaited::DatabaseLock => "a database lock".into(),
            Awaited::FileLock => format!("a lock on {}", or("a file")),
            Awaited::Lock => "a lock".into(),
            Awaited::Gil => "the GIL".into(),
            Awaited::Safepoint => "the JVM to end a safepoint".into(),
            Awaited::Channel => "a channel".into(),
            Awaited::Goroutines => "other goroutines".into(),
            Awaited::Collector => "the garbage collector".into(),
            Awaited::Timer => "a timer".into(),
            Awaited::Network => "the network".into(),
            Awaited::Peer => format!("{} to answer", or("a peer")),
            Awaited::SlowPeer => format!("{} to read", or("a peer")),
            Awaited::Client => "the client to send more".into(),
            Awaited::SlowClient => "the client to read".into(),
            Awaited::Pipe => "a pipe to be written to".into(),
            Awaited::FullPipe => "a full pipe to be read".into(),
            Awaited::File => self.name.as_ref().map_or("a file".into(), |path| format!("the file {path}")),
        }
    }

    pub fn is_lock(&self) -> bool {
        matches!(self.kind, Awaited::RowLock | Awaited::DatabaseLock | Awaited::FileLock | Awaited::Lock | Awaited::Gil)
    }
}

const RECLAIM: [&str; 4] = ["try_to_free_", "reclaim_throttle", "mem_cgroup_handle_over_high", "try_to_compact_pages"];
const SENDING: [&str; 6] = [
    "sk_stream_wait_memory",
    "sock_alloc_send_pskb",
    "unix_stream_sendmsg",
    "tcp_sendmsg",
    "pipe_write",
    "anon_pipe_write",
];
const ROW_LOCKS: [&str; 5] =
    ["XactLockTableWait", "LockTuple", "heap_acquire_tuplock", "lock_wait", "lock_wait_suspend_thread"];

/// These sleep and look again, so the timer that ends each sleep is not what they wait for.
const POLLING: [(&str, Awaited); 3] = [
    ("sqlite3InvokeBusyHandler", Awaited::DatabaseLock),
    ("sqliteDefaultBusyCallback", Awaited::DatabaseLock),
    ("Popen._wait", Awaited::Child),
];

/// By the function that has parked a goroutine, or one of that one's callers. The first that it has counts.
const GO_REASONS: [(&str, Awaited); 9] = [
    ("runtime.gcParkAssist", Awaited::Collector),
    ("sync.(*WaitGroup).Wait", Awaited::Goroutines),
    ("sync.(*Cond).Wait", Awaited::Goroutines),
    ("runtime.semacquire1", Awaited::Lock),
    ("runtime.chanrecv", Awaited::Channel),
    ("runtime.chansend", Awaited::Channel),
    ("runtime.selectgo", Awaited::Channel),
    ("runtime.netpollblock", Awaited::Network),
    ("time.Sleep", Awaited::Timer),
];

impl NamedProfile {
    pub(crate) fn parked_for(&self, stack: StackId) -> Option<WaitedOn> {
        let reason =
            GO_REASONS.iter().find(|(function, _)| self.telling_names(stack).take(8).any(|name| name == *function));
        reason.map(|&(_, kind)| WaitedOn { kind, name: None })
    }

    /// Where a goroutine or a coroutine is parked.
    pub(crate) fn awaited_by_task(&self, stack: StackId) -> Option<WaitedOn> {
        let is_at_lock =
            self.telling_names(stack).next().is_some_and(|name| ["Lock.acquire", "Semaphore.acquire"].contains(&name));
        self.parked_for(stack).or(is_at_lock.then_some(WaitedOn { kind: Awaited::Lock, name: None }))
    }

    pub(crate) fn polled_for(&self, stack: StackId) -> Option<Awaited> {
        self.telling_names(stack).find_map(|name| POLLING.iter().find(|(its, _)| *its == name)).map(|&(_, kind)| kind)
    }

    fn has_prefix(&self, stack: StackId, prefixes: &[&str]) -> bool {
        let starts = |name: &str| prefixes.iter().any(|prefix| name.trim_start_matches('_').starts_with(prefix));
        self.has_function(stack, starts)
    }

    pub(crate) fn is_sending(&self, kernel_stack: StackId) -> bool {
        self.has_prefix(kernel_stack, &SENDING)
    }

    pub(crate) fn is_on_gil(&self, stack: StackId) -> bool {
        self.functions_of(stack).next().is_some_and(|id| self.functions.name(id) == dawdle_profile::marker::GIL)
    }

    /// Innermost first.
    pub(crate) fn telling_names(&self, stack: StackId) -> impl Iterator<Item = &str> {
        self.functions_of(stack).take(TELLING_FRAMES).map(|id| self.functions.name(id))
    }

    /// A running thread can only be reclaiming memory.
    pub fn waited_on(&self, event: &Event) -> Option<WaitedOn> {
        let in_kernel = |prefixes: &[&str]| self.has_prefix(event.kernel_stack, prefixes);
        if in_kernel(&RECLAIM) {
            return Some(WaitedOn { kind: Awaited::Reclaim, name: None });
        }
        let wait = event.wait().filter(|wait| wait.state != State::Preempted)?;
        let in_program = |names: &[&str]| self.telling_names(event.stack.frames).any(|name| names.contains(&name));
        let by_direction = |reading, sending| if self.is_sending(event.kernel_stack) { sending } else { reading };
        let is_sleep = wait.subject.kind == SubjectKind::Unknown && in_kernel(&["do_nanosleep", "hrtimer_nanosleep"]);
        if let Some(kind) = is_sleep.then(|| self.polled_for(event.stack.frames)).flatten() {
            return Some(WaitedOn { kind, name: None });
        }
        let kind = match wait.subject.kind {
            _ if is_page_fault(self, event.kernel_stack)
                && (wait.state == State::Io || in_kernel(&["do_swap_page"])) =>
            {
                Awaited::MajorFault
            }
            _ if self.is_on_gil(event.stack.frames) => Awaited::Gil,
            _ if in_program(&[super::library::SAFEPOINT]) => Awaited::Safepoint,
            _ if in_kernel(&["balance_dirty_pages"]) => Awaited::Writeback,
            _ if in_kernel(&["do_wait"]) || in_program(&[SYNCHRONOUS_SPAWN]) => Awaited::Child,
            _ if in_kernel(&["locks_lock_inode_wait", "flock_lock_inode", "fcntl_setlk"]) => Awaited::FileLock,
            _ if in_program(&ROW_LOCKS) => Awaited::RowLock,
            _ if in_program(&["ProcSleep"]) => Awaited::DatabaseLock,
            SubjectKind::Server | SubjectKind::Answer => by_direction(Awaited::Peer, Awaited::SlowPeer),
            SubjectKind::Client => by_direction(Awaited::Client, Awaited::SlowClient),
            SubjectKind::Pipe => by_direction(Awaited::Pipe, Awaited::FullPipe),
            SubjectKind::File => Awaited::File,
            _ if !is_sleep && self.has_lock_function(event.stack.frames) => Awaited::Lock,
            _ => return None,
        };
        let name = self.profile.string(wait.subject.name);
        Some(WaitedOn { kind, name: (!name.is_empty()).then(|| name.into()) })
    }

    /// Whether the stack waits for something that another thread holds.
    pub(crate) fn is_contended(&self, stack: StackId) -> bool {
        self.has_lock_function(stack) || self.telling_names(stack).any(|name| CONTENDED_FUNCTIONS.contains(&name))
    }

    fn has_lock_function(&self, stack: StackId) -> bool {
        let locks = self.locks.get_or_init(|| self.functions.names().map(names_lock).collect());
        self.functions_of(stack).take(TELLING_FRAMES).any(|id| locks[id.index()])
    }
}
