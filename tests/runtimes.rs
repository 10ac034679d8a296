//! A JIT runtime, whose builtins have no unwind tables and keep to no calling convention but the frame pointer.

use crate::harness::Lab;

#[test]
fn node_with_a_perf_map() {
    let Some(lab) = Lab::new(&["node"]) else { return };
    let recording = lab.record("-- node --perf-basic-prof $PROGRAMS/../../benches/stacks/documents.js");
    _ = std::fs::remove_file(format!("/tmp/perf-{}.map", recording.events[0].pid));
    let cut: Vec<_> = recording.events.iter().filter(|event| event.end != "root").collect();
    assert!(cut.len() <= recording.events.len() / 100, "{} of {} cut: {:?}", cut.len(), recording.events.len(), cut[0]);
    let is_named = |frame: &String| frame.contains("fibonacci") && frame.contains("documents.js");
    assert!(recording.events.iter().filter(|event| event.stack.iter().any(is_named)).count() >= 40);
}
