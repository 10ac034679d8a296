//! The agent with no more than the shipped unit and DaemonSet give it. Namespaces of a test's own stand for the host.

use std::fs;

use crate::{
    cgroup::Cgroup,
    harness::{DAWDLE, Lab, NOBODY, Running, eventually, skip},
};

const SERVICE: &str = include_str!("../../packaging/systemd/dawdle-agent.service");
const MANIFEST: &str = include_str!("../../packaging/kubernetes/daemonset.yaml");
const FLAGS: &str =
    "--metrics off --rotate-every 1s --max-overhead 100 --probe-budget 100 --request 'serve name str(arg0)'";
const TRACEFS: &str = "mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing";
const SYS_ADMIN: u64 = 1 << 21;

/// A command that runs the next with these capabilities alone.
fn with_only<'a>(capabilities: impl Iterator<Item = &'a str>) -> String {
    let list =
        String::from_iter(capabilities.map(|name| format!(",+{}", name.trim_start_matches("CAP_").to_lowercase())));
    format!("setpriv --no-new-privs --inh-caps=-all --bounding-set=-all{list}")
}

fn between<'a>(text: &'a str, start: &str, end: char) -> &'a str {
    text.split_once(start).unwrap().1.split(end).next().unwrap()
}

/// It records all processes of a PID namespace of its own.
struct Node<'a> {
    lab: &'a Lab,
    init: Running,
}

impl Node<'_> {
    /// Runs `stalling` as another user, and then `script`, which execs an agent that writes to `out` and `log`.
    fn start<'a>(lab: &'a Lab, before: &str, script: &str) -> Node<'a> {
        lab.build("stalling.c", "-DPLAIN");
        let service = format!("setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups ./stalling");
        let script = format!(
            "set -e; mkdir out
             ({before}\nexec {service}) > /dev/null &
             ({script}\n) &
             while [ ! -e stop ] && kill -0 $!; do sleep 0.2; done
             kill $!; wait $!"
        );
        fs::write(lab.path("node.sh"), script).unwrap();
        Node { lab, init: lab.spawn("unshare --mount --pid --fork --mount-proc --kill-child sh node.sh > log 2>&1") }
    }

    fn await_output(&mut self, command: &str, words: &str) {
        eventually(&format!("`{command}` shows {words}"), || {
            let log = fs::read_to_string(self.lab.path("log")).unwrap_or_default();
            assert!(self.init.0.try_wait().unwrap().is_none() && !log.contains("cannot"), "{log}");
            self.lab.attempt(command).stdout.contains(words)
        });
    }

    /// Waits for requests from probes, with whole stacks.
    fn await_requests(&mut self) {
        self.await_output("dawdle requests out", "GET /cart");
        self.await_output("dawdle export out --format folded --request cart", "worker;serve;show_cart");
    }

    /// What the agent could still raise.
    fn capabilities(&self) -> u64 {
        let proc = format!("/proc/{}/root/proc", self.init.pid());
        let status = self.lab.run(&format!("grep -sh -A99 '^Name:.dawdle-writer' {proc}/*/task/*/status; true"));
        u64::from_str_radix(between(&status, "CapPrm:\t", '\n'), 16).unwrap()
    }
}

/// An agent that is killed leaves its probes' definitions behind, so it is asked to end.
impl Drop for Node<'_> {
    fn drop(&mut self) {
        fs::write(self.lab.path("stop"), "").unwrap();
        if !std::thread::panicking() {
            eventually("the agent has ended", || self.init.0.try_wait().unwrap().is_some());
        }
    }
}

fn lab(more: &[&str]) -> Option<Lab> {
    let lab = Lab::for_users(&[&["gcc", "unshare", "setpriv"], more].concat())?;
    if lab.attempt("unshare --mount --pid --fork true").status == Some(0) { Some(lab) } else { skip("namespaces") }
}

/// Starts a container as a runtime would from the manifest: `/sys` and the root are read-only, and it has no shell.
fn container() -> String {
    let mut script = format!(
        "mkdir -p root node/etc/dawdle node/var/log/pods node/var/log/containers node/var/lib
         ln -s ../../../out node/var/lib/dawdle
         echo 'all = true' > node/etc/dawdle/agent.toml
         exec unshare --mount --cgroup sh -e <<'END'
         mount -t tmpfs image root
         mkdir root/proc root/sys root/usr root/old
         ln -s usr/lib usr/lib64 root
         touch root/dawdle
         mount --bind -o ro {DAWDLE} root/dawdle
         mount --bind -o ro /usr root/usr
         mount -t proc proc root/proc
         mount --bind -o ro root/proc/sys root/proc/sys
         mount --bind /sys root/sys
         mount -o remount,bind,ro root/sys\n"
    );
    for line in MANIFEST.lines().filter(|line| line.contains("mountPath")) {
        let (name, path) = (between(line, "name: ", ','), between(line, "mountPath: ", '}').split(',').next().unwrap());
        let volume = between(MANIFEST.split_once("      volumes:").unwrap().1, &format!("- name: {name}\n"), '}');
        let source = volume.split_once("path: ").map_or(path, |(_, rest)| rest.split(',').next().unwrap());
        let (source, mode) = (
            if source.starts_with("/sys") { source.into() } else { format!("node{source}") },
            line.contains("readOnly"),
        );
        script +=
            &format!("mkdir -p root{path}\nmount --bind -o {} {source} root{path}\n", if mode { "ro" } else { "rw" });
    }
    let confined = with_only(between(MANIFEST, "add: [", ']').split(", "));
    format!(
        "{script}cd root
         pivot_root . old
         umount -l /old
         mount -o remount,bind,ro /
         exec {confined} /dawdle agent --config /etc/dawdle/agent.toml {FLAGS}\nEND"
    )
}

