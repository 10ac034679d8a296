//! What deferring user stacks saves, and what it costs.

use std::{path::Path, process::Command};

use anyhow::{Context, ensure};
use serde_json::Value;

use crate::tools::{is_root, median, output};

const ROUNDS: usize = 5;
const WAYS: [&str; 4] = [
    "--engine bpf --defer never",
    "--engine bpf --defer always",
    "--engine perf --unwind fp --defer never",
    "--engine perf --unwind fp --defer always",
];
const COLUMNS: &str = "| flags | ns in the interrupt, a sample | walks a sample | bytes from the kernel, a sample | \
                       ns a short call | the same in another process |\n|---|--:|--:|--:|--:|--:|";

pub fn run(root: &Path) -> anyhow::Result<()> {
    ensure!(is_root(), "this needs root");
    let (dawdle, scratch) = (crate::tools::binary(root, None)?, tempfile::tempdir()?);
    let shell = |line: &str| output(Command::new("sh").args(["-c", line]).env("DAWDLE", &dawdle).current_dir(&scratch));
    let json = |line: &str| anyhow::Ok(serde_json::from_str::<Value>(&shell(line)?)?);
    let number = |document: &Value, at: &str| document.pointer(at).and_then(Value::as_f64).context(at.to_owned());
    let source = root.join("tests/programs/calls.c");
    shell(&format!(
        "gcc -O2 -fno-omit-frame-pointer -fno-optimize-sibling-calls -pthread '{}' -o calls",
        source.display()
    ))?;

    let (mut bare, mut rows) = (Vec::new(), WAYS.map(|_| [const { Vec::new() }; 5]));
    for _ in 0..ROUNDS {
        bare.push(number(&json("./calls short")?, "/call_ns")?);
        for (flags, row) in WAYS.iter().zip(&mut rows) {
            let record = format!("\"$DAWDLE\" record -q --cpu-only {flags}");
            let stats = json(&format!("{record} -- ./calls long && \"$DAWDLE\" stats --json"))?;
            for (column, key) in row.iter_mut().zip(["/overhead/interrupt_ns", "/unwinds", "/overhead/record_bytes"]) {
                column.push(number(&stats, key)? / number(&stats, "/samples")?);
            }
            row[3].push(number(&json(&format!("{record} -- ./calls short"))?, "/call_ns")?);
            let beside =
                format!("rm -f go; mkfifo go; {record} -- cat go & exec 3> go; ./calls short; exec 3>&-; wait");
            row[4].push(number(&json(&beside)?, "/call_ns")?);
        }
    }
    println!("{COLUMNS}\n| no recording | | | | {:.0} | |", median(&mut bare));
    for (flags, row) in WAYS.iter().zip(&mut rows) {
        let [interrupt, walks, bytes, own, other] = row.each_mut().map(|column| median(column));
        let interrupt = if interrupt > 0.0 { format!("{interrupt:.0}") } else { "not measured".into() };
        println!("| `{flags}` | {interrupt} | {walks:.2} | {bytes:.0} | {own:.0} | {other:.0} |");
    }
    Ok(())
}
