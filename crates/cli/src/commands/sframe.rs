//! `dawdle sframe`.

use std::{io::Read, path::Path};

use anyhow::{Context, anyhow};
use dawdle_elf::{ElfFile, open_regular};
use dawdle_text::plain;
use dawdle_unwind::{Section, sframe};
use serde::Serialize;

use crate::{args::sframe::Sframe, output::terminal};

#[derive(Serialize)]
struct Listing {
    functions: Vec<Function>,
}

#[derive(Serialize)]
struct Function {
    start: u64,
    size: u32,
    /// The period with which the rows repeat. Their starts are then offsets into it.
    #[serde(skip_serializing_if = "Option::is_none")]
    repeat: Option<u8>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    attributes: Vec<&'static str>,
    rows: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    start: u64,
    cfa: String,
    fp: String,
    ra: String,
}

pub fn run(arguments: &Sframe) -> anyhow::Result<()> {
    let path = arguments.elf.as_ref().or(arguments.raw.as_ref()).context("name a file")?;
    let listing = read_section(path, arguments.address).and_then(|section| list(&section));
    let listing = listing.with_context(|| format!("cannot read SFrame from {}", path.display()))?;
    Ok(if arguments.json {
        terminal::print_json(&listing)
    } else {
        terminal::print_lines(listing.functions.iter().flat_map(lines))
    }?)
}

fn read_section(path: &Path, raw_address: Option<u64>) -> anyhow::Result<Section> {
    let Some(address) = raw_address else {
        let file =
            ElfFile::open(open_regular(path).map_err(|error| anyhow!(plain(&error)))?).map_err(
                |error| match error {
                    dawdle_elf::Error::NotElf => {
                        anyhow!("{error}. For a section's bytes, use --raw FILE --address ADDRESS")
                    }
                    _ => error.into(),
                },
            )?;
        return file
            .sframe()
            .context("it has no .sframe section. Build it with `-Wa,--gsframe` (binutils 2.40 or later)");
    };
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path).map_err(|error| anyhow!(plain(&error)))?;
    file.take(sframe::MAX_SECTION_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(|error| anyhow!(plain(&error)))?;

    Ok(Section { address, bytes: bytes.into() })
}

fn list(section: &Section) -> anyhow::Result<Listing> {
    let mut functions = Vec::new();
    for table in sframe::tables(section)? {
        for function in table.functions() {
            let function = function?;
            let base = if function.repeat.is_some() { 0 } else { function.start };
            let row = |row: sframe::Row| {
                let [cfa, fp, ra] = row.columns();
                Row { start: base.wrapping_add(row.start.into()), cfa, fp, ra }
            };
            let rows = table.rows(&function)?.map(|read| read.map(row)).collect::<Result<_, _>>()?;
            let flags = [
                (function.is_signal_frame, "signal"),
                (function.is_flexible, "flexible"),
                (function.uses_key_b, "key-b"),
            ];
            let attributes = flags.into_iter().filter_map(|(is_set, word)| is_set.then_some(word)).collect();
            functions.push(Function {
                start: function.start,
                size: function.size,
                repeat: function.repeat,
                attributes,
                rows,
            });
        }
    }
    Ok(Listing { functions })
}

fn lines(function: &Function) -> Vec<String> {
    let repeat = function.repeat.map(|period| format!(", rows repeat every {period} bytes")).unwrap_or_default();
    let attributes: String = function.attributes.iter().map(|word| format!(", {word}")).collect();
    let mut lines = vec![format!("function at {:#x}, {} bytes{repeat}{attributes}", function.start, function.size)];
    lines.push(format!("  {:18}{:10}{:10}RA", "START", "CFA", "FP"));
    lines
        .extend(function.rows.iter().map(|row| format!("  {:016x}  {:10}{:10}{}", row.start, row.cfa, row.fp, row.ra)));
    lines.push(String::new());
    lines
}
