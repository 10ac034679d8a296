//! Columns of bytes that are filled side by side and read one after the other, in bounded memory.
//!
//! Events come in time order, and some formats want them by thread, or a length before them.

use std::{
    env, fmt,
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
};

const MEMORY_BYTES: usize = 8 << 20;

#[derive(Clone, Copy)]
pub struct Column(usize);

#[derive(Default)]
struct Parts {
    /// Offsets and lengths of compressed blocks in the file.
    spilled: Vec<(u64, usize)>,
    recent: Vec<u8>,
    bytes: usize,
    items: usize,
}

#[derive(Default)]
pub struct Spool {
    columns: Vec<Parts>,
    in_memory: usize,
    /// It has no name, and is made when memory is first full.
    file: Option<File>,
    file_len: u64,
}

impl Spool {
    pub fn column(&mut self) -> Column {
        self.columns.push(Parts::default());
        Column(self.columns.len() - 1)
    }

    pub fn bytes(&self, column: Column) -> usize {
        self.columns[column.0].bytes
    }

    pub fn items(&self, column: Column) -> usize {
        self.columns[column.0].items
    }

    /// Adds an item, which `fill` appends to the bytes that it is given.
    pub fn add(&mut self, column: Column, fill: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> io::Result<()> {
        let parts = &mut self.columns[column.0];
        let before = parts.recent.len();
        fill(&mut parts.recent)?;
        let added = parts.recent.len() - before;
        (parts.bytes, parts.items, self.in_memory) = (parts.bytes + added, parts.items + 1, self.in_memory + added);
        if self.in_memory < MEMORY_BYTES { Ok(()) } else { self.spill().map_err(blame_temporary_folder) }
    }

    /// Adds an element of a JSON array.
    pub fn add_json(&mut self, column: Column, json: impl fmt::Display) -> io::Result<()> {
        let comma = if self.items(column) > 0 { "," } else { "" };
        self.add(column, |bytes| write!(bytes, "{comma}{json}"))
    }

    pub fn copy(&self, column: Column, out: &mut dyn Write) -> io::Result<()> {
        let parts = &self.columns[column.0];
        for (file, &(offset, len)) in self.file.iter().cycle().zip(&parts.spilled) {
            let mut block = vec![0; len];
            file.read_exact_at(&mut block, offset).map_err(blame_temporary_folder)?;
            zstd::stream::copy_decode(block.as_slice(), &mut *out)?;
        }
        out.write_all(&parts.recent)
    }

    /// Writes `"key":[...],`.
    pub fn copy_json(&self, key: &str, column: Column, out: &mut dyn Write) -> io::Result<()> {
        write!(out, "\"{key}\":[")?;
        self.copy(column, out)?;
        out.write_all(b"],")
    }

    fn spill(&mut self) -> io::Result<()> {
        let mut file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        let mut compressor = zstd::bulk::Compressor::new(1)?;
        for parts in self.columns.iter_mut().filter(|parts| !parts.recent.is_empty()) {
            let block = compressor.compress(&std::mem::take(&mut parts.recent))?;
            file.write_all(&block)?;
            parts.spilled.push((self.file_len, block.len()));
            self.file_len += block.len() as u64;
        }
        (self.file, self.in_memory) = (Some(file), 0);
        Ok(())
    }
}

fn blame_temporary_folder(error: io::Error) -> io::Error {
    let folder = env::temp_dir();
    io::Error::other(format!(
        "an export of this size needs a temporary file, and {} has no place for it: {error}. \
         Set TMPDIR to another folder",
        folder.display()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_come_back_whole_from_bounded_memory() {
        let mut spool = Spool::default();
        let columns = [(); 3].map(|()| spool.column());
        let item = |number: usize| format!("{number:0999}");
        for number in 0..20_000 {
            spool.add_json(columns[number % 2], item(number)).unwrap();
            assert!(spool.columns.iter().map(|parts| parts.recent.len()).sum::<usize>() < MEMORY_BYTES);
        }
        for (column, numbers) in columns.into_iter().zip([0..20_000, 1..20_000, 0..0]) {
            let (mut bytes, expected) = (Vec::new(), Vec::from_iter(numbers.step_by(2).map(item)));
            spool.copy(column, &mut bytes).unwrap();
            assert!(bytes == expected.join(",").as_bytes());
            assert_eq!((spool.bytes(column), spool.items(column)), (bytes.len(), expected.len()));
        }
    }
}
