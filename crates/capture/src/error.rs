//! Why a recording cannot start or go on. Each message names the cause and the fix.

use std::{io, path::PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} needs root. Run the same command with sudo")]
    NotPrivileged(&'static str),
    #[error("{0} needs the bpf engine. Leave it out, or leave out --engine perf")]
    NeedsBpf(&'static str),
    #[error("--max-overhead cannot be kept with --defer always, which slows every system call. Leave one of them out")]
    UngovernedDeferral,
    #[error(
        "this system lets only root use perf events (kernel.perf_event_paranoid is {0}). Run the same command with sudo, \
         or allow users to profile their own processes: `sudo sysctl kernel.perf_event_paranoid=2`"
    )]
    Paranoid(i32),
    #[error(
        "kernel.perf_event_paranoid is {0}, at which this kernel wants CAP_SYS_ADMIN for any perf event. Run \
         `sudo sysctl kernel.perf_event_paranoid=2`, or give dawdle that capability"
    )]
    ParanoidOfCapabilities(i32),
    #[error(
        "perf events are blocked here, by a seccomp filter or a security module, or the kernel lacks them. In a \
         container, start it with `--cap-add PERFMON`, or with --privileged for the bpf engine"
    )]
    PerfEventsBlocked,
    #[error(
        "this cgroup lacks the perf_event controller, which the perf engine needs: it is mounted as cgroup v1, or no \
         controller has been enabled here yet. Use --engine bpf, or -p"
    )]
    NoPerfController,
    #[error("process {0} is another user's, or has made itself private. Run the same command with sudo")]
    NotYours(u32),
    #[error("there is no locked memory left for the perf rings. Stop your other profilers, or raise `ulimit -l`")]
    NoLockedMemory,
    #[error(
        "the perf engine needs {0} open files for so many threads and CPUs. Raise `ulimit -Hn`, or run the same command with sudo"
    )]
    TooManyThreads(usize),
    #[error(
        "the bpf engine needs CAP_BPF and CAP_PERFMON, which this root does not have. In a container, start it with --privileged"
    )]
    RootWithoutCapabilities,
    #[error(
        "the kernel refused to {0}, although dawdle has root's capabilities. In a container, run it on the host, or in \
         a privileged container without a user namespace; on a host, check for kernel lockdown or a security module"
    )]
    Refused(String),
    #[error(
        "this kernel is {0}, and the bpf engine needs Linux 5.18 or later. Upgrade the kernel, or use --engine perf"
    )]
    OldKernel(String),
    #[error(
        "the kernel does not describe its types in /sys/kernel/btf/vmlinux. Mount /sys, or use a kernel built with CONFIG_DEBUG_INFO_BTF"
    )]
    NoKernelTypes,
    #[error(
        "this kernel has neither sched_exit_tp (Linux 6.15) nor kprobes, and waits need one of them. Use --cpu-only"
    )]
    NoHookForWaits,
    #[error(
        "/proc is not that of dawdle's PID namespace. Mount one that is (`unshare --mount-proc`, or `mount -t proc proc /proc`)"
    )]
    ForeignProc,
    #[error(
        "there is no process {0}. Find its id with `pidof NAME`; for one in a container, use the id that this shell's `ps` shows"
    )]
    NoSuchProcess(u32),
    #[error(
        "{tid} is a thread of process {pid}. Record the process with `-p {pid}`, and pick the thread with `dawdle report --thread {tid}`"
    )]
    IsThread { tid: u32, pid: u32 },
    #[error("{} is not a cgroup v2 folder ({reason}). `cat /proc/PID/cgroup` shows a process's, below /sys/fs/cgroup", .path.display())]
    NotACgroup { path: PathBuf, reason: String },
    #[error(
        "-F {asked} is above this kernel's limit of {limit} samples a second (kernel.perf_event_max_sample_rate). Use a lower rate"
    )]
    TooFrequent { asked: u32, limit: u32 },
    #[error(transparent)]
    Probe(#[from] dawdle_requests::probes::Mistake),
    #[error("cannot define probes in tracefs: {0}. They need root, and Linux 6.0 or later with CONFIG_UPROBE_EVENTS")]
    NoUprobes(String),
    #[error(
        "the perf engine follows only CPUs that were online at its start, and may show time on another as a wait. \
         Record again, or use the bpf engine"
    )]
    CpuWasOffline,
    #[error("cannot {doing}: {reason}")]
    Kernel { doing: String, reason: String },
    /// The caller knows the file's name.
    #[error(transparent)]
    Write(io::Error),
}

impl Error {
    /// For `map_err`, on something asked of the kernel.
    pub(crate) fn kernel<E: std::error::Error + 'static>(doing: impl Into<String>) -> impl FnOnce(E) -> Error {
        move |error| {
            let causes = || std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
            let is_refusal = |cause: &io::Error| cause.raw_os_error() == Some(libc::EPERM);
            if causes().filter_map(|cause| cause.downcast_ref()).any(is_refusal) {
                return Error::Refused(doing.into());
            }
            // A verifier's log runs to thousands of lines, of which the last say what is wrong.
            let text = causes().map(|cause| cause.to_string()).collect::<Vec<_>>().join(": ");
            let lines: Vec<&str> = text.lines().collect();
            Error::Kernel { doing: doing.into(), reason: lines[lines.len().saturating_sub(12)..].join("\n") }
        }
    }
}
