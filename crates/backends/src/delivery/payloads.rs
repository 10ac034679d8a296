//! The compressed bodies of one profile's requests. They wait on disk, so that a slow server costs no memory.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
    path::Path,
};

use flate2::{Compression, write::GzEncoder};
use rustix::fs::{MemfdFlags, memfd_create};

pub type Packing<'a> = GzEncoder<&'a File>;

pub struct Payloads<T> {
    /// It has no name.
    file: File,
    /// What the backend needs to know of each, and its place in the file.
    all: Vec<(T, Range<u64>)>,
}

pub struct Body<'a> {
    pub bytes: Box<dyn Read + 'a>,
    pub len: u64,
    pub is_gzip: bool,
}

impl<'a> From<&'a str> for Body<'a> {
    fn from(text: &'a str) -> Self {
        Body { bytes: Box::new(text.as_bytes()), len: text.len() as u64, is_gzip: false }
    }
}

impl<T> Payloads<T> {
    pub fn new(folder: &Path) -> io::Result<Self> {
        Ok(Payloads { file: tempfile::tempfile_in(folder)?, all: Vec::new() })
    }

    /// For when that folder's disk is full.
    pub fn in_memory() -> io::Result<Self> {
        Ok(Payloads { file: memfd_create("payloads", MemfdFlags::CLOEXEC)?.into(), all: Vec::new() })
    }

    pub fn add(&mut self, label: T, fill: impl FnOnce(&mut Packing<'_>) -> io::Result<()>) -> io::Result<()> {
        let start = self.all.last().map_or(0, |(_, place)| place.end);
        let mut packing = GzEncoder::new(&self.file, Compression::fast());
        fill(&mut packing)?;
        let end = packing.finish()?.stream_position()?;
        self.all.push((label, start..end));
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn get(&self, index: usize) -> io::Result<Option<(&T, Body<'_>)>> {
        let Some((label, place)) = self.all.get(index) else { return Ok(None) };
        let len = place.end - (&self.file).seek(SeekFrom::Start(place.start))?;
        Ok(Some((label, Body { bytes: Box::new((&self.file).take(len)), len, is_gzip: true })))
    }
}
