//! A file's plan, and the making of one.

use std::{collections::BTreeMap, sync::Arc};

use dawdle_elf::{Catalog, ElfFile, Origin};

use super::code::Code;
use crate::probes::{rules::Rules, site::Site};

#[derive(Clone)]
pub struct File {
    pub elf: Arc<ElfFile>,
    pub origin: Origin,
}

#[derive(Default)]
pub struct Plan {
    pub sites: Vec<Site>,
    /// What the user should know.
    pub notes: Vec<String>,
}

/// The making of one file's plan.
pub(super) struct Draft<'a> {
    pub rules: &'a Rules,
    pub catalog: &'a Catalog,
    pub code: Code<'a>,
    pub file_name: String,
    pub keeps_raw_names: bool,
    /// Of fields that have been looked up.
    pub offsets: BTreeMap<(String, String), Option<u64>>,
    pub plan: Plan,
}
