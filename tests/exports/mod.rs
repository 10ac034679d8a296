//! Each export, read by its own viewer or with that viewer's schema. `scripts/consumers` installs them.

mod command;
mod firefox;
pub mod made_up;
mod otlp;
mod perfetto;
mod pprof;
mod speedscope;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use dawdle_text::printable;
use serde_json::Value;

use crate::harness::{DAWDLE, Lab, calls, skip};

/// Some weight, as a consumer found it.
#[derive(Debug, Default)]
struct Piece {
    /// Root first.
    stack: Vec<String>,
    weight: u64,
    tags: BTreeMap<String, String>,
}

/// Exports with these arguments, and reads all the time in the result.
type Reader = fn(&Lab, &str) -> Vec<Piece>;

const READERS: [(&str, Reader); 5] = [
    ("pprof", pprof::read),
    ("firefox", firefox::read),
    ("perfetto", perfetto::read),
    ("speedscope", speedscope::read),
    ("otlp", otlp::read),
];

pub fn consumers() -> PathBuf {
    Path::new(DAWDLE).ancestors().nth(2).unwrap().join("consumers")
}

pub fn has_consumers() -> Option<()> {
    if consumers().join("installed").exists() { Some(()) } else { skip("scripts/consumers to have run") }
}

/// With a made-up `profile.dawdle`.
fn lab() -> Option<Lab> {
    has_consumers()?;
    let lab = Lab::without_root(&["go", "node"])?;
    made_up::shop(&lab);
    Some(lab)
}

/// A protobuf file as JSON, by its owner's generated code. It must have no field that this does not know.
fn decode(lab: &Lab, module: &str, message: &str, file: &str) -> Value {
    let program = format!(
        "from {module} import {message} as Message\n\
         from google.protobuf.json_format import MessageToJson\n\
         message = Message.FromString(open('{file}', 'rb').read())\n\
         size = message.ByteSize()\n\
         message.DiscardUnknownFields()\n\
         assert message.ByteSize() == size, 'it has unknown fields'\n\
         print(MessageToJson(message, preserving_proto_field_name=True, indent=None))"
    );
    lab.json(&format!("{}/bin/python -c \"{program}\"", consumers().display()))
}

/// Protobuf's JSON leaves out what is empty or 0, and has large numbers as strings.
fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn number(value: &Value) -> u64 {
    value.as_str().map_or(value.as_u64().unwrap_or(0), |text| text.parse().unwrap())
}

fn text(value: &Value) -> String {
    value.as_str().map_or(value.to_string(), String::from)
}

/// The weight of the pieces with these frames and these tags.
fn weight_of(pieces: &[Piece], frames: &[&str], tags: &[(&str, &str)]) -> u64 {
    let has_tags = |piece: &Piece| tags.iter().all(|&(key, value)| piece.tags.get(key).is_some_and(|own| own == value));
    pieces.iter().filter(|piece| calls(&piece.stack, frames) && has_tags(piece)).map(|piece| piece.weight).sum()
}

fn by_stack(pieces: Vec<Piece>) -> BTreeMap<Vec<String>, u64> {
    let mut sums = BTreeMap::new();
    for piece in pieces.into_iter().filter(|piece| piece.weight > 0) {
        *sums.entry(piece.stack).or_default() += piece.weight;
    }
    sums
}

/// From the JSON lines, which share no code with the other exports, and checked against the report.
fn truth(lab: &Lab, filters: &str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for line in lab.run(&format!("dawdle export --format jsonl {filters}")).lines() {
        let event: Value = serde_json::from_str(line).unwrap();
        let cut = (event["end"] != "root").then(|| format!("[{}]", text(&event["end"]).replace('_', " ")));
        let names = [&event["stack"], &event["kernel_stack"]].into_iter().flat_map(list);
        let stack = Vec::from_iter(cut.into_iter().chain(names.map(|name| printable(&text(name)).into_owned())));
        let [weight, queued, duration] = ["weight_ns", "queued_ns", "duration_ns"].map(|key| number(&event[key]));
        let queued = (u128::from(weight) * u128::from(queued) / u128::from(duration.max(1))) as u64;
        let rest = (event["kind"] == "wait").then_some(if event["idle"] == true { "[idle]" } else { "[blocked]" });
        for (mark, weight) in [(rest, weight - queued), (Some("[waiting for a CPU]"), queued)] {
            let stack = stack.iter().cloned().chain(mark.map(String::from)).collect();
            pieces.push(Piece { stack, weight, ..Piece::default() });
        }
    }
    let times = lab.json(&format!("dawdle report --json {filters}"))["times"].clone();
    assert_eq!(weight_of(&pieces, &[], &[]), times.as_object().unwrap().values().map(number).sum::<u64>());
    pieces
}

fn assert_has_every_stacks_time(lab: &Lab, (format, read): (&str, Reader), filters: &str) {
    let (found, truth) = (by_stack(read(lab, filters)), by_stack(truth(lab, filters)));
    for stack in truth.keys().chain(found.keys()) {
        assert_eq!(found.get(stack), truth.get(stack), "{format} {filters}: {stack:?}");
    }
}

#[test]
fn every_consumer_finds_the_time_of_every_stack() {
    let Some(lab) = lab() else { return };
    for filters in ["", "--from 12ms --to 30ms --idle exclude --pid 100", "--thread nobody"] {
        READERS.into_iter().for_each(|reader| assert_has_every_stacks_time(&lab, reader, filters));
    }
}

#[test]
fn every_consumer_finds_the_time_of_a_real_program() {
    let Some(lab) = lab().and(Lab::new(&["gcc"])) else { return };
    lab.build_with_library("requests.c", "");
    for engine in ["bpf", "perf"] {
        lab.run(&format!("dawdle record --engine {engine} -- ./requests convoy"));
        assert!(weight_of(&truth(&lab, ""), &["[blocked]"], &[]) > 0);
        READERS.into_iter().for_each(|reader| assert_has_every_stacks_time(&lab, reader, ""));
    }
}

#[test]
fn extras_become_frames() {
    let Some(lab) = lab() else { return };
    let chain = [
        "[process shop 100]",
        "[thread worker 101]",
        "[request GET /cart]",
        "[activity 7]",
        "[tenant=acme]",
        "main",
        "lock",
        "[blocked]",
        &format!("[woken by {}]", printable(made_up::HOSTILE)),
        "main",
        "unlock",
    ];
    let with = "--with waker,label,activity,request,thread,process";
    for read in [pprof::read, firefox::read, speedscope::read] {
        assert_eq!(weight_of(&read(&lab, with), &chain, &[]), made_up::BLOCKED_NS);
    }
    let folded = lab.run(&format!("dawdle export --format folded {with}"));
    let line = folded.lines().find(|line| line.contains("unlock")).unwrap();
    assert!(line.starts_with(&chain[..5].join(";")) && line.ends_with("];main;unlock 20000"), "{line}");
}

#[test]
fn counted_events_are_never_taken_for_time() {
    let Some(lab) = lab() else { return };
    made_up::with_counted_events(&lab);
    for (format, read) in [READERS[1], READERS[2], READERS[3]] {
        assert_eq!(weight_of(&read(&lab, "--event cycles"), &["main", "render"], &[]), 3_000_003, "{format}");
    }
    assert_eq!(lab.run("dawdle export --format folded --event page-faults"), "worker;main;render 5\n");
    let timed = lab.attempt("dawdle export --format folded");
    assert!(timed.stdout == "worker;main;render 1000\n" && timed.stderr.contains("not cycles, page-faults"));
}
