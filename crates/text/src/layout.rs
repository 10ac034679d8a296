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
