//! Bad input: one clear message, and nothing lost.

use std::fs;

use crate::harness::{DAWDLE, Lab, NOBODY};

fn assert_fails(lab: &Lab, line: &str, status: i32, words: &[&str]) {
    let done = lab.attempt(line);
    assert!(done.status == Some(status) && done.stdout.is_empty(), "{line}: {:?} {}", done.status, done.stderr);
    assert!(words.iter().all(|word| done.stderr.contains(word)), "{line}: {}", done.stderr);
}

#[test]
fn a_start_that_fails_says_why_and_keeps_the_earlier_profile() {
    let Some(lab) = Lab::new(&["setpriv", "unshare"]) else { return };
    lab.run(&format!(
        "dawdle record -- true; cp {DAWDLE} .; touch data; ln -s profile.dawdle trap; chown -h {NOBODY} trap"
    ));
    let (before, files) = (fs::read(lab.path("profile.dawdle")).unwrap(), lab.run("ls -A"));
    let as_nobody =
        format!("setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups ./dawdle record --engine bpf -- true");
    for (line, status, words) in [
        (as_nobody.as_str(), 125, &["needs root", "sudo"][..]),
        ("setpriv --bounding-set -all dawdle record --engine bpf -- true", 125, &["CAP_BPF"]),
        ("unshare --map-root-user dawdle record --engine bpf -- true", 125, &["refused", "user namespace"]),
        ("unshare --pid --fork dawdle record -a", 125, &["/proc", "--mount-proc"]),
        ("setarch --uname-2.6 dawdle record --engine bpf -- true", 125, &["2.6", "5.18"]),
        ("dawdle record -- ./missing", 127, &["./missing", "no such file"]),
        ("dawdle record -- ./data", 126, &["./data", "chmod +x"]),
        ("dawdle record -p 4194305", 125, &["no process 4194305", "pidof"]),
        ("dawdle record -p redis", 125, &["$(pidof redis)"]),
        ("dawdle record --cgroup /tmp", 125, &["not a cgroup v2"]),
        ("dawdle record -a -d 1,5", 125, &["1.5s"]),
        ("dawdle record -a -F 0", 125, &["--frequency"]),
        ("dawdle record", 125, &["--pid"]),
        ("dawdle record --debug-dir nowhere -- true", 125, &["nowhere", "not a folder"]),
        ("dawdle record -o no/where -- true", 125, &["no/where", "Create its folder"]),
        ("dawdle record -o . -- true", 125, &["is a folder"]),
        ("dawdle record -o new/ -- true", 125, &["is a folder"]),
        ("dawdle record -o $(printf %0300d 0) -- true", 125, &["too long"]),
        ("dawdle record -o - -- true", 125, &["/dev/stdout"]),
        ("dawdle record -o profile.dawdle -- ./profile.dawdle", 125, &["the program to be recorded"]),
        ("dawdle record -o trap -- true", 125, &["another user"]),
        ("dawdle record -o /dev/full -- true", 125, &["no space", "Free some space"]),
    ] {
        assert_fails(&lab, line, status, words);
        assert!(fs::read(lab.path("profile.dawdle")).unwrap() == before && lab.run("ls -A") == files, "{line}");
    }
}

#[test]
fn a_disk_that_fills_keeps_what_was_recorded_and_spares_the_command() {
    let Some(lab) = Lab::new(&["gcc", "unshare"]) else { return };
    lab.build("shapes.c", "");
    // The file has its name only once the command has started.
    let work = "until [ \"$(stat -c %s small/p)\" = 16384 ]; do ./shapes processes; done; echo survived";
    fs::write(lab.path("work"), work).unwrap();
    let script = "mkdir small; mount -t tmpfs -o size=16k none small; dawdle record -F 99 -o small/p -- sh work; \
                  echo $?; cp small/p profile.dawdle";
    let done = lab.attempt(&format!("unshare --mount sh -c '{script}'"));
    assert_eq!(done.stdout, "survived\n125\n");
    assert!(done.stderr.contains("no space") && done.stderr.contains("recorded until then"), "{}", done.stderr);
    assert!(!lab.read().events.is_empty());
}

#[test]
fn what_is_no_profile_is_refused_at_once() {
    let Some(lab) = Lab::without_root(&[]) else { return };
    lab.run("touch empty; echo text, and more of it > text");
    for command in ["report", "stats", "export --format jsonl", "name"] {
        assert_fails(&lab, &format!("dawdle {command}"), 1, &["no profile.dawdle", "dawdle record"]);
        assert_fails(&lab, &format!("dawdle {command} empty"), 1, &["empty", "it is empty"]);
        assert_fails(&lab, &format!("dawdle {command} text"), 1, &["not a dawdle profile"]);
        assert_fails(&lab, &format!("dawdle {command} /dev/zero"), 1, &["not a dawdle profile"]);
        assert_fails(&lab, &format!("dawdle {command} ."), 1, &["is a folder", "Name a file"]);
    }
}

#[test]
fn what_a_stopped_recorder_misses_is_counted() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    lab.build("shapes.c", "");
    let recording =
        lab.record("-F 5000 -- sh -c 'kill -STOP $PPID; ./shapes deep 2000; ./shapes processes; kill -CONT $PPID'");
    assert!(
        recording.stats["lost"]["stack_copies"].as_u64() > Some(0)
            && recording.stats["stacks"]["copy_ended"].as_u64() > Some(0)
    );
    assert!(lab.run("dawdle report").contains("records lost"));
}
