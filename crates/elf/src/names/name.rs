//! What an address is called.

/// Names are cut at this many bytes.
pub(crate) const MAX_NAME_BYTES: usize = 4096;

/// A function, and the place in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name {
    pub function: String,
    /// The file that has its definition, where debug information tells.
    pub defined_in: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

impl Name {
    pub fn bare(function: String) -> Name {
        Name { function, defined_in: None, file: None, line: None }
    }
}
