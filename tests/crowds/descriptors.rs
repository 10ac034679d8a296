//! Targets with more files, roots and journals than the recorder may have descriptors.

use std::collections::HashSet;

use crate::{
    cgroup::Cgroup,
    harness::{DAWDLE, Event, Lab, calls, eventually},
    unprivileged::as_nobody,
};

const LIMIT: &str = "prlimit --nofile=200";
const COUNT: usize = 300;
const CHAIN: [&str; 3] = ["main", "call_libraries", "in_library"];

/// Each library is stripped, and has a debug file of its own beside it.
fn with_libraries(lab: Option<Lab>) -> Option<Lab> {
    lab.inspect(|lab| {
        lab.build("hoarder.c", "-g -DLIBRARY -shared -fPIC");
        lab.run("objcopy --only-keep-debug hoarder debug && objcopy --strip-all hoarder stripped");
        for number in 0..COUNT {
            std::fs::copy(lab.path("stripped"), lab.path(&format!("l{number}.so"))).unwrap();
            std::fs::copy(lab.path("debug"), lab.path(&format!("l{number}.so.debug"))).unwrap();
        }
        lab.build_with_library("hoarder.c", "");
    })
}

/// Each library runs for two periods of the clock. `spin` is inlined, so only a debug file has its name.
fn assert_whole_and_named(events: &[Event], names: &[&str]) {
    let is_in_library = |event: &&Event| event.kind == "cpu" && calls(&event.stack, &["in_library"]);
    let samples = Vec::from_iter(events.iter().filter(is_in_library));
    let whole = samples.iter().filter(|sample| sample.end == "root" && calls(&sample.stack, names)).count();
    assert!(whole > COUNT && whole >= samples.len() * 98 / 100, "{whole} of {}", samples.len());
}

#[test]
fn libraries_beyond_the_limit_have_whole_and_named_stacks() {
    let Some(lab) = with_libraries(Lab::new(&["gcc", "objcopy", "prlimit"])) else { return };
    for engine in ["bpf", "perf"] {
        lab.run(&format!("{LIMIT} dawdle record --engine {engine} -- ./hoarder libraries {COUNT}"));
        let recording = lab.read();
        assert_whole_and_named(&recording.events, &[&CHAIN[..], &["spin"]].concat());
        assert_eq!(recording.stats["problems"], serde_json::json!([]), "{engine}");
    }
    lab.run(&format!("rm *.debug; {LIMIT} dawdle record -- ./hoarder libraries {COUNT}"));
    assert!(!lab.read().events.iter().any(|event| calls(&event.stack, &["in_library", "spin"])));
    lab.run(&format!("mkdir symbols; mv debug symbols; {LIMIT} dawdle name --debug-dir symbols"));
    assert_whole_and_named(&lab.read().events, &[&CHAIN[..], &["spin"]].concat());
}

#[test]
fn the_agent_and_an_import_keep_within_the_limit() {
    let Some(lab) = with_libraries(Lab::new(&["gcc", "objcopy", "prlimit", "perf", "unshare"])) else { return };
    let Some(cgroup) = Cgroup::new("") else { return };
    let (cgroup, hoarder) = (cgroup.0.display(), format!("./hoarder libraries {COUNT}"));
    let agent = lab.spawn(&format!("{LIMIT} dawdle agent --cgroup {cgroup} -o out -F 999 --max-overhead 100 2> log"));
    let log = || std::fs::read_to_string(lab.path("log")).unwrap_or_default();
    eventually("the agent is live", || log().contains("recording"));
    lab.run(&format!("echo $$ > {cgroup}/cgroup.procs; {hoarder}"));
    agent.interrupt();
    assert_whole_and_named(&lab.json_lines("dawdle export out --format jsonl"), &CHAIN);

    let perf = "HOME=$PWD unshare --mount --pid --fork --mount-proc perf record --quiet --no-bpf-event --no-buildid";
    lab.run(&format!("{perf} -m 8M -e cpu-clock -F 999 --call-graph dwarf,4096 -o perf.data -- {hoarder}"));
    lab.run(&format!("{LIMIT} dawdle import perf.data"));
    assert_whole_and_named(&lab.read().events, &CHAIN);
}

#[test]
fn each_container_keeps_its_jit_names_and_requests() {
    let Some(lab) = Lab::new(&["gcc", "prlimit"]) else { return };
    lab.build_with_library("hoarder.c", "");
    for engine in ["bpf", "perf"] {
        lab.run(&format!("{LIMIT} dawdle record --engine {engine} -- ./hoarder containers {COUNT}"));
        let recording = lab.read();
        let mut named = HashSet::new();
        for sample in recording.of("cpu", &["in_container"]).into_iter().filter(|sample| sample.end == "root") {
            let generated = format!("generated_{}", sample.pid);
            assert!(calls(&sample.stack, &["be_container", &generated, "in_container"]), "{engine}: {sample:?}");
            named.insert(sample.pid);
        }
        assert!(named.len() > COUNT * 3 / 4, "{engine}: {} have whole stacks: {}", named.len(), recording.stats);
        assert_eq!(lab.json("dawdle requests --json")["groups"][0]["count"], COUNT, "{engine}");
    }
}

/// Without privileges, nothing leads to a deleted file that is mapped.
#[test]
fn files_that_are_closed_and_then_deleted_are_counted_with_the_fix() {
    let Some(lab) = with_libraries(Lab::for_users(&["gcc", "objcopy", "prlimit", "setpriv"])) else { return };
    lab.run(&format!("cp {DAWDLE} ."));
    lab.run(&as_nobody(&format!("{LIMIT} ./dawdle record -- ./hoarder deleted {COUNT}")));
    let stats = lab.json("dawdle stats --json");
    let has_fix = |problem: &&serde_json::Value| {
        let text = problem["problem"].as_str().unwrap();
        text.contains("limit of 200 open files") && text.contains("ulimit -Hn")
    };
    let shown = stats["problems"].as_array().unwrap().iter().filter(has_fix).count() as u64;
    assert!(shown > 0 && stats["lost"]["files"].as_u64() >= Some(shown), "{stats}");
}
