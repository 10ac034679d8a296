//! The Firefox Profiler's own command line, which loads a profile with the code that the page does.

use dawdle_text::printable;
use serde_json::Value;

use super::{Piece, consumers, lab, list, made_up, text};
use crate::harness::{Lab, Running, eventually};

struct Profiler<'a> {
    lab: &'a Lab,
    threads: Vec<String>,
    _daemon: Running,
}

fn command(arguments: &str) -> String {
    let program = consumers().join("node_modules/@firefox-devtools/profiler-cli/dist/profiler-cli.js");
    format!(
        "env PROFILER_CLI_SESSION_DIR=$PWD/firefox PROFILER_CLI_NO_SYMBOLICATE=1 node {} {arguments} --session test",
        program.display()
    )
}

impl<'a> Profiler<'a> {
    /// Its `load` command gives up on a daemon that takes half a second to start.
    fn of(lab: &'a Lab, arguments: &str) -> Profiler<'a> {
        lab.run(&format!("rm -rf firefox; dawdle export -o out.json.gz {arguments}"));
        let daemon = lab.spawn(&command("--daemon $PWD/out.json.gz"));
        eventually("the profile is loaded", || {
            let log = std::fs::read_to_string(lab.path("firefox/test.log")).unwrap_or_default();
            assert!(!log.contains("Failed"), "{log}");
            log.contains("Profile loaded")
        });
        let threads = lab.json(&command("thread list --json"))["threads"].take();
        let threads = list(&threads).iter().map(|thread| text(&thread["threadHandle"])).collect();
        Profiler { lab, threads, _daemon: daemon }
    }

    fn of_all_threads(lab: &'a Lab) -> Profiler<'a> {
        let profiler = Profiler::of(lab, "");
        lab.run(&command(&format!("thread select {}", profiler.threads.join(","))));
        profiler
    }

    fn ask(&self, question: &str) -> Value {
        self.lab.json(&command(&format!("{question} --json")))
    }
}

fn add_pieces(node: &Value, callers: &[String], unit: f64, pieces: &mut Vec<Piece>) {
    for child in list(&node["children"]) {
        let stack = [callers, &[text(&child["name"])]].concat();
        add_pieces(child, &stack, unit, pieces);
        let weight = (child["selfSamples"].as_f64().unwrap() * unit).round() as u64;
        pieces.push(Piece { stack, weight, ..Piece::default() });
    }
}

pub fn read(lab: &Lab, arguments: &str) -> Vec<Piece> {
    let (profiler, mut pieces) = (Profiler::of(lab, arguments), Vec::new());
    for thread in &profiler.threads {
        let tree =
            profiler.ask(&format!("thread samples-top-down --thread {thread} --include-idle --max-lines 100000"));
        add_pieces(
            &tree["regularCallTree"],
            &[],
            if tree["weightType"] == "tracing-ms" { 1e6 } else { 1.0 },
            &mut pieces,
        );
    }
    pieces
}

#[test]
fn waits_wakers_and_requests_are_markers() {
    let Some(lab) = lab() else { return };
    let (profiler, hostile) = (Profiler::of_all_threads(&lab), &*printable(made_up::HOSTILE));
    let markers = profiler.ask("thread markers --list")["flatMarkers"].take();
    let find = |name: &str, kind: &str, start: f64| {
        let is_it =
            |marker: &&Value| marker["name"] == name && marker["markerType"] == kind && marker["start"] == start;
        list(&markers).iter().find(is_it).unwrap_or_else(|| panic!("no {name} at {start} in {markers}"))
    };
    let fields = |marker: &Value, keys: &[&str]| Vec::from_iter(keys.iter().map(|key| text(&marker["data"][key])));
    let blocked = find("Blocked", "Wait", 10.0);
    let keys = ["place", "request", "activity", "waker_thread", "waker_stack", "labels"];
    let labels = format!("tenant=acme, thread={hostile}");
    assert_eq!(fields(blocked, &keys), ["main > lock", "GET /cart", "7", hostile, "main > unlock", &labels]);
    assert_eq!(fields(find("GET /cart", "Request", 2.0), &["activity", "outcome"]), ["8", "done"]);
    assert_eq!(fields(find("Activity", "Work", 40.0), &["activity"]), ["ab".repeat(16)]);
    let lengths = [blocked, find("Waiting for a CPU", "Wait", 30.0), find(hostile, "Work", 8.0)]
        .map(|marker| marker["duration"].as_f64());
    assert_eq!(lengths, [20.0, 2.0, 23.0].map(Some));
    let waker = profiler.ask(&format!("marker stack {}", text(&find("Wakes", "Wake", 30.0)["handle"])));
    assert_eq!(
        Vec::from_iter(list(&waker["stack"]["frames"]).iter().map(|frame| text(&frame["name"]))),
        ["unlock", "main"]
    );
    assert!(text(&profiler.ask("profile meta")["product"]).ends_with("[lost: 3 ring_full]"));
}

#[test]
fn a_range_of_several_threads_gets_its_share_of_a_long_wait() {
    let Some(lab) = lab() else { return };
    let profiler = Profiler::of_all_threads(&lab);
    lab.run(&command("zoom push 0.0145,0.0245"));
    let categories = profiler.ask("thread samples --include-idle")["categoryBreakdown"]["categories"].take();
    let time = |name: &str| list(&categories).iter().find(|category| category["name"] == name)?["samples"].as_f64();
    assert_eq!(["Blocked", "Idle", "User"].map(time), [Some(10.0); 3], "{categories}");
}
