//! OpenTelemetry's generated types, and the rules in their comments.

use std::collections::BTreeMap;

use dawdle_text::printable;
use serde_json::{Value, json};

use super::{Piece, consumers, decode, lab, list, made_up, number, text, truth, weight_of};
use crate::{
    harness::{Lab, MS},
    made_up::MadeUp,
};

fn request(lab: &Lab, arguments: &str) -> Value {
    lab.run(&format!("dawdle export -o out.otlp {arguments}"));
    let module = "opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2";
    let request = decode(lab, module, "ExportProfilesServiceRequest", "out.otlp");
    let zeros = ["mapping", "location", "function", "attribute", "stack", "string", "link"];
    let zeros = zeros.map(|table| request["dictionary"][format!("{table}_table")][0].clone());
    let no_link = json!({"trace_id": "A".repeat(22) + "==", "span_id": "A".repeat(11) + "="});
    assert_eq!(json!(zeros), json!([{}, {}, {}, {}, {}, "", no_link]));
    request
}

/// The series that Pyroscope would make of an export, each with its sum. It fails where that would refuse it.
fn series(lab: &Lab, arguments: &str) -> Vec<(BTreeMap<String, String>, u64)> {
    lab.run(&format!("dawdle export -o out.otlp {arguments}"));
    let line = format!("{}/bin/python -B $PROGRAMS/../backends/pyroscope.py out.otlp", consumers().display());
    serde_json::from_value(lab.json(&line)).unwrap()
}

/// Tags are the attributes of the resource, the scope, the profile and the sample, and `type`.
pub fn read(lab: &Lab, arguments: &str) -> Vec<Piece> {
    let request = request(lab, arguments);
    let entry = |table: &str, index: &Value| &list(&request["dictionary"][table])[number(index) as usize];
    let string = |index: &Value| text(entry("string_table", index));
    let value = |attribute: &Value| text(attribute["value"].as_object().unwrap().values().next().unwrap());
    let mut pieces = Vec::new();
    for resource in list(&request["resource_profiles"]) {
        let scope = &resource["scope_profiles"][0];
        let shared = [&resource["resource"]["attributes"], &scope["scope"]["attributes"]].into_iter().flat_map(list);
        let shared = BTreeMap::from_iter(shared.map(|attribute| (text(&attribute["key"]), value(attribute))));
        for (profile, sample) in
            list(&scope["profiles"]).iter().flat_map(|of| list(&of["samples"]).iter().map(move |sample| (of, sample)))
        {
            assert!(
                number(&profile["time_unix_nano"]) >= made_up::STARTED_UNIX_NS && number(&profile["duration_nano"]) > 0
            );
            let mut tags = shared.clone();
            let indices = [profile, sample].into_iter().flat_map(|of| list(&of["attribute_indices"]));
            for attribute in indices.map(|index| entry("attribute_table", index)) {
                assert_eq!(tags.insert(string(&attribute["key_strindex"]), value(attribute)), None);
            }
            let [name, unit] = ["type_strindex", "unit_strindex"].map(|key| string(&profile["sample_type"][key]));
            tags.insert("type".into(), format!("{name}/{unit}"));
            tags.insert("trace".into(), text(&entry("link_table", &sample["link_index"])["trace_id"]));
            let locations = list(&entry("stack_table", &sample["stack_index"])["location_indices"]).iter();
            let lines = locations.flat_map(|index| list(&entry("location_table", index)["lines"]));
            let stack =
                lines.rev().map(|line| string(&entry("function_table", &line["function_index"])["name_strindex"]));
            pieces.push(Piece {
                stack: stack.collect(),
                weight: list(&sample["values"]).iter().map(number).sum(),
                tags,
            });
        }
    }
    pieces
}

#[test]
fn attributes_links_and_losses_are_kept() {
    let Some(lab) = lab() else { return };
    let (pieces, hostile) = (read(&lab, "--with process,thread,activity,waker"), &*printable(made_up::HOSTILE));
    let tags = [
        [("type", "off_cpu/nanoseconds"), ("service.name", "shop"), ("process.pid", "100"), ("host.name", "box")],
        [("thread.id", "101"), ("thread.name", "worker"), ("tenant", "acme"), ("dawdle.lost.ring_full", "3")],
        [
            ("dawdle.doing", "blocked"),
            ("dawdle.state", "sleep"),
            ("dawdle.request", "GET /cart"),
            ("dawdle.activity", "7"),
        ],
        [
            ("dawdle.waker_thread", hostile),
            ("dawdle.waker_stack", "main > unlock"),
            ("dawdle.waker_activity", "9"),
            ("thread", hostile),
        ],
    ];
    assert_eq!(weight_of(&pieces, &["lock"], tags.as_flattened()), made_up::BLOCKED_NS);
    assert_eq!(weight_of(&pieces, &[], &[("type", "cpu/nanoseconds"), ("trace", "q6urq6urq6urq6urq6urqw==")]), MS);
    let mappings = request(&lab, "")["dictionary"].to_string();
    assert!(mappings.contains("process.executable.build_id.gnu") && mappings.contains("\"0102030405"));
}

