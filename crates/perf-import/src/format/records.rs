//! The records of one stream in the order in which they were written, with those inside compressed ones.

use std::io::{self, Read};

use zstd::stream::raw::{Decoder, Operation};

use super::{
    fields::Fields,
    framer::Framer,
    kind::{self, HEADER_BYTES, Header},
};

const MAX_TRACING_BYTES: usize = 64 << 20;
/// Compressed records may weigh this many times their size, and [`FREE_WEIGHT`] more. A record weighs its length, but
/// a sample only [`SAMPLE_WEIGHT`]: its copy of the stack is mostly like the last one, and is not kept.
const MAX_RATIO: u64 = 128;
const FREE_WEIGHT: u64 = 16 << 20;
const SAMPLE_WEIGHT: usize = 32;
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

pub(crate) struct Records {
    input: Box<dyn Read>,
    is_swapped: bool,
    outer: Framer,
    inner: Option<(Framer, Inflater)>,
    /// A record with what follows it.
    extended: Vec<u8>,
    is_cut: bool,
}

/// All compressed records make one zstd stream, and a record inside may span several.
struct Inflater {
    decoder: Decoder<'static>,
    packed: Vec<u8>,
    taken: usize,
    /// Later bytes refer to earlier ones, so after a fault or a gap nothing can be had until a new frame begins.
    is_broken: bool,
    lost_bytes: u64,
    /// How many bytes had been skipped around the compressed records when the last one came.
    gaps: u64,
    fed_bytes: u64,
    /// Of the records that have come out.
    weight: u64,
}

impl Inflater {
    fn feed(&mut self, packed: &[u8], gaps: u64) {
        self.is_broken |= std::mem::replace(&mut self.gaps, gaps) != gaps;
        if self.is_broken && packed.starts_with(&ZSTD_MAGIC) {
            self.is_broken = self.decoder.reinit().is_err();
        }
        self.packed.drain(..std::mem::take(&mut self.taken));
        self.packed.extend_from_slice(packed);
        self.fed_bytes += packed.len() as u64;
    }

    fn fill(&mut self, into: &mut [u8]) -> usize {
        while !self.is_broken {
            match self.decoder.run_on_buffers(&self.packed[self.taken..], into) {
                Ok(done) => {
                    self.taken += done.bytes_read;
                    if done.bytes_written > 0 || done.bytes_read == 0 || self.taken == self.packed.len() {
                        return done.bytes_written;
                    }
                }
                Err(_) => self.is_broken = true,
            }
        }
        self.lost_bytes += (self.packed.len() - self.taken) as u64;
        self.taken = self.packed.len();
        0
    }
}

fn weight(header: Header) -> u64 {
    (if header.kind == kind::SAMPLE { SAMPLE_WEIGHT } else { header.len }) as u64
}

impl Records {
    /// `input` begins at this offset in its file.
    pub fn new(input: Box<dyn Read>, offset: u64, is_swapped: bool) -> Records {
        let outer = Framer::new(offset, is_swapped);
        Records { input, is_swapped, outer, inner: None, extended: Vec::new(), is_cut: false }
    }

    pub fn offset(&self) -> u64 {
        self.outer.offset
    }

    /// The bytes begin with the header, and are in the file's order.
    pub fn next(&mut self) -> io::Result<Option<(Header, &mut [u8])>> {
        let inflated = match &mut self.inner {
            Some((framer, inflater)) => {
                let found = framer.next(&mut |into| Ok(inflater.fill(into)))?;
                inflater.is_broken |= framer.has_given_up();
                inflater.weight += found.as_ref().map_or(0, |(header, _)| weight(*header));
                if inflater.weight + framer.skipped_bytes > FREE_WEIGHT + MAX_RATIO * inflater.fed_bytes {
                    return Err(io::Error::other(format!(
                        "its records unpack to over {MAX_RATIO} times their size, which no recording's do"
                    )));
                }
                found
            }
            None => None,
        };
        if let Some((header, place)) = inflated {
            return Ok(self.inner.as_mut().map(|(framer, _)| (header, framer.bytes(place))));
        }
        let fill = &mut |into: &mut [u8]| self.input.read(into);
        let Some((header, place)) = self.outer.next(fill)? else { return Ok(None) };
        let gaps = self.outer.skipped_bytes;
        let record = Fields { rest: self.outer.bytes(place.clone()), is_swapped: self.is_swapped };
        let mut body = record.at(HEADER_BYTES);
        match header.kind {
            kind::COMPRESSED | kind::COMPRESSED2 => {
                let packed =
                    if header.kind == kind::COMPRESSED { Some(body) } else { body.u64().and_then(|n| body.part(n)) };
                if self.inner.is_none() {
                    let (decoder, packed) = (Decoder::new()?, Vec::new());
                    let inflater = Inflater {
                        decoder,
                        packed,
                        taken: 0,
                        is_broken: false,
                        lost_bytes: 0,
                        gaps,
                        fed_bytes: 0,
                        weight: 0,
                    };
                    self.inner = Some((Framer::new(0, self.is_swapped), inflater));
                }
                if let Some((_, inflater)) = &mut self.inner {
                    inflater.is_broken |= packed.is_none();
                    inflater.feed(packed.unwrap_or(body).rest, gaps);
                }
            }
            kind::AUXTRACE | kind::TRACING_DATA => {
                let is_kept = header.kind == kind::TRACING_DATA;
                let len = if is_kept { body.u32().map(u64::from) } else { body.u64() }.unwrap_or(0);
                self.extended = record.rest.to_vec();
                self.is_cut |= !self.outer.payload(len, fill, |bytes| {
                    if is_kept && self.extended.len() < MAX_TRACING_BYTES {
                        self.extended.extend_from_slice(bytes);
                    }
                })?;
                return Ok(Some((header, &mut self.extended)));
            }
            _ => {}
        }
        Ok(Some((header, self.outer.bytes(place))))
    }

    /// What was wrong with the stream, once it has ended. A cut is left out if it `is_known_cut`.
    pub fn damage(&mut self, is_known_cut: bool) -> Vec<String> {
        let mut faults = Vec::new();
        self.is_cut |= self.outer.finish();
        if let Some(offset) = self.outer.first_skip {
            let rest = if self.outer.has_given_up() { ", and so was all after them" } else { "" };
            let len = self.outer.skipped_bytes;
            faults.push(format!(
                "{len} bytes that are no whole records were skipped, the first at offset {offset}{rest}"
            ));
        }
        if let Some((framer, inflater)) = &mut self.inner {
            self.is_cut |= framer.finish() && !inflater.is_broken;
            if inflater.is_broken || inflater.lost_bytes > 0 {
                let len = inflater.lost_bytes + (inflater.packed.len() - inflater.taken) as u64;
                faults.push(format!("its compressed data is damaged, and the {len} bytes after that cannot be read"));
            } else if framer.skipped_bytes > 0 {
                faults.push(format!("{} damaged bytes inside its compressed data were skipped", framer.skipped_bytes));
            }
        }
        if self.is_cut && !is_known_cut {
            faults.push("it is cut short in the middle of a record".into());
        }
        faults
    }
}
