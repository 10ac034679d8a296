//! What a sample says besides its stack and its value.
//!
//! Pyroscope makes a series of each set of attributes, and refuses a whole request for one that breaks its rules. So what
//! is left in unasked has few values, and a program's labels are brought within those rules.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use crate::common::path::Extra;

/// A series may have 30 labels. Pyroscope adds up to 5 of its own, the resource and the scope 6, and a sample 8 others.
const MOST_LABELS: usize = 11;
const MOST_KEY_BYTES: usize = 256;
const MOST_VALUE_BYTES: usize = 2048;
/// As Pyroscope spells them, with `_` for `.`.
const TAKEN_KEYS: [&str; 8] = [
    "host_name",
    "os_type",
    "os_version",
    "process_executable_name",
    "process_pid",
    "service_name",
    "thread_id",
    "thread_name",
];
/// Tracing libraries label a thread with the `id` of one of these.
const SHORT_LIVED: [&str; 7] = ["trace", "span", "request", "req", "correlation", "session", "profile"];

/// Whether a [tag](crate::tags::KEYS) becomes an attribute. Ids have no end of values, and other threads multiply them.
pub fn has_tag(key: &str, extras: &[Extra]) -> bool {
    let has = |extra| extras.contains(&extra);
    match key {
        "activity" => has(Extra::Activity),
        "queued_behind" | "waker_thread" | "waker_stack" => has(Extra::Waker),
        "waker_tid" => has(Extra::Waker) && has(Extra::Thread),
        "waker_activity" => has(Extra::Waker) && has(Extra::Activity),
        _ => true,
    }
}

/// A program's labels under keys that are valid and unique. Those that find no room share `dawdle.labels`.
pub fn of_labels<'a>(
    labels: impl Iterator<Item = (Cow<'a, str>, Cow<'a, str>)>,
    extras: &[Extra],
) -> Vec<(String, String)> {
    let labels = BTreeMap::from_iter(labels.filter(|(key, _)| extras.contains(&Extra::Label) || !is_id(key)));
    let room = if labels.len() > MOST_LABELS { MOST_LABELS - 1 } else { MOST_LABELS };
    let mut used = BTreeSet::new();
    let own = labels.iter().take(room).map(|(key, value)| {
        let mut key = valid_key(key);
        while !used.insert(key.replace('.', "_")) {
            key.push('_');
        }
        (key, value.to_string())
    });
    let rest = Vec::from_iter(labels.iter().skip(room).map(|(key, value)| format!("{key}={value}")));
    own.chain((!rest.is_empty()).then(|| ("dawdle.labels".into(), rest.join(",")))).collect()
}

fn is_id(key: &str) -> bool {
    let letters = String::from_iter(key.chars().filter(char::is_ascii_alphabetic)).to_ascii_lowercase();
    letters.strip_suffix("id").is_some_and(|of| SHORT_LIVED.iter().any(|thing| of.ends_with(thing)))
}

fn valid_key(key: &str) -> String {
    let key = Vec::from_iter(key.split('.').map(word)).join(".");
    let (key, flat) = (&key[..key.len().min(MOST_KEY_BYTES)], key.replace('.', "_"));
    let is_taken = TAKEN_KEYS.contains(&flat.as_str()) || flat.starts_with("dawdle_");
    if is_taken || !key.starts_with(|first: char| first.is_ascii_alphabetic()) {
        format!("label.{key}")
    } else {
        key.into()
    }
}

/// With `_` for all but ASCII letters and digits.
pub fn word(text: &str) -> String {
    text.replace(|each: char| !each.is_ascii_alphanumeric(), "_")
}

/// A value that is too long ends in `…`.
pub fn value(text: &str) -> Cow<'_, str> {
    match text.len() > MOST_VALUE_BYTES {
        true => format!("{}…", &text[..text.floor_char_boundary(MOST_VALUE_BYTES - '…'.len_utf8())]).into(),
        false => text.into(),
    }
}
