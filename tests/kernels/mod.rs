//! Everything that depends on the kernel, in as few recordings as can hold it: the short form of `cargo xtask vm`.
//! These ask little of time, since a guest's clock runs on while its host is busy.

mod hotplug;
mod settings;
mod verifier;

use serde_json::Value;

use crate::{
    harness::{DAWDLE, Lab, MS, Recording, calls, kernel_is_at_least},
    probes::counts,
    unprivileged::as_nobody,
};

const PLAIN: [&str; 4] = ["_start", "main", "plain", "leaf"];
const DOZE: [&str; 3] = ["main", "sleeps", "doze"];

fn names(site: &Value) -> Vec<String> {
    serde_json::from_value(site["stack"].clone()).unwrap_or_default()
}

/// With what dawdle said, on one line.
fn record(lab: &Lab, line: &str) -> (Recording, String) {
    let done = lab.attempt(line);
    assert_eq!(done.status, Some(0), "{}", done.stderr);
    (Recording { stdout: done.stdout, ..lab.read() }, done.stderr.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// The wait of the convoy's victim.
fn explained(lab: &Lab) -> Value {
    let part = lab.json("dawdle explain --activity 2 --json")["requests"][0]["parts"][0].take();
    assert!(part["kind"] == "wait" && calls(&names(&part), &["acquire"]), "{part}");
    part
}

fn built(lab: Lab) -> Lab {
    lab.build("shapes.c", "");
    lab.build("waits.c", "");
    lab.build_with_library("requests.c", "");
    lab
}

#[test]
fn the_bpf_engine_has_stacks_waits_wakers_and_causes() {
    let Some(lab) = Lab::new(&["gcc"]).map(built) else { return };
    let programs = "./shapes plain && ./shapes kernel && ./waits sleeps && ./requests convoy && ./waits socket";
    let (recording, _) = record(&lab, &format!("dawdle record -F 499 --check-walker -- sh -c '{programs}'"));
    assert_eq!(recording.stats["engine"], "bpf");
    recording.assert_whole(&PLAIN);
    recording.assert_walkers_agree();
    let in_kernel = recording.assert_whole(&["main", "in_kernel"]);
    assert!(in_kernel.iter().any(|sample| calls(&sample.kernel_stack, &["get_random_bytes_user"])));

    let sleeps = recording.sleeps(&DOZE);
    assert_eq!(sleeps.len(), 10);
    for sleep in sleeps {
        assert!(
            sleep.end == "root" && sleep.weight_ns > 30 * MS && sleep.rest["waker"]["kind"] == "timer",
            "{sleep:?}"
        );
    }
    let (answered, child) = (recording.sleeps(&["converse", "listen_to"]), recording.truth("child"));
    let wakers = answered.iter().map(|wait| &wait.rest["waker"]);
    let by_child = wakers.filter(|waker| waker["tid"] == child && calls(&names(waker), &["converse", "answer"]));
    assert!(by_child.count() >= 7, "{answered:?}");

    let cause = &explained(&lab)["cause"];
    assert!(cause["name"] == "reindex" && calls(&names(cause), &["rebuild"]), "{cause}");
    let notes = recording.stats.to_string();
    assert_eq!(notes.contains("lay in their sockets: that needs Linux 6.3"), !kernel_is_at_least(6, 3), "{notes}");
}

#[test]
fn deferral_probes_and_open_waits() {
    let Some(lab) = Lab::new(&["gcc"]).inspect(|lab| lab.build("waits.c", "")) else { return };
    // The second process is left in a deadlock.
    let programs = "./waits deadlock > ready & echo $! > pid; ./waits sleeps; until [ -s ready ]; do sleep 0.1; done";
    let line = format!(
        "dawdle record -F 499 --defer always --request doze --probe-budget 100 -- sh -c '{programs}' 2> said; \
         status=$?; kill $(cat pid); cat said >&2; exit $status"
    );
    let (recording, said) = record(&lab, &line);
    let sleeps = recording.sleeps(&DOZE);
    assert!(
        sleeps.len() == 10 && sleeps.iter().all(|wait| wait.end == "root" && wait.rest["activity"].is_string()),
        "{sleeps:?}"
    );
    assert!(recording.stats["deferred"]["stitched"].as_u64() >= Some(1), "{}", recording.stats);
    assert_eq!(counts(&lab).0["doze"], 10);
    let stuck = recording.sleeps(&["deadlock", "take_both"]);
    assert_eq!(stuck.iter().filter(|wait| wait.rest["open"] == true && wait.end == "root").count(), 2, "{stuck:?}");
    assert!(kernel_is_at_least(7, 0) || said.contains("no sleepable tracepoints"), "{said}");
}

#[test]
fn the_perf_engine_has_stacks_and_waits_without_root() {
    let Some(lab) = Lab::for_users(&["gcc", "setpriv"]).map(built) else { return };
    lab.run(&format!("cp {DAWDLE} ."));
    let line =
        "./dawdle record -F 199 -- sh -c './shapes plain && ./shapes plain && ./waits sleeps && ./requests convoy'";
    let (recording, said) = record(&lab, &as_nobody(line));
    assert!(recording.stats["engine"] == "perf" && said.contains("sudo would add"), "{said}");
    recording.assert_whole(&PLAIN);
    assert!(recording.sleeps(&DOZE).iter().any(|wait| wait.end == "root" && wait.weight_ns >= 40 * MS));
    explained(&lab);

    lab.build("waits.c", "-fno-omit-frame-pointer");
    let (recording, said) =
        record(&lab, "dawdle record -F 499 --engine perf --unwind fp --defer always -- ./waits crowded");
    assert!(recording.of("cpu", &["crowd"]).len() >= 40, "{}", recording.stats);
    assert_eq!(said.contains("cannot defer call chains"), !kernel_is_at_least(6, 19), "{said}");
}
