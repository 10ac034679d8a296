//! Every event carries what its thread was working for.

use serde_json::{Value, json};

use crate::harness::{Lab, Recording};

/// Early events may say that they could not tell, and none may be wrong.
fn assert_carries(recording: &Recording, function: &str, key: &str, expected: Value) {
    let events = recording.of("cpu", &[function]);
    let (right, wrong): (Vec<_>, Vec<_>) = events.iter().partition(|event| event.rest[key] == expected);
    let is_excused = |event: &&&crate::harness::Event| {
        event.rest["activity_unknown"] == true || key == "labels" && event.rest[key].is_null()
    };
    assert!(
        right.len() >= 30 && wrong.len() <= right.len() / 10 && wrong.iter().all(is_excused),
        "{function}: {} right, {:?}",
        right.len(),
        wrong.first()
    );
}

#[test]
fn the_library_in_stripped_and_static_programs_and_in_containers() {
    let Some(lab) = Lab::new(&["gcc", "unshare"]) else { return };
    let strip = "objcopy --only-keep-debug requests requests.debug && strip requests";
    for (flags, prefix) in [("", ""), ("-static", ""), ("", "unshare --pid --fork --net --time --monotonic 5000")] {
        lab.build_with_library("requests.c", flags);
        lab.run(strip);
        let recording = lab.record(&format!("-- {prefix} ./requests flicker"));
        assert_carries(&recording, "for_one", "activity", json!("1"));
        assert_carries(&recording, "for_largest", "activity", json!(u64::MAX.to_string()));
        assert_carries(&recording, "for_none", "activity", Value::Null);
        let sleep = recording.sleeps(&["sleep_for_seven"])[0];
        assert!(sleep.rest["activity"] == "7" && sleep.rest["idle"] == false);
        let in_child = recording
            .of("cpu", &["flicker"])
            .into_iter()
            .filter(|event| event.pid != sleep.pid && event.rest["level"] == "user");
        assert!(in_child.filter(|event| event.rest["activity"].is_null()).count() >= 20);
    }
    let groups = lab.json("dawdle report --by activity --activity 1,7 --json")["groups"].clone();
    // A forked child has its parent's activity until it first runs, and so may have a row of its own.
    let names = groups.as_array().unwrap().iter().map(|group| group["name"].as_str().unwrap());
    assert_eq!(std::collections::BTreeSet::from_iter(names), ["1", "7"].into(), "{groups}");
}

#[test]
fn a_late_attach_knows_the_activity_and_a_second_recorder_says_what_it_lacks() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    lab.build_with_library("requests.c", "");
    lab.run("mkfifo go");
    let target = lab.start("./requests late");
    let first = lab.attach(&format!("-p {}", target.pid()));
    let second = lab.attach(&format!("-o second -p {}", target.pid()));
    lab.run("echo > go");
    assert_eq!([first.finish().0, second.finish().0], [Some(0); 2]);
    let recording = lab.read();
    let before_requests = recording.of("cpu", &["main"]).into_iter().filter(|event| event.rest["activity"] == "42");
    assert!(before_requests.count() >= 100);
    assert_eq!(lab.json("dawdle requests --json")["groups"][0]["count"], 750);
    assert_eq!(lab.json("dawdle stats second --json")["lost"]["journal_taken"], 1);
    assert!(lab.run("dawdle export second --format jsonl --activity 42").lines().count() >= 100);
}

#[test]
fn a_named_variable_and_the_opentelemetry_context_in_every_tls_model() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    lab.build("host.c", "");
    for (flags, command) in [
        ("-DVISIBILITY=static -rdynamic", "./tagged"),
        ("-DVISIBILITY= -rdynamic -no-pie", "./tagged"),
        ("-DVISIBILITY= -shared -fPIC", "./host 1 ./tagged"),
        ("-DVISIBILITY=static -shared -fPIC", "./host 1 ./tagged"),
        ("-DVISIBILITY= -shared -fPIC -ftls-model=initial-exec", "./host 1 ./tagged"),
        ("-DVISIBILITY= -shared -fPIC -mtls-dialect=gnu2", "./host 1 ./tagged"),
        (
            "-DVISIBILITY= -shared -fPIC -mtls-dialect=gnu2",
            "env GLIBC_TUNABLES=glibc.rtld.optional_static_tls=0 ./host 1 ./tagged",
        ),
    ] {
        let descriptors = if cfg!(target_arch = "aarch64") { "dialect=desc" } else { "dialect=gnu2" };
        lab.build("tagged.c", &flags.replace("dialect=gnu2", descriptors));
        let recording = lab.record(&format!("--activity-variable request_id -- {command}"));
        println!("{flags} {command}");
        assert_carries(&recording, "by_variable", "activity", json!("5"));
        assert_carries(&recording, "by_context", "activity", json!("ab0000000000000000000000000000cd"));
        assert_carries(&recording, "by_context", "labels", json!({"route": "/cart"}));
        assert_carries(&recording, "by_nothing", "activity", Value::Null);
    }
    assert!(lab.attempt("dawdle record --activity-variable misspelt -- true").stderr.contains("thread-local misspelt"));
}

#[test]
fn go_labels_can_be_filtered_and_grouped_by() {
    let Some(lab) = Lab::new(&["go", "gcc"]) else { return };
    for flags in ["", "-buildmode=pie"] {
        lab.run(&format!("GOCACHE=$PWD/go go build {flags} -ldflags='-s -w' $PROGRAMS/labelled.go"));
        let recording = lab.record("-- ./labelled");
        assert_carries(&recording, "main.labelled", "labels", json!({"route": "/cart", "tenant": "acme"}));
        assert_carries(&recording, "main.plain", "labels", Value::Null);
    }
    let folded = lab.run("dawdle export --format folded --label tenant=acme");
    assert!(folded.contains("main.labelled") && !folded.contains("main.plain"));
    assert!(lab.run("dawdle report --by label").contains("route=/cart"));
}
