//! Opening and controlling events.
#![allow(unsafe_code)]

use std::{
    fs, io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
};

use perf_event_open_sys::{bindings as abi, ioctls};

use crate::attr::Attr;

/// One event on one CPU.
pub struct Event(OwnedFd);

/// Whom an event watches while they run on its CPU.
#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    Everyone,
    /// The members of this open cgroup folder, and of those below it.
    Cgroup(BorrowedFd<'a>),
    /// This thread, and the threads and processes that descend from it from now on.
    Family(u32),
    /// The programs that the calling thread goes on to launch, from their exec on, with their descendants.
    Launched,
    /// This thread alone; 0 is the calling one.
    Thread(u32),
}

impl Event {
    pub fn open(Attr(mut attr): Attr, scope: Scope<'_>, cpu: u32) -> io::Result<Event> {
        attr.set_inherit(matches!(scope, Scope::Family(_) | Scope::Launched).into());
        let (whom, flags) = match scope {
            Scope::Everyone => (-1, 0),
            Scope::Cgroup(folder) => (folder.as_raw_fd(), abi::PERF_FLAG_PID_CGROUP),
            Scope::Family(tid) | Scope::Thread(tid) => (tid as i32, 0),
            Scope::Launched => {
                attr.set_disabled(1);
                attr.set_enable_on_exec(1);
                (0, 0)
            }
        };
        let flags = (flags | abi::PERF_FLAG_FD_CLOEXEC).into();
        // SAFETY: `attr` is initialised, and its size field is its size.
        let fd = check(unsafe { perf_event_open_sys::perf_event_open(&mut attr, whom, cpu as i32, -1, flags) })?;
        // SAFETY: the kernel has just returned this descriptor, and nothing else owns it.
        Ok(Event(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    /// Has its records go to the ring of another event on its CPU.
    pub fn write_to(&self, ring: BorrowedFd<'_>) -> io::Result<()> {
        // SAFETY: both descriptors are open, and the request takes a plain number.
        check(unsafe { ioctls::SET_OUTPUT(self.0.as_raw_fd(), ring.as_raw_fd()) }).map(drop)
    }

    /// Runs a BPF program in place of each sample, for as long as the event is open.
    pub fn attach(&self, program: BorrowedFd<'_>) -> io::Result<()> {
        // SAFETY: both descriptors are open, and the request takes a plain number.
        check(unsafe { ioctls::SET_BPF(self.0.as_raw_fd(), program.as_raw_fd() as u32) }).map(drop)
    }

    pub fn set_period(&self, period: u64) -> io::Result<()> {
        // SAFETY: the descriptor is open, and the request reads one number from the address.
        check(unsafe { ioctls::PERIOD(self.0.as_raw_fd(), &raw const period as u64) }).map(drop)
    }

    pub fn enable(&self) -> io::Result<()> {
        // SAFETY: the descriptor is open, and the request takes a plain number.
        check(unsafe { ioctls::ENABLE(self.0.as_raw_fd(), 0) }).map(drop)
    }
}

impl AsFd for Event {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn check(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

pub fn online_cpus() -> io::Result<Vec<u32>> {
    let list = fs::read_to_string("/sys/devices/system/cpu/online")?;
    parse_cpu_list(&list).ok_or_else(|| io::Error::other(format!("{list:?} is not a list of CPUs")))
}

fn parse_cpu_list(list: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for range in list.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(first.parse::<u32>().ok()?..=last.parse().ok()?);
    }
    Some(cpus)
}

#[cfg(test)]
mod tests {
    #[test]
    fn cpu_lists_may_have_holes() {
        assert_eq!(crate::event::parse_cpu_list("0-2,5,7-8\n"), Some(vec![0, 1, 2, 5, 7, 8]));
        assert_eq!(crate::event::parse_cpu_list(""), None);
    }
}
