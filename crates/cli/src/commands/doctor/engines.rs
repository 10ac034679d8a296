//! Whether each engine starts, found by starting it as `record` would, and what to do if it does not.

use std::fs;

use dawdle_capture::{EngineKind, Error, Notice, Target, try_engine};
use rustix::thread::CapabilitySet;

use super::{
    check::{Check, Fix},
    situation::{FOR_BPF, FOR_OTHERS, Situation},
};
use crate::args::common::DEFAULT_FREQUENCY;

pub struct Trial {
    pub outcome: Result<EngineKind, Error>,
    pub notices: Vec<Notice>,
}

pub struct Trials {
    /// By `--engine auto`.
    pub chosen: Option<&'static str>,
    pub bpf: Trial,
    pub perf: Trial,
}

impl Trials {
    pub fn run(target: Target) -> Trials {
        let trial = |engine| {
            let mut notices = Vec::new();
            Trial { outcome: try_engine(engine, target.clone(), DEFAULT_FREQUENCY, &mut notices), notices }
        };
        let auto = trial(None);
        let chosen = auto.outcome.as_ref().ok().copied();
        let bpf = if chosen == Some(EngineKind::Bpf) { auto } else { trial(Some(EngineKind::Bpf)) };
        let perf = trial(Some(EngineKind::Perf));
        Trials { chosen: chosen.map(|kind| if kind == EngineKind::Bpf { "bpf" } else { "perf" }), bpf, perf }
    }
}

impl Trial {
    pub fn check(&self, name: &'static str, gives: &str, situation: &Situation) -> Check {
        match (&self.outcome, self.notices.first()) {
            (Err(error), _) => match fixes(error, situation) {
                fixes if fixes.is_empty() => Check::missing(name, error.to_string(), fixes),
                fixes => Check::missing(name, cause(error, situation), fixes),
            },
            (Ok(_), None) => Check::ok(name, gives),
            (Ok(_), Some(_)) => {
                let causes: Vec<String> =
                    self.notices.iter().map(|notice| first_sentence(notice.to_string())).collect();
                Check::limited(name, causes.join("; "), self.notices.iter().filter_map(|it| notice_fix(it, situation)))
            }
        }
    }
}

/// The rest of a message is a fix for any situation, and doctor knows this one.
fn first_sentence(message: String) -> String {
    message.split(". ").next().unwrap_or_default().into()
}

fn cause(error: &Error, situation: &Situation) -> String {
    match error {
        Error::Refused(_) if situation.user_namespace => "the kernel refuses BPF in a user namespace".into(),
        Error::Refused(what) if situation.seccomp => {
            format!("the seccomp filter, most likely, forbids dawdle to {what}")
        }
        Error::PerfEventsBlocked if situation.seccomp => "the seccomp filter, most likely, forbids perf events".into(),
        error => first_sentence(error.to_string()).replace("the bpf engine", "it"),
    }
}

fn more_locked_memory() -> Fix {
    Fix::new("sudo prlimit --pid $$ --memlock=unlimited", "for this shell; in a container, --ulimit memlock=-1")
}

fn notice_fix(notice: &Notice, situation: &Situation) -> Option<Fix> {
    match notice {
        Notice::ShortCopies(_) => Some(more_locked_memory()),
        Notice::CannotReadBlocked => Some(situation.set_sysctl("yama.ptrace_scope", 0)),
        _ => None,
    }
}

fn fixes(error: &Error, situation: &Situation) -> Vec<Fix> {
    let for_bpf = || situation.ways_to_gain(CapabilitySet::BPF | CapabilitySet::PERFMON, FOR_BPF);
    let unfiltered = || situation.container_flags("--security-opt seccomp=unconfined");
    match error {
        Error::NotPrivileged(_) | Error::RootWithoutCapabilities => for_bpf(),
        Error::Refused(_) if situation.user_namespace => for_bpf(),
        Error::Refused(_) if situation.seccomp => vec![unfiltered(), situation.on_the_host("no filter applies there")],
        // The filter that Docker and Podman install by default opens up for this capability.
        Error::PerfEventsBlocked if situation.seccomp => {
            vec![situation.container_with(CapabilitySet::PERFMON), unfiltered()]
        }
        Error::Paranoid(_) | Error::ParanoidOfCapabilities(_) => vec![situation.set_sysctl("perf_event_paranoid", 2)],
        Error::NotYours(_) => situation.ways_to_gain(FOR_OTHERS | CapabilitySet::PERFMON, FOR_BPF),
        Error::NoLockedMemory => vec![more_locked_memory()],
        Error::TooManyThreads(files) => {
            vec![Fix::new(format!("sudo prlimit --pid $$ --nofile={}", (files * 4).max(1 << 16)), "for this shell")]
        }
        Error::TooFrequent { .. } => vec![situation.set_sysctl("perf_event_max_sample_rate", 10_000)],
        Error::ForeignProc => vec![Fix::new("sudo mount -t proc proc /proc", "in a mount namespace of its own")],
        Error::NoKernelTypes if !fs::exists("/sys/kernel").unwrap_or(false) => {
            vec![Fix::new("sudo mount -t sysfs sysfs /sys", "")]
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::doctor::{check::Status, situation::tests::ordinary_user};

    /// A test cannot bring these about without changing the whole machine.
    #[test]
    fn system_wide_settings_have_their_commands() {
        let check = |outcome, notices| Trial { outcome, notices }.check("perf engine", "", &ordinary_user());
        let paranoid = check(Err(Error::Paranoid(3)), Vec::new());
        assert_eq!(paranoid.fixes[0].command, "sudo sysctl kernel.perf_event_paranoid=2");
        assert!(paranoid.detail.ends_with("(kernel.perf_event_paranoid is 3)"), "{paranoid:?}");
        let yama = check(Ok(EngineKind::Perf), vec![Notice::CannotReadBlocked]);
        assert_eq!((yama.status, &*yama.fixes[0].command), (Status::Limited, "sudo sysctl kernel.yama.ptrace_scope=0"));
        assert!(check(Err(Error::OldKernel("5.4".into())), Vec::new()).detail.contains("Upgrade the kernel"));
    }
}
