//! What this kernel, user and container allow.

use std::{fs, io};

use dawdle_capture::check_perf;
use dawdle_elf::KernelSymbols;
use dawdle_text::plain;
use rustix::thread::CapabilitySet;

use super::{
    check::{Check, Fix},
    engines::Trials,
    situation::{FOR_BPF, FOR_OTHERS, Situation, sysctl},
};

const EVENT_SOURCES: &str = "/sys/bus/event_source/devices";

pub fn checks(situation: &Situation, trials: &Trials, pid: Option<u32>) -> Vec<Check> {
    let mut checks = vec![
        trials.bpf.check("bpf engine", "whole stacks for all samples and waits, and who ended each wait", situation),
        trials.perf.check("perf engine", "samples and waits, but not who ended them", situation),
    ];
    if trials.chosen.is_none() {
        return checks;
    }
    // The bpf engine has no need of these checks, and passes them.
    let (sees_kernel, sees_all) = check_perf().map_or((true, true), |access| (access.kernel, access.whole_cpus));
    let opened_up = |level| {
        (situation.perf_event_paranoid > Some(level)).then(|| situation.set_sysctl("perf_event_paranoid", level))
    };
    checks.push(match sees_kernel {
        true => kernel_names(situation),
        false => Check::missing(
            "kernel stacks",
            "time in the kernel is counted, and not sampled, by this user's perf engine",
            opened_up(1),
        ),
    });
    if pid.is_none() {
        checks.push(match sees_all {
            true => everything(situation),
            false => {
                Check::missing("-a and --cgroup", "this user's perf engine may not watch whole CPUs", opened_up(0))
            }
        });
        checks.push(other_processes(situation));
    }
    checks.push(sockets(situation, trials, pid));
    let has_source = |name: &str| fs::exists(format!("{EVENT_SOURCES}/{name}")).unwrap_or(false);
    checks.push(match (has_source("uprobe"), trials.bpf.outcome.is_ok()) {
        (true, true) => Check::ok("uprobes", "TLS can be read, and any function can be a request"),
        (true, false) => Check::missing("uprobes", "probes need the bpf engine", []),
        (false, _) => Check::missing(
            "uprobes",
            "this kernel has none (CONFIG_UPROBE_EVENTS), so there are no probes, and TLS is not read",
            [],
        ),
    });
    checks.push(match has_source("cpu") || has_source("cpu_core") {
        true => Check::ok("hardware counters", "a program that samples itself can use them"),
        false => Check::missing("hardware counters", "there are none, as in many VMs; `record` does not use them", []),
    });
    checks
}

fn sockets(situation: &Situation, trials: &Trials, pid: Option<u32>) -> Check {
    const NAME: &str = "requests on sockets";
    let release = Vec::from_iter(situation.kernel.split(['.', '-']).map_while(|number| number.parse::<u32>().ok()));
    let has_ring = |pid| dawdle_procfs::descriptors_of(pid, "anon_inode:[io_uring]".as_ref()).next().is_some();
    if trials.bpf.outcome.is_err() {
        Check::missing(NAME, "they need the bpf engine", [])
    } else if pid.is_some_and(has_ring) {
        Check::limited(NAME, "it has an io_uring, and bytes that go through one cannot be read", [])
    } else if release[..] < [6, 3][..] {
        Check::limited(NAME, "before Linux 6.3 they start at the read, and cost a hook on every system call", [])
    } else {
        Check::ok(NAME, "found with no flag, from the arrival of their bytes")
    }
}

fn kernel_names(situation: &Situation) -> Check {
    const NAME: &str = "kernel stacks";
    if !KernelSymbols::read().is_empty() {
        return Check::ok(NAME, "sampled and named");
    }
    let fixes = match sysctl("kptr_restrict") {
        Some(2..) => vec![situation.set_sysctl("kptr_restrict", 1)],
        _ if situation.capabilities.contains(CapabilitySet::SYSLOG) && !situation.user_namespace => Vec::new(),
        _ => situation.ways_to_gain(CapabilitySet::SYSLOG, CapabilitySet::empty()),
    };
    Check::limited(
        NAME,
        "/proc/kallsyms hides its addresses, so kernel frames have no names and wakers are unknown",
        fixes,
    )
}

fn everything(situation: &Situation) -> Check {
    const NAME: &str = "-a and --cgroup";
    let mounts = fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    if mounts.lines().any(|mount| mount.split(' ').nth(2) == Some("cgroup2")) {
        let reach = if situation.container.is_some() { "; -a takes in the container's PID namespace" } else { "" };
        return Check::ok(NAME, format!("both work{reach}"));
    }
    let mount = Fix::new("sudo mkdir -p /run/cgroup2 && sudo mount -t cgroup2 none /run/cgroup2", "");
    Check::limited(NAME, "-a works, but no cgroup v2 file system is mounted", [mount])
}

fn other_processes(situation: &Situation) -> Check {
    const NAME: &str = "other processes";
    let can_read_files = situation.uid == 0 || situation.capabilities.contains(CapabilitySet::DAC_READ_SEARCH);
    if situation.capabilities.contains(CapabilitySet::SYS_PTRACE) && can_read_files {
        return Check::ok(NAME, if situation.user_namespace { "those of this user namespace" } else { "any user's" });
    }
    if situation.capabilities.is_empty() && situation.uid != 0 {
        let scope = sysctl("yama.ptrace_scope").filter(|&scope| scope > 0);
        let waits = if scope.is_some() { ", and under Yama their waits have no stacks" } else { "" };
        let fix = scope.map(|_| situation.set_sysctl("yama.ptrace_scope", 0));
        return Check::limited(NAME, format!("-p takes only this user's{waits}"), fix);
    }
    Check::limited(
        NAME,
        "other users' cannot be read, so their stacks are cut or unnamed",
        situation.ways_to_gain(FOR_OTHERS, FOR_BPF),
    )
}

pub fn unreadable_process(situation: &Situation, pid: u32, error: &io::Error) -> Check {
    const NAME: &str = "mapped files";
    match error.kind() {
        io::ErrorKind::PermissionDenied => {
            let detail = format!("those of process {pid} may not be read, so its stacks would be cut or unnamed");
            Check::missing(NAME, detail, situation.ways_to_gain(FOR_OTHERS, FOR_BPF))
        }
        io::ErrorKind::NotFound => Check::missing(NAME, format!("process {pid} has exited"), []),
        _ => Check::missing(NAME, format!("those of process {pid} cannot be read: {}", plain(error)), []),
    }
}