#[test]
fn counted_events_are_profiles_of_their_own() {
    let Some(lab) = lab() else { return };
    made_up::with_counted_events(&lab);
    let pieces = read(&lab, "");
    let totals =
        ["cpu/nanoseconds", "cycles/count", "page_faults/count"].map(|name| weight_of(&pieces, &[], &[("type", name)]));
    assert_eq!(totals, [MS, 3_000_003, 5]);
    assert_eq!(series(&lab, "").len(), 3);
}

#[test]
fn a_long_recording_has_profiles_that_follow_each_other() {
    let Some(lab) = lab() else { return };
    made_up::long(&lab, 16_010);
    let pieces = read(&lab, "--with activity");
    assert_eq!(weight_of(&pieces, &["main"], &[]), 16_010 * MS);
    for activity in ["4000", "4001", "4002"] {
        assert_eq!(weight_of(&pieces, &[], &[("dawdle.activity", activity)]), 2 * MS);
    }
    assert_eq!(Vec::from_iter(read(&lab, "").iter().map(|piece| piece.weight / MS)), [8000, 8000, 10]);
}

#[test]
fn pyroscope_takes_all_the_time_in_series_that_do_not_grow_with_the_ids() {
    let Some(lab) = lab() else { return };
    assert_eq!(series(&lab, "").iter().map(|(_, sum)| sum).sum::<u64>(), weight_of(&truth(&lab, ""), &[], &[]));

    let info = dawdle_profile::Info { started_unix_ns: made_up::STARTED_UNIX_NS, ..Default::default() };
    let mut profile = MadeUp::with(info, &lab, "profile.dawdle", 1, 10);
    for id in 1..=300 {
        let text = id.to_string();
        profile.on_thread(id, 1000 + id, "backend").labelled(&[
            ("service", "db"),
            ("span id", &text),
            ("X-Request-ID", &text),
        ]);
        profile.request("SELECT", id.into(), u64::from(id) * 10 * MS, 9 * MS, 1);
        profile.events("main plan", [u64::from(id) * 10 * MS; 2], None).events(
            "main read",
            [u64::from(id) * 10 * MS],
            Some(3 * MS),
        );
    }
    profile.finish();
    let summary = |(labels, sum): &(BTreeMap<String, String>, u64)| {
        format!("{} {} {} {}", labels["type"], labels["service_name"], labels["dawdle_request"], sum / MS)
    };
    assert_eq!(
        Vec::from_iter(series(&lab, "").iter().map(summary)),
        ["cpu:nanoseconds:cpu:nanoseconds db SELECT 600", "off_cpu:nanoseconds:: db SELECT 900"]
    );
    assert_eq!(read(&lab, "").len(), 2);
    assert_eq!(weight_of(&read(&lab, "--with label"), &[], &[("X_Request_ID", "7")]), 5 * MS);
}

#[test]
fn no_label_of_a_program_makes_pyroscope_refuse_a_request() {
    let Some(lab) = lab() else { return };
    let (mut profile, long) = (MadeUp::new(&lab, "profile.dawdle", 1, 10), "é".repeat(2000));
    let keys = ["", "9", "__name__", "a.b", "a_b", "a-b", "service.name", "host_name", "dawdle_doing", &long];
    profile.labelled(&Vec::from_iter(keys.into_iter().zip(["0", "1", "2", "3", "4", "5", "6", "7", "8", &long])));
    profile.samples("main", 1);
    let keys = Vec::from_iter((10..40).map(|number| format!("key{number}")));
    profile.labelled(&Vec::from_iter(keys.iter().map(|key| (key.as_str(), "x")))).samples("main", 2);
    profile.finish();
    let all = series(&lab, "");
    let labels = |ms| &all.iter().find(|(_, sum)| *sum == ms * MS).unwrap().0;
    assert!(('0'..='8').all(|value| labels(1).values().any(|each| *each == value.to_string())), "{all:?}");
    assert!(labels(1)["service_name"] == "app" && labels(1).values().any(|value| value.ends_with("é…")), "{all:?}");
    assert!(labels(2)["key19"] == "x" && labels(2)["dawdle_labels"].starts_with("key20=x,key21=x,"), "{all:?}");
}
