//! Opening a `perf.data` in each of its layouts: a file with sections, a stream, and a folder with a file for each ring.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::FileExt,
    path::Path,
    time::SystemTime,
};

use super::{
    description::{Description, FEATURES},
    events::{EventType, MIN_ATTR_BYTES},
    fields::Fields,
    records::Records,
};
use crate::error::ImportError;

/// In both byte orders, and as perf wrote it before Linux 3.4.
const MAGICS: [&[u8]; 3] = [b"PERFILE2", b"2ELIFREP", b"PERFFILE"];
const STREAM_HEADER_BYTES: u64 = 16;
const FILE_HEADER_BYTES: u64 = 104;
const HEADER_BYTES_BEFORE_FEATURES: u64 = 72;
const SECTION_BYTES: usize = 16;
const MAX_SECTION_BYTES: u64 = 64 << 20;

/// A recording of perf's, of which only the header has been read.
pub struct PerfData {
    pub(crate) description: Description,
    pub(crate) streams: Vec<Records>,
    /// Where the records end, all streams together, unless they come from a pipe.
    pub(crate) total_bytes: Option<u64>,
    /// The recording was over by then. One from a pipe may still be going on.
    pub(crate) written: Option<SystemTime>,
    pub(crate) is_cut: bool,
    pub(crate) damage: Vec<String>,
}

#[derive(Clone, Copy)]
struct Section {
    offset: u64,
    len: u64,
}

impl Section {
    fn take(fields: &mut Fields<'_>) -> Option<Section> {
        Some(Section { offset: fields.u64()?, len: fields.u64()? })
    }

    fn read(self, file: &File) -> Option<Vec<u8>> {
        let is_there =
            self.len <= MAX_SECTION_BYTES && self.offset.checked_add(self.len)? <= file.metadata().ok()?.len();
        let mut bytes = vec![0; is_there.then_some(self.len)? as usize];
        file.read_exact_at(&mut bytes, self.offset).ok().map(|()| bytes)
    }
}

impl PerfData {
    /// How many of a file's first bytes [`PerfData::begins`] needs.
    pub const MAGIC_BYTES: usize = 8;

    pub fn begins(head: &[u8]) -> bool {
        MAGICS.iter().any(|magic| head.starts_with(magic))
    }

    /// `head`, its first [`PerfData::MAGIC_BYTES`], has been read from `file`. The files of other rings are in `folder`.
    pub fn open(head: &[u8], mut file: File, folder: &Path) -> Result<PerfData, ImportError> {
        let mut header = head.to_vec();
        file.by_ref().take(STREAM_HEADER_BYTES.saturating_sub(head.len() as u64)).read_to_end(&mut header)?;
        let len = Fields::native(&header).at(Self::MAGIC_BYTES).u64().ok_or(ImportError::Header("is cut short"))?;
        let is_swapped = len.swap_bytes() < len;
        let status = file.metadata()?;
        let mut data = PerfData {
            description: Description::default(),
            streams: Vec::new(),
            total_bytes: status.is_file().then_some(status.len()),
            written: status.modified().ok().filter(|_| status.is_file()),
            is_cut: false,
            damage: Vec::new(),
        };
        data.description.is_swapped = is_swapped;
        match len.min(len.swap_bytes()) {
            STREAM_HEADER_BYTES => data.streams.push(Records::new(Box::new(file), STREAM_HEADER_BYTES, is_swapped)),
            len @ HEADER_BYTES_BEFORE_FEATURES..=4096 => {
                if !status.is_file() {
                    file = spool(header.chain(file)).map_err(ImportError::Spool)?;
                }
                data.read_sections(file, len.min(FILE_HEADER_BYTES))?;
            }
            _ => return Err(ImportError::Header("is damaged")),
        }
        if data.description.is_in_folder {
            data.add_rings(folder)?;
        }
        Ok(data)
    }

