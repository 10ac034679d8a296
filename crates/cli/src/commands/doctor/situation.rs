//! Who dawdle is and what confines it, and so which commands could give it more.

use std::{env, fs, io::ErrorKind::PermissionDenied, path::PathBuf};

use dawdle_elf::Root;
use dawdle_text::quoted;
use rustix::{fs::StatVfsMountFlags, thread::CapabilitySet};
use serde::{Serialize, Serializer};

use super::check::Fix;

/// What the bpf engine uses on a user's own processes.
pub const FOR_BPF: CapabilitySet = CapabilitySet::BPF
    .union(CapabilitySet::PERFMON)
    .union(CapabilitySet::SYSLOG)
    .union(CapabilitySet::IPC_LOCK)
    .union(CapabilitySet::SYS_NICE);
/// And on those of other users.
pub const FOR_OTHERS: CapabilitySet = CapabilitySet::SYS_PTRACE.union(CapabilitySet::DAC_READ_SEARCH);
const INSTALLED: &str = "/usr/local/bin/dawdle";

#[derive(Debug, Serialize)]
pub struct Situation {
    pub kernel: String,
    pub uid: u32,
    /// Those in effect that matter to dawdle.
    #[serde(serialize_with = "as_names")]
    pub capabilities: CapabilitySet,
    pub container: Option<String>,
    /// Capabilities then count for nothing with BPF and perf events.
    pub user_namespace: bool,
    pub seccomp: bool,
    /// Neither sudo nor a file's capabilities then have any effect.
    pub no_new_privileges: bool,
    pub perf_event_paranoid: Option<i32>,
    /// The most that this process and its descendants can ever hold.
    #[serde(skip)]
    pub bounds: CapabilitySet,
    #[serde(skip)]
    pub program: PathBuf,
    #[serde(skip)]
    pub ignores_file_capabilities: bool,
    /// The process that was asked about cannot be read, so no fix is whole without [`FOR_OTHERS`].
    #[serde(skip)]
    pub is_target_closed: bool,
}

/// A value under `/proc/sys/kernel`.
pub fn sysctl(name: &str) -> Option<i32> {
    fs::read_to_string(format!("/proc/sys/kernel/{}", name.replace('.', "/"))).ok()?.trim().parse().ok()
}

/// As `setcap` spells them.
pub fn names(capabilities: CapabilitySet) -> Vec<String> {
    capabilities.iter_names().map(|(name, _)| format!("cap_{}", name.to_lowercase())).collect()
}

fn as_names<S: Serializer>(capabilities: &CapabilitySet, serializer: S) -> Result<S::Ok, S::Error> {
    names(*capabilities).serialize(serializer)
}

