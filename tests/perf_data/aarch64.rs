//! A recording from AArch64, read on any machine.

use super::{export, lab, names};

#[test]
fn its_stack_copies_are_walked_through_leaves_and_signed_return_addresses() {
    let lab = lab();
    lab.run(
        "install -D fixtures/aarch64/demo root/tmp/demo && dawdle import --symfs root fixtures/aarch64/copies.data",
    );
    let events = export(&lab, "--function compute");
    for caller in ["from_left", "from_right"] {
        let is_its = |event: &&serde_json::Value| names(&event["stack"]) == ["_start", "work", caller, "compute"];
        assert!(events.iter().filter(is_its).count() > events.len() / 3, "{events:?}");
    }
    assert!(events.len() > 20 && events.iter().all(|event| event["end"] == "root" && event["inferred"] == false));
}

/// `cargo xtask vm --arch aarch64 the_fixture_anew` leaves the file beside the guest's console.
#[test]
#[cfg(target_arch = "aarch64")]
#[ignore = "it makes the fixture"]
fn the_fixture_anew() {
    let (lab, Some(out)) = (lab(), crate::guest::exchange()) else { return };
    lab.run("cp fixtures/aarch64/demo /tmp/demo");
    lab.run("cd /tmp && perf record -N --no-bpf-event -z -e cpu-clock:u -F 999 --call-graph dwarf,256 -o copies.data ./demo");
    assert!(std::fs::copy("/tmp/copies.data", out.join("copies.data")).unwrap() > 0);
}
