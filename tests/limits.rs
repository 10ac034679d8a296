//! What is past a limit of `docs/reference/limits.md` is refused, or cut and marked, in little time and memory.

use std::fs;

use dawdle_profile::{Info, Profile, Writer};

use crate::{
    harness::{Done, Lab},
    made_up::MadeUp,
    parsers::targets::profile::{chunk, header},
};

fn lab() -> Lab {
    Lab::without_root(&[]).unwrap()
}

/// Any of these inputs, if it were believed, would take many times this memory and CPU time.
fn confined(lab: &Lab, line: &str) -> Done {
    lab.attempt(&format!("ulimit -d 1000000; ulimit -t 30; {line}"))
}

fn assert_says(lab: &Lab, line: &str, status: i32, words: &str) {
    let done = confined(lab, line);
    assert!(done.status == Some(status) && done.stderr.contains(words), "{line}: {:?} {}", done.status, done.stderr);
}

/// A profile with nothing but its info, and then these bytes.
fn save_profile(lab: &Lab, rest: &[u8]) {
    let info = chunk(&[2, 8, 0, 0, 0, 0, 0, 0, 0, 0]);
    fs::write(lab.path("profile.dawdle"), [header(), &info, rest].concat()).unwrap();
}

#[test]
fn a_profile_that_unpacks_to_gigabytes_is_refused() {
    let lab = lab();
    let string = [&[3, 101, 100][..], &[b'x'; 100]].concat();
    save_profile(&lab, &chunk(&string.repeat(150_000)).repeat(1000));
    for command in ["report", "name"] {
        assert_says(&lab, &format!("dawdle {command}"), 1, "unpacks to over 64 times its size");
    }
}

#[test]
fn records_that_are_all_alike_are_written_so_that_they_are_no_bomb() {
    let (mut writer, note) = (Writer::new(Vec::new(), &Info::default()).unwrap(), "x".repeat(16_000));
    (0..2000).for_each(|_| writer.note(&note, false));
    let profile = Profile::parse(&writer.finish().unwrap()).unwrap();
    assert_eq!((profile.notes.len(), profile.damage), (2000, Vec::new()));
}

#[test]
fn a_profile_without_end_is_given_up() {
    let lab = lab();
    save_profile(&lab, &[]);
    assert_says(&lab, "cat profile.dawdle /dev/zero | dawdle stats -", 0, "is not whole");
    assert_says(&lab, "truncate -s 1T profile.dawdle; dawdle name -o named", 0, "is not whole");
}

#[test]
fn counts_in_a_profile_are_not_believed() {
    let lab = lab();
    let billion = [0x80, 0x94, 0xeb, 0xdc, 0x03];
    let after_a_hole = |sizes: &[u8]| [vec![0; 40 << 20], chunk(&[&[1, 9], sizes].concat())].concat();
    for rest in [
        after_a_hole(&[&[1], &billion[..], &[1, 1, 1]].concat()),
        after_a_hole(&[&[1, 1, 1], &billion[..], &[1]].concat()),
        // Stints of a request, and names of a frame.
        chunk(&[&[16, 13, 1, 1, 0, 0, 0, 0, 0, 0], &billion[..]].concat()),
        chunk(&[&[7, 0xf1, 0x07, 0, 0xac, 0x02][..], &[0; 1006]].concat()),
    ] {
        save_profile(&lab, &rest);
        assert_says(&lab, "dawdle stats", 0, "passes a limit");
    }
}

#[test]
fn the_deepest_stack_goes_through_every_view_and_a_deeper_one_is_refused() {
    let lab = lab();
    for (file, depth) in [("profile.dawdle", 8192), ("deeper", 8193)] {
        let stack = Vec::from_iter((0..depth).map(|level| format!("f{}", level % 100))).join(" ");
        let mut profile = MadeUp::new(&lab, file, 1, 1);
        profile.request("r", 1, 0, 1_000_000_000, 1).samples(&stack, 3).waits(&stack, 3, 1000);
        profile.finish();
    }
    let formats = "jsonl folded pprof firefox perfetto speedscope otlp html".split(' ');
    let views = [
        "report",
        "report --callers f7",
        "report --callees f7",
        "explain",
        "diff profile.dawdle profile.dawdle -o out",
    ];
    for command in formats.map(|format| format!("export --format {format} -o out")).chain(views.map(String::from)) {
        let done = confined(&lab, &format!("dawdle {command}"));
        assert!(done.status == Some(0) && done.stderr.is_empty(), "{command}: {:?} {}", done.status, done.stderr);
    }
    assert_says(&lab, "dawdle stats deeper", 0, "passes a limit");
}

#[test]
fn a_perf_data_that_unpacks_to_gigabytes_is_refused() {
    let lab = lab();
    let record = |kind: u64, body: &[u8]| [&((8 + body.len() as u64) << 48 | kind).to_le_bytes(), body].concat();
    let attribute = record(64, &[1 | 64 << 32, 0, 1000, 1, 0, 0, 0, 0u64].map(u64::to_le_bytes).concat());
    // Samples, symbols that would be kept, and bytes that would be searched for a record.
    for inner in [record(9, &[1; 8]), record(17, &[[1; 16].as_slice(), &[b'x'; 60_000]].concat()), vec![0; 8]] {
        let packed = record(81, &zstd::bulk::compress(&inner.repeat((8 << 20) / inner.len()), 1).unwrap());
        let file = [&b"PERFILE2"[..], &16u64.to_le_bytes(), &attribute, &packed.repeat(2000)].concat();
        fs::write(lab.path("perf.data"), file).unwrap();
        assert_says(&lab, "dawdle import", 1, "unpack to over 128 times their size");
    }
}

#[test]
fn sizes_in_a_perf_data_are_not_believed() {
    let lab = lab();
    let mut file = fs::read(crate::harness::programs().join("../perf_data/fixtures/deferred.data")).unwrap();
    let entry_len = u64::from_le_bytes(*file[16..].first_chunk().unwrap());
    file[32..40].copy_from_slice(&(entry_len << 30).to_le_bytes());
    fs::write(lab.path("perf.data"), file).unwrap();
    assert_says(&lab, "truncate -s 1T perf.data; dawdle import", 1, "list of events");
}

#[test]
fn a_huge_sframe_section_or_preset_is_refused() {
    let lab = lab();
    assert_says(&lab, "dawdle sframe --raw /dev/zero --address 0", 1, "larger than 64 MiB");
    assert_says(&lab, "truncate -s 1T huge; dawdle record --preset ./huge -- true", 125, "64");
}
