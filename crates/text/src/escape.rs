//! Keeping a profiled program's text as text: nothing in it may act on a terminal or break a line.

use std::borrow::Cow;

/// Controls, line and paragraph separators, and the marks that reorder what is displayed.
fn acts(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// With such characters spelled out as Rust would: `\n`, `\u{1b}`.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(acts) {
        return text.into();
    }
    text.chars().map(|c| if acts(c) { c.escape_default().to_string() } else { c.into() }).collect::<String>().into()
}

/// JSON text with the same meaning, in which those that JSON allows as they are have been escaped too.
pub fn inert_json(json: &str) -> Cow<'_, str> {
    let is_allowed_raw = |c: char| c >= '\u{7f}' && acts(c);
    if json.is_ascii() && !json.contains('\u{7f}') {
        return json.into();
    }
    json.chars()
        .map(|c| if is_allowed_raw(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() })
        .collect::<String>()
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "é\n\u{1b}[2J\u{9b}\u{202e}\u{7f}";

    #[test]
    fn nothing_that_acts_is_left() {
        assert_eq!(printable(HOSTILE), "é\\n\\u{1b}[2J\\u{9b}\\u{202e}\\u{7f}");
        let json = inert_json(&serde_json::to_string(HOSTILE).unwrap()).into_owned();
        assert!(!json.contains(acts));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), HOSTILE);
    }
}
