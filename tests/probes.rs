//! Requests from probes, in programs that know nothing of dawdle.

mod harm;

use std::{io::Write, process::Stdio};

use serde_json::{Value, json};

use crate::harness::{Lab, MS, Recording, Running, eventually, weight};

fn built() -> Option<Lab> {
    let lab = Lab::new(&["g++", "dtrace"])?;
    lab.build_with("g++", "probed.cpp", "-foptimize-sibling-calls -ldl");
    Some(lab)
}

/// By name, and the faults.
pub fn counts(lab: &Lab) -> (Value, Value) {
    let summary = lab.json("dawdle requests --json");
    let groups = summary["groups"].as_array().unwrap().iter();
    let counts = groups.map(|group| (group["name"].as_str().unwrap(), group["count"].clone())).collect();
    (counts, summary["faults"].clone())
}

/// The shortest first.
fn latencies(lab: &Lab) -> Vec<u64> {
    let slowest = lab.json("dawdle requests --json --slowest 100")["slowest"].clone();
    slowest.as_array().unwrap().iter().rev().map(|request| request["latency_ns"].as_u64().unwrap()).collect()
}

/// Sleeps in `inside` belong to a request, those in `outside` to none, and every stack is whole.
fn assert_bounds_hold(recording: &Recording, inside: &str, outside: &str) {
    let (inside, outside) = (recording.sleeps(&[inside]), recording.sleeps(&[outside]));
    assert!(!inside.is_empty() && inside.iter().all(|wait| wait.rest["activity"].is_string()), "{inside:?}");
    assert!(!outside.is_empty() && outside.iter().all(|wait| wait.rest["activity"].is_null()), "{outside:?}");
    assert!(inside.iter().all(|wait| wait.end == "root"), "{inside:?}");
}

#[test]
fn only_outermost_calls_count_however_they_end() {
    let Some(lab) = built() else { return };
    for (mode, function, expected, faults) in [
        ("recursion", "recurse", json!({"shop::recurse": 6}), json!({})),
        ("leaving", "leave", json!({"leave": 4}), json!({"abandoned": 4})),
        ("jumps", "jump", json!({"jump": 6}), json!({})),
        ("fibers", "yielding", json!({"yielding": 2}), json!({})),
    ] {
        let recording = lab.record(&format!("--request {function} -- env ./probed {mode}"));
        assert_eq!(counts(&lab), (expected, faults), "{mode}");
        assert_bounds_hold(&recording, "inside", "outside");
        assert!(latencies(&lab)[0] >= 20 * MS, "{mode}: {:?}", latencies(&lab));
    }

    // Where a jump out of the file returns to is learnt from the first call.
    lab.record("--request jump -- ./probed pointer");
    assert_eq!(counts(&lab), (json!({"jump": 6}), json!({"ended_at_jump": 1})));
    assert!(latencies(&lab)[1] >= 20 * MS);

    // These returns are probed at their stack checks.
    lab.build_with("g++", "probed.cpp", "-fstack-protector-all -ldl");
    assert_bounds_hold(&lab.record("--request recurse -- ./probed recursion"), "inside", "outside");
    assert_eq!(counts(&lab), (json!({"shop::recurse": 6}), json!({})));
}

#[test]
fn rust_panics_and_goroutines() {
    let Some(lab) = Lab::new(&["rustc", "go"]) else { return };
    lab.run("rustc -O $PROGRAMS/panicking.rs");
    let recording = lab.record("--request 'Cart::load' -- ./panicking 2> /dev/null");
    assert_eq!(counts(&lab), (json!({"panicking::Cart::load": 3}), json!({"abandoned": 3})));
    assert_bounds_hold(&recording, "panicking::Cart::load", "panicking::outside");

    lab.run("GOCACHE=$PWD/go go build -ldflags='-s -w' $PROGRAMS/served.go");
    let recording = lab.record("--request 'main.serve name url(arg0, arg1)' -- ./served");
    assert_eq!(counts(&lab), (json!({"/cart/{id}": 20}), json!({"abandoned": 2})));
    assert!(latencies(&lab)[0] >= 35 * MS);
    let (serving, idle) = (recording.of("cpu", &["main.spin"]), recording.of("cpu", &["main.idle"]));
    assert!(!serving.is_empty() && serving.iter().all(|sample| sample.rest["activity"].is_string()));
    assert!(!idle.is_empty() && idle.iter().all(|sample| sample.rest["activity"].is_null()));
}

