//! Events on uprobes.
//!
//! They stay disabled. That they are open is what makes the kernel put the probes into a process, and run the BPF
//! program that any of them has.
#![allow(unsafe_code)]

use std::{
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
};

use perf_event_open_sys::bindings as abi;

const LINK_CREATE: libc::c_long = 28;
const ATTACH_PERF_EVENT: u32 = 41;
const CLOSE_ON_EXEC: u32 = 1;
const CREATE_FILE_SYSTEM: u32 = 6;

/// Whose memory gets the probes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probed {
    /// Nobody's. The event keeps the probes registered, which makes others quick to open and close.
    Nobody,
    /// The calling process's.
    Caller,
    /// This thread's, and that of what descends from it from now on. From Linux 6.12.
    Family(u32),
    Everyone,
}

pub struct Uprobes(OwnedFd);

/// The part of `bpf_attr` that makes a link to an event.
#[repr(C)]
struct LinkCommand {
    program: u32,
    event: u32,
    attach_type: u32,
    flags: u32,
    cookie: u64,
}

impl Uprobes {
    /// `id` is the one that tracefs gives the definition.
    pub fn open(id: u64, whom: Probed) -> io::Result<Uprobes> {
        let size = size_of::<abi::perf_event_attr>() as u32;
        let mut attr =
            abi::perf_event_attr { type_: abi::PERF_TYPE_TRACEPOINT, size, config: id, ..Default::default() };
        attr.set_disabled(1);
        attr.set_enable_on_exec((whom == Probed::Nobody).into());
        let (tid, cpu) = match whom {
            Probed::Nobody | Probed::Caller => (0, -1),
            Probed::Family(tid) => {
                attr.set_inherit(1);
                // Otherwise relatives swap their events at a switch, and one's exit takes the other's probes away.
                attr.sample_type = (abi::PERF_SAMPLE_READ | abi::PERF_SAMPLE_TID).into();
                (tid as i32, -1)
            }
            Probed::Everyone => (-1, crate::event::online_cpus()?[0] as i32),
        };
        // SAFETY: `attr` is initialised, and its size field is its size.
        let fd =
            unsafe { perf_event_open_sys::perf_event_open(&mut attr, tid, cpu, -1, abi::PERF_FLAG_FD_CLOEXEC.into()) };
        owned(fd.into()).map(Uprobes)
    }

    /// One of its own, at an offset in a file, in one process.
    pub fn in_process(pid: u32, file: BorrowedFd<'_>, offset: u64) -> io::Result<Uprobes> {
        let type_ = std::fs::read_to_string("/sys/bus/event_source/devices/uprobe/type")?
            .trim()
            .parse()
            .map_err(io::Error::other)?;
        let (path, size) = (format!("/proc/self/fd/{}\0", file.as_raw_fd()), size_of::<abi::perf_event_attr>() as u32);
        let mut attr = abi::perf_event_attr { type_, size, ..Default::default() };
        (attr.__bindgen_anon_3.uprobe_path, attr.__bindgen_anon_4.probe_offset) = (path.as_ptr() as u64, offset);
        attr.set_disabled(1);
        // SAFETY: `attr` is initialised, its size field is its size, and the path is a C string that outlives the call.
        let fd = unsafe {
            perf_event_open_sys::perf_event_open(&mut attr, pid as i32, -1, -1, abi::PERF_FLAG_FD_CLOEXEC.into())
        };
        owned(fd.into()).map(Uprobes)
    }

    /// The program runs at every hit for as long as the result is open.
    pub fn link(&self, program: BorrowedFd<'_>, cookie: u64) -> io::Result<OwnedFd> {
        let (program, event) = (program.as_raw_fd() as u32, self.0.as_raw_fd() as u32);
        let command = LinkCommand { program, event, attach_type: ATTACH_PERF_EVENT, flags: 0, cookie };
        // SAFETY: the command outlives the call, has the size given, and holds no pointer.
        owned(unsafe { libc::syscall(libc::SYS_bpf, LINK_CREATE, &raw const command, size_of::<LinkCommand>()) })
    }
}

impl AsFd for Uprobes {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The root of a mount that is attached nowhere, and goes with the descriptor.
pub fn mount_tracefs() -> io::Result<OwnedFd> {
    // SAFETY: the name is a C string that outlives the call.
    let context = owned(unsafe { libc::syscall(libc::SYS_fsopen, c"tracefs".as_ptr(), CLOSE_ON_EXEC) })?;
    // SAFETY: the descriptor is open, and this command takes no pointers.
    if unsafe { libc::syscall(libc::SYS_fsconfig, context.as_raw_fd(), CREATE_FILE_SYSTEM, 0usize, 0usize, 0) } < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is open, and the call takes no pointers.
    owned(unsafe { libc::syscall(libc::SYS_fsmount, context.as_raw_fd(), CLOSE_ON_EXEC, 0) })
}

fn owned(result: libc::c_long) -> io::Result<OwnedFd> {
    // SAFETY: the kernel has just returned this descriptor, and nothing else owns it.
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(unsafe { OwnedFd::from_raw_fd(result as i32) }) }
}
