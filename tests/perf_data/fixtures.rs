//! Recordings by perf 7.2, against what it reads in them itself. `fixtures/record.sh` makes both.

use std::{collections::BTreeMap, fs};

use serde_json::{Value, json};

use super::{export, import, lab, names, words};
use crate::harness::{Lab, MS, calls};

fn expected(lab: &Lab, name: &str) -> Vec<String> {
    fs::read_to_string(lab.path("fixtures").join(name)).unwrap().lines().map(String::from).collect()
}

/// As `record.sh` has perf's.
fn stack_line(event: &Value) -> String {
    let frames = [names(&event["stack"]), names(&event["kernel_stack"])].concat();
    let frames = Vec::from_iter(frames.into_iter().rev()).join(" ");
    let time = event["time_ns"].as_u64().unwrap();
    format!("{} {}.{:09} {frames}", event["tid"], time / 1_000_000_000, time % 1_000_000_000).trim_end().into()
}

#[test]
fn stacks_are_those_of_perf_script() {
    let lab = lab();
    for (name, flags) in [("deferred", ""), ("piped", ""), ("rings", ""), ("copies", ""), ("copies", "--unwind sframe")]
    {
        let mut ours = Vec::from_iter(import(&lab, &format!("fixtures/{name}.data {flags}")).iter().map(stack_line));
        let mut perfs = expected(&lab, &format!("{name}.stacks"));
        // perf has the clones of a function under their own names, and shows frames that are in no mapping.
        for line in &mut perfs {
            let frames = line.split(' ').skip(2).filter(|&name| name != "[unknown]");
            let frames = frames.map(|name| name.split('.').next().unwrap());
            *line = Vec::from_iter(line.split(' ').take(2).chain(frames)).join(" ");
        }
        ours.sort();
        perfs.sort();
        assert!(ours.len() > 100 && ours.len() == perfs.len(), "{name}");
        ours.iter().zip(&perfs).for_each(|(ours, perfs)| assert_eq!(ours, perfs, "{name} {flags}"));
        let stats = lab.json("dawdle stats --json");
        assert_eq!(stats["deferred"]["stitched"].as_u64() > Some(90), matches!(name, "deferred" | "piped"), "{stats}");
        assert!(flags.is_empty() || stats["frames"]["sframe"].as_u64() > Some(300), "{stats}");
    }
}

#[test]
fn records_are_counted_as_perf_counts_them() {
    let (lab, mut files) = (lab(), BTreeMap::<String, Value>::new());
    for line in expected(&lab, "records.counts") {
        let [file, kind, count] = Vec::from_iter(line.split(' '))[..] else { panic!("{line}") };
        files.entry(file.into()).or_insert(json!({}))[kind] = json!(count.parse::<u64>().unwrap());
    }
    assert_eq!(files.len(), 5);
    for (file, counts) in files {
        let stats = lab.json(&format!("dawdle stats --json fixtures/{file}"));
        assert_eq!((&stats["records"], &stats["complete"]), (&counts, &json!(true)), "{file}");
    }
}

/// `PERF_DATA_SAMPLES` is a folder with an `expected.json`, which docs/internals/development.md describes.
#[test]
#[ignore = "needs PERF_DATA_SAMPLES"]
fn public_recordings_have_perfs_counts() {
    let (lab, folder) = (lab(), std::env::var("PERF_DATA_SAMPLES").unwrap());
    let files: BTreeMap<String, Value> =
        serde_json::from_str(&fs::read_to_string(format!("{folder}/expected.json")).unwrap()).unwrap();
    assert!(!files.is_empty());
    for (file, truth) in files {
        let counts = if truth["records"].is_null() { &truth["header_counts"] } else { &truth["records"] };
        let stats = lab.json(&format!("dawdle stats --json {folder}/{file}"));
        assert_eq!((&stats["records"], &stats["samples"]), (counts, &counts["SAMPLE"]), "{file}");
    }
}

#[test]
fn a_group_is_weighed_one_event_at_a_time() {
    let lab = lab();
    let events = import(&lab, "fixtures/group.data");
    let (timed, counted): (Vec<_>, Vec<_>) = events.iter().partition(|event| event["weight_ns"].is_u64());
    assert!(timed.iter().all(|event| event.get("event").is_none() && event.get("period").is_none()));
    assert!(counted.iter().all(|event| event["weight_ns"].is_null() && event["event"] == "page-faults"));
    let faults: u64 = counted.iter().map(|event| event["period"].as_u64().unwrap()).sum();
    assert_eq!(expected(&lab, "group.sums")[1], format!("page-faults: {faults}"));

    let report = words(&lab, "dawdle report");
    assert!(report.contains(" ms 100% Running") && report.contains("--event NAME shows page-faults ("), "{report}");
    for flags in ["", "--by function"] {
        let report = words(&lab, &format!("dawdle report --event page-faults {flags}"));
        let rows = report.split_once("processes").map_or(&report[..], |(_, rows)| rows);
        assert!(rows.contains("counts of page-faults, and not time") && !rows.contains("µs"), "{report}");
    }
    let document = lab.json("dawdle report --json --event page-faults --by process");
    assert_eq!(document["unit"], "page-faults");
    let refused = lab.attempt("dawdle export --format jsonl --event cycles");
    assert!(refused.stderr.contains("no event named cycles; it has page-faults"), "{}", refused.stderr);
}

