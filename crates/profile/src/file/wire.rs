//! The fields of a record: LEB128 numbers and counted bytes.

use crate::model::activity::Activity;

/// Two years: nothing in a real recording is longer.
pub const MAX_SPAN_NS: u64 = 1 << 56;
const MAX_TEXT_BYTES: usize = 16 << 10;

/// As much of a text as a file keeps.
pub(crate) fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}

pub(crate) struct Put<'a>(pub &'a mut Vec<u8>);

impl Put<'_> {
    pub fn number(&mut self, number: impl Into<u64>) -> &mut Self {
        let mut rest = number.into();
        while rest >= 0x80 {
            self.0.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.0.push(rest as u8);
        self
    }

    /// `number` as its zigzag difference from `base`.
    pub fn relative(&mut self, number: u64, base: u64) -> &mut Self {
        let difference = number.wrapping_sub(base) as i64;
        self.number((difference << 1 ^ difference >> 63) as u64)
    }

    /// 0 for `None`, else one more than the number.
    pub fn optional(&mut self, number: Option<impl Into<u64>>) -> &mut Self {
        self.number(number.map_or(0, |number| number.into().saturating_add(1)))
    }

    pub fn activity(&mut self, activity: Activity) -> &mut Self {
        match activity {
            Activity::None => self.number(0u8),
            Activity::Unknown => self.number(1u8),
            Activity::Id(id) => self.number(2u8).number(id),
            Activity::Trace(id) => self.number(3u8).bytes(id),
        }
    }

    pub fn bytes(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.number(bytes.as_ref().len() as u64).0.extend_from_slice(bytes.as_ref());
        self
    }
}

/// Each method gives `None` where the field is cut short or out of range.
pub(crate) struct Take<'a>(pub &'a [u8]);

impl<'a> Take<'a> {
    #[inline(always)]
    pub fn number(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let &byte = self.0.split_off_first()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    #[inline(always)]
    pub fn span(&mut self) -> Option<u64> {
        self.number().filter(|&ns| ns <= MAX_SPAN_NS)
    }

    #[inline(always)]
    pub fn activity(&mut self) -> Option<Activity> {
        Some(match self.number()? {
            0 => Activity::None,
            1 => Activity::Unknown,
            2 => Activity::Id(self.number()?),
            // Kinds that a later release adds are counted bytes too.
            kind => self.bytes()?.try_into().ok().filter(|_| kind == 3).map_or(Activity::Unknown, Activity::Trace),
        })
    }

    #[inline(always)]
    pub fn small(&mut self) -> Option<u32> {
        self.number()?.try_into().ok()
    }

    #[inline(always)]
    pub fn flag(&mut self) -> Option<bool> {
        Some(self.number()? != 0)
    }

    /// An index into a table of `len` entries.
    #[inline(always)]
    pub fn id(&mut self, len: usize) -> Option<u32> {
        self.small().filter(|&id| (id as usize) < len)
    }

    #[inline(always)]
    pub fn relative(&mut self, base: u64) -> Option<u64> {
        let zigzag = self.number()?;
        Some(base.wrapping_add(zigzag >> 1 ^ (zigzag & 1).wrapping_neg()))
    }

    #[inline(always)]
    pub fn optional(&mut self) -> Option<Option<u64>> {
        Some(self.number()?.checked_sub(1))
    }

    #[inline(always)]
    pub fn optional_id(&mut self, len: usize) -> Option<Option<u32>> {
        Some(self.id(len + 1)?.checked_sub(1))
    }

    /// A count, and that many of `each`, in no more memory than they need.
    pub fn list<T>(&mut self, mut each: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let count = self.number().filter(|&count| count <= self.0.len() as u64)?;
        let mut list = Vec::with_capacity(count as usize);
        for _ in 0..count {
            list.push(each(self)?);
        }
        Some(list)
    }

    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let len = self.number()? as usize;
        self.0.split_off(..len)
    }

    pub fn text(&mut self) -> Option<String> {
        let bytes = self.bytes()?;
        Some(String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_TEXT_BYTES)]).into_owned())
    }
}
