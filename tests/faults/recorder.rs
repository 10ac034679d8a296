//! The recorder is killed, held up, out of space, or not alone.

use rustix::process::{Pid, Signal, kill_process_group};

use super::{CHAIN, PROBES, Scene, WAYS};
use crate::harness::{Lab, eventually};

#[test]
fn a_killed_recorder_leaves_a_file_that_opens_and_nothing_else() {
    let Some(scene) = Scene::new(0, 1, &[]) else { return };
    let lab = &scene.lab;
    lab.build("attached.c", "");
    for flags in WAYS {
        let recorder = scene.attach(flags);
        let has_samples = || lab.attempt("dawdle export --format jsonl --kind cpu").stdout.lines().count() > 10;
        eventually("there are samples in the file", has_samples);
        let ids = lab.run(&format!("cat /proc/{}/fdinfo/* | grep -E '^(prog|map|link)_id' | xargs", recorder.pid()));
        let attached = || lab.run(&format!("./attached {ids}"));
        if flags == PROBES {
            let state = scene.serve(1);
            assert!(state.semaphore == 1 && state.is_patched && scene.has_definitions());
            assert!(["prog_id", "map_id", "link_id"].iter().all(|kind| attached().contains(kind)));
        }

        kill_process_group(Pid::from_child(&recorder.0), Signal::KILL).unwrap();
        assert_eq!(recorder.finish().0, None);
        eventually("nothing is attached", || attached().is_empty() && !scene.has_leftovers());
        assert!(lab.attempt("dawdle report").stderr.contains("the recorder was killed"));
        assert_eq!(lab.read().stats["complete"], false);
        lab.run("rm profile.dawdle");
    }
}

/// Deep stacks at a high rate fill a ring in a third of a second.
#[test]
fn a_stopped_or_starved_recorder_holds_nobody_up_and_accounts_for_every_sample() {
    const PERIOD_NS: u64 = 250_000;
    let Some(scene) = Scene::new(1, 1000, &["taskset", "chrt"]) else { return };
    let lab = &scene.lab;
    let cpu = rustix::thread::sched_getcpu();
    lab.run(&format!("taskset -a -cp {cpu} {}", scene.target.pid()));
    let starve = format!("taskset -a -cp {cpu} $PID && chrt -a --idle -p 0 $PID");
    for engine in ["bpf", "perf"] {
        for (hold, release) in [("kill -STOP $PID", "kill -CONT $PID"), (&starve, "chrt -a --other -p 0 $PID")] {
            let recorder = scene.attach(&format!("--engine {engine} -F {}", 1_000_000_000 / PERIOD_NS));
            let began_ns = scene.state().cpu_ns;
            scene.serve(30);
            lab.run(&format!("PID={}; {hold}", recorder.pid()));
            scene.serve(450);
            lab.run(&format!("PID={}; {release}", recorder.pid()));
            let used_ns = scene.serve(30).cpu_ns - began_ns;
            recorder.signal(Signal::INT);
            let (status, said) = recorder.finish();

            let stats = lab.json("dawdle stats --json");
            let lost = stats["lost"]["ring_full"].as_u64().unwrap();
            // A sample of the bpf engine may stand for several ticks, and what it loses is shown as not sampled.
            let known_ns = match engine {
                "bpf" => crate::harness::weight(lab.read().of("cpu", &[])),
                _ => (stats["samples"].as_u64().unwrap() + lost) * PERIOD_NS,
            };
            assert!(status == Some(0) && known_ns > used_ns * 2 / 3, "{engine}, {hold}: {used_ns} ns, {stats} {said}");
            // An idle thread still gets a little time, which may be enough.
            if lost > 0 || hold.contains("STOP") {
                assert!(
                    lost > 0 && said.contains("lost") && lab.run("dawdle report").contains("records lost"),
                    "{said}"
                );
                assert!(lab.run("dawdle stats").contains("ring_full"));
                assert!(lab.attempt("dawdle export --format folded").stderr.contains("lost records"));
            }
        }
    }
}

