//! V8's objects. The collector may move or free any of them, so each is checked by its type.

use super::binary::Layout;
use crate::{generated::cookie, memory::Reader};

const TYPE_IN_MAP: u8 = 12;
const FIRST_NON_STRING_TYPE: u16 = 128;
/// In a string's type.
const IS_ONE_BYTE: u16 = 8;
const IS_UNCACHED: u16 = 16;
const ARRAY_DATA: u64 = 16;
const MOST_STRING_PARTS: usize = 4096;
const LONGEST_ARRAY: u32 = 1 << 22;

#[derive(Clone, Copy)]
pub struct Heap<'a> {
    pub layout: &'a Layout,
    pub read: Reader<'a>,
}

/// Of a strong or a weak pointer.
pub fn untagged(word: u64) -> Option<u64> {
    (word & 5 == 1).then_some(word & !7)
}

pub fn small_integer(word: u64) -> Option<i32> {
    (word as u32 == 0).then_some((word >> 32) as i32)
}

impl Heap<'_> {
    pub fn object(self, holder: u64, offset: impl Into<u64>) -> Option<u64> {
        untagged(self.read.word(holder, offset)?)
    }

    pub fn integer(self, holder: u64, offset: impl Into<u64>) -> Option<i32> {
        small_integer(self.read.word(holder, offset)?)
    }

    pub fn type_of(self, object: u64) -> Option<u16> {
        self.read.u16(self.object(object, 0u8)?, TYPE_IN_MAP)
    }

    pub fn is(self, object: u64, kind: u16) -> bool {
        self.type_of(object) == Some(kind)
    }

    pub fn is_string(self, object: u64) -> bool {
        self.type_of(object).is_some_and(|kind| kind < FIRST_NON_STRING_TYPE)
    }

    pub fn length(self, array: u64) -> Option<u32> {
        u32::try_from(self.integer(array, 8u8)?).ok().filter(|&length| length <= LONGEST_ARRAY)
    }

    pub fn element(self, array: u64, index: impl Into<u32>) -> Option<u64> {
        let index = index.into();
        self.object(array, ARRAY_DATA + 8 * u64::from(index)).filter(|_| self.length(array) > Some(index))
    }

    pub fn byte_array(self, array: u64) -> Option<Vec<u8>> {
        self.type_of(array).filter(|kind| self.layout.byte_array_types.contains(kind))?;
        Some(self.read.bytes(array + ARRAY_DATA).take(self.length(array)? as usize).collect())
    }

    /// Tells a `SharedFunctionInfo` from whatever else has had its address.
    pub fn cookie_of(self, shared: u64) -> Option<u32> {
        let Heap { layout, read } = self;
        let number = read.u32(shared, layout.shared_number).filter(|_| self.is(shared, layout.shared_type))?;
        Some(cookie(read.word(shared, layout.shared_script)?, &[number.into()]))
    }

    pub fn text(self, string: u64) -> Option<String> {
        const LONGEST: u32 = 1024;
        let mut units = Vec::new();
        self.visit_units(string, LONGEST, &mut |unit| units.push(unit))?;
        Some(String::from_utf16_lossy(&units))
    }

    /// A string may be a pair of others, a slice of one, or an alias of one.
    pub fn visit_units(self, string: u64, most: u32, visit: &mut impl FnMut(u16)) -> Option<()> {
        let length = |string: u64| self.read.u32(string, 12u8);
        let mut parts = vec![(string, 0u32, length(string)?.min(most))];
        for _ in 0..MOST_STRING_PARTS {
            let Some((string, from, count)) = parts.pop() else { return Some(()) };
            let kind = self.type_of(string).filter(|&kind| kind < FIRST_NON_STRING_TYPE)?;
            let first = || self.object(string, 16u8);
            let data = match kind & 7 {
                0 => string + 16,
                2 if kind & IS_UNCACHED == 0 => self.read.pointer(string, 24u8)?,
                1 => {
                    let in_first = length(first()?)?.saturating_sub(from).min(count);
                    parts.push((self.object(string, 24u8)?, from.saturating_sub(length(first()?)?), count - in_first));
                    parts.push((first()?, from, in_first));
                    continue;
                }
                3 | 5 => {
                    // The offset of a slice is a small integer.
                    let offset = if kind & 7 == 3 { self.integer(string, 24u8)? as u32 } else { 0 };
                    parts.push((first()?, from.checked_add(offset)?, count));
                    continue;
                }
                _ => return None,
            };
            let width = if kind & IS_ONE_BYTE == 0 { 2 } else { 1 };
            let mut bytes = self.read.bytes(data.checked_add(u64::from(from) * width)?);
            for _ in 0..count {
                visit(u16::from_le_bytes([bytes.next()?, if width == 2 { bytes.next()? } else { 0 }]));
            }
        }
        None
    }
}
