//! Compressed sections, which have to be held whole.

use std::{
    cell::Cell,
    io::{self, BufReader, Read},
};

use dawdle_unwind::Bytes;
use gimli::Reader;
use object::{LittleEndian as LE, elf};

const MAX_SECTION_BYTES: u64 = 512 << 20;
const MAX_MINI_DEBUG_BYTES: u64 = 64 << 20;
/// After its first step, a section may grow to this many times what has been read of it. Real ones reach about 20.
const MAX_RATIO: u64 = 256;
const STEP_BYTES: u64 = 16 << 20;

/// Counts what is taken, since a section's stated length may be mostly a hole in its file.
struct Stream<'a>(Bytes, &'a Cell<u64>);

impl Read for Stream<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let len = into.len().min(self.0.len());
        self.0.read_slice(&mut into[..len]).map_err(io::Error::other)?;
        self.1.update(|taken| taken + len as u64);
        Ok(len)
    }
}

/// One with `SHF_COMPRESSED`.
pub(crate) fn section(stored: Bytes) -> Option<Vec<u8>> {
    let (kind, len) = (stored.u32_at(0)?, stored.u64_at(8).filter(|&len| len <= MAX_SECTION_BYTES)?);
    let taken = &Cell::new(0);
    let stream = Stream(stored.from_offset(size_of::<elf::CompressionHeader64<LE>>()).ok()?, taken);
    match kind {
        elf::ELFCOMPRESS_ZLIB => in_steps(flate2::read::ZlibDecoder::new(stream).take(len), taken),
        elf::ELFCOMPRESS_ZSTD => in_steps(zstd::Decoder::new(stream).ok()?.take(len), taken),
        _ => None,
    }
}

/// `.gnu_debugdata`.
pub(crate) fn mini_debug_info(stored: Bytes) -> Option<Vec<u8>> {
    let taken = &Cell::new(0);
    in_steps(lzma_rust2::XzReader::new(BufReader::new(Stream(stored, taken)), false).take(MAX_MINI_DEBUG_BYTES), taken)
}

fn in_steps(mut decoder: io::Take<impl Read>, taken: &Cell<u64>) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    while decoder.limit() > 0 && bytes.len() as u64 <= STEP_BYTES + MAX_RATIO * taken.get() {
        bytes.reserve_exact(decoder.limit().min(STEP_BYTES) as usize);
        if decoder.by_ref().take(STEP_BYTES).read_to_end(&mut bytes).ok()? == 0 {
            return Some(bytes);
        }
    }
    (decoder.limit() == 0).then_some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(stated_len: u64, contents: &[u8], copies: usize) -> Bytes {
        let header = [u64::from(elf::ELFCOMPRESS_ZSTD), stated_len, 1].map(u64::to_le_bytes);
        [header.as_flattened(), &zstd::bulk::compress(contents, 1).unwrap().repeat(copies)].concat().into()
    }

    #[test]
    fn a_bomb_is_refused_and_a_large_section_is_not() {
        let zeros = vec![0; 1 << 20];
        assert_eq!(section(stored(10 << 20, &zeros, 10)).map(|bytes| bytes.len()), Some(10 << 20));
        assert_eq!(section(stored(500 << 20, &zeros, 500)), None);
        assert_eq!(section(stored(MAX_SECTION_BYTES + 1, b"short", 1)), None);

        let varied = Vec::from_iter((0..1u32 << 18).flat_map(|number| (number / 16).to_le_bytes()));
        assert!(section(stored(50 << 20, &varied, 50)).is_some_and(|bytes| bytes == varied.repeat(50)));
    }
}
