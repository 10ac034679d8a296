//! Times, sizes and counts as people read them.

use std::time::Duration;

/// A setting's time, in the largest unit that it is a whole number of.
pub fn span(length: Duration) -> String {
    let fits = |&(_, seconds): &(&str, u64)| {
        !length.is_zero() && length.as_nanos().is_multiple_of(u128::from(seconds) * 1_000_000_000)
    };
    let whole = [("d", 86_400), ("h", 3600), ("min", 60), ("s", 1)].into_iter().find(fits);
    whole.map_or_else(
        || time(length.as_nanos() as u64),
        |(unit, seconds)| format!("{} {unit}", length.as_secs() / seconds),
    )
}

/// To three digits, in the largest unit that leaves 1 or more.
fn three_digits(amount: f64, units: &[&str]) -> String {
    let steps = (0..units.len() - 1).take_while(|&step| amount >= 999.5 * 1000f64.powi(step as i32)).count();
    let value = amount / 1000f64.powi(steps as i32);
    let decimals = if steps == 0 { 0 } else { usize::from(value < 99.95) + usize::from(value < 9.995) };
    format!("{value:.decimals$} {}", units[steps])
}

pub fn time(ns: u64) -> String {
    if ns == 0 { "0".into() } else { three_digits(ns as f64, &["ns", "µs", "ms", "s"]) }
}

/// An event's weight: time, unless it counts the event that `unit` names.
pub fn weight(amount: u64, unit: Option<&str>) -> String {
    if unit.is_none() { time(amount) } else { three_digits(amount as f64, &["", "k", "M", "G", "T"]).replace(' ', "") }
}

pub fn size(bytes: u64) -> String {
    three_digits(bytes as f64, &["B", "kB", "MB", "GB"])
}

pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// `1 thread`, `2 threads`.
pub fn counted(number: u64, noun: &str) -> String {
    let ending = if noun.ends_with('s') { "es" } else { "s" };
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { ending })
}

/// Never 100% for less than all, nor 0% for more than none.
pub fn share(fraction: f64) -> String {
    match fraction * 100.0 {
        percent if percent <= 0.0 || percent >= 100.0 => format!("{:.0}%", percent.max(0.0)),
        ..0.1 => "<0.1%".into(),
        percent @ ..9.95 => format!("{percent:.1}%"),
        percent @ ..99.0 => format!("{percent:.0}%"),
        percent @ ..99.9 => format!("{:.1}%", (percent * 10.0).floor() / 10.0),
        percent => format!("{:.2}%", (percent * 100.0).floor() / 100.0),
    }
}

pub fn percent(part: u64, whole: u64) -> String {
    share(part as f64 / whole.max(1) as f64)
}
