//! What runs when the library is loaded, a thread exits or the process forks.
#![allow(unsafe_code)]

use std::{
    ffi::{c_char, c_int, c_void},
    mem, ptr,
    sync::atomic::{
        AtomicU32,
        Ordering::{AcqRel, Acquire},
    },
};

use super::{process, system::SavedErrno, thread::Thread};

const NO_KEY: libc::pthread_key_t = !0;
static EXIT_KEY: AtomicU32 = AtomicU32::new(NO_KEY);

/// Both steps take locks in libc, which a call must not, so they are done ahead.
pub extern "C" fn on_load() {
    let _errno = SavedErrno::new();
    install();
    stay_loaded();
}

/// Whether the library will hear of this thread's exit and of forks, without which it must not take a ring.
pub fn watch_this_thread() -> bool {
    // SAFETY: the key is never deleted. Any value but null makes its destructor run.
    install().is_some_and(|key| unsafe { libc::pthread_setspecific(key, ptr::dangling()) } == 0)
}

/// A call finds this undone only if it comes from a constructor that runs before ours.
fn install() -> Option<libc::pthread_key_t> {
    let mut key = EXIT_KEY.load(Acquire);
    if key != NO_KEY {
        return Some(key);
    }
    // SAFETY: the handlers stay loaded, and do no harm if a race installs them twice.
    unsafe {
        if libc::pthread_atfork(Some(before_fork), None, Some(in_child)) != 0
            || libc::pthread_key_create(&mut key, Some(on_thread_exit)) != 0
        {
            return None;
        }
        if let Err(first) = EXIT_KEY.compare_exchange(NO_KEY, key, AcqRel, Acquire) {
            libc::pthread_key_delete(key);
            key = first;
        }
    }
    Some(key)
}

/// Makes `dlclose` leave this code in place, since threads that exit later run it.
fn stay_loaded() {
    type Dlopen = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;
    // SAFETY: `dladdr` only compares the addresses, and `dlopen` has that type. With `RTLD_NOLOAD` it loads nothing.
    unsafe {
        let (mut ours, mut program): (libc::Dl_info, libc::Dl_info) = mem::zeroed();
        libc::dladdr(libc::getauxval(libc::AT_PHDR) as *const c_void, &mut program);
        if libc::dladdr((&raw const EXIT_KEY).cast(), &mut ours) == 0 || ours.dli_fbase == program.dli_fbase {
            return;
        }
        // Naming `dlopen` itself would make every static link print a warning.
        let dlopen = libc::dlsym(libc::RTLD_DEFAULT, c"dlopen".as_ptr());
        if let Some(dlopen) = mem::transmute::<*mut c_void, Option<Dlopen>>(dlopen) {
            dlopen(ours.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        }
    }
}

extern "C" fn on_thread_exit(_: *mut c_void) {
    Thread::current().release();
}

extern "C" fn before_fork() {
    process::prepare_for_fork();
}

extern "C" fn in_child() {
    process::forget_journal();
    Thread::current().forget();
}