#[test]
fn begins_and_ends_pair_by_thread_or_by_key() {
    let Some(lab) = built() else { return };
    let usdt = "--begin 'usdt:shop:job-start if arg1 < 3 name sql(arg0)' --end usdt:job__done";
    assert_bounds_hold(
        &lab.record("--begin usdt:job__start --end 'return work' -- ./probed jobs"),
        "inside",
        "outside",
    );
    lab.record(&format!("{usdt} -- ./probed jobs"));
    assert_eq!(counts(&lab).0, json!({"SELECT ?": 2}));
    assert!(!lab.run("dawdle requests --json; dawdle stats").contains("secret"));
    lab.record(&format!("{usdt} --raw-names -- ./probed jobs"));
    assert_eq!(counts(&lab).0, json!({"SELECT 'secret'": 1, "SELECT 2": 1}));

    // Without a word on who works for it, a request's time is unknown, and nothing is charged to it.
    let keyed = "--begin 'submit key arg0 name i32(*(arg0 + 80))' --end 'return work if i32(retval) < 0 key arg0'";
    let said = lab.attempt(&format!("dawdle record {keyed} -- ./probed jobs")).stderr;
    assert!(said.contains("Add --resume and --pause"), "{said}");
    let slowest = lab.explained("--slowest 1")[0].clone();
    assert!(slowest["name"] == "submit 3" && slowest["parts"][0]["kind"] == "unknown", "{slowest}");
    assert!(slowest["latency_ns"].as_u64().unwrap() >= 70 * MS);
    assert!(lab.read().events.iter().all(|event| event.rest["activity"].is_null()));

    lab.record(&format!("{keyed} --resume 'work key arg0' --pause finish -- ./probed jobs"));
    let parts = lab.explained("--activity 2")[0]["parts"].clone();
    let has = |is_it: &dyn Fn(&Value) -> bool| parts.as_array().unwrap().iter().any(is_it);
    assert!(has(&|part| part["kind"] == "unscheduled" && part["ns"].as_u64() >= Some(20 * MS)), "{parts}");
    assert!(has(&|part| part["kind"] == "wait" && part["stack"].to_string().contains("inside")), "{parts}");
}

#[test]
fn a_field_is_found_from_debug_data_or_by_its_text_or_not_at_all() {
    let Some(lab) = built() else { return };
    let record = |like: &str| {
        std::fs::write(
            lab.path("mine"),
            format!("# Jobs\r\nrequest work\r\n  name sql(*(arg0 + job.text)) {like}\r\n"),
        )
        .unwrap();
        (lab.attempt("dawdle record --preset mine -- ./probed jobs").stderr, counts(&lab).0)
    };
    let named = json!({"SELECT ?": 2, "DELETE FROM t": 1});
    let (said, found) = record("");
    assert!(said.contains("no debug information on job.text") && found == json!({"work": 3}), "{said}{found}");
    let (said, found) = record("like 'INSERT *'");
    assert!(said.contains("no request's name could be read") && found == json!({"work": 3}), "{said}{found}");
    // The last job's text lies within reach of the first's, so only it is certain.
    assert_eq!(record("like 'select *|delete *'").1["DELETE FROM t"], 1);
    lab.build_with("g++", "probed.cpp", "-g -ldl");
    assert_eq!(record("").1, named);
}

fn waiting_for_a_line(lab: &Lab) -> Running {
    let mut command = lab.command("exec ./probed children > /dev/null");
    let running = Running(command.stdin(Stdio::piped()).spawn().unwrap());
    let path = format!("/proc/{}/wchan", running.pid());
    eventually("it waits", || std::fs::read_to_string(&path).unwrap().contains("pipe"));
    running
}

/// How many kilobytes of its code the kernel has made a copy of, in order to put a probe there.
fn patched_kb(process: &Running) -> u64 {
    let maps = std::fs::read_to_string(format!("/proc/{}/smaps", process.pid())).unwrap();
    let of_code = maps.split(" r-xp ").skip(1).filter_map(|mapping| mapping.split("Anonymous:").nth(1));
    of_code.map(|rest| rest.split_whitespace().next().unwrap().parse::<u64>().unwrap()).sum()
}

#[test]
fn children_are_probed_from_their_first_call_and_strangers_not_at_all() {
    let Some(lab) = built() else { return };
    let (mut target, stranger) = (waiting_for_a_line(&lab), waiting_for_a_line(&lab));
    let recorder = lab.attach(&format!("--request brief -p {}", target.pid()));
    let patched = [&target, &stranger].map(patched_kb);
    target.0.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert_eq!(recorder.finish().0, Some(0));
    assert_eq!(counts(&lab).0, json!({"brief": 100}));
    let is_machine_wide = lab.json("dawdle stats --json")["probes"]["machine_wide"] == true;
    assert_eq!(is_machine_wide, !crate::harness::kernel_is_at_least(6, 12));
    assert!(patched[0] > 0 && (patched[1] > 0) == is_machine_wide, "{patched:?}");

    // A killed recorder's probes go with it.
    let mut target = stranger;
    drop(lab.attach(&format!("--request brief -p {}", target.pid())));
    target.0.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert!(target.0.wait().unwrap().success());
}

