//! V8's frames, and Node's event loop.

use serde_json::Value;

use super::{assert_places, has_frame, largest_part, record_server, slowest, time_in, versions};
use crate::harness::{Lab, MS};

fn nodes() -> Vec<String> {
    versions("node", &["node24"])
}

#[test]
fn interpreted_and_inlined_frames_are_v8s_own() {
    let Some(lab) = Lab::new(&["node"]) else { return };
    let is_its = |_: &str, frame: &Value| frame["file"].as_str().is_some_and(|file| file.ends_with("/places.js"));
    for node in nodes() {
        // Baseline code has no lines.
        assert_places(&lab, &format!("-- {node} --no-sparkplug $PROGRAMS/node/places.js"), 4, is_its);
    }
}

#[test]
fn a_blocked_loop_names_its_function_and_a_timers_work_is_no_requests() {
    let Some(lab) = Lab::new(&["node", "curl"]) else { return };
    for node in nodes() {
        record_server(
            &lab,
            &format!("{node} $PROGRAMS/node/shop.js PORT"),
            &["/report /late", "/rotate", "/hoard", "/convert"],
        );
        let cause = &largest_part(&lab, "/late")["cause"];
        assert!(cause["name"] == "GET /report" && has_frame(cause, "renderReport"), "{node}: {cause}");
        let part = largest_part(&lab, "/convert");
        assert!(has_frame(&part, "convert") && part["waited_on"]["kind"] == "child", "{node}: {part}");
        assert!(time_in(&slowest(&lab, "/rotate"), "rotateLogs") < 20 * MS, "{node}");
        assert!(time_in(&slowest(&lab, "/hoard"), "v8::internal::Heap::CollectGarbage") > 0, "{node}");
        assert_eq!(lab.json("dawdle report --json")["pauses"][0]["operation"], "garbage collection", "{node}");
    }
}
