//! A `perf.data`: its container, perf's records and the kernel's, and the profile that is made of them.

use std::{
    fs,
    io::{Read, Seek, SeekFrom},
};

use dawdle_elf::DebugSearch;
use dawdle_perf_import::{ImportOptions, PerfData};

use super::{contents, fixture, memory_file, number, profile};

const STREAM_HEADER_BYTES: usize = 16;
const COMPRESSED2: usize = 83;
/// A short input is tried more often.
const INFLATED_BYTES: usize = 5000;

pub fn run(input: &[u8]) -> bool {
    import(input).inspect(|file| profile::assert_sound(file)).is_some()
}

pub fn import(input: &[u8]) -> Option<Vec<u8>> {
    let head = input.get(..PerfData::MAGIC_BYTES).filter(|head| PerfData::begins(head))?;
    let mut file = memory_file(input);
    file.seek(SeekFrom::Start(head.len() as u64)).unwrap();
    // Whatever paths the input has, they lead to the fixtures or nowhere.
    let options = ImportOptions {
        method: Default::default(),
        search: DebugSearch { folders: vec![fixture("demo").with_file_name("")], ..Default::default() },
        symfs: Some(fixture("")),
        kallsyms: Some(fixture("kallsyms")),
        raw_dump: None,
    };
    let made = memory_file(&[]);
    PerfData::open(head, file, &fixture("rings.data"))
        .ok()?
        .import(made.try_clone().unwrap(), options, &mut |_| {})
        .ok()?;
    Some(contents(&made))
}

pub fn samples() -> Vec<Vec<u8>> {
    let read = |name| fs::read(fixture(name)).unwrap();
    let packed = ["copies.data", "deferred.data", "group.data", "piped.data", "switches.data"].map(read);
    packed.iter().map(|file| inflated(file)).chain(["piped.data", "rings.data/data"].map(read)).collect()
}

/// With its first records in the open, where a change to a byte is a change to a field.
fn inflated(file: &[u8]) -> Vec<u8> {
    let is_stream = number(file, 8, 8) == STREAM_HEADER_BYTES;
    let start = if is_stream { STREAM_HEADER_BYTES } else { number(file, 40, 8) };
    let end = if is_stream { file.len() } else { start + number(file, 48, 8) };
    let (packed, plain): (Vec<_>, Vec<_>) =
        records(&file[start..end]).partition(|record| number(record, 0, 4) == COMPRESSED2);
    let packed = Vec::from_iter(packed.iter().flat_map(|record| &record[16..][..number(record, 8, 8)]).copied());
    let mut inner = Vec::new();
    // perf never ends the stream, which the decoder takes for an error.
    _ = zstd::Decoder::new(&packed[..]).unwrap().read_to_end(&mut inner);
    inner.truncate(INFLATED_BYTES);
    let data = plain.into_iter().chain(records(&inner)).collect::<Vec<_>>().concat();
    let mut made = [&file[..start], &data, &file[end..]].concat();
    if !is_stream {
        let features = (0..number(file, 72, 8).count_ones() as usize).map(|index| start + data.len() + 16 * index);
        for at in features.chain([48]) {
            let moved = number(&made, at, 8) + data.len() - (end - start);
            made[at..at + 8].copy_from_slice(&moved.to_le_bytes());
        }
    }
    made
}

fn records(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || bytes.split_off(..number(bytes.get(..8)?, 6, 2)))
}
