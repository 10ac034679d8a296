//! The HTML around the data.

use std::io::{self, BufWriter, Write};

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, write::GzEncoder};
use serde::Serialize;

/// In base64 and with the scripts, this makes a page of just under 5 MB.
pub(super) const MOST_PACKED_BYTES: usize = 3_600_000;

macro_rules! sources {
    ($folder:literal, $ending:literal: $($name:ident)*) => {
        &[$(include_str!(concat!("../", $folder, "/", stringify!($name), $ending))),*]
    };
}

const STYLES: &[&str] = sources!("style", ".css": theme page controls canvases requests diff);
/// They become one module, so each comes after those whose constants it uses as it loads.
const SCRIPTS: &[&str] = sources!("script", ".js":
    format dom copy state address controls theme sheet header stacks tree flame search
    recording flame_panel range marks overview lanes selection trust
    cloud words latency waterfall tail names_table recording_address requests_panel diagnosis_panel recording_page
    diff_flame diff_page main
);

/// Nothing may be fetched, and no string may become markup.
const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; require-trusted-types-for 'script'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>dawdle</title>
<link rel="icon" href="data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E%3Cpath fill='%23f0a01e' d='M0 1h7v4H0z'/%3E%3Cpath fill='%23a82a74' d='M4 6h6v4H4z'/%3E%3Cpath fill='%233b8fe6' d='M7 11h9v4H7z'/%3E%3C/svg%3E">
"#;
const PLACEHOLDER: &str =
    r#"<p class="placeholder">Opening the profile. This takes JavaScript, and a browser from 2023 or later.</p>"#;

pub(super) fn pack(payload: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut json = BufWriter::with_capacity(1 << 16, GzEncoder::new(Vec::new(), Compression::new(4)));
    serde_json::to_writer(&mut json, payload)?;
    json.into_inner()?.finish()
}

/// All text of the profile is in `packed`, and base64 has no character that means anything in HTML.
pub(super) fn write(packed: &[u8], out: &mut dyn Write) -> io::Result<()> {
    let script: String = SCRIPTS.iter().copied().map(without_imports).collect();
    writeln!(out, "{HEAD}<style>\n{}</style>\n<body>\n{PLACEHOLDER}", STYLES.concat())?;
    writeln!(out, "<script type=\"module\">\n{script}</script>")?;
    writeln!(out, "<script type=\"text/plain\" id=\"payload\">{}</script>", STANDARD.encode(packed))
}

/// Imports are there for readers and for the type checker. In one module, every name is at hand.
fn without_imports(script: &str) -> &str {
    script.rsplit_once(".js\";\n").map_or(script, |(_, rest)| rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_page_is_under_5_mb_and_only_its_own_tags_end_a_script() {
        let mut page = Vec::new();
        write(&vec![0; MOST_PACKED_BYTES], &mut page).unwrap();
        let page = String::from_utf8(page).unwrap();
        assert!(page.len() < 5_000_000);
        assert_eq!([page.matches("</script").count(), page.matches("<!--").count()], [2, 0]);
        assert!(!page.lines().any(|line| line.starts_with("import ")));
    }
}
