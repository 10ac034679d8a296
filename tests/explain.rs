//! Requests are counted exactly, and the planted cause of a slow one comes out first.

use serde_json::{Value, json};

use crate::{
    harness::{Lab, MS, calls, libraries},
    probes::counts,
};

fn recorded(command: &str) -> Option<Lab> {
    let lab = Lab::new(&["gcc", "unshare"])?;
    lab.build_with_library("requests.c", "");
    lab.run(&format!("dawdle record -- {command}"));
    Some(lab)
}

fn is_in(site: &Value, names: &[&str]) -> bool {
    calls(&serde_json::from_value::<Vec<String>>(site["stack"].clone()).unwrap(), names)
}

/// The largest part of a request, once its parts have proved to add up.
fn largest_part(lab: &Lab, choice: &str) -> Value {
    let request = lab.explained(choice)[0].clone();
    let sizes: Vec<u64> =
        request["parts"].as_array().unwrap().iter().map(|part| part["ns"].as_u64().unwrap()).collect();
    assert!(
        sizes.is_sorted_by(|a, b| a >= b)
            && sizes.iter().sum::<u64>().abs_diff(request["latency_ns"].as_u64().unwrap()) <= 20,
        "{request}"
    );
    request["parts"][0].clone()
}

#[test]
fn a_lock_leads_to_where_its_holder_spent_the_time_even_in_a_container() {
    for prefix in ["", "unshare --pid --fork --time --monotonic 5000"] {
        let Some(lab) = recorded(&format!("{prefix} ./requests convoy")) else { return };
        let part = largest_part(&lab, "--activity 2");
        assert!(part["kind"] == "wait" && part["exact"] == true && is_in(&part, &["convoy", "acquire"]), "{part}");
        let cause = &part["cause"];
        assert!(cause["activity"] == "1" && cause["name"] == "reindex" && is_in(cause, &["rebuild"]), "{cause}");
        let text = lab.run("dawdle explain --request cart");
        assert!(
            text.starts_with("cart #2")
                && text.contains("acquire > ")
                && text.contains("behind reindex #1 on requests"),
            "{text}"
        );
        let by_request = lab.json("dawdle report --by request --request reindex --json");
        assert!(by_request["groups"][0]["running_ns"].as_u64() > Some(200 * MS), "{by_request}");
    }
}

#[test]
fn time_in_a_queue_leads_to_what_the_worker_was_busy_with() {
    let Some(lab) = recorded("./requests queue") else { return };
    let part = largest_part(&lab, "--activity 2");
    assert!(
        part["kind"] == "unscheduled"
            && part["cause"]["name"] == "big"
            && is_in(&part["cause"], &["worker", "rebuild"]),
        "{part}"
    );
    assert!(lab.explained("--slower-than 10m").is_empty());
    assert!(lab.run("dawdle explain --slower-than 50").contains("No request was slower than 50"));
    assert!(lab.attempt("dawdle explain --activity 0x1F").stderr.contains("no request 31"));
    assert!(!lab.run("dawdle requests --slowest 0").contains("Slowest"));
}

#[test]
fn a_parked_future_is_unscheduled_and_knows_who_woke_it() {
    let Some(lab) = Lab::new(&["rustc"]) else { return };
    let folder = libraries().display().to_string();
    lab.run(&format!(
        "rustc --edition 2024 -O -L {folder} --extern dawdle={folder}/libdawdle.rlib $PROGRAMS/parked.rs"
    ));
    lab.run("dawdle record -- ./parked");
    let part = largest_part(&lab, "--slowest 1");
    assert!(part["kind"] == "unscheduled" && is_in(&part["woken_by"], &["parked::fetch_upstream"]), "{part}");
}

#[test]
fn a_stream_is_counted_exactly_kept_in_part_and_its_rare_stall_is_found() {
    let Some(lab) = recorded("./requests stream 60000 20000 4000") else { return };
    assert_eq!(counts(&lab).0, json!({"get": 45_000, "put": 15_000}));
    let profile = dawdle_profile::Profile::parse(&std::fs::read(lab.path("profile.dawdle")).unwrap()).unwrap();
    let weights: u64 = profile.requests.in_order().into_iter().map(|request| u64::from(request.weight)).sum();
    assert!(
        profile.requests.len() < 40_000 && weights.abs_diff(60_000) < 15_000,
        "{} kept, for {weights}",
        profile.requests.len()
    );
    assert!(is_in(&largest_part(&lab, "--activity 4001"), &["rare_stall"]));
    let tail = lab.json("dawdle explain --tail 99.97 --request get --json")["groups"][0].clone();
    assert!(is_in(&tail["parts"][0], &["rare_stall"]) && tail["parts"][0]["ns"].as_u64() > Some(40 * MS), "{tail}");
    let tail = lab.json("dawdle explain --tail 90 --request get --json")["groups"][0].clone();
    let ns = |of: &serde_json::Value, key: &str| of[key].as_u64().unwrap();
    let parts_ns = tail["parts"].as_array().unwrap().iter().map(|part| ns(part, "ns")).sum::<u64>();
    crate::harness::assert_near("the parts", parts_ns, ns(&tail, "excess_ns") + ns(&tail, "less_ns"), 0.01);
}

#[test]
fn brief_children_are_all_heard() {
    let Some(lab) = recorded("./requests children") else { return };
    assert_eq!(counts(&lab).0, json!({"brief": 100}));
}

