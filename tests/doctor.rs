//! What `dawdle doctor` says is held against what `dawdle record` then does, and its fixes are carried out.

use serde_json::Value;

use crate::{
    harness::{DAWDLE, Lab},
    unprivileged::as_nobody,
};

/// Spends its time in the vDSO, in the kernel and asleep.
const WORK: &str = "#include <time.h>\n#include <unistd.h>\n\
    int main(int argc, char **argv) { struct timespec now; write(1, \"\\n\", 1); do { \
    for (int i = 0; i < 1 << 18; i++) clock_gettime(CLOCK_MONOTONIC, &now); usleep(2000); } \
    while (argc > 1 || clock() < 300000); }";

/// With `./work`, and a `./dawdle` that any user can run.
fn lab(tools: &[&str]) -> Option<Lab> {
    let lab = Lab::for_users(&[tools, &["gcc", "setpriv"]].concat())?;
    std::fs::write(lab.path("work.c"), WORK).unwrap();
    lab.run(&format!("gcc -O2 -w work.c -o work && cp {DAWDLE} dawdle"));
    Some(lab)
}

/// The diagnosis under a prefix, after a recording under it has borne its verdict out.
fn diagnose(lab: &Lab, prefix: &str) -> Value {
    let doctor = lab.attempt(&format!("{prefix} ./dawdle doctor --json"));
    let diagnosis: Value = serde_json::from_str(&doctor.stdout).expect(&doctor.stderr);
    let record = lab.attempt(&format!("{prefix} ./dawdle record -- ./work"));
    if diagnosis["engine"].is_null() {
        assert_eq!((doctor.status, record.status), (Some(1), Some(125)), "{diagnosis}");
    } else {
        assert_eq!((doctor.status, record.status), (Some(0), Some(0)), "{}", record.stderr);
        assert_eq!(lab.json("dawdle stats --json")["engine"], diagnosis["engine"]);
    }
    diagnosis
}

fn check<'a>(diagnosis: &'a Value, name: &str) -> &'a Value {
    let found = diagnosis["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {diagnosis}"))
}

fn fix<'a>(diagnosis: &'a Value, name: &str, word: &str) -> &'a str {
    let mut commands =
        check(diagnosis, name)["fixes"].as_array().unwrap().iter().filter_map(|fix| fix["command"].as_str());
    commands.find(|command| command.contains(word)).unwrap_or_else(|| panic!("no {word} for {name} in {diagnosis}"))
}

/// Whole stacks, also in the vDSO, and names in the kernel.
fn assert_recording_lacks_nothing(lab: &Lab) {
    let recording = lab.read();
    assert_eq!(recording.stats["problems"], serde_json::json!([]));
    let samples = recording.of("cpu", &[]);
    assert!(recording.assert_whole(&["main"]).len() > samples.len() * 9 / 10);
    let sleeps = recording.sleeps(&["main", "usleep"]);
    assert!(sleeps.iter().any(|sleep| sleep.rest["waker"]["kind"] == "timer"), "{:?}", sleeps.first());
}

#[test]
fn the_setcap_commands_let_an_ordinary_user_record() {
    let Some(lab) = lab(&["setcap"]) else { return };
    assert_eq!(diagnose(&lab, "")["engine"], "bpf");
    let before = diagnose(&lab, &as_nobody(""));
    assert_eq!(check(&before, "bpf engine")["status"], "missing");
    lab.run(&fix(&before, "bpf engine", "setcap").replace("sudo ", ""));

    let after = diagnose(&lab, &as_nobody(""));
    assert_eq!((&after["engine"], &check(&after, "kernel stacks")["status"]), (&"bpf".into(), &"ok".into()));
    assert_recording_lacks_nothing(&lab);

    let roots = lab.start("./work for-ever");
    let of_process = as_nobody(&format!("./dawdle doctor --json -p {}", roots.pid()));
    let command = fix(&after, "other processes", "setcap");
    assert_eq!(fix(&lab.json(&of_process), "mapped files", "setcap"), command);
    lab.run(&command.replace("sudo ", ""));
    assert_eq!(check(&lab.json(&of_process), "unwind data")["status"], "ok");
    lab.run(&as_nobody(&format!("./dawdle record -d 1 -p {}", roots.pid())));
    assert_recording_lacks_nothing(&lab);
}

#[test]
fn the_container_flags_name_enough_capabilities() {
    let Some(lab) = lab(&[]) else { return };
    let in_container =
        |added: &str| format!("env -u KUBERNETES_SERVICE_HOST setpriv --bounding-set -all,+dac_override{added}");
    let before = diagnose(&lab, &in_container(""));
    let flags = fix(&before, "bpf engine", "--cap-add").split("--cap-add ").skip(1);
    let added: String = flags.map(|rest| format!(",+{}", rest.split(' ').next().unwrap().to_lowercase())).collect();
    assert_eq!(diagnose(&lab, &in_container(&added))["engine"], "bpf");
    assert_recording_lacks_nothing(&lab);
}

