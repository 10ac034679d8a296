//! The profile file, and every view of what opens.
//!
//! The parts of an input are the records of chunks, which get their compression and checksum here. A part that
//! begins with [`DAMAGE`] goes into the file as it is.

use std::{fs, io::sink};

use dawdle_analysis as analysis;
use dawdle_analysis::{By, Choice, Direction, Filter, Function, Side, View};
use dawdle_export as export;
use dawdle_export::Extra;
use dawdle_profile::{Damage, Profile};

use super::{SEPARATOR, in_repository, journal, number, parts, perf_data};

const DAMAGE: u8 = 0xff;
const HEADER_BYTES: usize = 16;
const GOLDEN: &[u8] = include_bytes!("../../crates/profile/tests/golden/version-1.dawdle");

pub fn header() -> &'static [u8] {
    &GOLDEN[..HEADER_BYTES]
}

pub fn chunk(records: &[u8]) -> Vec<u8> {
    let packed = zstd::bulk::compress(records, 1).unwrap();
    let checked = [&(packed.len() as u32).to_le_bytes(), &(records.len() as u32).to_le_bytes(), &packed[..]].concat();
    [b"\xd4\xa7CK", &crc32fast::hash(&checked).to_le_bytes(), &checked[..]].concat()
}

pub fn file(input: &[u8]) -> Vec<u8> {
    let chunks = parts(input).flat_map(|part| part.strip_prefix(&[DAMAGE]).map_or_else(|| chunk(part), Vec::from));
    header().iter().copied().chain(chunks).collect()
}

pub fn run(input: &[u8]) -> bool {
    let file = file(input);
    let Ok(profile) = Profile::parse(&file) else { return false };
    analysis::stats(&profile);
    // An input gets one filter and one export, since all of them would take twenty times as long.
    let choice = input.iter().fold(0, |sum, &byte| sum + usize::from(byte));
    let filter = match choice % 5 {
        0 => Filter { from_ns: Some(1000), to_ns: Some(20_000_000), ..Filter::default() },
        1 => Filter { requests: vec!["e".into()], ..Filter::default() },
        _ => Filter::default(),
    };
    let mut view = View::new(profile, &filter);
    analyse(&view);
    let extras = [Extra::Process, Extra::Thread, Extra::Request, Extra::Activity, Extra::Label, Extra::Waker];
    let out = &mut sink();
    match choice % 9 {
        0 => export::jsonl(&view, true, out),
        1 => export::folded(&view, &extras, out),
        2 => export::pprof(&view, &extras, out),
        3 => export::firefox(&view, &extras, out),
        4 => export::perfetto(&view, out),
        5 => export::speedscope(&view, &extras, out),
        6 => export::otlp(&view, &extras, out),
        7 => dawdle_web::html(&mut view, &filter, out),
        _ => {
            let [before, after] = [GOLDEN, &file].map(|file| Side::of(Profile::parse(file).unwrap(), &filter));
            let diffs =
                [(&before, &after), (&after, &before), (&after, &after)].map(|(a, b)| analysis::diff(a, b, None));
            diffs.iter().flatten().try_for_each(|diff| dawdle_web::html_diff(diff, &filter, out))
        }
    }
    .unwrap();
    true
}

fn analyse(view: &View) {
    use By::*;
    analysis::overview(view, &analysis::diagnose(view, &Filter::default()), 5);
    analysis::requests(view, 5);
    analysis::explain_command(view).inspect(|command| drop(analysis::roll_up(&command.parts)));
    for by in [Function, Line, Thread, Process, Level, State, Waker, Activity, Request, Label] {
        analysis::group(view, by);
    }
    analysis::explain(view, Choice::Slowest, 5);
    analysis::tail(view, 90.0);
    if let Some(function) = view.functions.names().last().and_then(|name| self::Function::find(view, name).ok()) {
        function.tree(Direction::Callers, 20);
        function.tree(Direction::Callees, 20);
        function.lines();
    }
}

/// Whatever went into dawdle, the file that it wrote must read back whole.
pub(super) fn assert_sound(file: &[u8]) {
    let profile = Profile::parse(file).unwrap();
    assert!(profile.damage.iter().all(|damage| matches!(damage, Damage::Imported(_))), "{:?}", profile.damage);
    analysis::stats(&profile);
    analysis::requests(&View::new(profile, &Filter::default()), 5);
}

pub(super) fn samples() -> Vec<Vec<u8>> {
    let golden = fs::read_dir(in_repository("crates/profile/tests/golden")).unwrap();
    let mut files = Vec::from_iter(golden.map(|entry| fs::read(entry.unwrap().path()).unwrap()));
    files.extend(perf_data::samples()[..5].iter().map(|input| perf_data::import(input).unwrap()));
    files.extend(journal::samples().iter().map(|input| journal::record(input).0));
    files.push(fs::read(in_repository("fuzz/requests.profile")).unwrap());
    files.iter().map(|file| unpacked(&file[HEADER_BYTES..])).collect()
}

fn unpacked(mut chunks: &[u8]) -> Vec<u8> {
    let mut parts = Vec::new();
    while !chunks.is_empty() {
        let chunk = chunks.split_off(..16 + number(chunks, 8, 4)).unwrap();
        parts.push(zstd::decode_all(&chunk[16..]).unwrap());
    }
    parts.join(SEPARATOR)
}