#[test]
fn a_disk_that_fills_ends_the_recording_and_takes_the_probes_out() {
    let Some(scene) = Scene::new(2, 1, &[]) else { return };
    scene.lab.run("mkdir small");
    for flags in WAYS {
        let script = format!(
            "mount -t tmpfs -o size=1m none small; dawdle record {flags} -o small/p -p {} & \
             until dawdle export small/p --format jsonl 2>&1 | grep -q time_ns; do sleep 0.1; done; \
             cat /dev/zero > small/full 2> /dev/null; wait $!; echo $?; ls -A small; cp small/p profile.dawdle",
            scene.target.pid()
        );
        let done = scene.lab.attempt(&format!("unshare --mount sh -c '{script}'"));
        assert_eq!(done.stdout, "125\nfull\np\n", "{}", done.stderr);
        assert!(done.stderr.contains("no space") && done.stderr.contains("Free some space"), "{}", done.stderr);
        assert!(!scene.lab.read().events.is_empty() && !scene.has_leftovers());
    }
}

#[test]
fn on_a_full_disk_every_command_keeps_the_earlier_file() {
    let Some(lab) = Lab::new(&["unshare"]) else { return };
    lab.run("mkdir small; cp $PROGRAMS/../perf_data/fixtures/deferred.data perf.data; dawdle import");
    for command in crate::hostile::WRITERS {
        let script = format!("mount -t tmpfs -o size=4k none small; echo kept > small/out; OUT=small/out; {command}");
        let done = lab.attempt(&format!("unshare --mount sh -c '{script} || (ls -A small; cat small/out)'"));
        assert!(
            done.stdout == "out\nkept\n" && done.stderr.contains("small/out: no space"),
            "{command}: {}",
            done.stderr
        );
    }
}

#[test]
fn two_recorders_share_a_target_and_its_probes() {
    let Some(scene) = Scene::new(3, 1, &[]) else { return };
    for second_way in WAYS {
        let (first, second) = (scene.attach(&format!("{PROBES} -o first")), scene.attach(second_way));
        let shared = scene.serve(100);
        assert!(shared.is_patched && shared.semaphore > 0);
        second.interrupt();
        // The first still has its probes.
        let (before, alone) = (scene.state(), scene.serve(100));
        assert!(alone.is_patched && alone.semaphore == 1);
        first.interrupt();

        scene.lab.read().assert_whole(&CHAIN);
        assert!(scene.requests("first") >= 98 + alone.rounds - before.rounds);
        assert!(second_way != PROBES || scene.requests("profile.dawdle") >= 98);
        scene.lab.run("mv first profile.dawdle");
        scene.lab.read().assert_whole(&CHAIN);
        assert!(!scene.has_leftovers());
    }
}

#[test]
fn a_killed_recorders_file_has_the_requests_that_hang() {
    let Some(lab) = Lab::new(&["gcc"]).inspect(|lab| lab.build_with_library("stalling.c", "")) else { return };
    let service = lab.start("./stalling");
    let open = || {
        let summary = serde_json::from_str::<serde_json::Value>(&lab.attempt("dawdle requests --json").stdout);
        let slowest = summary.ok().and_then(|summary| summary["slowest"].as_array().cloned()).unwrap_or_default();
        let open = slowest.iter().filter(|request| request["outcome"] == "open");
        Vec::from_iter(open.map(|request| request["name"].as_str().unwrap().to_owned()))
    };
    let recorder = lab.attach(&format!("-p {}", service.pid()));
    eventually("requests are counted", || lab.attempt("dawdle requests").stdout.contains("GET /cart"));
    service.signal(Signal::USR2);
    eventually("the hang is in the file", || open().len() == 3);
    service.signal(Signal::USR2);
    eventually("its end is", || open().is_empty());
    service.signal(Signal::USR2);
    eventually("another is", || open().len() == 3);
    drop(recorder);
    let stuck = lab.explained("--slowest 9 --request cart").into_iter().find(|request| request["outcome"] == "open");
    assert!(stuck.as_ref().unwrap()["parts"][0]["stack"].to_string().contains("show_cart"), "{stuck:?}");

    lab.run("rm profile.dawdle");
    let _recorder = lab.attach(&format!("-p {}", service.pid()));
    eventually("a hang from before the recording is", || open() == ["[begun before the recording]"; 3]);
}
