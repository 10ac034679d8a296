//! Finding out why a recording cannot work before the kernel says so in fewer words.

use std::{fs, io, os::unix::fs::MetadataExt, path::Path};

use rustix::thread::CapabilitySet;

use crate::{
    error::Error,
    settings::{Defer, Settings, Target},
};

const OLDEST_KERNEL: (u32, u32) = (5, 18);
const FASTEST_CLOCK_HZ: u32 = 100_000;

pub(crate) fn kernel_release() -> String {
    rustix::system::uname().release().to_string_lossy().into_owned()
}

pub(crate) fn check(settings: &Settings) -> Result<(), Error> {
    if fs::read_link("/proc/self").ok() != Some(std::process::id().to_string().into()) {
        return Err(Error::ForeignProc);
    }
    // The user's own mistakes come first, so that they do not cost a second attempt with sudo.
    match &settings.target {
        Target::Processes(pids) => pids.iter().try_for_each(|&pid| check_process(pid))?,
        Target::Cgroup(path) => _ = cgroup_id(path)?,
        Target::Children | Target::Everything => {}
    }
    if settings.max_overhead.is_some() && settings.defer == Defer::Always {
        return Err(Error::UngovernedDeferral);
    }
    if let Some(limit) = max_sample_rate().filter(|&limit| settings.frequency_hz > limit) {
        return Err(Error::TooFrequent { asked: settings.frequency_hz, limit });
    }
    Ok(())
}

fn max_sample_rate() -> Option<u32> {
    fs::read_to_string("/proc/sys/kernel/perf_event_max_sample_rate").ok()?.trim().parse().ok()
}

/// The kernel throttles a clock that is faster than this, or runs it more slowly than it was asked to.
pub(crate) fn shortest_period_ns() -> u64 {
    1_000_000_000 / u64::from(max_sample_rate().unwrap_or(u32::MAX).clamp(1, FASTEST_CLOCK_HZ))
}

/// Whether the bpf engine can be expected to run here.
pub fn check_bpf() -> Result<(), Error> {
    check_release(&kernel_release())?;
    let held = rustix::thread::capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective);
    if !held.contains(CapabilitySet::SYS_ADMIN) && !held.contains(CapabilitySet::BPF | CapabilitySet::PERFMON) {
        return Err(if rustix::process::geteuid().is_root() {
            Error::RootWithoutCapabilities
        } else {
            Error::NotPrivileged("the bpf engine")
        });
    }
    if fs::exists("/sys/kernel/btf/vmlinux").unwrap_or(false) { Ok(()) } else { Err(Error::NoKernelTypes) }
}

/// `kernel.perf_event_paranoid`, if it is at one of the levels that Debian and Ubuntu add, and may be behind `error`.
pub(crate) fn paranoia_behind(error: &io::Error) -> Option<i32> {
    let level = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").ok()?.trim().parse().ok()?;
    (level > 2 && matches!(error.raw_os_error(), Some(libc::EACCES | libc::EPERM))).then_some(level)
}

pub(crate) fn version_of(release: &str) -> (u32, u32) {
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|number| number.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

fn check_release(release: &str) -> Result<(), Error> {
    if version_of(release) >= OLDEST_KERNEL { Ok(()) } else { Err(Error::OldKernel(release.into())) }
}

fn check_process(id: u32) -> Result<(), Error> {
    match dawdle_procfs::status(id, "Tgid").and_then(|pid| pid.parse().ok()) {
        None => Err(Error::NoSuchProcess(id)),
        Some(pid) if pid != id => Err(Error::IsThread { tid: id, pid }),
        Some(_) => Ok(()),
    }
}

/// It fails for what is no folder of cgroup v2.
pub fn cgroup_id(path: &Path) -> Result<u64, Error> {
    let wrong = |reason: String| Error::NotACgroup { path: path.into(), reason };
    let status = fs::metadata(path).map_err(|error| wrong(error.to_string()))?;
    match rustix::fs::statfs(path).map(|system| system.f_type) {
        Ok(libc::CGROUP2_SUPER_MAGIC) if status.is_dir() => Ok(status.ino()),
        Ok(libc::CGROUP2_SUPER_MAGIC) => Err(wrong("it is a file in one".into())),
        Ok(libc::CGROUP_SUPER_MAGIC) => Err(wrong("it belongs to cgroup v1".into())),
        _ => Err(wrong("it is on another file system".into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_kernels_are_named() {
        assert!(["5.18.0", "6.1.0-13-amd64", "7.3-rc1"].iter().all(|release| check_release(release).is_ok()));
        let message = check_release("5.15.0-91-generic").unwrap_err().to_string();
        assert!(message.contains("5.15.0-91-generic") && message.contains("5.18"), "{message}");
    }
}
