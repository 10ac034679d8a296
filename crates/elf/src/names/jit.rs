//! The names that a JIT compiler publishes while it runs: `/tmp/perf-PID.map` and jitdump.

use std::{
    collections::BTreeMap,
    fs::File,
    os::unix::fs::{FileExt, MetadataExt},
    rc::Rc,
};

use super::name::MAX_NAME_BYTES;
use crate::binary::file_cache::CachedFile;

const MAX_FUNCTIONS: usize = 1 << 20;
const MAX_HELD_NAME_BYTES: usize = 64 << 20;
/// The most that one call reads, so that a huge file cannot hold up capture.
const BATCH_BYTES: usize = 1 << 20;
const TAIL_BYTES: usize = 256;
const BATCH_RECORDS: usize = 4096;

const JITDUMP_MAGIC: u32 = 0x4a69_5444;
const JITDUMP_HEADER_BYTES: usize = 40;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const USES_CPU_CLOCK: u64 = 1;

enum Format {
    PerfMap,
    /// `clock_offset` takes a record's time to ours; `None` where the file's clock is another one.
    Jitdump {
        clock_offset: Option<i64>,
    },
}

/// One growing file of names, read up to a point.
pub struct JitSymbols {
    file: CachedFile,
    format: Format,
    offset: u64,
    /// Nothing past this is read.
    limit: u64,
    /// The bytes before `offset`, which show whether a perf map has been written anew.
    tail: Vec<u8>,
    /// From start to end and name; they do not overlap.
    functions: BTreeMap<u64, (u64, Rc<str>)>,
    name_bytes: usize,
    problem: Option<&'static str>,
}

impl JitSymbols {
    pub fn perf_map(file: impl Into<CachedFile>) -> JitSymbols {
        Self::new(file.into(), Format::PerfMap)
    }

    /// A perf map as it is now, for a child that is forked with that code.
    pub fn perf_map_so_far(file: CachedFile) -> JitSymbols {
        let limit = file.get().ok().and_then(|file| file.metadata().ok()).map_or(0, |status| status.len());
        JitSymbols { limit, ..Self::perf_map(file) }
    }

    /// Whether another file may have taken this one's path.
    pub fn is_unlinked(&self) -> bool {
        self.file.try_get().is_none_or(|file| file.metadata().is_ok_and(|status| status.nlink() == 0))
    }

    pub fn file(&self) -> CachedFile {
        self.file.clone()
    }

    /// `clock_offset` is what turns the writer's `CLOCK_MONOTONIC` into the times given to [`JitSymbols::read_on`].
    /// Without one, the whole file counts at any time.
    pub fn jitdump(file: impl Into<CachedFile>, clock_offset: impl Into<Option<i64>>) -> JitSymbols {
        Self::new(file.into(), Format::Jitdump { clock_offset: clock_offset.into() })
    }

    fn new(file: CachedFile, format: Format) -> JitSymbols {
        JitSymbols {
            file,
            format,
            offset: 0,
            limit: u64::MAX,
            tail: Vec::new(),
            functions: BTreeMap::new(),
            name_bytes: 0,
            problem: None,
        }
    }

