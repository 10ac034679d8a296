//! A probe changes nothing in the program, whatever else happens to its code.

use serde_json::json;

use super::counts;
use crate::harness::{Lab, Running, eventually};

fn lab(tools: &[&str]) -> Option<Lab> {
    Lab::new(&[tools, &["gcc"]].concat()).inspect(|lab| lab.build("probe_harm.c", ""))
}

#[test]
fn data_inside_a_function_gets_no_probe() {
    let Some(lab) = lab(&[]) else { return };
    assert_eq!(lab.record("--request look_up -- ./probe_harm table").stdout, "0xc3\n");
    assert_eq!(counts(&lab).0, json!({"look_up": 1}));
}

#[test]
fn a_return_probe_reads_memory_as_it_is_at_the_return() {
    let Some(lab) = lab(&[]) else { return };
    lab.record("--begin 'return fill name str(arg0)' --end done -- ./probe_harm receive");
    assert_eq!(counts(&lab).0, json!({"new": 5}));
}

#[test]
fn a_program_that_is_overwritten_in_place_is_probed_anew() {
    let Some(lab) = lab(&[]) else { return };
    lab.run("mv probe_harm app");
    lab.build("probe_harm.c", "-DSECOND");
    lab.record("--request handle -- sh -ec './app calls 50; cp probe_harm app; sleep 1; ./app calls 70' ./app");
    let (counts, faults) = counts(&lab);
    assert!(counts == json!({"handle": 120}) && faults["file_rewritten"] == 1, "{counts} {faults}");
}

/// It has a breakpoint on the probed function, and goes on from there until the target exits.
fn debug(lab: &Lab, target: &Running) -> Running {
    let commands = "-ex 'break handle' -ex 'ignore 1 1000000' -ex 'shell touch attached' -ex continue";
    let debugger = lab.spawn(&format!("gdb -nx -batch -p {} {commands} > debugged 2>&1", target.pid()));
    eventually("gdb is attached", || lab.path("attached").exists());
    debugger
}

#[test]
fn a_debugger_beside_a_probe_harms_nothing_and_hides_nothing() {
    for is_debugger_first in [false, true] {
        let Some(lab) = lab(&["gdb"]) else { return };
        let target = lab.start("./probe_harm calls");
        let first = is_debugger_first.then(|| debug(&lab, &target));
        let recorder = lab.attach(&format!("--request handle --probe-budget 100 -p {}", target.pid()));
        let debugger = first.unwrap_or_else(|| debug(&lab, &target));
        let seen = || {
            let summary = serde_json::from_str::<serde_json::Value>(&lab.attempt("dawdle requests --json").stdout);
            summary.ok().and_then(|summary| summary["groups"][0]["count"].as_u64()).unwrap_or(0)
        };
        let before = seen();
        eventually("requests are counted under the debugger", || seen() > before + 600);
        recorder.interrupt();
        std::thread::sleep(std::time::Duration::from_millis(300));
        lab.run("touch stop");
        debugger.finish();
        assert_eq!(target.finish().0, Some(0), "{}", lab.run("cat debugged"));
        assert!(lab.run("cat debugged").contains("exited normally"));
        assert_eq!(lab.json("dawdle stats --json").to_string().contains("already being traced"), is_debugger_first);
    }
}
