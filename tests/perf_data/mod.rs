//! perf.data as input: checked-in recordings, hand-made ones, damaged ones, and those that this machine's perf makes.

mod aarch64;
mod builder;
mod damage;
mod fixtures;
mod live;
mod made;

use serde_json::Value;

use crate::harness::{Lab, programs};

/// With the fixtures in `fixtures`.
fn lab_with(lab: Option<Lab>) -> Option<Lab> {
    let lab = lab?;
    std::os::unix::fs::symlink(programs().join("../perf_data/fixtures"), lab.path("fixtures")).unwrap();
    Some(lab)
}

fn lab() -> Lab {
    lab_with(Lab::without_root(&[])).unwrap()
}

fn export(lab: &Lab, arguments: &str) -> Vec<Value> {
    lab.json_lines(&format!("dawdle export --format jsonl {arguments}"))
}

/// The events of a file that is imported with the fixtures' program and kernel.
fn import(lab: &Lab, arguments: &str) -> Vec<Value> {
    lab.run(&format!("dawdle import --debug-dir fixtures --kallsyms fixtures/kallsyms {arguments}"));
    export(lab, "")
}

fn names(stack: &Value) -> Vec<&str> {
    stack.as_array().unwrap().iter().map(|name| name.as_str().unwrap()).collect()
}

/// A command's output, without its line breaks.
fn words(lab: &Lab, line: &str) -> String {
    Vec::from_iter(lab.run(line).split_whitespace()).join(" ")
}
