//! A thread's activity, and its hold on a ring.
#![allow(unsafe_code)]

use std::{
    arch::global_asm,
    mem::offset_of,
    sync::atomic::{
        AtomicBool, AtomicU64,
        Ordering::{Relaxed, SeqCst},
        compiler_fence,
    },
};

use super::{arch, hooks::Hooks, process, ring::Ring, slot::RingSlot, system};
use crate::journal::kind;

/// It starts as all zeros. The atomics are shared with signal handlers, and `activity` with the recorder too.
#[repr(C)]
pub struct Thread {
    activity: AtomicU64,
    ring: RingSlot,
    /// Calls by signal handlers while the ring was being claimed.
    dropped_early: AtomicU64,
    /// There is no journal or no free ring, and the thread does not ask again.
    was_refused: AtomicBool,
    /// A call is under way, so that another can only be a signal handler's.
    is_busy: AtomicBool,
}

// `thread_local!` cannot ask for the initial-exec model, which alone puts a variable at one offset from the thread
// pointer in every thread, even in a library loaded by `dlopen`.
//
// The constructor is here because a linker takes from an archive only the objects that define a symbol it needs. Its
// priority puts it before the program's own.
global_asm!(
    ".pushsection .tbss.dawdle_thread, \"awT\", @nobits",
    ".balign {alignment}",
    ".globl dawdle_thread",
    ".hidden dawdle_thread",
    ".type dawdle_thread, @object",
    ".size dawdle_thread, {size}",
    "dawdle_thread:",
    ".zero {size}",
    ".popsection",
    ".pushsection .init_array.00100, \"aw\", @init_array",
    ".balign 8",
    ".quad {on_load}",
    ".popsection",
    alignment = const align_of::<Thread>(),
    size = const size_of::<Thread>(),
    on_load = sym on_load,
);

static HOOKS: Hooks = Hooks { on_thread_exit, before_fork, in_child };

extern "C" fn on_load() {
    HOOKS.on_load();
}

extern "C" fn on_thread_exit(_: *mut std::ffi::c_void) {
    Thread::current().release();
}

extern "C" fn before_fork() {
    process::prepare_for_fork();
}

extern "C" fn in_child() {
    process::forget_journal();
    Thread::current().forget();
}

impl Thread {
    #[inline(always)]
    pub fn current() -> &'static Thread {
        // SAFETY: all zeros are a valid `Thread`, and as it is not `Sync` the reference cannot outlive its thread.
        unsafe { &*(arch::thread_address() as *const Thread) }
    }

    /// From the thread pointer, in two's complement.
    fn activity_offset() -> u64 {
        arch::thread_offset().wrapping_add(offset_of!(Thread, activity) as u64)
    }

    #[inline(always)]
    pub fn activity(&self) -> u64 {
        self.activity.load(Relaxed)
    }

    #[inline(always)]
    pub fn set_activity(&self, id: u64) {
        let is_change = self.activity() != id;
        self.activity.store(id, Relaxed);
        match self.ring.get() {
            Some(ring) if is_change => self.announce_activity(ring, id),
            None if !self.was_refused.load(Relaxed) => self.claim_and_announce(id),
            _ => {}
        }
    }

    #[inline(always)]
    pub fn record<'a>(&self, kind: u8, id: u64, name: impl FnOnce() -> &'a [u8]) {
        match self.ring.get() {
            Some(ring) => self.append(ring, kind, id, name),
            None if !self.was_refused.load(Relaxed) => self.claim_and_append(kind, id, name),
            None => {}
        }
    }

    /// Gives the ring up as the thread exits. A later destructor's call claims one again.
    fn release(&self) {
        self.exclusively(|| {
            let ring = self.ring.get();
            self.forget();
            if let Some(ring) = ring {
                ring.release();
            }
        });
    }

    /// Becomes like a new thread, without touching the ring.
    fn forget(&self) {
        self.ring.clear();
        self.was_refused.store(false, Relaxed);
        self.dropped_early.store(0, Relaxed);
        self.activity.store(0, Relaxed);
    }

    #[inline(always)]
    fn announce_activity(&self, ring: Ring, id: u64) {
        ring.publish_activity(id);
        self.append(ring, kind::ACTIVITY, id, || &[]);
    }

    #[inline(always)]
    fn append<'a>(&self, ring: Ring, kind: u8, id: u64, name: impl FnOnce() -> &'a [u8]) {
        if ring.is_full() { ring.count_dropped(1) } else { self.append_slowly(kind, id, name) }
    }

    // The slow paths are out of line, and `extern "C"` so that they cannot unwind. That makes them tail calls, and
    // leaves a call with no recorder no registers to save.

    #[inline(never)]
    extern "C" fn append_slowly<'a>(&self, kind: u8, id: u64, name: impl FnOnce() -> &'a [u8]) {
        match self.ring.get() {
            Some(ring) if self.is_busy.load(Relaxed) => ring.count_dropped(1),
            Some(ring) => self.exclusively(|| ring.append(kind, id, name())),
            None => {}
        }
    }

    #[cold]
    #[inline(never)]
    extern "C" fn claim_and_append<'a>(&self, kind: u8, id: u64, name: impl FnOnce() -> &'a [u8]) {
        self.claim();
        self.append_slowly(kind, id, name);
    }

    #[cold]
    #[inline(never)]
    extern "C" fn claim_and_announce(&self, id: u64) {
        self.claim();
        if let Some(ring) = self.ring.get()
            && id != 0
        {
            self.announce_activity(ring, id);
        }
    }

    fn claim(&self) {
        if self.is_busy.load(Relaxed) {
            return arch::add_unlocked(&self.dropped_early, 1);
        }
        let _errno = system::SavedErrno::new();
        self.exclusively(|| {
            // A signal handler may have got here first.
            if self.ring.get().is_some() {
                return;
            }
            let journal =
                if HOOKS.watch_this_thread() { process::journal_or_create(Thread::activity_offset()) } else { None };
            match journal.and_then(|journal| Ring::claim(journal, system::thread_id())) {
                Some(ring) => {
                    self.ring.set(ring);
                    ring.count_dropped(self.dropped_early.swap(0, Relaxed));
                }
                None => self.was_refused.store(true, Relaxed),
            }
        });
    }

    #[inline(always)]
    fn exclusively(&self, work: impl FnOnce()) {
        self.is_busy.store(true, Relaxed);
        compiler_fence(SeqCst);
        work();
        compiler_fence(SeqCst);
        self.is_busy.store(false, Relaxed);
    }
}
