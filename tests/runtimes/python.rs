//! Python's frames, against Python's own account of them.

use serde_json::{Value, json};

use crate::{
    harness::{DAWDLE, Lab, MS, calls, weight},
    unprivileged::as_nobody,
};

pub const SYSTEM: &str = "/usr/bin/python3";

/// The system's is stripped and static on Debian.
pub fn pythons() -> Vec<String> {
    super::versions(SYSTEM, &["python3.9", "python3.14"])
}

/// Root first, each as its name, file and line.
fn python_frames(event: &Value) -> Vec<Value> {
    let all = event["stack"].as_array().unwrap().iter().zip(event["frames"].as_array().unwrap());
    all.filter(|(_, frame)| frame["language"] == "python")
        .map(|(name, frame)| json!([name, frame["file"], frame["line"]]))
        .collect()
}

#[test]
fn names_files_and_lines_are_pythons_own_from_the_kernel_and_from_outside() {
    let Some(lab) = Lab::new(&[SYSTEM]) else { return };
    for (python, engine) in pythons().iter().flat_map(|python| [(python, "bpf"), (python, "perf")]) {
        // The kernel copies only the start of a long table of lines, and the rest is read while the process lives.
        let recording = lab.record(&format!("--engine {engine} -- {python} -c 'import runpy, time; runpy.run_path(\"'$PROGRAMS'/python/places.py\"); time.sleep(0.3)'"));
        let (truth, waits) = (
            serde_json::from_str::<Vec<Value>>(&recording.stdout).unwrap(),
            lab.json_lines::<Value>("dawdle export --format jsonl --lines --kind wait"),
        );
        assert_eq!(truth.len(), 9);
        for place in truth {
            let is_it = |wait: &&Value| {
                wait["duration_ns"].as_u64() > Some(15 * MS)
                    && wait["state"] == "sleep"
                    && (place["from"].as_u64()..place["to"].as_u64()).contains(&wait["time_ns"].as_u64())
            };
            let wait = waits.iter().find(is_it).unwrap_or_else(|| panic!("{python}, {engine}: no wait for {place}"));
            let mut frames = python_frames(wait);
            assert_eq!(frames.pop().map(|last| last[0].clone()), Some(json!("pause")), "{python}, {engine}: {wait}");
            assert_eq!((&json!(frames), &wait["end"]), (&place["frames"], &json!("root")), "{python}, {engine}");
            let stack = Vec::from_iter(wait["stack"].as_array().unwrap().iter().map(|name| name.as_str().unwrap()));
            if let Some(at) = stack.iter().position(|name| name.ends_with("__lt__")) {
                assert!(
                    wait["frames"][at - 1]["language"] == "native" && !stack.contains(&"_PyEval_EvalFrameDefault"),
                    "{python}: {stack:?}"
                );
            }
        }
    }
}

#[test]
fn freed_code_has_its_own_name_even_when_its_process_is_gone() {
    let Some(lab) = Lab::new(&[SYSTEM]) else { return };
    for python in pythons() {
        let recording = lab.record(&format!("-- {python} $PROGRAMS/python/churn.py"));
        let mut named = 0;
        for (name, from, to) in serde_json::from_str::<Vec<(String, u64, u64)>>(&recording.stdout).unwrap() {
            for sample in recording.of("cpu", &[]).into_iter().filter(|sample| (from..to).contains(&sample.time_ns)) {
                let jobs = Vec::from_iter(
                    sample.stack.iter().filter(|name| name.contains("job_") || name.starts_with("[unknown")),
                );
                assert!(jobs.iter().all(|job| **job == name), "{python}: {name} is called {jobs:?}");
                named += jobs.len();
            }
        }
        assert!(named >= 30, "{python}: {named}");
    }
}

#[test]
fn the_gil_has_a_holder_and_garbage_collection_a_name_in_a_forked_child() {
    let Some(lab) = Lab::new(&[SYSTEM]) else { return };
    for python in pythons().iter().filter(|python| !python.ends_with("t/bin/python")) {
        let recording = lab.record(&format!("-- {python} $PROGRAMS/python/threads.py"));
        let (hogged, lost) =
            (weight(recording.of("cpu", &["hog"])), recording.of("wait", &["victim", "[waiting for the GIL]"]));
        assert!(weight(lost.iter().copied()) > hogged / 2, "{python}: {lost:?}");
        let report = lab.json("dawdle report --json");
        let row = report["blocked"].as_array().unwrap().iter().find(|row| row["waited_on"]["kind"] == "gil").unwrap();
        assert!(
            row["cause"]["holder"] == true && row["cause"]["stack"].to_string().contains("\"hog\""),
            "{python}: {row}"
        );
        assert!(
            report["findings"].to_string().contains("lost waiting for the GIL"),
            "{python}: {}",
            report["findings"]
        );
        let collecting = weight(recording.of("cpu", &["litter", "[garbage collection]"]));
        assert!(
            collecting > weight(recording.of("cpu", &["litter"])) / 2
                && recording.of("cpu", &["hog", "[garbage collection]"]).len() < 3,
            "{python}"
        );
    }
}

#[test]
fn a_deadlock_from_before_the_recording_has_its_frames_in_an_embedded_python() {
    let Some(lab) = Lab::new(&["gdb"]) else { return };
    std::fs::write(lab.path("stuck.py"), "import os, threading\ndef stuck(lock):\n os.write(1, b'ready\\n'); lock.acquire(); lock.acquire()\nstuck(threading.Lock())\n").unwrap();
    let (gdb, _) = lab.greeted_by("gdb -batch -x stuck.py");
    let recording = lab.record(&format!("-p {} -d 0.5", gdb.pid()));
    assert!(
        recording
            .of("wait", &["<module>", "stuck"])
            .iter()
            .any(|wait| wait.end == "root" && wait.rest["open"] == true && wait.rest["idle"] == false)
    );
}

#[test]
fn without_root_samples_have_frames_that_are_marked_as_inferred() {
    let Some(lab) = Lab::for_users(&[SYSTEM, "setpriv"]) else { return };
    lab.run(&format!("cp {DAWDLE} ."));
    std::fs::write(
        lab.path("spin.py"),
        "import time\ndef spin():\n while time.process_time() < 0.6: sum(range(9999))\nspin()\n",
    )
    .unwrap();
    lab.run(&format!("nice -n -20 {}", as_nobody(&format!("./dawdle record -- {SYSTEM} spin.py"))));
    let recording = lab.read();
    let samples = recording.of("cpu", &["<module>", "spin"]);
    assert!(
        samples.len() > recording.of("cpu", &[]).len() / 2
            && samples.iter().all(|sample| sample.inferred && sample.end == "root"),
        "{}",
        samples.len()
    );

    let script = "import ctypes, time; ctypes.CDLL(None).prctl(4, 0); exec(open(\"spin.py\").read())";
    lab.run(&format!("nice -n -20 {}", as_nobody(&format!("./dawdle record -- {SYSTEM} -c '{script}'"))));
    assert!(lab.read().stats["notes"].to_string().contains("may not read the process's memory"));
}

#[test]
fn an_unknown_version_has_native_frames_and_the_report_says_why() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    lab.run("gcc -rdynamic $PROGRAMS/python/future.c -o python3.99");
    let recording = lab.record("-- ./python3.99");
    assert!(recording.events.iter().any(|event| calls(&event.stack, &["main", "_PyEval_EvalFrameDefault"])));
    for command in ["report", "doctor ./python3.99"] {
        let said = lab.run(&format!("dawdle {command}")).split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(said.contains("python3.99 is 3.99, and this dawdle knows"), "{said}");
    }
}
