//! System calls. Those that a drain makes are raw, so that they cannot be cancelled.
#![allow(unsafe_code)]

use std::{
    ffi::c_long,
    io, mem,
    os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
    ptr,
};

use super::abi::Attr;

const FLAG_CLOSE_ON_EXEC: c_long = 8;

pub enum Request<'a> {
    Enable,
    Disable,
    /// Write to this event's ring.
    SetOutput(BorrowedFd<'a>),
}

fn check(result: c_long) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

/// # Safety
/// `result` is negative, or a descriptor that nothing else owns.
unsafe fn own(result: c_long) -> io::Result<OwnedFd> {
    // SAFETY: the caller's promise.
    check(result).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as i32) })
}

/// Without a CPU, the event follows the thread to all of them.
pub fn open_event(attr: &Attr, tid: u32, cpu: Option<u32>) -> io::Result<OwnedFd> {
    let (mut attr, tid, cpu) = (attr.pack(), c_long::from(tid), cpu.map_or(-1, c_long::from));
    // SAFETY: the attribute is as long as it says, and the descriptor is new.
    unsafe { own(libc::syscall(libc::SYS_perf_event_open, &raw mut attr, tid, cpu, -1_i64, FLAG_CLOSE_ON_EXEC)) }
}

pub fn control(event: &OwnedFd, request: Request<'_>) -> io::Result<()> {
    let (number, argument) = match request {
        Request::Enable => (0x2400, 0),
        Request::Disable => (0x2401, 0),
        Request::SetOutput(owner) => (0x2405, c_long::from(owner.as_raw_fd())),
    };
    // SAFETY: these requests take plain numbers.
    check(unsafe { libc::ioctl(event.as_raw_fd(), number, argument) }.into()).map(drop)
}

/// The event's count and, from Linux 6.0, its lost records.
pub fn read_event(event: &OwnedFd) -> [u64; 2] {
    let mut values = [0; 2];
    // SAFETY: the buffer has that size.
    unsafe { libc::syscall(libc::SYS_read, event.as_raw_fd(), &raw mut values, size_of_val(&values)) };
    values
}

/// Whether the event's thread, and all that inherited the event, have exited. If not, this clears its readiness.
pub fn has_hung_up(event: &OwnedFd) -> bool {
    let mut entry = libc::pollfd { fd: event.as_raw_fd(), events: 0, revents: 0 };
    let mut at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointers are to one entry and to a time.
    unsafe { libc::syscall(libc::SYS_ppoll, &raw mut entry, 1, &raw mut at_once, 0usize, 0usize) };
    entry.revents & libc::POLLHUP != 0
}

pub fn write_all(file: BorrowedFd<'_>, words: &[u64]) -> io::Result<()> {
    let (start, mut done) = (words.as_ptr().cast::<u8>(), 0);
    while let left @ 1.. = size_of_val(words) - done {
        // SAFETY: the range lies in `words`.
        match check(unsafe { libc::syscall(libc::SYS_write, file.as_raw_fd(), start.add(done), left) }) {
            Ok(0) => return Err(io::Error::from_raw_os_error(libc::ENOSPC)),
            Ok(written) => done += written,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// One descriptor that stands for many.
pub struct Poller(pub OwnedFd);

impl Poller {
    pub fn new() -> io::Result<Poller> {
        // SAFETY: the descriptor is new.
        unsafe { own(libc::epoll_create1(libc::EPOLL_CLOEXEC).into()).map(Poller) }
    }

    /// By edge, or an event whose thread has exited would be ready for ever.
    pub fn add(&self, event: &OwnedFd) -> io::Result<()> {
        self.watch(event, libc::EPOLLIN | libc::EPOLLET)
    }

    /// A descriptor that, once written to, ends every wait.
    pub fn add_alarm(&self) -> io::Result<OwnedFd> {
        // SAFETY: the descriptor is new.
        let alarm = unsafe { own(libc::eventfd(0, libc::EFD_CLOEXEC).into()) }?;
        self.watch(&alarm, libc::EPOLLIN).map(|()| alarm)
    }

    fn watch(&self, fd: &OwnedFd, events: i32) -> io::Result<()> {
        let mut entry = libc::epoll_event { events: events as u32, u64: 0 };
        // SAFETY: the pointer is to a local.
        check(unsafe { libc::epoll_ctl(self.0.as_raw_fd(), libc::EPOLL_CTL_ADD, fd.as_raw_fd(), &mut entry) }.into())
            .map(drop)
    }

    /// What became ready in time, which it then is no longer, as `EPOLL*` bits. A negative timeout is none.
    pub fn wait(&self, mut timeout_ms: i32) -> u32 {
        let (mut ready, mut bits) = ([libc::epoll_event { events: 0, u64: 0 }; 16], 0);
        loop {
            let (fd, room) = (self.0.as_raw_fd(), ready.len());
            // SAFETY: the buffer has that many entries.
            let len = check(unsafe {
                libc::syscall(libc::SYS_epoll_pwait, fd, &raw mut ready, room, timeout_ms, 0usize, 0usize)
            })
            .unwrap_or(0);
            bits = ready.iter().take(len).fold(bits, |bits, entry| bits | entry.events);
            if len < room {
                return bits;
            }
            timeout_ms = 0;
        }
    }
}

/// Whether the signal has been given a use, where otherwise it would end the program or be dropped. `None` if it is
/// no signal that a program may use.
pub fn is_signal_expected(signal: i32) -> Option<bool> {
    // SAFETY: all zeros are valid for both types, and the calls only write to them.
    unsafe {
        let (mut action, mut blocked): (libc::sigaction, libc::sigset_t) = mem::zeroed();
        if matches!(signal, libc::SIGKILL | libc::SIGSTOP) || libc::sigaction(signal, ptr::null(), &mut action) != 0 {
            return None;
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut blocked);
        Some(!matches!(action.sa_sigaction, libc::SIG_DFL | libc::SIG_IGN) || libc::sigismember(&blocked, signal) == 1)
    }
}

/// To a thread of this process, or to the process.
pub fn send_signal(signal: i32, tid: Option<u32>) {
    // SAFETY: the calls take plain numbers.
    unsafe {
        match tid {
            Some(tid) => libc::syscall(libc::SYS_tgkill, libc::getpid(), tid, signal),
            None => libc::kill(libc::getpid(), signal).into(),
        }
    };
}

/// A thread that `spawn` makes then takes none of the program's signals.
pub fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    // SAFETY: all zeros are a valid set, and the pointers are to locals.
    unsafe {
        let (mut all, mut before): (libc::sigset_t, libc::sigset_t) = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let spawned = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        spawned
    }
}
