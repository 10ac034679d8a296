//! The file's header, and the checksummed zstd chunks after it.

use std::io::{self, Read};

pub const MAGIC: &[u8; 8] = b"\x89dawdle\n";
pub const VERSION: u32 = 1;
pub const HEADER_BYTES: usize = 16;

const SYNC: &[u8; 4] = b"\xd4\xa7CK";
const CHUNK_HEADER_BYTES: usize = 16;
const MAX_CHUNK_BYTES: usize = 16 << 20;
/// A file's records may take this many times the room of its chunks, and one largest chunk more.
pub const MAX_RATIO: usize = 64;
/// A file is given up after this many bytes that are no chunks.
const MAX_DAMAGE_BYTES: usize = 256 << 20;
const SKIPPABLE_FRAME: u32 = 0x184d_2a50;
const SEARCH_BYTES: usize = 1 << 20;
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
    let mut packed = zstd::bulk::compress(records, COMPRESSION_LEVEL)?;
    // Records that are all alike would be taken for a bomb.
    if let Some(lack) = (records.len() / MAX_RATIO).checked_sub(packed.len()) {
        packed.extend([SKIPPABLE_FRAME, lack as u32].map(u32::to_le_bytes).as_flattened());
        packed.resize(packed.len() + lack, 0);
    }
    let lengths = [packed.len(), records.len()].map(|len| (len as u32).to_le_bytes());
    let mut chunk = [&SYNC[..], &[0; 4], &lengths[0], &lengths[1], &packed].concat();
    let checksum = crc32fast::hash(&chunk[8..]);
    chunk[4..8].copy_from_slice(&checksum.to_le_bytes());
    Ok(chunk)
}

/// Reads a file a chunk at a time.
pub struct Chunks<R> {
    input: R,
    /// Read and not yet passed.
    ahead: Vec<u8>,
    /// Of `ahead` in the file.
    pub offset: usize,
    damage_bytes: usize,
    record_bytes: usize,
    decompressor: zstd::bulk::Decompressor<'static>,
}

impl<R: Read> Chunks<R> {
    pub fn new(input: R) -> io::Result<Self> {
        let decompressor = zstd::bulk::Decompressor::new()?;
        Ok(Chunks { input, ahead: Vec::new(), offset: 0, damage_bytes: 0, record_bytes: 0, decompressor })
    }

    /// The next `len` bytes, or all that are left.
    pub fn peek(&mut self, len: usize) -> io::Result<&[u8]> {
        let missing = len.saturating_sub(self.ahead.len());
        self.input.by_ref().take(missing as u64).read_to_end(&mut self.ahead)?;
        Ok(&self.ahead[..len.min(self.ahead.len())])
    }

    pub fn pass(&mut self, len: usize) {
        self.ahead.drain(..len);
        self.offset += len;
    }

    /// Passes the chunk that comes next and gives its records, if it is intact.
    pub fn unpack(&mut self) -> io::Result<Option<Vec<u8>>> {
        let header = self.peek(CHUNK_HEADER_BYTES)?;
        let limited = |at| u32_at(header, at).map(|len| len as usize).filter(|&len| len <= MAX_CHUNK_BYTES);
        let Some((packed, unpacked)) = limited(8).zip(limited(12)).filter(|_| header.starts_with(SYNC)) else {
            return Ok(None);
        };
        let len = CHUNK_HEADER_BYTES + packed;
        let chunk = self.peek(len)?;
        if chunk.len() < len || u32_at(chunk, 4) != Some(crc32fast::hash(&chunk[8..])) {
            return Ok(None);
        }
        let records = self.decompressor.decompress(&self.ahead[CHUNK_HEADER_BYTES..len], unpacked).ok();
        Ok(records.inspect(|records| {
            self.record_bytes += records.len();
            self.pass(len);
        }))
    }

    pub fn is_bomb(&self) -> bool {
        self.record_bytes > MAX_CHUNK_BYTES + MAX_RATIO * (self.offset - self.damage_bytes)
    }

    pub fn is_given_up(&self) -> bool {
        self.damage_bytes >= MAX_DAMAGE_BYTES
    }

    /// Goes on to the next thing that looks like a chunk, or to the end.
    pub fn pass_damage(&mut self) -> io::Result<()> {
        loop {
            let bytes = self.peek(SEARCH_BYTES)?;
            let found = bytes.windows(SYNC.len()).skip(1).position(|window| window == SYNC).map(|at| at + 1);
            let end = found.or((bytes.len() < SEARCH_BYTES).then_some(bytes.len()));
            let len = end.unwrap_or(SEARCH_BYTES - SYNC.len());
            self.pass(len);
            self.damage_bytes += len;
            if end.is_some() || self.is_given_up() {
                return Ok(());
            }
        }
    }

    /// As far as it is worth reading: the input may have no end.
    pub fn file_len(self) -> io::Result<usize> {
        let mut rest = self.input.take(MAX_DAMAGE_BYTES.saturating_sub(self.damage_bytes) as u64);
        Ok(self.offset + self.ahead.len() + io::copy(&mut rest, &mut io::sink())? as usize)
    }
}

fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}
