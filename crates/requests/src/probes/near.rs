//! What somebody may have meant.

const MOST: usize = 4;

/// The candidates that are a slip of the hand away from `wanted`, or have it in them, the nearest first.
pub fn near<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let wanted = wanted.to_lowercase();
    let allowed = wanted.len().div_ceil(4).min(4);
    let distance = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let tail = candidate.rsplit([':', '.']).next().unwrap_or_default();
        let similar = [&candidate, tail].into_iter().filter(|part| part.len().abs_diff(wanted.len()) <= allowed);
        let slips = similar.map(|part| strsim::osa_distance(part, &wanted)).min().filter(|&slips| slips <= allowed);
        slips.or((wanted.len() >= 4 && candidate.contains(&wanted)).then_some(allowed + 1))
    };
    let mut found: Vec<_> =
        candidates.into_iter().filter_map(|name| Some((distance(name)?, name.len(), name))).collect();
    found.sort_unstable();
    found.dedup();
    found.into_iter().take(MOST).map(|(.., name)| name).collect()
}

/// A sentence to append, or nothing.
pub fn suggestion<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<String> = near(wanted, candidates).into_iter().map(|name| format!("`{name}`")).collect();
    if names.is_empty() { String::new() } else { format!(" Did you mean {}?", names.join(" or ")) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn slips_come_before_longer_names() {
        let names = ["handle_request", "shop::handle", "candle", "main", "malloc"];
        assert_eq!(crate::probes::near::near("hanlde", names), ["shop::handle", "candle"]);
        assert_eq!(crate::probes::near::near("Handle", names), ["shop::handle", "candle", "handle_request"]);
        assert!(crate::probes::near::near("zebra", names).is_empty());
    }
}
