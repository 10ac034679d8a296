//! HotSpot's frames, locks and pauses.

use serde_json::Value;

use super::{
    CURL, assert_behind, assert_places, assert_unmixed, has_frame, largest_part, record_server, serve, slowest,
    versions,
};
use crate::harness::{Lab, MS, calls, skip};

const TOMCAT: &str = "/usr/share/java/tomcat10-embed-core.jar:/usr/share/java/tomcat10-annotations-api.jar";

fn javas() -> Vec<String> {
    versions("java", &["jdk25"])
}

fn built(class: &str) -> Option<Lab> {
    let lab = Lab::new(&["javac", "curl", "wrk"])?;
    let line = format!("javac -nowarn --release 11 -encoding utf8 -cp {TOMCAT} -d . $PROGRAMS/java/{class}.java");
    if lab.attempt(&line).status == Some(0) { Some(lab) } else { skip("a JDK and Tomcat's libraries") }
}

#[test]
fn interpreted_inlined_and_deoptimised_frames_are_the_jvms_own() {
    let Some(lab) = built("Places") else { return };
    let is_java = |name: &str, frame: &Value| frame["language"] == "java" && !name.contains("$$Lambda");
    for (java, engine) in javas().iter().flat_map(|java| [(java, "bpf"), (java, "perf")]) {
        assert_places(
            &lab,
            &format!("--engine {engine} -- {java} -Dfile.encoding=UTF-8 -Dstdout.encoding=UTF-8 Places"),
            6,
            is_java,
        );
    }
}

#[test]
fn an_unloaded_class_never_lends_its_name() {
    let Some(lab) = built("Churn") else { return };
    for (java, engine) in javas().iter().flat_map(|java| [(java, "bpf"), (java, "perf")]) {
        let (recording, mut named) = (lab.record(&format!("--engine {engine} -- {java} Churn")), 0);
        for (name, from, to) in serde_json::from_str::<Vec<(String, u64, u64)>>(&recording.stdout).unwrap() {
            for sample in recording.of("cpu", &["Churn$Job*"]).into_iter().filter(|it| (from..to).contains(&it.time_ns))
            {
                assert!(sample.stack.contains(&name) || sample.inferred, "{java}: {name} is {sample:?}");
                named += usize::from(sample.stack.contains(&name) && (engine == "perf" || !sample.inferred));
            }
        }
        assert!(named >= 100, "{java}, {engine}: {named}");
    }
}

#[test]
fn tomcats_stacks_are_whole_under_load_and_its_pool_is_idle() {
    let Some(lab) = built("Catalogue") else { return };
    for java in javas() {
        let (server, url) = serve(&lab, &format!("{java} -cp .:{TOMCAT} Catalogue PORT"));
        let _load = lab.spawn(&format!("wrk -t1 -c2 -d60s {url}/items/7"));
        // At first the compilers have most of the time.
        lab.run(&format!("{CURL} '{url}/items/[1-3000]'"));
        let recording = lab.record(&format!("-p {} -d 3", server.pid()));
        let cut = Vec::from_iter(recording.events.iter().filter(|event| event.end != "root"));
        assert!(cut.len() <= recording.events.len() / 100, "{java}: {} cut: {:?}", cut.len(), cut[0]);
        let in_servlet = recording.of("cpu", &["Catalogue.doGet"]);
        let is_whole =
            |stack: &[String]| calls(stack, &["java.lang.Thread.run", "org.apache.coyote.http11.*", "Catalogue.doGet"]);
        assert!(
            in_servlet.len() >= 50
                && in_servlet.iter().filter(|it| !is_whole(&it.stack)).count() <= in_servlet.len() / 100,
            "{java}: of {}, {:?}",
            in_servlet.len(),
            in_servlet.iter().find(|it| !is_whole(&it.stack))
        );
        assert!(lab.run("dawdle report --idle only").contains("TaskQueue"), "{java}");
    }
}

#[test]
fn locks_lead_to_their_holders_and_a_pause_is_named() {
    let Some(lab) = built("Shop") else { return };
    for java in javas() {
        record_server(
            &lab,
            &format!("{java} Shop PORT"),
            &["/recount /stock", "/reprice /price", "/lend /queue", "/collect"],
        );
        assert_behind(&lab, ("/stock", "Shop.readStock"), ("/recount", "Shop.recount"));
        assert_behind(&lab, ("/price", "Shop.readPrice"), ("/reprice", "Shop.reprice"));
        let queued = slowest(&lab, "/queue");
        assert!(has_frame(&queued["parts"][0]["cause"], "Shop.slowJob"), "{java}: {queued}");
        let (pauses, part) = (&lab.json("dawdle report --json")["pauses"][0], largest_part(&lab, "/collect"));
        let operation = pauses["operation"].as_str().unwrap();
        assert!(operation.contains("Collect") && pauses["longest_ns"].as_u64() > Some(10 * MS), "{java}: {pauses}");
        assert!(part["cause"]["stack"].to_string().contains(operation), "{java}: {part}");
    }
}

#[test]
fn a_virtual_threads_time_is_its_own_requests() {
    let Some(lab) = built("Shop") else { return };
    for java in javas().iter().filter(|java| java.contains("/jdk2")) {
        record_server(
            &lab,
            &format!("{java} -Djdk.virtualThreadScheduler.parallelism=1 Shop PORT virtual"),
            &["/first /second"],
        );
        assert_unmixed(&lab, "Shop.");
    }
}
