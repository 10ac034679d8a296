//! `dawdle sframe` against objdump.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::harness::Lab;

/// The text of `objdump --sframe` as our JSON has it.
fn functions_in(dump: &str) -> Vec<Value> {
    let mut functions: Vec<Value> = Vec::new();
    for line in dump.lines().map(str::trim) {
        let words: Vec<&str> = line.split([' ', ',']).filter(|word| !word.is_empty()).collect();
        let hex = |digits: &str| u64::from_str_radix(digits.trim_start_matches("0x"), 16).unwrap();
        let row = match words[..] {
            ["func", "idx", _, "pc", "=", start, "size", "=", size, ..] => {
                functions.push(json!({"start": hex(start), "size": size.parse::<u64>().unwrap(), "rows": []}));
                continue;
            }
            [start, "RA", "undefined"] => json!({"start": hex(start), "cfa": "RA undefined", "fp": "", "ra": ""}),
            [start, cfa, fp, ra] if start.len() == 16 => json!({"start": hex(start), "cfa": cfa, "fp": fp, "ra": ra}),
            _ => continue,
        };
        functions.last_mut().unwrap()["rows"].as_array_mut().unwrap().push(row);
    }
    functions
}

fn assert_reads_as(ours: &Value, dump: &str, name: &str) {
    let bare =
        |function: &Value| json!({"start": function["start"], "size": function["size"], "rows": function["rows"]});
    assert_eq!(Vec::from_iter(ours["functions"].as_array().unwrap().iter().map(bare)), functions_in(dump), "{name}");
}

#[test]
fn a_fresh_build_reads_as_objdump_reads_it() {
    let Some(lab) = Lab::without_root(&["gcc", "objdump"]) else { return };
    lab.build("waits.c", "-Wa,--gsframe");
    let dump = lab.run("objdump --sframe waits");
    assert!(functions_in(&dump).len() > 10);
    assert_reads_as(&lab.json("dawdle sframe waits --json"), &dump, "waits");
    assert!(lab.run("dawdle sframe waits").contains("sp+16"));
    assert!(lab.attempt("dawdle sframe /bin/true").stderr.contains("--gsframe"));
}

/// Sections with objdump's text for each, as in the `testcases` folder of the simple-frame-rs project.
#[test]
#[ignore = "needs SFRAME_SAMPLES, a folder of public sample files"]
fn public_samples_read_as_objdump_reads_them() {
    let (lab, folder) = (Lab::without_root(&[]).unwrap(), std::env::var("SFRAME_SAMPLES").unwrap());
    let files = fs::read_dir(Path::new(&folder)).unwrap().map(|entry| entry.unwrap().path());
    let samples: Vec<_> = files.filter(|path| path.extension().is_some_and(|extension| extension == "json")).collect();
    assert!(!samples.is_empty());
    for path in samples {
        let sample: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        fs::write(lab.path("section"), serde_json::from_value::<Vec<u8>>(sample["content"].clone()).unwrap()).unwrap();
        let ours = lab.json(&format!("dawdle sframe --raw section --address {} --json", sample["section_base"]));
        assert_reads_as(&ours, sample["groundtruth"].as_str().unwrap(), &path.to_string_lossy());
    }
}
