//! Taking fields off bytes that may be in the other byte order.

use dawdle_perf::before_nul;

/// Each method gives `None` if the bytes run out.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a> {
    pub rest: &'a [u8],
    pub is_swapped: bool,
}

pub(crate) fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(before_nul(bytes)).into_owned()
}

impl<'a> Fields<'a> {
    pub fn native(bytes: &'a [u8]) -> Fields<'a> {
        Fields { rest: bytes, is_swapped: false }
    }

    /// From `offset` on, which may leave nothing.
    pub fn at(self, offset: usize) -> Fields<'a> {
        Fields { rest: self.rest.get(offset..).unwrap_or_default(), ..self }
    }

    pub fn part(&mut self, len: impl TryInto<usize>) -> Option<Fields<'a>> {
        Some(Fields { rest: self.rest.split_off(..len.try_into().ok()?)?, ..*self })
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_ne_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_ne_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_ne_bytes)
    }

    pub fn words(mut self) -> impl Iterator<Item = u64> {
        std::iter::from_fn(move || self.u64())
    }

    /// A length, and that many bytes with a NUL in them.
    pub fn counted_text(&mut self) -> Option<String> {
        let len = self.u32()?;
        Some(text_of(self.part(len)?.rest))
    }

    pub fn ended_text(&mut self) -> Option<String> {
        Some(text_of(self.part(before_nul(self.rest).len() + 1)?.rest))
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let mut bytes: [u8; N] = self.part(N)?.rest.try_into().ok()?;
        if self.is_swapped {
            bytes.reverse();
        }
        Some(bytes)
    }
}