impl Situation {
    pub fn observe(target: Option<u32>) -> Situation {
        let held = rustix::thread::capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective);
        let relevant = FOR_BPF | FOR_OTHERS | CapabilitySet::SYS_ADMIN | CapabilitySet::CHECKPOINT_RESTORE;
        let is_within_bounds =
            |one: &CapabilitySet| rustix::thread::capability_is_in_bounding_set(*one).unwrap_or(false);
        let is_whole_map = |map: String| map.split_whitespace().eq(["0", "0", "4294967295"]);
        let program = env::current_exe().unwrap_or(INSTALLED.into());
        let markers = [("/run/.containerenv", "podman"), ("/.dockerenv", "docker")];
        let marked = markers.into_iter().find(|(path, _)| fs::exists(path).unwrap_or(false));
        Situation {
            kernel: rustix::system::uname().release().to_string_lossy().into_owned(),
            uid: rustix::process::geteuid().as_raw(),
            capabilities: held & relevant,
            container: (env::var_os("KUBERNETES_SERVICE_HOST").map(|_| "kubernetes".into()))
                .or(marked.map(|(_, runtime)| runtime.into()))
                .or(env::var("container").ok().filter(|name| !name.is_empty())),
            user_namespace: !fs::read_to_string("/proc/self/uid_map").map_or(true, is_whole_map),
            seccomp: dawdle_procfs::status(std::process::id(), "Seccomp").is_some_and(|mode| mode != "0"),
            no_new_privileges: rustix::thread::no_new_privs().unwrap_or(false),
            perf_event_paranoid: sysctl("perf_event_paranoid"),
            bounds: relevant.iter().filter(is_within_bounds).collect(),
            ignores_file_capabilities: rustix::fs::statvfs(&program)
                .is_ok_and(|it| it.f_flag.contains(StatVfsMountFlags::NOSUID)),
            program,
            is_target_closed: target
                .is_some_and(|pid| Root::of(pid).is_err_and(|error| error.kind() == PermissionDenied)),
        }
    }

    pub fn describe_user(&self) -> String {
        let mut parts = vec![if self.uid == 0 { "root".into() } else { format!("user {}", self.uid) }];
        if self.uid != 0 && !self.capabilities.is_empty() {
            parts.push(format!("with {}", names(self.capabilities).join(", ")));
        }
        let lacking = (FOR_BPF | FOR_OTHERS) - self.capabilities;
        parts.extend((self.uid == 0 && !lacking.is_empty()).then(|| format!("without {}", names(lacking).join(", "))));
        parts.extend(self.container.as_ref().map(|runtime| format!("in a container ({runtime})")));
        let limits = [
            (self.user_namespace, "in a user namespace"),
            (self.seccomp, "under a seccomp filter"),
            (self.no_new_privileges && self.uid != 0, "and may gain no privileges"),
        ];
        parts.extend(limits.into_iter().filter(|(holds, _)| *holds).map(|(_, words)| words.into()));
        parts.join(", ")
    }

    /// The ways to come by these capabilities from here, with as many of `helpful` as can be had.
    pub fn ways_to_gain(&self, needed: CapabilitySet, helpful: CapabilitySet) -> Vec<Fix> {
        let needed = if self.is_target_closed { needed | FOR_OTHERS } else { needed };
        if self.user_namespace {
            return vec![self.on_the_host("root of a user namespace has no privileges in the kernel")];
        }
        if self.uid == 0 || self.no_new_privileges || !self.bounds.contains(needed) {
            return vec![self.container_with(needed | helpful), self.on_the_host("nothing inside need change")];
        }
        let program = quoted(&self.program.to_string_lossy());
        // The kernel refuses to run a file that has a capability beyond the bounds.
        let list = names((needed | helpful | self.capabilities) & self.bounds).join(",");
        let setcap = match self.ignores_file_capabilities {
            true => format!("sudo install {program} {INSTALLED} && sudo setcap {list}=ep {INSTALLED}"),
            false => format!("sudo setcap {list}=ep {program}"),
        };
        let reach = if needed.intersects(FOR_OTHERS) { "read any process and file" } else { "watch any process" };
        vec![
            Fix::new("sudo dawdle record ...", ""),
            Fix::new(setcap, format!("no more sudo, but whoever may run that file can {reach}")),
        ]
    }

    /// How to start this container, or whatever confines dawdle, with the capabilities.
    pub fn container_with(&self, capabilities: CapabilitySet) -> Fix {
        let names = capabilities.iter_names().map(|(name, _)| name);
        if self.container.as_deref() == Some("kubernetes") {
            let list = Vec::from_iter(names).join(", ");
            let context = format!("securityContext: {{runAsUser: 0, capabilities: {{add: [{list}]}}}}");
            return Fix::new(context, "in the container's spec");
        }
        let flags: String = names.map(|name| format!("--cap-add {name} ")).collect();
        self.container_flags(&format!("{}{flags}", if self.uid == 0 { "" } else { "--user 0 " }))
    }

    pub fn container_flags(&self, flags: &str) -> Fix {
        let runtime = if self.container.as_deref() == Some("podman") { "sudo podman" } else { "docker" };
        let note =
            if self.container.is_some() { "start the container so" } else { "or the same in whatever sandbox this is" };
        Fix::new(format!("{runtime} run {} ...", flags.trim_end()), note)
    }

    pub fn on_the_host(&self, why: &str) -> Fix {
        Fix::new("sudo dawdle record -p PID", format!("on the host, with the pid seen there: {why}"))
    }

    pub fn set_sysctl(&self, name: &str, value: i32) -> Fix {
        let place = if self.container.is_some() || self.user_namespace { "on the host, " } else { "" };
        Fix::new(format!("sudo sysctl kernel.{name}={value}"), format!("{place}for all users, until the next boot"))
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn ordinary_user() -> Situation {
        Situation {
            kernel: "6.1.0".into(),
            uid: 1000,
            capabilities: CapabilitySet::empty(),
            container: None,
            user_namespace: false,
            seccomp: false,
            no_new_privileges: false,
            perf_event_paranoid: Some(3),
            bounds: FOR_BPF | FOR_OTHERS,
            program: "/my tools/dawdle".into(),
            ignores_file_capabilities: false,
            is_target_closed: false,
        }
    }

    #[test]
    fn only_ways_that_can_work_are_offered() {
        let ways = |situation: Situation| {
            let fixes = situation.ways_to_gain(CapabilitySet::BPF, CapabilitySet::SYSLOG);
            Vec::from_iter(fixes.into_iter().map(|fix| fix.command)).join("\n")
        };
        assert!(ways(ordinary_user()).ends_with("\nsudo setcap cap_syslog,cap_bpf=ep '/my tools/dawdle'"));
        assert!(ways(Situation { bounds: CapabilitySet::BPF, ..ordinary_user() }).contains("setcap cap_bpf=ep"));
        assert!(ways(Situation { ignores_file_capabilities: true, ..ordinary_user() }).ends_with(INSTALLED));
        let bounded = Situation { bounds: CapabilitySet::SYSLOG, ..ordinary_user() };
        assert!(ways(bounded).starts_with("docker run --user 0 --cap-add SYSLOG --cap-add BPF ..."));
        let pod = Situation { no_new_privileges: true, container: Some("kubernetes".into()), ..ordinary_user() };
        assert!(ways(pod).contains("add: [SYSLOG, BPF]"));
        assert_eq!(ways(Situation { user_namespace: true, ..ordinary_user() }), "sudo dawdle record -p PID");
    }
}
