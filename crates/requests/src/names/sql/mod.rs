//! An SQL statement without its literals and comments.

#[cfg(test)]
mod tests;

use super::sql_lexer::{Class, Dialect, classify, is_in_word};

/// Literals become `?`, lists of them one `?`, and comments go.
pub fn sql(text: &[u8], dialect: Dialect) -> String {
    let (classes, mut name) = (classify(text, dialect), Vec::new());
    for (at, (&byte, class)) in text.iter().zip(&classes).enumerate() {
        match class {
            Class::Literal if at > 0 && classes[at - 1] == Class::Literal => {}
            Class::Literal => push_literal(&mut name),
            Class::Code if !byte.is_ascii_whitespace() => name.push(byte),
            _ => name.extend(name.last().is_some_and(|&last| last != b' ').then_some(b' ')),
        }
        for (list, one) in [("?, ?", 3), ("?,?", 2), ("(?), (?)", 5), ("(?),(?)", 4)] {
            if name.ends_with(list.as_bytes()) {
                name.truncate(name.len() - one);
            }
        }
    }
    String::from_utf8_lossy(&name).trim_end_matches([' ', ';']).into()
}

/// A minus before it is its sign, unless that follows a value.
fn push_literal(name: &mut Vec<u8>) {
    let ends_value = |byte: &u8| is_in_word(*byte) || b")?\"`".contains(byte);
    if name.strip_suffix(b"-").is_some_and(|before| !before.trim_ascii_end().last().is_some_and(ends_value)) {
        name.pop();
    }
    name.push(b'?');
}