#[test]
fn a_sandbox_is_named_as_the_cause() {
    let Some(lab) = lab(&["unshare"]) else { return };
    lab.build("confined.c", "");
    for prefix in ["./confined".into(), as_nobody("./confined")] {
        let filtered = diagnose(&lab, &prefix);
        assert!(filtered["engine"].is_null() && filtered["seccomp"] == true, "{filtered}");
        fix(&filtered, "perf engine", "seccomp=unconfined");
        assert!(!filtered.to_string().contains("setcap"), "it would have no effect: {filtered}");
    }
    let nested = diagnose(&lab, "unshare --user --map-root-user");
    assert!(nested["engine"] != "bpf" && nested["user_namespace"] == true, "{nested}");
    assert!(check(&nested, "bpf engine")["detail"].as_str().unwrap().contains("user namespace"), "{nested}");
    fix(&diagnose(&lab, "unshare --pid --fork"), "perf engine", "mount -t proc");
    // A user's rings share one allowance, so this user is no other test's.
    let cramped = diagnose(&lab, "ulimit -l 0; setpriv --reuid 65123");
    fix(&cramped, "perf engine", "--memlock");
}

#[test]
fn a_file_shows_its_unwind_data_and_names() {
    let Some(lab) = Lab::without_root(&["gcc", "objcopy"]) else { return };
    let survey = |flags: &str| {
        lab.build("waits.c", &format!("-Wl,--build-id {flags}"));
        lab.json("dawdle doctor waits --json")
    };
    let share =
        |diagnosis: &Value, path: &str| diagnosis["files"][0].pointer(path).and_then(Value::as_f64).unwrap_or(0.0);
    let plain = survey("");
    assert!(share(&plain, "/unwind/eh_frame") > 0.8 && share(&plain, "/named_share") > 0.9, "{plain}");
    assert!(plain["checks"].as_array().unwrap().iter().all(|check| check["status"] == "ok"), "{plain}");
    let framed = survey("-Wa,--gsframe -fno-omit-frame-pointer");
    assert!(share(&framed, "/unwind/sframe") > 0.5, "{framed}");
    assert!(share(&framed, "/frame_pointer_share") > share(&plain, "/frame_pointer_share") + 0.2, "{framed}");
    fix(&survey("-fno-asynchronous-unwind-tables -fno-unwind-tables"), "unwind data", "-fasynchronous-unwind-tables");

    survey("-g");
    lab.run("mkdir debug && cp waits debug/whole && objcopy --strip-all waits");
    fix(&lab.json("dawdle doctor waits --json"), "names", "--debug-dir");
    let mended = lab.json("dawdle doctor waits --json --debug-dir debug");
    assert!(check(&mended, "names")["status"] == "ok" && mended["files"][0]["names"].to_string().contains("dwarf"));
}

#[test]
fn generated_code_is_noticed_with_and_without_its_names() {
    let Some(lab) = Lab::new(&["node", "luajit"]) else { return };
    let node = "node -e 'console.log(); setInterval(() => 0, 1000)'";
    for (line, status) in
        [("luajit -e 'for _ = 1, 1e6 do end print() io.flush() while true do end'", "limited"), (node, "ok")]
    {
        let program = lab.start(line);
        let diagnosis = lab.json(&format!("dawdle doctor --json -p {}", program.pid()));
        assert_eq!(check(&diagnosis, "generated code")["status"], status);
        assert!(diagnosis["files"].to_string().contains("libc.so"), "{diagnosis}");
    }
}

#[test]
fn what_cannot_be_looked_at_is_a_plain_error() {
    let Some(lab) = Lab::without_root(&[]) else { return };
    lab.run("mkfifo pipe; echo '#!/bin/sh' > script; head -c 100 /bin/sh > cut; cp /bin/sh \"$(printf 'a\\033[2Jb')\"");
    lab.run("(head -c 18 /bin/sh; printf '\\363'; tail -c +20 /bin/sh) > riscv");
    let cases = [
        ("pipe", "not a regular file"),
        ("script", "For a script"),
        ("cut", "outside the file"),
        ("riscv", "would get no user stacks"),
        ("absent", "no such file"),
        ("$$", "write -p"),
        ("-p 4194305", "there is no process"),
        ("-p 1,2", "one process"),
    ];
    for (arguments, words) in cases {
        let done = lab.attempt(&format!("dawdle doctor {arguments}"));
        assert!(done.status != Some(0) && done.stderr.contains(words), "{arguments}: {}", done.stderr);
    }
    assert!(!lab.run("dawdle doctor ./a*b && dawdle doctor sh").contains('\x1b'));
}