    pub fn problem(&self) -> Option<&'static str> {
        self.problem
    }

    /// The latest function read that holds `address`.
    pub fn name(&self, address: u64) -> Option<Rc<str>> {
        self.functions
            .range(..=address)
            .next_back()
            .filter(|(_, (end, _))| address < *end)
            .map(|(_, (_, name))| name.clone())
    }

    /// Reads a batch of what was written up to `time`, where the file has times. True if there may be more.
    pub fn read_on(&mut self, time: u64) -> bool {
        let Ok(file) = self.file.get() else {
            self.problem = Some(
                "its file of names was closed to keep within the limit of open files, and was gone when it was \
                 needed again; raise `ulimit -Hn`",
            );
            return false;
        };
        let before = self.offset;
        match self.format {
            Format::PerfMap => self.read_lines(&file),
            Format::Jitdump { .. } => drop((0..BATCH_RECORDS).try_for_each(|_| self.read_record(&file, time))),
        }
        self.offset != before
    }

    fn read_lines(&mut self, file: &File) {
        let Ok(len) = file.metadata().map(|status| status.len().min(self.limit)) else { return };
        // The JVM writes its whole map anew each time.
        let mut tail = vec![0; self.tail.len()];
        if file.read_exact_at(&mut tail, self.offset - self.tail.len() as u64).is_err() || tail != self.tail {
            (self.offset, self.tail) = (0, Vec::new());
        }
        let mut batch = vec![0; BATCH_BYTES.min(len.saturating_sub(self.offset) as usize)];
        let Ok(len) = file.read_at(&mut batch, self.offset) else { return };
        let Some(last_newline) = batch[..len].iter().rposition(|&byte| byte == b'\n') else {
            if len == BATCH_BYTES {
                (self.problem, self.limit) = (Some("its perf map has a line of over 1 MB"), self.offset);
            }
            return;
        };
        self.offset += last_newline as u64 + 1;
        self.tail = batch[last_newline.saturating_sub(TAIL_BYTES)..=last_newline].to_vec();
        let text = String::from_utf8_lossy(&batch[..last_newline]);
        for line in text.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|line| !line.is_empty()) {
            match parse_line(line) {
                Some((start, len, name)) => self.insert(start, len, name),
                None => self.problem = Some("its perf map has lines that are not `START SIZE NAME`"),
            }
        }
    }

    fn read_record(&mut self, file: &File, until: u64) -> Option<()> {
        let mut record = [0; 56 + MAX_NAME_BYTES];
        let filled = file.read_at(&mut record, self.offset).ok()?;
        let record = &record[..filled];
        let u32_at = |at: usize| Some(u32::from_le_bytes(*record.get(at..)?.first_chunk()?));
        let u64_at = |at: usize| Some(u64::from_le_bytes(*record.get(at..)?.first_chunk()?));
        let Format::Jitdump { clock_offset } = &mut self.format else { return None };
        if self.offset == 0 {
            let (magic, len, flags) = (u32_at(0)?, u32_at(8)?, u64_at(32)?);
            if magic != JITDUMP_MAGIC || (len as usize) < JITDUMP_HEADER_BYTES {
                self.problem = Some("its jitdump file has no jitdump header");
                return None;
            }
            *clock_offset = clock_offset.filter(|_| flags & USES_CPU_CLOCK == 0);
            self.offset = len.into();
            return Some(());
        }
        let (kind, len, time) = (u32_at(0)?, u32_at(4)? as usize, u64_at(8)?);
        if len < 16 {
            self.problem = Some("its jitdump file has a record that is too short");
            return None;
        }
        let is_later = clock_offset.is_some_and(|offset| time.saturating_add_signed(offset) > until);
        if is_later || filled < len.min(56 + MAX_NAME_BYTES) {
            return None;
        }
        self.offset += len as u64;
        match kind {
            CODE_LOAD => {
                let name = record.get(56..len.min(filled))?.split(|&byte| byte == 0).next()?;
                self.insert(u64_at(32)?, u64_at(40)?, &String::from_utf8_lossy(name));
            }
            CODE_MOVE => {
                if let Some(name) = self.name(u64_at(32)?) {
                    self.insert(u64_at(40)?, u64_at(48)?, &name);
                }
            }
            _ => {}
        }
        Some(())
    }

    /// New code replaces whatever it overlaps.
    fn insert(&mut self, start: u64, len: u64, name: &str) {
        let Some(end) = start.checked_add(len).filter(|_| len > 0) else { return };
        while let Some((&old, _)) = self.functions.range(..end).next_back().filter(|(_, (old_end, _))| *old_end > start)
        {
            self.name_bytes -= self.functions.remove(&old).map_or(0, |(_, name)| name.len());
        }
        if self.functions.len() == MAX_FUNCTIONS || self.name_bytes > MAX_HELD_NAME_BYTES {
            self.problem = Some("it has more than a million JIT functions, or 64 MB of their names");
            return;
        }
        let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
        self.name_bytes += name.len();
        self.functions.insert(start, (end, name.into()));
    }
}