    fn read_sections(&mut self, mut file: File, header_len: u64) -> Result<(), ImportError> {
        let (file_len, is_swapped) = (file.metadata()?.len(), self.description.is_swapped);
        let header = Section { offset: 0, len: header_len }.read(&file).ok_or(ImportError::Header("is cut short"))?;
        let header = Fields { rest: &header, is_swapped };
        let data = Section::take(&mut header.at(40)).filter(|data| data.offset >= header_len);
        let data = data.ok_or(ImportError::Header("is damaged"))?;
        self.read_events(&file, header)
            .ok_or(ImportError::Header("has a list of events that is damaged or cut short"))?;
        let mut end = data.offset.saturating_add(data.len);
        self.is_cut = data.len == 0 || end > file_len;
        if self.is_cut {
            let how = match data.len {
                0 => "perf was killed or is still writing it".into(),
                _ => format!("it is cut short after {file_len} of at least {end} bytes"),
            };
            self.damage.push(format!("{how}, so it lacks its list of build ids and the formats of tracepoints"));
            end = file_len;
        } else if !self.read_features(&file, header.at(HEADER_BYTES_BEFORE_FEATURES as usize), end) {
            self.damage.push("the sections after its records, which describe the recording, are cut or damaged".into());
        }
        file.seek(SeekFrom::Start(data.offset.min(end)))?;
        self.total_bytes = Some(end);
        self.streams.push(Records::new(Box::new(file.take(end.saturating_sub(data.offset))), data.offset, is_swapped));
        Ok(())
    }

    fn read_events(&mut self, file: &File, header: Fields<'_>) -> Option<()> {
        let entry_len =
            header.at(16).u64().filter(|len| ((MIN_ATTR_BYTES + SECTION_BYTES) as u64..4096).contains(len))?;
        let entries = Section::take(&mut header.at(24)).filter(|all| all.len.is_multiple_of(entry_len))?.read(file)?;
        let mut allowance = MAX_SECTION_BYTES;
        for entry in entries.chunks(entry_len as usize) {
            let mut entry = Fields { rest: entry, ..header };
            let event = EventType::parse(entry.part(entry_len as usize - SECTION_BYTES)?)?;
            let ids = Section::take(&mut entry)?;
            allowance = allowance.checked_sub(ids.len)?;
            self.description.events.add(event, Fields { rest: &ids.read(file)?, ..header })?;
        }
        self.description.events.all.first().map(drop)
    }

    /// False if some could not be read.
    fn read_features(&mut self, file: &File, map: Fields<'_>, table: u64) -> bool {
        let mut present = map.at(0).u64().unwrap_or(0);
        // The map is of `long`s, so a big-endian 32-bit machine has its halves the other way round.
        if map.is_swapped && present & 0xff == 0 {
            present = present.rotate_left(32);
        }
        let numbers = (0..64).filter(|number| present >> number & 1 == 1);
        let mut is_whole = true;
        for (number, offset) in numbers.zip((table..).step_by(SECTION_BYTES)) {
            let place = Section { offset, len: SECTION_BYTES as u64 }.read(file);
            let section = place.and_then(|place| Section::take(&mut Fields { rest: &place, ..map }));
            let is_there = |section: &Section| {
                file.metadata().is_ok_and(|status| section.offset.saturating_add(section.len) <= status.len())
            };
            is_whole &= match section.filter(is_there) {
                Some(section) if FEATURES.contains(&number) => section
                    .read(file)
                    .and_then(|bytes| self.description.feature(number, Fields { rest: &bytes, ..map }))
                    .is_some(),
                section => section.is_some(),
            };
        }
        is_whole
    }

    /// `perf record --threads` writes `data.0`, `data.1` and so on beside `data`.
    fn add_rings(&mut self, folder: &Path) -> io::Result<()> {
        let is_ring = |name: &str| name.strip_prefix("data.").is_some_and(|number| number.parse::<u32>().is_ok());
        let entries = fs::read_dir(folder)?.flatten().filter(|entry| entry.file_name().to_str().is_some_and(is_ring));
        let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
        paths.sort();
        if paths.is_empty() {
            self.damage.push("its samples are in files data.0, data.1 and so on, which are not beside it".into());
        }
        for path in paths {
            let file = dawdle_elf::open_regular(&path)?;
            self.total_bytes = Some(self.total_bytes.unwrap_or(0) + file.metadata()?.len());
            self.streams.push(Records::new(Box::new(file), 0, self.description.is_swapped));
        }
        Ok(())
    }
}

/// A file's description comes after its records, so one that arrives through a pipe has to be put down first.
fn spool(mut input: impl Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut input, &mut file).map(|_| file)
}
