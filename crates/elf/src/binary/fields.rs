//! The offsets of structures' fields, from debug information.

use dawdle_unwind::Bytes;
use gimli::{AttributeValue, Dwarf, Unit, constants as dw};

use super::catalog::Catalog;
use crate::names::{dwarf::load, name::MAX_NAME_BYTES};

impl Catalog {
    /// By the first definition of the structure that has such a field.
    pub fn field_offset(&self, structure: &str, field: &str) -> Option<u64> {
        let file = self.debug.iter().chain([&self.file]).find(|file| file.header(".debug_info").is_some())?;
        let own = load(file, self.supplement.as_ref()).ok()?;
        [Some(&own), own.sup()].into_iter().flatten().find_map(|dwarf| {
            let mut headers = dwarf.units();
            std::iter::from_fn(|| headers.next().ok()?)
                .find_map(|header| offset_in(dwarf, &dwarf.unit(header).ok()?, structure, field))
        })
    }
}

fn offset_in(dwarf: &Dwarf<Bytes>, unit: &Unit<Bytes>, structure: &str, field: &str) -> Option<u64> {
    let is_called = |entry: &gimli::DebuggingInformationEntry<Bytes>, wanted: &str| {
        let name = entry.attr_value(dw::DW_AT_name).and_then(|name| dwarf.attr_string(unit, name).ok());
        name.and_then(|name| name.text_at(0, MAX_NAME_BYTES)).is_some_and(|name| name == wanted)
    };
    let (mut entries, mut inside) = (unit.entries(), None);
    while let Some(entry) = entries.next_dfs().ok()? {
        inside = inside.filter(|&depth| entry.depth() > depth);
        match entry.tag() {
            dw::DW_TAG_structure_type | dw::DW_TAG_class_type if is_called(entry, structure) => {
                inside = Some(entry.depth());
            }
            dw::DW_TAG_member if inside == Some(entry.depth() - 1) && is_called(entry, field) => {
                return entry.attr_value(dw::DW_AT_data_member_location).as_ref().and_then(AttributeValue::udata_value);
            }
            _ => {}
        }
    }
    None
}