#[test]
fn a_library_is_probed_when_it_is_loaded_or_before_if_it_is_named() {
    let Some(lab) = built() else { return };
    lab.run("echo 'int usleep(int); void served(void) { usleep(1000); }' | gcc -shared -fPIC -xc - -o late.so");
    let said = lab.attempt("LIBRARY=./late.so dawdle record --request served -- ./probed library").stderr;
    assert!(said.contains("may miss their first calls") && !said.contains("never placed"), "{said}");
    assert!(counts(&lab).0["served"].as_u64() >= Some(3));
    lab.run("LIBRARY=./late.so dawdle record --request 'served in ./late.so' -- ./probed library");
    assert_eq!(counts(&lab).0, json!({"served": 4}));
}

#[test]
fn a_near_name_in_a_library_does_not_hide_that_the_program_is_stripped() {
    let Some(lab) = built() else { return };
    let said = lab.attempt("strip probed; dawdle record --request mallocc -- ./probed hot 1 0").stderr;
    assert!(said.contains("Did you mean `malloc`") && said.contains("if it is stripped"), "{said}");
}

#[test]
fn costly_probes_are_windowed_and_stacks_in_their_traps_are_whole() {
    let Some(lab) = built() else { return };
    let recording = lab.record("--request brief --probe-budget 100 -- ./probed hot 700 0");
    let samples = recording.of("cpu", &[]);
    let is_right =
        |stack: &[String]| !stack.contains(&"brief".into()) || stack.ends_with(&["main".into(), "brief".into()]);
    let whole = samples.iter().copied().filter(|sample| sample.end == "root" && is_right(&sample.stack));
    assert!(weight(whole) >= weight(samples.iter().copied()) / 100 * 99, "{}", recording.stats["stacks"]);
    if recording.stats["lost"]["probe_hits"] == 0 {
        assert_eq!(counts(&lab).0["brief"], recording.truth("calls"));
    }
    assert_eq!(recording.stats["probes"]["skipped_ns"], 0);

    let recording = lab.record("--request brief --probe-budget 1 -- ./probed hot 2500 0");
    let probes = &recording.stats["probes"];
    assert!(probes["skipped_ns"].as_u64() > Some(500 * MS) && probes["cost_ns"].as_u64() > Some(0), "{probes}");
    assert!(recording.events.iter().any(|event| event.rest["activity_unknown"] == true));
    let group = lab.json("dawdle requests --json")["groups"][0].clone();
    assert!(group["count"].is_null() && (1..recording.truth("calls")).contains(&group["seen"].as_u64().unwrap()));
    assert!(lab.run("dawdle requests").contains("more than were seen"));
    assert!(lab.attempt("dawdle diff profile.dawdle profile.dawdle --per request").stderr.contains("only some of its"));
}

#[test]
fn mistakes_point_at_their_place_and_leave_no_file() {
    let Some(lab) = built() else { return };
    let target = waiting_for_a_line(&lab);
    for (flags, words) in [
        ("--request yeilding", "Did you mean `yielding`?\n    yeilding\n    ^^^^^^^^"),
        ("--begin usdt:shop:job__strat --end work", "Did you mean `usdt:shop:job__start`"),
        ("--begin 'usdt:job__start if arg2' --end work", "this probe has 2 arguments"),
        ("--request 'work name str(arg0'", "expected `)`"),
        ("--request 'work if *(arg0 + job.size)'", "no debug information on job.size"),
        ("--begin work", "`begin` needs `end`"),
        ("--preset postgers", "Did you mean `postgres`?"),
        ("--preset nginx", "Is the preset for this program?"),
        ("--preset probed", "not text"),
    ] {
        let done = lab.attempt(&format!("dawdle record {flags} -p {} -d 1", target.pid()));
        assert!(done.status == Some(125) && done.stderr.contains(words), "{flags}: {}", done.stderr);
    }
    assert!(!lab.path("profile.dawdle").exists());
}

#[test]
fn a_files_probes_are_listed_and_a_processs_are_tried() {
    let Some(lab) = built() else { return };
    let text = lab.run("dawdle probes probed --matching JOB; dawdle probes probed -m recurse");
    assert!(
        text.contains("usdt:shop:job__start  probed, 2 arguments") && text.contains("shop::recurse<int>"),
        "{text}"
    );
    assert!(lab.attempt("dawdle probes $PROGRAMS/probed.cpp").stderr.contains("not an ELF file"));
    lab.run("dawdle probes --preset nginx > mine");
    assert!(lab.attempt("dawdle record --preset mine true").stderr.contains("mine, line 3"));

    let target = lab.start("./probed endless");
    let text = lab.run(&format!("dawdle probes -p {}", target.pid()));
    assert!(text.contains("name sql(arg0) gives SELECT ? | DELETE FROM t"), "{text}");
}