#[test]
fn the_daemonset_places_probes_and_names_a_container_that_is_linked_late() {
    let (uid, id) = ("0f8fad5b_d9cb_469f_a165_70867728950e", "a".repeat(64));
    let place = format!("kubepods-pod{uid}.slice:cri-containerd:{id}");
    let Some((lab, cgroup)) = lab(&["pivot_root"]).zip(Cgroup::new(&place)) else { return };
    let enter = format!("echo 0 > {}/{place}/cgroup.procs", cgroup.0.display());
    let mut node = Node::start(&lab, &enter, &format!("{TRACEFS}\n{}", container()));
    node.await_requests();
    assert_eq!(node.capabilities() & SYS_ADMIN, 0);
    node.await_output("dawdle report out --by label", "container=aaaaaaaaaaaa");
    let uid = uid.replace('_', "-");
    lab.run(&format!("cd node/var/log && mkdir pods/prod_shop_{uid} && touch containers/shop_prod_web-{id}.log"));
    node.await_output("dawdle export out --format folded --label container=web --label pod=prod/shop", "show_cart");
}

#[test]
fn the_daemonset_places_probes_on_a_node_that_has_not_mounted_tracefs() {
    let Some(lab) = lab(&["pivot_root"]) else { return };
    Node::start(&lab, "", &format!("mount -t tmpfs none /sys/kernel/tracing\n{}", container())).await_requests();
}

#[test]
fn the_unit_places_probes_under_systemd() {
    let Some((lab, cgroup)) = lab(&["systemd-run"]).zip(Cgroup::new("")) else { return };
    // A user's instance of systemd has all of the sandbox when it is root's, and sets nothing of the machine's.
    fs::create_dir_all(lab.path("units/dawdle-agent.service.d")).unwrap();
    fs::write(lab.path("units/dawdle-agent.service"), SERVICE).unwrap();
    fs::write(lab.path("units/exit.target"), "[Unit]\nDefaultDependencies=no\nWants=exit.service\n").unwrap();
    let exit = "[Unit]\nDefaultDependencies=no\nAfter=dawdle-agent.service\nSuccessAction=exit-force\n";
    fs::write(lab.path("units/exit.service"), exit).unwrap();
    let changes = format!(
        "[Unit]\nDefaultDependencies=no\nConflicts=exit.target\nBefore=exit.target\n[Service]\nExecStart=\nExecStart=/run/dawdle agent -a -o /run/state/dawdle {FLAGS}\n\
         StandardOutput=append:{}\n",
        lab.path("log").display()
    );
    fs::write(lab.path("units/dawdle-agent.service.d/test.conf"), changes).unwrap();
    let script = format!(
        "{TRACEFS}
         mount -t tmpfs none /run
         mkdir -p /run/systemd/system /run/user /run/state/dawdle
         mount --bind out /run/state/dawdle
         touch /run/dawdle && mount --bind {DAWDLE} /run/dawdle
         echo 0 > {}/cgroup.procs
         export XDG_RUNTIME_DIR=/run/user XDG_CONFIG_HOME=/run/state XDG_STATE_HOME=/run/state SYSTEMD_UNIT_PATH=$PWD/units
         exec unshare --cgroup sh -c 'mount -t cgroup2 none /sys/fs/cgroup && exec /lib/systemd/systemd --user --unit dawdle-agent.service --log-target console'",
        cgroup.0.display()
    );
    let mut node = Node::start(&lab, "", &script);
    node.await_requests();
    assert_eq!(node.capabilities() & SYS_ADMIN, 0);
}

/// With the unit's capabilities alone, for a kernel's setting that only a guest may have. Gives whether the agent kept
/// `CAP_SYS_ADMIN`.
pub fn run_as_the_unit(lab: &Lab) -> bool {
    let confined = with_only(between(SERVICE, "\nCapabilityBoundingSet=", '\n').split(' '));
    let script = format!("{TRACEFS}\nexec {confined} dawdle agent -a -o out {FLAGS}");
    let mut node = Node::start(lab, "", &script);
    node.await_requests();
    node.capabilities() & SYS_ADMIN != 0
}

#[test]
fn the_units_capabilities_are_enough() {
    let Some(lab) = lab(&[]) else { return };
    assert!(!run_as_the_unit(&lab));
}
