//! Many threads, processes and files.

mod descriptors;

use std::collections::HashSet;

use crate::harness::{Lab, MS, Recording};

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

fn assert_nothing_is_lost(recording: &Recording) {
    let lost = recording.stats["lost"].as_object().unwrap();
    assert!(["ring_full", "stack_copies", "side_band"].iter().all(|cause| lost[*cause] == 0), "{lost:?}");
}

#[test]
fn ten_thousand_threads_that_wake_at_once_are_all_recorded() {
    let Some(lab) = Lab::new(&["gcc"]).inspect(|lab| lab.build("herd.c", "")) else { return };
    let recording = lab.record("-- ./herd 10000 2");
    assert_nothing_is_lost(&recording);
    let mut sleeps = recording.sleeps(&["park"]);
    sleeps.retain(|wait| wait.weight_ns >= 100 * MS && wait.end == "root");
    // The kernel may skip the hook for a few, which it then counts.
    let skipped = recording.stats["lost"]["hook_skipped"].as_u64().unwrap();
    assert!(sleeps.len() as u64 + skipped >= 19_990, "{}", sleeps.len());
}

#[test]
fn three_thousand_live_processes_have_whole_stacks() {
    let Some(lab) = Lab::new(&["gcc"]).inspect(|lab| lab.build("family.c", "")) else { return };
    for way in ["", "exec"] {
        let recording = lab.record(&format!("-- ./family 3000 {way}"));
        assert_nothing_is_lost(&recording);
        let whole =
            recording.sleeps(&["main", "be_child", "await_round"]).into_iter().filter(|wait| wait.end == "root");
        assert!(whole.filter(|wait| wait.weight_ns >= 100 * MS).count() >= 8950, "{way}: {}", recording.stats);
    }
}
