//! Settings of the whole machine that stand in dawdle's way. Only a guest's may be changed.

use std::fs;

use crate::{cgroup::Cgroup, harness::Lab};

const LEVEL: &str = "/proc/sys/kernel/perf_event_paranoid";

#[test]
#[ignore = "only for `cargo xtask vm`"]
fn capabilities_that_are_not_enough_at_debians_level_are_told_the_fix() {
    assert!(crate::guest::exchange().is_some(), "this sets a sysctl, and so runs only in `cargo xtask vm`");
    let (lab, usual) = (Lab::new(&["setpriv"]).unwrap(), fs::read(LEVEL).unwrap());
    fs::write(LEVEL, "3").unwrap();
    let done = lab.attempt("setpriv --inh-caps=-all --bounding-set=-sys_admin dawdle record --engine bpf -- true");
    fs::write(LEVEL, usual).unwrap();
    assert!(done.status == Some(125) && done.stderr.contains("wants CAP_SYS_ADMIN"), "{}", done.stderr);
}

#[test]
#[ignore = "only for `cargo xtask vm`"]
fn the_units_capabilities_are_enough_at_debians_level() {
    assert!(crate::guest::exchange().is_some(), "this sets a sysctl, and so runs only in `cargo xtask vm`");
    let (lab, usual) = (Lab::new(&["gcc", "setpriv", "unshare"]).unwrap(), fs::read(LEVEL).unwrap());
    fs::write(LEVEL, "3").unwrap();
    let has_kept_it = std::panic::catch_unwind(|| crate::agent::packaging::run_as_the_unit(&lab));
    fs::write(LEVEL, usual).unwrap();
    assert!(has_kept_it.unwrap());
}

#[test]
#[ignore = "only for `cargo xtask vm`"]
fn a_cgroup_without_the_perf_controller_is_told_the_fix() {
    assert!(crate::guest::exchange().is_some(), "this moves a controller, and so runs only in `cargo xtask vm`");
    let (lab, cgroup) = (Lab::new(&[]).unwrap(), Cgroup::new("inner").unwrap());
    lab.run("mkdir v1 && mount -t cgroup -o perf_event none v1");
    let done = lab.attempt(&format!("dawdle record --engine perf --cgroup {} -d 0.1", cgroup.0.display()));
    lab.run("umount v1");
    assert!(done.status == Some(125) && done.stderr.contains("lacks the perf_event controller"), "{}", done.stderr);
}
