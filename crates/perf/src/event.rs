//! Opening and controlling events.
#![allow(unsafe_code)]

use std::{
    fs, io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
};

use perf_event_open_sys::{bindings as abi, ioctls};

/// One event on one CPU, for whatever runs there.
pub struct Event(OwnedFd);

impl Event {
    /// A timer that fires every `period_ns`, once it is [enabled](Event::enable). It passes over an idle CPU.
    pub fn clock(cpu: u32, period_ns: u64) -> io::Result<Event> {
        let mut attr = software(abi::PERF_COUNT_SW_CPU_CLOCK);
        attr.__bindgen_anon_1.sample_period = period_ns;
        attr.set_disabled(1);
        attr.set_exclude_idle(1);
        Event::open(attr, cpu)
    }

    /// What BPF programs write to. A reader is woken each time `wake_bytes` have been written.
    pub fn bpf_output(cpu: u32, wake_bytes: u32) -> io::Result<Event> {
        let mut attr = waking_after(wake_bytes, software(abi::PERF_COUNT_SW_BPF_OUTPUT));
        attr.__bindgen_anon_1.sample_period = 1;
        attr.sample_type = abi::PERF_SAMPLE_RAW.into();
        Event::open(attr, cpu)
    }

    /// Executable mappings, forks, execs and exits, each of which wakes the reader.
    pub fn side_band(cpu: u32) -> io::Result<Event> {
        let mut attr = waking_after(1, software(abi::PERF_COUNT_SW_DUMMY));
        attr.sample_type = abi::PERF_SAMPLE_TIME.into();
        attr.set_sample_id_all(1);
        attr.set_mmap(1);
        attr.set_mmap2(1);
        attr.set_comm(1);
        attr.set_comm_exec(1);
        attr.set_task(1);
        attr.set_use_clockid(1);
        attr.clockid = libc::CLOCK_MONOTONIC;
        Event::open(attr, cpu)
    }

    /// Runs a BPF program in place of each sample, for as long as the event is open.
    pub fn attach(&self, program: BorrowedFd<'_>) -> io::Result<()> {
        // SAFETY: both descriptors are open, and the request takes a plain number.
        check(unsafe { ioctls::SET_BPF(self.0.as_raw_fd(), program.as_raw_fd() as u32) }).map(drop)
    }

    pub fn enable(&self) -> io::Result<()> {
        // SAFETY: the descriptor is open, and the request takes a plain number.
        check(unsafe { ioctls::ENABLE(self.0.as_raw_fd(), 0) }).map(drop)
    }

    fn open(mut attr: abi::perf_event_attr, cpu: u32) -> io::Result<Event> {
        let flags = abi::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: `attr` is initialised, and its size field is its size.
        let fd = check(unsafe { perf_event_open_sys::perf_event_open(&mut attr, -1, cpu as i32, -1, flags) })?;
        // SAFETY: the kernel has just returned this descriptor, and nothing else owns it.
        Ok(Event(unsafe { OwnedFd::from_raw_fd(fd) }))
    }
}

impl AsFd for Event {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn software(config: u32) -> abi::perf_event_attr {
    let size = size_of::<abi::perf_event_attr>() as u32;
    abi::perf_event_attr { type_: abi::PERF_TYPE_SOFTWARE, size, config: config.into(), ..Default::default() }
}

fn waking_after(bytes: u32, mut attr: abi::perf_event_attr) -> abi::perf_event_attr {
    attr.set_watermark(1);
    attr.__bindgen_anon_2.wakeup_watermark = bytes;
    attr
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
        assert_eq!(super::parse_cpu_list("0-2,5,7-8\n"), Some(vec![0, 1, 2, 5, 7, 8]));
        assert_eq!(super::parse_cpu_list(""), None);
    }
}
