//! Text that fits its columns.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::escape::printable;

/// Text from a profile, made printable and cut in the middle to fit.
pub fn fit(text: &str, columns: usize) -> String {
    let text = printable(text);
    if text.width() <= columns {
        return text.into_owned();
    }
    let within =
        |mut room: usize| move |c: &char| room.checked_sub(c.width().unwrap_or(0)).map(|left| room = left).is_some();
    let (head, room) = (columns / 3, columns.saturating_sub(1));
    let mut tail: Vec<char> = text.chars().rev().take_while(within(room.saturating_sub(head))).collect();
    tail.reverse();
    text.chars().take_while(within(head)).chain(['…']).chain(tail).collect()
}

/// A request's name. A statement loses its lists first and then its end, since its verb and its table say the most.
pub fn fit_name(name: &str, columns: usize) -> String {
    let mut name = printable(name).into_owned();
    let find = |name: &str, word: &str| name.to_ascii_uppercase().find(word);
    for (open, close) in [("SELECT ", " FROM "), (" (", ")"), (" SET ", " WHERE ")] {
        let start = find(&name, open).map(|at| at + open.len());
        if let Some((start, length)) = start.and_then(|start| Some((start, find(&name[start..], close)?)))
            && name.width() > columns
            && length > 8
        {
            name.replace_range(start..start + length, "…");
        }
    }
    // A path's end says as much as its start.
    if name.width() <= columns || name.split(' ').nth(1).is_none_or(|word| word.starts_with('/')) {
        return fit(&name, columns);
    }
    while name.width() >= columns.max(1) {
        name.pop();
    }
    name + "…"
}

/// Plain words on as many lines as they need.
pub fn wrap(text: &str, columns: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in printable(text).split(' ') {
        match lines.last_mut().filter(|line| line.width() + 1 + word.width() <= columns) {
            Some(line) => *line = format!("{line} {word}"),
            None => lines.push(word.into()),
        }
    }
    lines
}

/// As one would type it in a shell, but for characters that would act on the terminal.
pub fn quoted(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./=:,+@%".contains(c));
    if is_plain { word.into() } else { format!("'{}'", printable(word).replace('\'', r"'\''")) }
}