fn parse_line(line: &str) -> Option<(u64, u64, &str)> {
    fn number(text: &str) -> Option<(u64, &str)> {
        let (digits, rest) = text.split_once([' ', '\t'])?;
        Some((u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok()?, rest.trim_start()))
    }
    let (start, rest) = number(line)?;
    let (len, name) = number(rest)?;
    Some((start, len, name))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn name(symbols: &JitSymbols, address: u64) -> Option<String> {
        symbols.name(address).map(|name| name.to_string())
    }

    #[test]
    fn a_perf_map_is_followed_as_it_grows() {
        let mut file = tempfile::tempfile().unwrap();
        let mut symbols = JitSymbols::perf_map(file.try_clone().unwrap());
        file.write_all(b"\xef\xbb\xbf1000 20 JS:*old one\r\n\n0x2000\t0x10  other\n1010 8 ne").unwrap();
        assert!(symbols.read_on(0));
        assert_eq!(name(&symbols, 0x1012).unwrap(), "JS:*old one");
        assert_eq!(name(&symbols, 0x200f).unwrap(), "other");
        assert_eq!((name(&symbols, 0x2010), symbols.problem()), (None, None));

        file.write_all(b"w\nnonsense\n").unwrap();
        assert!(symbols.read_on(0) && !symbols.read_on(0));
        assert_eq!((name(&symbols, 0x1012).unwrap().as_str(), name(&symbols, 0x1000)), ("new", None));
        assert!(symbols.problem().unwrap().contains("START SIZE NAME"));
    }

    #[test]
    fn a_perf_map_that_is_written_anew_is_read_anew() {
        let file = tempfile::tempfile().unwrap();
        let mut symbols = JitSymbols::perf_map(file.try_clone().unwrap());
        for (text, expected) in [("1000 20 old\n", "old"), ("1000 20 newer and longer\n", "newer and longer")] {
            file.write_all_at(text.as_bytes(), 0).unwrap();
            symbols.read_on(0);
            assert_eq!((name(&symbols, 0x1000).unwrap().as_str(), symbols.problem()), (expected, None));
        }
    }

    fn record(kind: u32, time: u64, words: &[u64], tail: &[u8]) -> Vec<u8> {
        let body: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).chain(tail.iter().copied()).collect();
        [&kind.to_le_bytes()[..], &(24 + body.len() as u32).to_le_bytes(), &time.to_le_bytes(), &[0; 8], &body].concat()
    }

    #[test]
    fn a_jitdump_names_an_address_as_of_a_time() {
        let mut file = tempfile::tempfile().unwrap();
        let header = [JITDUMP_MAGIC, 1, 40, 62, 0, 1, 0, 0, 0, 0].map(u32::to_le_bytes).concat();
        let first = record(CODE_LOAD, 10, &[0x1000, 0x1000, 4, 0], b"first\0code");
        let moved = record(CODE_MOVE, 20, &[0x5000, 0x1000, 0x5000, 4, 0], b"");
        let second = record(CODE_LOAD, 30, &[0x1000, 0x1000, 4, 1], b"second\0code");
        file.write_all(&[header, first, moved, second, vec![0; 16]].concat()).unwrap();
        let mut symbols = JitSymbols::jitdump(file, 100);

        symbols.read_on(125);
        assert_eq!([0x1000, 0x5003].map(|at| name(&symbols, at).unwrap()), ["first", "first"]);
        symbols.read_on(130);
        assert_eq!(name(&symbols, 0x1000).unwrap(), "second");
        assert!(symbols.problem().unwrap().contains("too short"));
    }
}
