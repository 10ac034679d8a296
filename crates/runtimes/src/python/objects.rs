//! Python's objects, read from outside. They may be changing, so each function may fail, and all are bounded.

use super::layout::Layout;
use crate::memory::Reader;

const MOST_CHARACTERS: usize = 1024;
const MOST_ITEMS: u64 = 1 << 17;
const MANAGED_DICT: u64 = 1 << 4;
const INLINE_VALUES: u64 = 1 << 2;
const GENERAL_KEYS: u8 = 0;

#[derive(Clone, Copy)]
pub struct Objects<'a> {
    pub layout: &'static Layout,
    pub read: Reader<'a>,
}

impl Objects<'_> {
    /// Where an object's own fields begin.
    pub fn header(self) -> u64 {
        self.layout.object_size.into()
    }

    /// Without its module.
    pub fn type_name(self, object: u64) -> Option<String> {
        let name = self.read.pointer(self.read.pointer(object, self.layout.object_type)?, self.layout.type_name)?;
        let name = String::from_utf8(self.read.bytes(name).take(64).take_while(|&byte| byte != 0).collect()).ok()?;
        name.rsplit('.').next().map(String::from)
    }

    pub fn is(self, object: u64, type_name: &str) -> bool {
        object.is_multiple_of(8) && self.type_name(object).is_some_and(|name| name == type_name)
    }

    /// A `str`. One that is too long, or was copied in part, ends in `…`.
    pub fn text(self, object: u64) -> Option<String> {
        let Layout { text_state, text_kind_shift, object_size, ascii_data, wide_data, .. } = *self.layout;
        let (state, length) =
            (self.read.u32(object, text_state)? >> text_kind_shift, self.read.word(object, object_size)?);
        let (width, is_compact, is_ascii) = (state as usize & 7, state & 8 != 0, state & 16 != 0);
        if !is_compact || !matches!(width, 1 | 2 | 4) || length > MOST_ITEMS {
            return None;
        }
        let data = self.read.bytes(object.checked_add(if is_ascii { ascii_data } else { wide_data }.into())?);
        let bytes = Vec::from_iter(data.take(width * MOST_CHARACTERS.min(length as usize)));
        let character =
            |bytes: &[u8]| char::from_u32(bytes.iter().rfold(0, |number, &byte| number << 8 | u32::from(byte)));
        let text = bytes.chunks_exact(width).map(|bytes| character(bytes).unwrap_or(char::REPLACEMENT_CHARACTER));
        Some(text.chain((bytes.len() / width < length as usize).then_some('…')).collect())
    }

    /// A `bytes`, as far as it can be read, and whether that is all of it.
    pub fn bytes(self, object: u64) -> Option<(Vec<u8>, bool)> {
        let length = self.read.word(object, self.layout.object_size)?;
        let data = self.read.bytes(object.checked_add(self.layout.bytes_data.into())?);
        let bytes = Vec::from_iter(data.take(length.min(MOST_ITEMS) as usize));
        let is_whole = bytes.len() as u64 == length;
        Some((bytes, is_whole))
    }

    pub fn tuple(self, object: u64) -> impl Iterator<Item = u64> {
        let length = self.read.word(object, self.layout.object_size).unwrap_or(0).min(MOST_ITEMS);
        (0..length).map_while(move |index| self.read.word(object, u64::from(self.layout.tuple_items) + 8 * index))
    }

    pub fn set(self, object: u64) -> impl Iterator<Item = u64> {
        let slots = self.read.word(object, self.layout.set_mask).map_or(0, |mask| mask.min(MOST_ITEMS) + 1);
        let table = self.read.word(object, self.layout.set_table).unwrap_or(0);
        (0..slots).map_while(move |index| self.read.word(table, 16 * index)).filter(|&key| key != 0)
    }

    pub fn item(self, dict: u64, key: &str) -> Option<u64> {
        let values = self.read.word(dict, self.layout.dict_values)?;
        self.look_up(self.read.pointer(dict, self.layout.dict_keys)?, Some(values).filter(|&values| values != 0), key)
    }

    /// Instances share their keys, and have only `values`.
    fn look_up(self, keys: u64, values: Option<u64>, key: &str) -> Option<u64> {
        let (layout, read) = (self.layout, self.read);
        let (index_bytes, has_hashes) = if layout.minor >= 11 {
            (
                1u64.checked_shl(read.u8(keys, layout.keys_index_bytes)?.into())?,
                read.u8(keys, layout.keys_kind)? == GENERAL_KEYS,
            )
        } else {
            let slots = read.word(keys, 8u16)?.min(u32::MAX.into());
            (
                slots
                    * if slots <= 0xff {
                        1
                    } else if slots <= 0xffff {
                        2
                    } else {
                        4
                    },
                true,
            )
        };
        let first =
            keys.checked_add(index_bytes.checked_add(u64::from(layout.keys_indices) + 8 * u64::from(has_hashes))?)?;
        let stride = if has_hashes { 24 } else { 16 };
        let is_meant = |name: u64| {
            read.word(name, layout.object_size) == Some(key.len() as u64)
                && self.text(name).is_some_and(|name| name == key)
        };
        let count = read.word(keys, layout.keys_count)?.min(MOST_ITEMS);
        let index = (0..count).map_while(|index| read.word(first, stride * index)).position(is_meant)? as u64;
        match values {
            Some(values) => read.pointer(values, u64::from(layout.values_items) + 8 * index),
            None => read.pointer(first, stride * index + 8),
        }
    }

    /// One that is in the object's `__dict__`, in whichever form it has that.
    pub fn attribute(self, object: u64, name: &str) -> Option<u64> {
        let (layout, read) = (self.layout, self.read);
        let class = read.pointer(object, layout.object_type)?;
        let (flags, offset) = (read.word(class, layout.type_flags)?, read.word(class, layout.type_dict_offset)?);
        if layout.minor < 11 || flags & MANAGED_DICT == 0 {
            return self.item(read.pointer(object, Some(offset).filter(|&offset| offset as i64 > 0)?)?, name);
        }
        let before = |words: u64| read.pointer(object.checked_sub(8 * words)?, 0u16);
        let values = match (layout.minor, before(if layout.is_free_threaded { 1 } else { 3 })) {
            (12, Some(tagged)) if tagged & 1 == 1 => tagged.checked_add(1)?,
            (_, Some(dict)) => return self.item(dict, name),
            (11, None) => before(4)?,
            (13.., None) if flags & INLINE_VALUES != 0 => object.checked_add(self.header())?,
            _ => return None,
        };
        self.look_up(read.pointer(class, layout.type_keys)?, Some(values), name)
    }
}
