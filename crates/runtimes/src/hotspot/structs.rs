//! The tables in which HotSpot describes its own structures for debuggers.

use rustc_hash::FxHashMap;

use crate::memory::Reader;

pub const EXPORTS: [&str; 11] = [
    "gHotSpotVMStructs",
    "gHotSpotVMStructEntryArrayStride",
    "gHotSpotVMStructEntryTypeNameOffset",
    "gHotSpotVMStructEntryFieldNameOffset",
    "gHotSpotVMStructEntryIsStaticOffset",
    "gHotSpotVMStructEntryOffsetOffset",
    "gHotSpotVMStructEntryAddressOffset",
    "gHotSpotVMTypes",
    "gHotSpotVMTypeEntryArrayStride",
    "gHotSpotVMTypeEntryTypeNameOffset",
    "gHotSpotVMTypeEntrySizeOffset",
];
const MOST_ENTRIES: u64 = 10_000;

/// By `Type.field`, its offset, or for a static one its address; and by `Type`, its size.
pub struct Structs(FxHashMap<String, u64>);

impl Structs {
    /// `None` until the library has been relocated.
    pub fn read(exports: [u64; EXPORTS.len()], read: Reader<'_>) -> Option<Structs> {
        let [fields, stride, owner, name, is_static, offset, address, types, type_stride, type_name, size] =
            exports.map(|address| read.word(address, 0u8));
        let entries =
            |first: u64, stride: u64| (0..MOST_ENTRIES).map(move |at| first.wrapping_add(at.wrapping_mul(stride)));
        let text = |entry: u64, offset: Option<u64>| read.c_text(read.pointer(entry, offset?)?);
        let fields = entries(fields?, stride?).map_while(|entry| {
            let value = if read.u32(entry, is_static?)? == 0 { offset } else { address };
            Some((format!("{}.{}", text(entry, owner)?, text(entry, name)?), read.word(entry, value?)?))
        });
        let sizes =
            entries(types?, type_stride?).map_while(|entry| Some((text(entry, type_name)?, read.word(entry, size?)?)));
        Some(Structs(fields.chain(sizes).collect()))
    }

    /// Of the first of the names that this version has. `|` parts them.
    pub fn get(&self, names: &str) -> Option<u64> {
        names.split('|').find_map(|name| self.0.get(name).copied())
    }
}
