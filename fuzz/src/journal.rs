//! A journal that its process writes anything to, read by the recorder's own reader and made into requests.
//!
//! Each part of an input is a step: a byte that has what to do in its low two bits and a ring above them, and words.

#[path = "../../crates/requests/src/journal/reader.rs"]
mod reader;
#[path = "../../crates/requests/src/journal/shared.rs"]
mod shared;

use std::{fs, os::unix::fs::FileExt, sync::LazyLock};

use dawdle::journal::{BYTES, CONTROLS_OFFSET, Control, Header, NAME, RING_WORDS, RINGS_OFFSET};
use dawdle_assemble::{Assembler, Options, Watch};
use dawdle_events::Input;
use dawdle_profile::{Counters, FileSink, Info};
use reader::{Losses, Reader};
use rustix::fs::{SealFlags, fcntl_add_seals};

use super::{SEPARATOR, contents, memory_file, number, parts, profile};

const WRITE_HEADER: u8 = 0;
const WRITE_CONTROL: u8 = 1;
const APPEND: u8 = 2;
const READ: u8 = 3;
const START_NS: u64 = 1_000_000;

pub fn run(input: &[u8]) -> bool {
    let (file, losses) = record(input);
    profile::assert_sound(&file);
    losses.corrupt == 0
}

/// The profile, and what was lost.
pub fn record(input: &[u8]) -> (Vec<u8>, Losses) {
    let (journal, pid) = (memory_file(&[]), std::process::id());
    journal.set_len(BYTES as u64).unwrap();
    fcntl_add_seals(&journal, SealFlags::SHRINK).unwrap();
    let options = Options {
        method: Default::default(),
        search: Default::default(),
        watch: Watch::Families,
        activity_variable: None,
        kernel_symbols: Default::default(),
        has_mirror: false,
        raw_dump: None,
        continuous: None,
        recorded: None,
    };
    let made = memory_file(&[]);
    let sink = FileSink::new(made.try_clone().unwrap()).unwrap();
    let mut assembler = Assembler::new(sink, &Info { start_ns: START_NS, ..Info::default() }, options).unwrap();
    assembler.processes().add_target(pid, pid);

    let (mut reader, mut entries, mut losses) = (None, Vec::new(), Losses::default());
    for (&step, words) in parts(input).filter_map(<[u8]>::split_first) {
        let ring = usize::from(step >> 2);
        let control = CONTROLS_OFFSET + ring * size_of::<Control>();
        let write = |offset: usize, bytes: &[u8]| journal.write_all_at(bytes, offset as u64).unwrap();
        match step & 3 {
            WRITE_HEADER => write(0, words),
            WRITE_CONTROL => write(control, words),
            APPEND => {
                let head = number(&read(&journal, control, 8), 0, 8);
                write(RINGS_OFFSET + 8 * (ring * RING_WORDS + head % RING_WORDS), words);
                write(control, &head.wrapping_add(words.len() / 8).to_le_bytes());
            }
            _ => {
                reader = reader.or_else(|| Reader::open(pid, &journal, START_NS, &mut entries, &mut losses).ok());
                reader.iter_mut().for_each(|reader| reader.read(&mut entries, &mut losses));
            }
        }
    }
    losses.corrupt += u64::from(reader.is_none_or(|reader| reader.pid != pid));
    entries.sort_by_key(|entry| entry.time);
    entries.into_iter().for_each(|entry| assembler.input(Input::Request(entry)));
    assembler.end_at(dawdle_perf::now());
    assembler.finish(Counters::default, &mut || true).unwrap();
    (contents(&made), losses)
}

fn read(file: &fs::File, offset: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    file.read_exact_at(&mut bytes, offset as u64).unwrap();
    bytes
}

pub fn samples() -> Vec<Vec<u8>> {
    static WRITTEN: LazyLock<(Vec<u8>, Vec<u8>)> = LazyLock::new(written_by_the_library);
    let step = |kind: u8, ring: u8, words: &[u8]| [&[ring << 2 | kind], words].concat();
    let (mut header, records) = WRITTEN.clone();
    header[24] = 2;
    let sample = |created: u64| {
        header[16..24].copy_from_slice(&created.to_le_bytes());
        let (read, control) =
            (step(READ, 0, &[]), step(WRITE_CONTROL, 1, &[0, 3, 7, 99].map(u64::to_le_bytes).concat()));
        let [first, second] = [0, 1].map(|ring| step(APPEND, ring, &records));
        [step(WRITE_HEADER, 0, &header), control, read.clone(), first, second, read].join(SEPARATOR)
    };
    [START_NS / 2, START_NS].map(sample).into()
}

/// The header and one thread's records, with times that do not depend on when this machine was started.
fn written_by_the_library() -> (Vec<u8>, Vec<u8>) {
    let serve = || {
        for (id, name) in (1..).zip(["GET /cart", "POST /a/name/of/several/words", "GET /cart"]) {
            dawdle::begin(id, name);
            dawdle::set_activity(id);
            dawdle::end(id - 1);
        }
    };
    std::thread::spawn(serve).join().unwrap();
    let mut descriptors = fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path());
    let path = descriptors.find(|path| fs::read_link(path).is_ok_and(|to| to.to_string_lossy().contains(NAME)));
    let journal = fs::File::open(path.unwrap()).unwrap();
    let mut records = read(&journal, RINGS_OFFSET, 8 * number(&read(&journal, CONTROLS_OFFSET, 8), 0, 8));
    let mut at = 0;
    while at < records.len() {
        records[at + 8..at + 16].copy_from_slice(&(START_NS + 1000 * at as u64).to_le_bytes());
        at += 24 + usize::from(records[at + 1]).next_multiple_of(8);
    }
    (read(&journal, 0, size_of::<Header>()), records)
}
