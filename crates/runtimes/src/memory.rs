//! Reading fields of any size from a process's memory.

use dawdle_unwind::Memory;

#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a dyn Memory);

impl Reader<'_> {
    pub fn word(self, base: u64, offset: impl Into<u64>) -> Option<u64> {
        self.0.word(base.checked_add(offset.into())?)
    }

    /// `None` for a null one too.
    pub fn pointer(self, base: u64, offset: impl Into<u64>) -> Option<u64> {
        self.word(base, offset).filter(|&word| word != 0)
    }

    /// It reads only the aligned word that has the field, since the next may not be there.
    pub fn u32(self, base: u64, offset: impl Into<u64>) -> Option<u32> {
        let address = base.checked_add(offset.into())?;
        Some((self.0.word(address & !7)? >> (address % 8 * 8)) as u32)
    }

    pub fn u16(self, base: u64, offset: impl Into<u64>) -> Option<u16> {
        self.u32(base, offset).map(|word| word as u16)
    }

    pub fn array<const N: usize>(self, address: u64) -> Option<[u8; N]> {
        Vec::from_iter(self.bytes(address).take(N)).try_into().ok()
    }

    pub fn c_text(self, address: u64) -> Option<String> {
        const LONGEST: usize = 256;
        String::from_utf8(self.bytes(address).take(LONGEST).take_while(|&byte| byte != 0).collect()).ok()
    }

    pub fn u8(self, base: u64, offset: impl Into<u64>) -> Option<u8> {
        self.u32(base, offset).map(|word| word as u8)
    }

    /// As far as they can be read.
    pub fn bytes(self, address: u64) -> impl Iterator<Item = u8> {
        let words = (0..).map_while(move |index: u64| self.word(address & !7, 8 * index));
        words.flat_map(u64::to_le_bytes).skip(address as usize % 8)
    }
}
