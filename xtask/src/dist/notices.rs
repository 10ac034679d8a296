//! The licences of the crates in the binary, most of which ask to be passed on with it.

use std::{collections::BTreeMap, fmt::Write, fs, path::Path};

use anyhow::Context;
use serde_json::Value;

use super::build::cargo;
use crate::tools::output;

const FILE_NAMES: [&str; 5] = ["LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE"];

/// The list of crates, and then each distinct text once.
pub fn of_crates(root: &Path, target: &str) -> anyhow::Result<String> {
    let tree = "tree --locked --package dawdle-cli --edges normal,no-proc-macro --prefix none --target";
    let linked = output(cargo(root, tree).arg(target))?;
    let metadata = output(cargo(root, "metadata --locked --format-version 1 --filter-platform").arg(target))?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let (mut notices, mut texts) = (String::new(), BTreeMap::<String, Vec<String>>::new());
    for package in metadata["packages"].as_array().context("cargo listed no packages")? {
        let field = |key: &str| package[key].as_str().unwrap_or_default();
        let name = format!("{} v{}", field("name"), field("version"));
        if package["source"].is_null() || !linked.lines().any(|line| line == name) {
            continue;
        }
        writeln!(notices, "{name}: {}", field("license"))?;
        for file in fs::read_dir(Path::new(field("manifest_path")).with_file_name(""))? {
            let file = file?;
            let is_notice =
                FILE_NAMES.iter().any(|start| file.file_name().to_string_lossy().to_uppercase().starts_with(start));
            if is_notice && file.path().is_file() {
                texts.entry(String::from_utf8_lossy(&fs::read(file.path())?).into()).or_default().push(name.clone());
            }
        }
    }
    for (text, crates) in texts {
        write!(notices, "\n======== From {}:\n\n{text}", crates.join(", "))?;
    }
    Ok(notices)
}
