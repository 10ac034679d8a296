//! Saying why a filter leaves nothing.

use std::path::Path;

use dawdle_analysis::{Filter, Miss};
use dawdle_profile::Profile;
use dawdle_text::{fit, quoted, time};

use crate::output::terminal;

pub fn warn(profile: &Profile, filter: &Filter, path: &Path) {
    for Miss { flag, value, suggestions } in filter.misses(profile) {
        let suggestions = Vec::from_iter(suggestions.iter().map(|name| fit(name, 80)));
        let hint = if suggestions.is_empty() { String::new() } else { format!("; it has {}", suggestions.join(", ")) };
        terminal::warn(format_args!("nothing in {} matches --{flag} {}{hint}", path.display(), quoted(&value)));
    }
    if let Some(from_ns) = filter.from_ns.filter(|&from_ns| from_ns > profile.duration_ns()) {
        let (from, length) = (time(from_ns), time(profile.duration_ns()));
        terminal::warn(format_args!("--from is at {from}, and {} lasts only {length}", path.display()));
    }
}
