//! The file's header, and the checksummed zstd chunks after it.

use std::io;

pub const MAGIC: &[u8; 8] = b"\x89dawdle\n";
pub const VERSION: u32 = 1;
pub const HEADER_BYTES: usize = 16;

const SYNC: &[u8; 4] = b"\xd4\xa7CK";
const CHUNK_HEADER_BYTES: usize = 16;
const MAX_CHUNK_BYTES: usize = 16 << 20;
const COMPRESSION_LEVEL: i32 = 3;

pub fn file_header() -> Vec<u8> {
    let mut header = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
    header.extend(crc32fast::hash(&header).to_le_bytes());
    header
}

/// The version in a file's header, if its checksum holds.
pub fn version(file: &[u8]) -> Option<u32> {
    (u32_at(file, 12)? == crc32fast::hash(&file[..12])).then_some(u32_at(file, 8)?)
}

pub fn pack(records: &[u8]) -> io::Result<Vec<u8>> {
    let packed = zstd::bulk::compress(records, COMPRESSION_LEVEL)?;
    let lengths = [packed.len(), records.len()].map(|len| (len as u32).to_le_bytes());
    let mut chunk = [&SYNC[..], &[0; 4], &lengths[0], &lengths[1], &packed].concat();
    let checksum = crc32fast::hash(&chunk[8..]);
    chunk[4..8].copy_from_slice(&checksum.to_le_bytes());
    Ok(chunk)
}

/// The records of the chunk that `bytes` begin with, and its length in the file.
pub fn unpack(bytes: &[u8]) -> Option<(Vec<u8>, usize)> {
    let limited = |at| u32_at(bytes, at).map(|len| len as usize).filter(|&len| len <= MAX_CHUNK_BYTES);
    let chunk = bytes.get(..CHUNK_HEADER_BYTES + limited(8)?).filter(|chunk| chunk.starts_with(SYNC))?;
    u32_at(chunk, 4).filter(|&checksum| checksum == crc32fast::hash(&chunk[8..]))?;
    Some((zstd::bulk::decompress(&chunk[CHUNK_HEADER_BYTES..], limited(12)?).ok()?, chunk.len()))
}

/// The offset of the next thing that looks like a chunk, after the one that `bytes` begin with.
pub fn next_candidate(bytes: &[u8]) -> Option<usize> {
    Some(1 + bytes.get(1..)?.windows(SYNC.len()).position(|window| window == SYNC)?)
}

fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}
