//! Giving up `CAP_SYS_ADMIN` where it is not needed.
//!
//! Above a `perf_event_paranoid` of 2, Debian's and Ubuntu's kernels want it for each perf event, so the unit and the
//! DaemonSet grant it. It must then stay, since events are opened for new probes, CPUs and cgroups too.

use std::{fs, io, path::Path};

use rustix::thread::{CapabilitySet, capabilities, no_new_privs, set_capabilities};

/// What does its other work for the agent.
const IN_ITS_PLACE: CapabilitySet =
    CapabilitySet::BPF.union(CapabilitySet::PERFMON).union(CapabilitySet::CHECKPOINT_RESTORE);

/// Capabilities belong to a thread, so call it before starting another.
pub fn shed(has_probes: bool) -> io::Result<()> {
    let level = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap_or_default();
    let is_paranoid = !level.trim().parse::<i32>().is_ok_and(|level| level <= 2);
    let must_mount = has_probes && !Path::new("/sys/kernel/tracing/uprobe_events").exists();
    let mut sets = capabilities(None)?;
    // Without `no_new_privs`, root gets it back by running any program.
    if is_paranoid
        || must_mount
        || !sets.effective.contains(IN_ITS_PLACE | CapabilitySet::SYS_ADMIN)
        || !no_new_privs()?
    {
        return Ok(());
    }
    for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
        set.remove(CapabilitySet::SYS_ADMIN);
    }
    Ok(set_capabilities(None, sets)?)
}