#[test]
fn misuse_is_bounded_and_counted() {
    let Some(lab) = recorded("./requests misuse") else { return };
    let (answer, counts) = (lab.json("dawdle requests --slowest 5000 --json"), counts(&lab).0);
    assert_eq!(answer["faults"], json!({"abandoned": 1, "lone_end": 1, "never_ended": 1, "too_many_names": 2006}));
    assert!(
        counts["second"] == 1
            && counts[""] == 1
            && counts["x".repeat(128)] == 1
            && counts["[other]"] == 2006
            && counts["first"].is_null()
    );
    let outcome = |name: &str| {
        answer["slowest"].as_array().unwrap().iter().find(|request| request["name"] == name).unwrap()["outcome"].clone()
    };
    assert_eq!(["first", "second", "forever"].map(outcome), ["abandoned", "done", "open"]);
    assert!(!lab.run("dawdle requests --slowest 5000; dawdle explain --request 2J").contains('\u{1b}'));
}

#[test]
fn a_full_journal_never_pairs_a_begin_with_another_requests_end() {
    let Some(lab) = recorded("./requests overflow") else { return };
    assert!(counts(&lab).0["before"].is_null() && lab.read().stats["lost"]["journal_full"].as_u64() > Some(100_000));
    assert_eq!(lab.json("dawdle requests --json")["faults"]["across_gap"].as_u64().map(|count| count > 0), Some(true));
}

#[test]
fn a_journal_full_of_noise_is_given_up() {
    let Some(lab) = recorded("./requests vandal") else { return };
    assert_eq!(counts(&lab).0, json!({"sound": 1}));
    assert_eq!(lab.read().stats["lost"]["journal_corrupt"], 1);
}

#[test]
fn without_requests_the_commands_say_how_to_get_them() {
    let Some(lab) = Lab::new(&[]) else { return };
    lab.run("dawdle record -- true");
    assert!(
        ["requests", "explain --slowest 1"]
            .iter()
            .all(|command| lab.attempt(&format!("dawdle {command}")).stderr.contains("dawdle_begin"))
    );
    assert_eq!(lab.json("dawdle requests --json")["groups"], json!([]));
}

#[test]
fn the_example_pool_under_wrk() {
    let Some(lab) = Lab::new(&["gcc", "wrk"]) else { return };
    lab.run(&format!("gcc -O2 -g -I$PROGRAMS/../../include $PROGRAMS/../../examples/pool.c {}/libdawdle.a -lpthread -ldl -lm -o pool", libraries().display()));
    let (pool, greeting) = lab.greeted_by("./pool 0");
    let recorder = lab.attach(&format!("-p {}", pool.pid()));
    lab.run(&format!("wrk -t1 -c3 -d5s {}/item", greeting.split(' ').next_back().unwrap().trim_end_matches('/')));
    recorder.interrupt();
    let text = lab.run("dawdle explain --slowest 10 --request item");
    assert!(
        text.contains("write_access_log") && text.contains("POST /checkout") && text.contains("resolve_client_name"),
        "{text}"
    );
}

#[test]
fn a_long_convoy_still_leads_to_the_holder() {
    let Some(lab) = recorded("./requests crowd") else { return };
    let text = lab.run("dawdle explain --activity 25");
    assert!(text.contains("waiting there, and reindex #1") && !text.contains("still was at the end"), "{text}");
}

#[test]
fn waits_at_one_place_are_split_by_their_causes() {
    let Some(lab) = recorded("./requests causes") else { return };
    let parts = lab.explained("--activity 1")[0]["parts"].clone();
    let behind = |name: &str| -> u64 {
        let its =
            parts.as_array().unwrap().iter().filter(|part| part["kind"] == "wait" && part["cause"]["name"] == name);
        its.map(|part| part["ns"].as_u64().unwrap()).sum()
    };
    assert!(behind("guilty") > behind("innocent") && behind("innocent") > 30 * MS, "{parts}");
}

#[test]
fn a_hang_is_not_blamed_on_the_exit_and_is_found_by_a_late_attach() {
    let Some(lab) = recorded("./requests hang 300") else { return };
    let assert_hung = || {
        let part = largest_part(&lab, "--activity 9");
        assert!(is_in(&part, &["acquire"]) && part["open"] == true && part["cause"].is_null(), "{part}");
    };
    assert_hung();
    let target = lab.start("./requests hang 60000");
    lab.run(&format!("dawdle record -d 0.5 -p {}", target.pid()));
    assert_hung();
}

#[test]
fn leaked_requests_do_not_crowd_out_new_ones() {
    let Some(lab) = recorded("./requests leak") else { return };
    assert_eq!(counts(&lab).0, json!({"sound": 1}));
    assert_eq!(lab.json("dawdle requests --json")["faults"]["too_many_open"], 50_000);
}

#[test]
fn a_long_wait_survives_thousands_of_stints_and_an_unrecorded_one_is_not_cpu() {
    let Some(lab) = recorded("./requests streaming") else { return };
    assert!(lab.run("dawdle explain").contains("sleep_for_seven"));
    lab.run("dawdle record --cpu-only -- ./requests streaming");
    assert_eq!(largest_part(&lab, "--activity 1")["kind"], "unknown");
}

#[test]
fn a_lock_held_between_requests_names_those_past_the_victims_own_timeouts() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    lab.build_with_library("requests.c", "");
    lab.record("-- ./requests between");
    // The filter leaves the holder's requests out.
    let part = &lab.explained("--request victim")[0]["parts"][0];
    let cause = &part["cause"];
    assert!(part["ns"].as_u64() > Some(250 * MS) && cause["kind"] == "thread", "{part}");
    assert!(cause["earlier"][0]["name"] == "take" && cause["released_by"]["name"] == "release", "{cause}");
    let text = lab.run("dawdle explain --request victim");
    assert!(text.contains("after\n") && text.contains("until release #3"), "{text}");
}
