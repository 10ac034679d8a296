//! Has libc tell the library when a thread exits or the process forks.
#![allow(unsafe_code)]

use std::{
    ffi::{c_char, c_int, c_void},
    mem, ptr,
    sync::atomic::{
        AtomicU32,
        Ordering::{AcqRel, Acquire},
    },
};

use super::system::SavedErrno;

const NO_KEY: libc::pthread_key_t = !0;
static EXIT_KEY: AtomicU32 = AtomicU32::new(NO_KEY);

pub struct Hooks {
    pub on_thread_exit: extern "C" fn(*mut c_void),
    pub before_fork: extern "C" fn(),
    pub in_child: extern "C" fn(),
}

impl Hooks {
    /// Both steps take locks in libc, which a call must not, so they are done ahead.
    pub fn on_load(&self) {
        let _errno = SavedErrno::new();
        self.install();
        stay_loaded();
    }

    /// Whether the library will hear of this thread's exit and of forks, without which it must not take a ring.
    pub fn watch_this_thread(&self) -> bool {
        // SAFETY: the key is never deleted. Any value but null makes its destructor run.
        self.install().is_some_and(|key| unsafe { libc::pthread_setspecific(key, ptr::dangling()) } == 0)
    }

    /// A call finds this undone only if it comes from a constructor that runs before ours.
    fn install(&self) -> Option<libc::pthread_key_t> {
        let mut key = EXIT_KEY.load(Acquire);
        if key != NO_KEY {
            return Some(key);
        }
        // SAFETY: the handlers stay loaded, and do no harm if a race installs them twice.
        unsafe {
            if libc::pthread_atfork(Some(self.before_fork), None, Some(self.in_child)) != 0
                || libc::pthread_key_create(&mut key, Some(self.on_thread_exit)) != 0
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
