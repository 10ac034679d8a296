//! HPACK, for a listener who may have missed the start of a connection.
//!
//! A decoder for a party to the connection fails on an entry of the table that it has not seen. New entries have the
//! lowest numbers, so this one knows those, and passes the others over.

use std::{collections::VecDeque, rc::Rc};

use httlib_huffman::{DecoderSpeed, decode};

const STATIC_ENTRIES: usize = 61;
/// A table of 64 KiB has no more.
const MOST_ENTRIES: usize = 2048;
const LONGEST_VALUE: usize = 1024;

/// The headers that matter. The values of all others are never decoded or kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Method,
    Path,
    Status,
    ContentType,
    GrpcStatus,
    Traceparent,
    Other,
    /// Its name is in an entry that was not seen.
    Unseen,
}

pub type Entry = (Field, Rc<[u8]>);

#[derive(Default)]
pub struct Table {
    /// The newest first. An encoder never refers to one that it has evicted, so sizes need no counting.
    entries: VecDeque<Entry>,
    pub bytes: usize,
}

fn integer(bytes: &mut &[u8], bits: u32) -> Option<usize> {
    let mask = (1usize << bits) - 1;
    let mut value = usize::from(*bytes.split_off_first()?) & mask;
    if value < mask {
        return Some(value);
    }
    for shift in [0, 7, 14, 21] {
        let byte = *bytes.split_off_first()?;
        value += usize::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(value);
        }
    }
    None
}

fn string(bytes: &mut &[u8], is_wanted: bool) -> Option<Vec<u8>> {
    let is_coded = bytes.first()? & 0x80 != 0;
    let length = integer(bytes, 7)?;
    let (raw, mut text) = (bytes.split_off(..length)?, Vec::new());
    let raw = &raw[..length.min(LONGEST_VALUE)];
    match (is_wanted, is_coded) {
        (false, _) => {}
        (true, false) => text.extend(raw),
        // What was cut may end in the middle of a code.
        (true, true) => _ = decode(raw, &mut text, DecoderSpeed::FourBits),
    }
    Some(text)
}

fn field(name: &[u8]) -> Field {
    match name {
        b":method" => Field::Method,
        b":path" => Field::Path,
        b":status" => Field::Status,
        b"content-type" => Field::ContentType,
        b"grpc-status" => Field::GrpcStatus,
        b"traceparent" => Field::Traceparent,
        _ => Field::Other,
    }
}

impl Table {
    fn entry(&self, index: usize) -> Entry {
        const STATUSES: [&str; 7] = ["200", "204", "206", "304", "400", "404", "500"];
        let (field, value) = match index {
            2 | 3 => (Field::Method, ["GET", "POST"][index - 2]),
            4 | 5 => (Field::Path, ["/", "/index.html"][index - 4]),
            8..=14 => (Field::Status, STATUSES[index - 8]),
            31 => (Field::ContentType, ""),
            0..=STATIC_ENTRIES => (Field::Other, ""),
            _ => match self.entries.get(index - STATIC_ENTRIES - 1) {
                Some(entry) => return entry.clone(),
                None => (Field::Unseen, ""),
            },
        };
        (field, value.as_bytes().into())
    }

    /// The headers that matter, or `None` for a block that makes no sense.
    pub fn decode(&mut self, mut block: &[u8]) -> Option<Vec<Entry>> {
        let mut found = Vec::new();
        while let Some(&first) = block.first() {
            let entry = match first {
                0x80.. => self.entry(integer(&mut block, 7)?),
                0x20..0x40 => {
                    integer(&mut block, 5)?;
                    continue;
                }
                _ => {
                    let field = match integer(&mut block, if first >= 0x40 { 6 } else { 4 })? {
                        0 => field(&string(&mut block, true)?),
                        index => self.entry(index).0,
                    };
                    let value = string(&mut block, !matches!(field, Field::Other | Field::Unseen))?;
                    let entry = (field, Rc::from(value));
                    if first >= 0x40 {
                        self.add(entry.clone());
                    }
                    entry
                }
            };
            found.extend((entry.0 != Field::Other).then_some(entry));
        }
        Some(found)
    }

    fn add(&mut self, entry: Entry) {
        let size = |(_, value): &Entry| value.len() + 40;
        self.bytes += size(&entry);
        self.entries.push_front(entry);
        while self.entries.len() > MOST_ENTRIES || self.bytes > 1 << 16 {
            self.bytes -= self.entries.pop_back().as_ref().map_or(self.bytes, size);
        }
    }
}
