//! Cutting a stream of bytes into records, and finding the next one after damage.

use std::{io, ops::Range};

use super::{
    fields::Fields,
    kind::{self, HEADER_BYTES, Header},
};

const BUFFER_BYTES: usize = 1 << 19;
/// After damage, this many likely headers in a row are believed. The buffer holds as many of the largest records.
const CHAIN: usize = 4;
/// A stream is given up after this many bytes in a row that are no records.
const MAX_SKIP_BYTES: u64 = 256 << 20;

/// Writes the stream's next bytes and says how many: 0 if there are none, at least for now.
pub(crate) type Fill<'a> = &'a mut dyn FnMut(&mut [u8]) -> io::Result<usize>;

pub(crate) struct Framer {
    buffer: Box<[u8]>,
    unread: Range<usize>,
    is_swapped: bool,
    /// Of the first unread byte.
    pub offset: u64,
    pub skipped_bytes: u64,
    pub first_skip: Option<u64>,
    /// Since the last record.
    lost_for: u64,
}

impl Framer {
    pub fn new(offset: u64, is_swapped: bool) -> Framer {
        let buffer = vec![0; BUFFER_BYTES].into();
        Framer { buffer, unread: 0..0, is_swapped, offset, skipped_bytes: 0, first_skip: None, lost_for: 0 }
    }

    /// The next record, with its place for [`Framer::bytes`].
    pub fn next(&mut self, fill: Fill<'_>) -> io::Result<Option<(Header, Range<usize>)>> {
        while !self.has_given_up() {
            let Some(header) = self.header_at(0, fill)? else { break };
            if !header.is_possible() || self.lost_for > 0 && !self.begins_chain(fill)? {
                self.skip(1);
                continue;
            }
            if !self.has(header.len, fill)? {
                break;
            }
            // Damage that reaches the next header may have begun in this record.
            if header.kind < kind::ATTR && self.header_at(header.len, fill)?.is_some_and(|next| !next.is_possible()) {
                self.skip(1);
                continue;
            }
            self.lost_for = 0;
            return Ok(Some((header, self.consume(header.len))));
        }
        Ok(None)
    }

    pub fn bytes(&mut self, place: Range<usize>) -> &mut [u8] {
        &mut self.buffer[place]
    }

    /// Passes on what follows a record outside its length. False if the stream ends before that does.
    pub fn payload(&mut self, mut len: u64, fill: Fill<'_>, mut take: impl FnMut(&[u8])) -> io::Result<bool> {
        while len > 0 && self.has(1, fill)? {
            let place = self.consume(len.min(self.unread.len() as u64) as usize);
            len -= place.len() as u64;
            take(&self.buffer[place]);
        }
        Ok(len == 0)
    }

    pub fn has_given_up(&self) -> bool {
        self.lost_for >= MAX_SKIP_BYTES
    }

    /// Call it when the stream has ended. True if that was in the middle of a record.
    pub fn finish(&mut self) -> bool {
        if self.lost_for > 0 {
            self.skip(self.unread.len());
        }
        !self.consume(self.unread.len()).is_empty()
    }

    fn begins_chain(&mut self, fill: Fill<'_>) -> io::Result<bool> {
        let mut at = 0;
        for found in 0..CHAIN {
            match self.header_at(at, fill)? {
                Some(header) if header.is_likely() => at += header.len,
                Some(_) => return Ok(false),
                None => return Ok(found > 1 || at == self.unread.len()),
            }
        }
        Ok(true)
    }

    fn header_at(&mut self, at: usize, fill: Fill<'_>) -> io::Result<Option<Header>> {
        self.has(at + HEADER_BYTES, fill)?;
        Ok(Header::take(&mut Fields { rest: &self.buffer[self.unread.clone()], is_swapped: self.is_swapped }.at(at)))
    }

    fn has(&mut self, len: usize, fill: Fill<'_>) -> io::Result<bool> {
        while self.unread.len() < len {
            if self.unread.start + len > BUFFER_BYTES {
                self.buffer.copy_within(self.unread.clone(), 0);
                self.unread = 0..self.unread.len();
            }
            match fill(&mut self.buffer[self.unread.end..]) {
                Ok(0) => return Ok(false),
                Ok(filled) => self.unread.end += filled,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    fn skip(&mut self, len: usize) {
        self.first_skip.get_or_insert(self.offset);
        self.consume(len);
        self.skipped_bytes += len as u64;
        self.lost_for += len as u64;
    }

    fn consume(&mut self, len: usize) -> Range<usize> {
        self.unread.start += len;
        self.offset += len as u64;
        self.unread.start - len..self.unread.start
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    /// Samples of 24 bytes that hold their own numbers.
    fn stream(count: u64) -> Vec<u8> {
        (0..count).flat_map(|number| [24 << 48 | 9, number, u64::MAX]).flat_map(u64::to_le_bytes).collect()
    }

    /// The numbers of the records, the bytes skipped, and whether the last is cut.
    fn read(mut bytes: &[u8], step: usize) -> (Vec<u64>, u64, bool) {
        let (mut framer, mut numbers) = (Framer::new(0, false), Vec::new());
        while let Some((_, place)) = framer.next(&mut |into| bytes.by_ref().take(step as u64).read(into)).unwrap() {
            numbers.push(Fields::native(framer.bytes(place)).at(8).u64().unwrap());
        }
        let is_cut = framer.finish();
        (numbers, framer.skipped_bytes, is_cut)
    }

    #[test]
    fn records_span_reads_and_buffers() {
        for step in [5, 1 << 20] {
            assert_eq!(read(&stream(50_000), step), (Vec::from_iter(0..50_000), 0, false));
        }
    }

    #[test]
    fn a_cut_costs_only_its_record() {
        for len in 0..96 {
            assert_eq!(read(&stream(4)[..len], 7), (Vec::from_iter(0..len as u64 / 24), 0, len % 24 != 0));
        }
    }

    #[test]
    fn damage_costs_the_records_that_it_may_touch() {
        let mut bytes = stream(12);
        bytes[60..100].fill(0);
        assert_eq!(read(&bytes, 64), (vec![0, 1, 5, 6, 7, 8, 9, 10, 11], 72, false));
        bytes.splice(60..100, [0xee; 3]);
        assert_eq!(read(&bytes, 64).0, [0, 1, 5, 6, 7, 8, 9, 10, 11]);
    }
}
