//! `go tool pprof`.

use dawdle_text::printable;

use super::{Piece, lab, made_up, weight_of};
use crate::harness::{Lab, MS};

/// pprof must have nothing to complain of.
fn pprof(lab: &Lab, arguments: &str) -> String {
    let done = lab.attempt(&format!("HOME=$PWD go tool pprof {arguments} out.pprof"));
    let is_remark =
        |line: &str| ["Main binary filename", "tagfocus:Interpreted"].iter().any(|words| line.starts_with(words));
    assert!(done.status == Some(0) && done.stderr.lines().all(is_remark), "{}", done.stderr);
    done.stdout
}

fn traces(lab: &Lab, arguments: &str) -> Vec<Piece> {
    let piece = |trace: &str| {
        let mut piece = Piece::default();
        for line in trace.lines().skip(1).map(str::trim_start) {
            let first = line.split_once("   ").filter(|_| line.starts_with(|c: char| c.is_ascii_digit()));
            match first {
                _ if !piece.stack.is_empty() => piece.stack.insert(0, line.trim_end_matches(" (inline)").into()),
                Some((weight, name)) => {
                    piece.weight = weight.trim_end_matches("ns").parse().unwrap();
                    piece.stack.push(name.trim_end_matches(" (inline)").into());
                }
                None => piece.tags.extend(line.split_once(":  ").map(|(key, value)| (key.into(), value.into()))),
            }
        }
        piece
    };
    pprof(lab, &format!("-traces {arguments}")).split("-----------+").skip(1).map(piece).collect()
}

pub fn read(lab: &Lab, arguments: &str) -> Vec<Piece> {
    lab.run(&format!("dawdle export -o out.pprof {arguments}"));
    traces(lab, "-unit=ns -sample_index=wall")
}

fn total(lab: &Lab, arguments: &str) -> u64 {
    weight_of(&traces(lab, arguments), &[], &[])
}

#[test]
fn each_sample_type_has_the_reports_total() {
    let Some(lab) = lab() else { return };
    lab.run("dawdle export -o out.pprof");
    let times = lab.json("dawdle report --json")["times"].clone();
    let [cpu, queued, blocked, idle] =
        ["running_ns", "queued_ns", "blocked_ns", "idle_ns"].map(|key| times[key].as_u64().unwrap());
    assert!(cpu * queued > 0 && blocked * idle > 0);
    let types = ["cpu", "queued", "blocked", "idle", "off_cpu"];
    let totals = types.map(|name| total(&lab, &format!("-unit=ns -sample_index={name}")));
    assert_eq!(totals, [cpu, queued, blocked, idle, queued + blocked + idle]);
    assert_eq!([total(&lab, "-unit=ns"), total(&lab, "-sample_index=samples")], [cpu + queued + blocked, cpu / MS]);
    // The default is never a type that the filters have emptied.
    lab.run("dawdle export -o out.pprof --idle only");
    assert_eq!(total(&lab, "-unit=ns"), idle);
}

#[test]
fn labels_lines_and_losses_are_kept() {
    let Some(lab) = lab() else { return };
    let (pieces, hostile) = (read(&lab, ""), &*printable(made_up::HOSTILE));
    let tags = [
        [("pid", "100"), ("tid", "101"), ("process", "shop"), ("thread", "worker"), ("state", "sleep")],
        [
            ("request", "GET /cart"),
            ("activity", "7"),
            ("tenant", "acme"),
            ("label.thread", hostile),
            ("waker", "thread"),
        ],
        [
            ("waker_thread", hostile),
            ("waker_tid", "102"),
            ("waker_stack", "main > unlock"),
            ("waker_request", hostile),
            ("waker_activity", "9"),
        ],
    ];
    assert_eq!(weight_of(&pieces, &["lock", "[blocked]"], tags.as_flattened()), made_up::BLOCKED_NS);
    assert_eq!(weight_of(&pieces, &["[waiting for a CPU]"], &[("queued_behind", "outsider")]), 2 * MS);
    for activity in ["unknown", &"ab".repeat(16), &u64::MAX.to_string()] {
        assert_eq!(weight_of(&pieces, &[], &[("activity", activity)]), MS);
    }
    assert_eq!(weight_of(&pieces, &["[no unwind info]"], &[]), weight_of(&pieces, &[], &[("inferred", "true")]));
    assert_eq!(total(&lab, "-unit=ns -tagfocus=activity=9"), 21 * MS);
    let top = pprof(&lab, "-top -lines");
    let facts = ["File: shop", "Build ID: 0102030405", "lost: 3 ring_full", "Duration: 50ms", "inlined shop.rs:42"];
    assert!(facts.iter().all(|fact| top.contains(fact)) && !top.contains('\u{1b}'), "{top}");
}

#[test]
fn counted_events_are_sample_types() {
    let Some(lab) = lab() else { return };
    made_up::with_counted_events(&lab);
    lab.run("dawdle export -o out.pprof");
    let totals = ["-unit=ns", "-sample_index=cycles", "-sample_index=page-faults"].map(|choice| total(&lab, choice));
    assert_eq!(totals, [MS, 3_000_003, 5]);
    lab.run("dawdle export -o out.pprof --event page-faults");
    assert_eq!(total(&lab, ""), 5);
}

#[test]
fn sums_that_are_written_in_batches_add_up() {
    let Some(lab) = lab() else { return };
    made_up::long(&lab, 110_000);
    lab.run("dawdle export -o out.pprof");
    assert!(pprof(&lab, "-top -unit=ms").contains("of 110000ms total"));
    assert_eq!(total(&lab, "-unit=ns -tagfocus=activity=49990:50009"), 40 * MS);
}
