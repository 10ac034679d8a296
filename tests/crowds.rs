//! Many threads, processes and files.

mod descriptors;

use std::collections::HashSet;

use crate::harness::{Lab, MS};

fn lab() -> Option<Lab> {
    Lab::new(&["gcc"]).inspect(|lab| {
        lab.run("gcc -O2 -fno-optimize-sibling-calls -pthread $PROGRAMS/../../benches/overhead/crowd.c -o crowd");
    })
}

/// The programs have an array for the state of 4,096 threads, and task storage for the rest.
#[test]
fn threads_beyond_the_array_are_recorded_alike() {
    let Some(lab) = lab() else { return };
    let recording = lab.record("-- ./crowd threads 5000 2.5");
    let sleeps = recording.sleeps(&["doze"]).into_iter().filter(|wait| wait.weight_ns > 100 * MS && wait.end == "root");
    let sleepers = sleeps.map(|wait| wait.tid).collect::<HashSet<_>>().len() as u64;
    // On a busy machine, the last threads may start too late for a long sleep.
    assert!(
        sleepers + recording.stats["lost"]["ring_full"].as_u64().unwrap() > 4400,
        "{sleepers}: {}",
        recording.stats
    );
}

#[test]
fn a_spawned_child_costs_a_copy_of_its_own_stack_and_not_of_its_parents() {
    let Some(lab) = lab() else { return };
    let recording = lab.record("-F 1 -- env -i ./crowd processes 100 1");
    let children = recording.stdout.trim().parse::<u64>().unwrap();
    let bytes = recording.stats["overhead"]["record_bytes"].as_u64().unwrap();
    assert!(children > 10 && bytes < 200_000 + children * 25_000, "{bytes} bytes for {children} children");
}
