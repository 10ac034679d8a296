//! For each parser, real inputs and what to do with any input. The fuzzer and `tests/parsers.rs` both use this.

mod journal;
mod perf_data;
mod probes;
pub mod profile;
mod sframe;
mod sockets;

use std::{
    fs,
    path::{Path, PathBuf},
};

pub const JOURNAL: Target = Target { name: "journal", run: journal::run, samples: journal::samples };
pub const PERF_DATA: Target = Target { name: "perf_data", run: perf_data::run, samples: perf_data::samples };
pub const PROBES: Target = Target { name: "probes", run: probes::run, samples: probes::samples };
pub const PROFILE: Target = Target { name: "profile", run: profile::run, samples: profile::samples };
pub const SFRAME: Target = Target { name: "sframe", run: sframe::run, samples: sframe::samples };
pub const SOCKETS: Target = Target { name: "sockets", run: sockets::run, samples: sockets::samples };

/// Between the parts of an input. Unlike a length, it survives insertions.
const SEPARATOR: &[u8] = b"\xfe|\xfe|";

pub struct Target {
    name: &'static str,
    /// True if the input was accepted, and went through everything that comes after parsing.
    pub run: fn(&[u8]) -> bool,
    /// Real inputs, all of which are accepted.
    pub samples: fn() -> Vec<Vec<u8>>,
}

impl Target {
    /// Inputs that once brought a panic, a hang or a huge allocation.
    pub fn regressions(&self) -> Vec<Vec<u8>> {
        let files = fs::read_dir(in_repository("fuzz/regressions").join(self.name)).into_iter().flatten();
        files.map(|file| fs::read(file.unwrap().path()).unwrap()).collect()
    }

    /// Puts the samples and the regressions where cargo fuzz looks for its corpus.
    pub fn sow(&self) {
        let corpus = in_repository("fuzz/corpus").join(self.name);
        fs::create_dir_all(&corpus).unwrap();
        for (number, seed) in [(self.samples)(), self.regressions()].concat().into_iter().enumerate() {
            fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
        }
    }
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().find(|folder| folder.join("fuzz").is_dir()).unwrap().join(path)
}

fn fixture(name: &str) -> PathBuf {
    in_repository("tests/perf_data/fixtures").join(name)
}

fn demo() -> std::sync::Arc<dawdle_elf::ElfFile> {
    dawdle_elf::ElfFile::open(fs::File::open(fixture("demo")).unwrap()).unwrap()
}

fn memory_file(bytes: &[u8]) -> fs::File {
    use rustix::fs::{MemfdFlags, memfd_create};
    let file = fs::File::from(memfd_create("input", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING).unwrap());
    std::os::unix::fs::FileExt::write_all_at(&file, bytes, 0).unwrap();
    file
}

fn contents(file: &fs::File) -> Vec<u8> {
    fs::read(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file))).unwrap()
}

fn parts(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(input);
    std::iter::from_fn(move || {
        let bytes = rest?;
        let end = bytes.windows(SEPARATOR.len()).position(|window| window == SEPARATOR).unwrap_or(bytes.len());
        rest = bytes.get(end + SEPARATOR.len()..);
        Some(&bytes[..end])
    })
}

/// The little-endian number of `len` bytes at `offset`.
fn number(bytes: &[u8], offset: usize, len: usize) -> usize {
    bytes[offset..offset + len].iter().rfold(0, |number, &byte| number << 8 | usize::from(byte))
}
