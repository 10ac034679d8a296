//! The headings that group flags in the help.

pub const FILTERS_HEADING: &str = "Filters";
pub const BACKENDS_HEADING: &str = "Backends";