#[test]
fn switch_records_take_the_deferred_stacks_of_their_samples() {
    let events = import(&lab(), "fixtures/switches.data");
    let dozes =
        Vec::from_iter(events.iter().filter(|event| calls(&names(&event["stack"]), &["_start", "work", "doze"])));
    let dozes = Vec::from_iter(dozes.into_iter().filter(|wait| wait["state"] == "blocked"));
    assert_eq!(dozes.len(), 6);
    for wait in dozes {
        assert!(wait["duration_ns"].as_u64() >= Some(5 * MS) && wait["weight_ns"] == wait["duration_ns"], "{wait}");
        assert!(wait["queued_ns"].is_null() && names(&wait["kernel_stack"]).contains(&"do_nanosleep"), "{wait}");
    }
}

#[test]
fn pipes_and_every_command_read_it() {
    let lab = lab();
    for file in ["fixtures/piped.data", "fixtures/deferred.data"] {
        let events = export(&lab, file);
        assert!(events.len() > 100);
        for line in [format!("cat {file} | dawdle import -"), format!("dawdle name {file} -o profile.dawdle")] {
            lab.run(&format!("rm -f profile.dawdle; {line}"));
            assert!(export(&lab, "") == events && export(&lab, "- < profile.dawdle") == events, "{line}");
        }
    }
    lab.run("cp fixtures/deferred.data perf.data && rm profile.dawdle");
    for (line, complaint) in [
        ("report", "but there is a perf.data"),
        ("name perf.data", "must not replace"),
        ("import -o perf.data", "must not replace"),
        ("import fixtures/demo.c", "is not a perf.data"),
        ("import --kallsyms nowhere", "cannot read nowhere"),
        ("requests perf.data", "no requests"),
    ] {
        let done = lab.attempt(&format!("dawdle {line}"));
        assert!(done.status == Some(1) && done.stderr.contains(complaint), "{line}: {}", done.stderr);
    }
    lab.run("cmp perf.data fixtures/deferred.data");
    let raw = lab.run("dawdle import --dump-raw");
    assert!(raw.matches("    deferred cookie=0x").count() > 5 * raw.matches("user_stack cookie=0x").count(), "{raw}");
    assert!(raw.contains(" /srv/demo+0x") && !lab.path("profile.dawdle").exists());
}

#[test]
fn only_the_recorded_build_gives_names() {
    let Some(lab) = super::lab_with(Lab::without_root(&["gcc", "readelf"])) else { return };
    let has_names = |before: &str, flags: &str| {
        lab.run(&format!("{before} dawdle import fixtures/deferred.data {flags}"));
        export(&lab, "").iter().any(|event| names(&event["stack"]).iter().any(|name| *name != "[demo]"))
    };
    lab.run(
        "mkdir -p other/srv && gcc -O1 -nostdlib -static-pie -fno-stack-protector fixtures/demo.c -o other/srv/demo",
    );
    assert!(!has_names("", "--symfs other --debug-dir other/srv"));
    assert!(words(&lab, "dawdle report").contains("/srv/demo: the one here is another build"));

    let id = lab.run("readelf -n fixtures/demo | sed -n 's/.*Build ID: //p'");
    let place = format!("debug/.build-id/{}/{}", &id[..2], id[2..].trim());
    lab.run(&format!("mkdir -p {place} && cp fixtures/demo {place}/elf"));
    assert!(has_names("PERF_BUILDID_DIR=debug", "--symfs other"));
}

#[test]
fn the_kernel_may_have_moved_since_its_symbols_were_listed() {
    let lab = lab();
    let moved = expected(&lab, "kallsyms").into_iter().map(|line| {
        let (address, rest) = line.split_once(' ').unwrap();
        format!("{:x} {rest}\r\n", u64::from_str_radix(address, 16).unwrap() - 0x60_0000)
    });
    fs::write(lab.path("moved"), String::from_iter(moved)).unwrap();
    let events = import(&lab, "fixtures/deferred.data");
    lab.run("dawdle import fixtures/deferred.data --debug-dir fixtures --kallsyms moved");
    assert!(export(&lab, "") == events);
    let said = lab.attempt("dawdle import fixtures/deferred.data --kallsyms fixtures/demo.c").stderr;
    assert!(said.contains("the kernel has no names: the list that --kallsyms names"), "{said}");
}
