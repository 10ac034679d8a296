//! A row of a CFI table, and the storage that gimli works one out in.

use gimli::Reader;

use crate::{arch::Machine, bytes::Bytes, rule::RuleSource};

pub(super) type Row = gimli::UnwindTableRow<usize>;

/// What a row needs from its section and its CIE.
pub(super) struct RowContext {
    pub machine: Machine,
    pub section: Bytes,
    pub source: RuleSource,
    pub encoding: gimli::Encoding,
    pub return_column: gimli::Register,
    pub is_signal: bool,
}

impl RowContext {
    pub(super) fn expression(&self, at: gimli::UnwindExpression<usize>) -> gimli::Result<gimli::Expression<Bytes>> {
        self.section.from_offset(at.offset)?.split(at.length).map(gimli::Expression)
    }
}
