//! What every format says about the recording as a whole.

use std::ops::Range;

use dawdle_analysis::View;
use dawdle_profile::{Profile, counter};
use dawdle_text::printable;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The time that is shown.
pub fn window(view: &View) -> Range<u64> {
    view.filter.range(&view.profile)
}

/// Nanoseconds since 1970.
pub fn unix_ns(view: &View, time_ns: u64) -> u64 {
    let info = &view.profile.info;
    info.started_unix_ns.saturating_add(time_ns.saturating_sub(info.start_ns))
}

/// The counts that are not zero, by cause.
pub fn losses(profile: &Profile) -> impl Iterator<Item = (&str, u64)> {
    profile.counters.group(counter::LOST).filter(|&(_, count)| count > 0)
}

/// Such as `3 ring_full, 1 threads`, if anything was lost.
pub fn lost(profile: &Profile) -> Option<String> {
    let counts = Vec::from_iter(losses(profile).map(|(cause, count)| format!("{count} {}", printable(cause))));
    (!counts.is_empty()).then(|| counts.join(", "))
}

/// What the profile lacks, in printable words under the keys `lost`, `damage` and `note`.
pub fn caveats(profile: &Profile) -> Vec<(&'static str, String)> {
    let damage = Vec::from_iter(profile.damage.iter().map(ToString::to_string));
    let all = [
        ("lost", lost(profile).unwrap_or_default()),
        ("damage", damage.join("; ")),
        ("note", profile.notes.join("; ")),
    ];
    all.into_iter().filter(|(_, text)| !text.is_empty()).map(|(key, text)| (key, printable(&text).into())).collect()
}

/// How it was recorded, and then the [`caveats`].
pub fn facts(profile: &Profile) -> Vec<(&'static str, String)> {
    let info = &profile.info;
    let all = [("target", &info.target), ("host", &info.host), ("kernel", &info.kernel), ("engine", &info.engine)];
    let known = all.into_iter().filter(|(_, text)| !text.is_empty());
    known.map(|(key, text)| (key, printable(text).into())).chain(caveats(profile)).collect()
}

/// The formats count in signed numbers.
pub fn signed(amount: u64) -> i64 {
    amount.try_into().unwrap_or(i64::MAX)
}
