//! Reading a profile file, or what is intact of one.

use std::{
    io::{self, Read},
    sync::mpsc,
    thread,
};

use super::{chunk, damage::Error, decode::Reader};
use crate::profile::Profile;

/// After this many failed attempts to find an intact chunk, the rest of the file is given up.
const MAX_BAD_CHUNKS: usize = 256;

impl Profile {
    /// With the bytes that it was read from.
    pub fn read_with_bytes(input: impl Read) -> Result<(Profile, Vec<u8>), Error> {
        struct Keeping<R>(R, Vec<u8>);
        impl<R: Read> Read for Keeping<R> {
            fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
                self.0.read(into).inspect(|&len| self.1.extend_from_slice(&into[..len]))
            }
        }
        let mut input = Keeping(input, Vec::new());
        Ok((Profile::read(&mut input)?, input.1))
    }

    /// Holds only a few chunks of the file at a time. One thread unpacks them while another reads their records.
    pub fn read(input: impl Read) -> Result<Profile, Error> {
        let mut chunks = chunk::Chunks::new(input)?;
        check_header(chunks.peek(chunk::HEADER_BYTES)?)?;
        chunks.pass(chunk::HEADER_BYTES);
        let (sender, receiver) = mpsc::sync_channel(2);
        let reader = thread::scope(|scope| {
            let reading = thread::Builder::new().spawn_scoped(scope, || Reader::of_chunks(receiver))?;
            let (sender, mut bad_chunks) = (sender, 0);
            while bad_chunks < MAX_BAD_CHUNKS && !chunks.is_given_up() && !chunks.peek(1)?.is_empty() {
                let offset = chunks.offset;
                let Some(records) = chunks.unpack()? else {
                    bad_chunks += 1;
                    chunks.pass_damage()?;
                    continue;
                };
                if chunks.is_bomb() || sender.send((offset..chunks.offset, records)).is_err() {
                    break;
                }
            }
            drop(sender);
            io::Result::Ok(reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })?;
        if chunks.is_bomb() { Err(Error::Bomb) } else { reader.finish(chunks.file_len()?) }
    }

    pub fn parse(file: &[u8]) -> Result<Profile, Error> {
        Profile::read(file)
    }
}

fn check_header(file: &[u8]) -> Result<(), Error> {
    match chunk::version(file) {
        _ if file.is_empty() => Err(Error::Empty),
        _ if !chunk::MAGIC.starts_with(&file[..file.len().min(chunk::MAGIC.len())]) => Err(Error::NotAProfile),
        Some(chunk::VERSION) => Ok(()),
        Some(version) => Err(Error::Newer(version)),
        None => Err(Error::Headless),
    }
}
