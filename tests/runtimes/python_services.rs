//! Requests in Python's servers, with other traffic going on.

use serde_json::Value;

use super::{
    largest_part,
    python::{SYSTEM, pythons},
    slowest,
};
use crate::harness::{Lab, MS, eventually};

const CURL: &str = "curl --noproxy '*' -sf --max-time 20 --unix-socket socket";

/// Asks for each path once, in the midst of two clients' quick requests.
fn record(lab: &Lab, server: &str, paths: &[&str]) {
    let server = lab.spawn(server);
    eventually("it answers", || lab.attempt(&format!("{CURL} http://test/items/1")).status == Some(0));
    let _clients = [1, 2].map(|_| lab.spawn(&format!("{CURL} 'http://test/items/[1-100000]'")));
    let recorder = lab.attach(&format!("-p {}", server.pid()));
    paths.iter().for_each(|path| _ = lab.run(&format!("sleep 0.2; {CURL} http://test{path}; sleep 0.1")));
    recorder.interrupt();
    lab.run("rm socket");
}

fn assert_part(part: &Value, kind: &str, function: &str) {
    let is_there = part["stack"].as_array().unwrap().iter().any(|name| name == function);
    assert!(part["kind"] == kind && is_there && part["ns"].as_u64() > Some(200 * MS), "{function}: {part}");
}

#[test]
fn a_request_follows_its_tasks_and_says_which_await() {
    let Some(lab) = Lab::new(&[SYSTEM, "curl", "uvicorn"]) else { return };
    for event_loop in ["asyncio", "uvloop"] {
        record(
            &lab,
            &format!("{SYSTEM} $PROGRAMS/python/asgi.py socket {event_loop}"),
            &["/gather", "/thread", "/price", "/hog"],
        );
        assert_part(&largest_part(&lab, "/gather"), "unscheduled", "ask_backend");
        assert_part(&largest_part(&lab, "/thread"), "wait", "convert");
        assert_eq!(largest_part(&lab, "/price")["waited_on"]["kind"], "lock", "{event_loop}");
        assert_part(&largest_part(&lab, "/hog"), "wait", "render");
        let during = |request: &Value| {
            let [start_ns, latency_ns] = ["start_ns", "latency_ns"].map(|key| request[key].as_u64().unwrap());
            start_ns..start_ns + latency_ns
        };
        let hog = during(&slowest(&lab, "/hog"));
        let victims = lab.explained("--request /items --slowest 20");
        let victim = victims.iter().find(|request| during(request).contains(&hog.start.midpoint(hog.end)));
        let victim = victim.unwrap_or_else(|| panic!("{event_loop}: none of {victims:?} is in {hog:?}"));
        let cause = &victim["parts"][0]["cause"];
        assert!(cause["name"] == "GET /hog" && cause["stack"].to_string().contains("render"), "{event_loop}: {victim}");
    }
}

#[test]
fn a_call_belongs_to_the_request_of_the_task_that_made_it() {
    let Some(lab) = Lab::new(&[SYSTEM, "curl"]) else { return };
    for python in pythons() {
        record(&lab, &format!("{python} $PROGRAMS/python/streams.py socket"), &["/slow"]);
        let part = largest_part(&lab, "/slow");
        assert_part(&part, "unscheduled", "ask_backend");
        assert_eq!(part["call"]["name"], "GET /backend", "{python}: {part}");
        assert_part(&part["call"]["parts"][0], "unscheduled", "serve");
    }
}

#[test]
fn a_request_follows_its_greenlet() {
    let Some(lab) = Lab::new(&[SYSTEM, "curl"]) else { return };
    record(&lab, &format!("{SYSTEM} $PROGRAMS/python/green.py socket"), &["/hog"]);
    assert_part(&largest_part(&lab, "/hog"), "wait", "render");
}

#[test]
fn the_examples_row_lock_and_repeated_query_are_found_through_three_tiers() {
    let Some(lab) = Lab::new(&["gunicorn", "curl", "psql"]) else { return };
    let recording = lab.record("-- $PROGRAMS/../../examples/tiers/run");
    let of_django = Vec::from_iter(recording.events.iter().filter(|event| event.thread == "gunicorn"));
    assert!(of_django.iter().filter(|event| event.end != "root").count() <= of_django.len() / 1000);
    let told = |choice: &str| {
        lab.run(&format!("dawdle explain --slowest 1 --request {choice}"))
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    };
    let (lock, repeated) = (told("/items"), told("/orders"));
    for words in [
        "on nginx",
        "in buy > QuerySet.update",
        "(tiers/shop.py:",
        "a row lock",
        "on behalf of POST /restock",
        "restock > call_supplier",
    ] {
        assert!(lock.contains(words), "{words}: {lock}");
    }
    assert!(repeated.contains("200 × SELECT") && repeated.contains("list_orders"), "{repeated}");
    let report = lab.run("dawdle report");
    assert!(!report.contains("event loop of gunicorn"), "{report}");
}

#[test]
fn a_wait_by_polling_is_for_its_object_and_not_for_a_timer() {
    let Some(lab) = Lab::new(&[SYSTEM]) else { return };
    let script = "import sqlite3, subprocess; subprocess.run([\"sleep\", \"0.5\"], timeout=60); \
        [sqlite3.connect(\"db\", timeout=0.5).execute(\"begin immediate\") for _ in (1, 2)]";
    lab.attempt(&format!("dawdle record -- {SYSTEM} -c '{script}'"));
    let report = lab.run("dawdle report");
    assert!(report.contains("a child process") && report.contains("a database lock"), "{report}");
}

#[test]
fn a_lock_leads_to_the_request_that_holds_it() {
    let Some(lab) = Lab::new(&[SYSTEM, "curl"]) else { return };
    super::record_server(&lab, &format!("{SYSTEM} $PROGRAMS/python/locked.py PORT"), &["/restock /stock"]);
    super::assert_behind(&lab, ("/stock", "read_stock"), ("/restock", "call_supplier"));
}
