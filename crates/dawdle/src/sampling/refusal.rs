//! Why `perf_event_open` failed, and what to do about it.

use std::{fs, io};

use libc::{EACCES, EINVAL, EMFILE, ENODEV, ENOENT, ENOSYS, EOPNOTSUPP, EPERM};

use super::{Options, Target, abi, error::Error};

pub fn explain(options: &Options, cause: io::Error) -> Error {
    let paranoid = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").ok();
    let paranoid = paranoid.and_then(|level| level.trim().parse::<i32>().ok()).unwrap_or(2);
    let is_hardware = options.event.code().0 != abi::TYPE_SOFTWARE;
    let (errno, message) = match (cause.raw_os_error().unwrap_or(0), options.target) {
        (EACCES | EPERM, _) if paranoid > 2 => (
            EACCES,
            format!(
                "kernel.perf_event_paranoid is {paranoid}, which forbids sampling; \
                     run `sudo sysctl kernel.perf_event_paranoid=2`"
            ),
        ),
        (EACCES, Target::Pid(pid)) => {
            (EACCES, format!("process {pid} is another user's, or is not dumpable; sample it as its user, or as root"))
        }
        (EACCES | EPERM | ENOSYS, _) => (
            EACCES,
            "perf_event_open is forbidden here, as by a container's seccomp filter or a security module; \
                 with Docker, add `--cap-add PERFMON`"
                .into(),
        ),
        (ENOENT | ENODEV | EOPNOTSUPP, _) if is_hardware => (
            EOPNOTSUPP,
            format!(
                "this machine has no hardware counter that samples {:?}, as many virtual machines have none; \
                     sample the clock instead",
                options.event
            ),
        ),
        (EMFILE, _) => (
            EMFILE,
            "too many open files: sampling a process takes one for each thread and CPU, and two when saving; \
                 raise `ulimit -n`, or start before the threads do"
                .into(),
        ),
        (EINVAL, _) if is_hardware => (EINVAL, format!("this CPU cannot sample {:?} at that period", options.event)),
        (EINVAL, _) => (EOPNOTSUPP, "this kernel is too old: sampling needs Linux 5.13 or later".into()),
        _ => return Error::cannot("open a perf event", cause),
    };
    Error::new(errno, message)
}
