//! Saves a `perf.data` in the layout for pipes: a short header and then records, so that the rings' bytes go in as they
//! are, and what a program wrote before it crashed can be read.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::AsFd,
        unix::{
            ffi::OsStrExt,
            fs::{MetadataExt, OpenOptionsExt},
        },
    },
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::{
    Level, Mapping,
    abi::{Attr, Header, flag, pair, record},
    build_id,
    error::{Error, Result},
    procfs, system,
};
use crate::writer::system::now;

const FEATURE_HOST: u64 = 3;
const FEATURE_OS_RELEASE: u64 = 4;
const FEATURE_ARCH: u64 = 6;
const FEATURE_COMMAND_LINE: u64 = 11;
const FEATURE_CLOCK_DATA: u64 = 29;
const MISC_HAS_BUILD_ID: u16 = 1 << 14;
const MISC_HAS_ID_LENGTH: u16 = 1 << 15;

pub struct SavedFile {
    file: File,
    path: PathBuf,
    pid: u32,
    /// Nothing is written after a failure, which may have left half a record.
    failure: Option<io::Error>,
}

/// Another user's link, in a folder such as /tmp, could aim the write at any of this user's files.
fn open(path: &Path) -> io::Result<File> {
    let link_owner = fs::symlink_metadata(path).ok().filter(|link| link.is_symlink()).map(|link| link.uid());
    if link_owner.is_some_and(|user| user != 0 && fs::metadata("/proc/self").is_ok_and(|own| own.uid() != user)) {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is a link that another user made"));
    }
    let flags = if link_owner.is_some() { 0 } else { libc::O_NOFOLLOW };
    File::options().write(true).create(true).truncate(true).mode(0o600).custom_flags(flags).open(path)
}

impl SavedFile {
    /// Writes what the process is like now. The side-band tells of later changes.
    pub fn create(path: &Path, attr: &Attr, pid: u32, mappings: &[Mapping]) -> Result<SavedFile> {
        let file = open(path).map_err(|cause| Error::cannot(format_args!("create {}", path.display()), cause))?;
        let mut saved = SavedFile { file, path: path.into(), pid, failure: None };
        let mut words = vec![u64::from_le_bytes(*b"PERFILE2"), 16];
        words.extend(encode(record::ATTR, 0, &[&Attr { flags: attr.flags | flag::SIDE_BAND, ..*attr }.pack()]));
        words.extend(describe_machine(pid));
        if let Some(start) = (attr.flags & flag::USER_ONLY == 0).then(procfs::kernel_start).flatten() {
            let (place, name) = ([pair(!0, 0), start, !start, start], text(b"[kernel.kallsyms]_text"));
            words.extend(encode(record::MMAP, Level::Kernel as u16, &[&place, &name, &[0, 0]]));
        }
        for tid in procfs::threads(pid).unwrap_or_default() {
            let Some(name) = procfs::thread_name(pid, tid) else { continue };
            words.extend(encode(record::COMM, 0, &[&[pair(pid, tid)], &text(&name), &[pair(pid, tid), 0]]));
        }
        words.extend(mappings.iter().flat_map(|mapping| describe_mapping(pid, mapping)));
        saved.append(&words);
        saved.outcome().map(|()| saved)
    }

    /// Async-signal-safe.
    pub fn append(&mut self, words: &[u64]) {
        if self.failure.is_none() {
            self.failure = system::write_all(self.file.as_fd(), words).err();
        }
    }

    /// Follows each pass over the rings, so that a reader need not hold all records to sort them. Async-signal-safe.
    pub fn end_round(&mut self) {
        self.append(&[Header { kind: record::FINISHED_ROUND, misc: 0, words: 1 }.pack()]);
    }

    pub fn add_lost(&mut self, count: u64) {
        self.append(&encode(record::LOST, 0, &[&[0, count, pair(self.pid, self.pid), now()]]));
    }

    pub fn outcome(&mut self) -> Result<()> {
        let failed = |cause| Err(Error::cannot(format_args!("write {}", self.path.display()), cause));
        self.failure.take().map_or(Ok(()), failed)
    }
}

fn encode(kind: u32, misc: u16, parts: &[&[u64]]) -> Vec<u64> {
    let body = parts.concat();
    [vec![Header { kind, misc, words: 1 + body.len() }.pack()], body].concat()
}

/// With at least one NUL after it.
fn text(bytes: &[u8]) -> Vec<u64> {
    let mut words = vec![0; bytes.len() / 8 + 1];
    for (at, &byte) in bytes.iter().enumerate() {
        words[at / 8] |= u64::from(byte) << (at % 8 * 8);
    }
    words
}

/// The kernel's build id also tells a reader whether its own vDSO is the one that was sampled.
fn describe_machine(pid: u32) -> Vec<u64> {
    let feature = |number: u64, payload: &[u64]| encode(record::FEATURE, 0, &[&[number], payload]);
    let string = |value: &[u8]| [&(value.len() as u32 + 1).to_le_bytes(), value, &[0]].concat();
    let setting = |name| text(&string(fs::read(format!("/proc/sys/kernel/{name}")).unwrap_or_default().trim_ascii()));
    // Readers expect perf's own command line, with the program after `--`.
    let program = string(&procfs::thread_name(pid, pid).unwrap_or_default());
    let command_line = [3_u32.to_le_bytes().into(), string(b"libdawdle"), string(b"--"), program].concat();
    let wall_ns = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
    let kernel = build_id::of_kernel().map(|mut id| {
        let len = id.len() as u8;
        id.resize(build_id::MAX_BYTES, 0);
        let body = text(&[&[!0; 4][..], &id, &[len, 0, 0, 0], b"[kernel.kallsyms]"].concat());
        encode(record::BUILD_ID, MISC_HAS_ID_LENGTH | Level::Kernel as u16, &[&body])
    });
    [
        feature(FEATURE_HOST, &setting("hostname")),
        feature(FEATURE_OS_RELEASE, &setting("osrelease")),
        feature(FEATURE_ARCH, &text(&string(std::env::consts::ARCH.as_bytes()))),
        feature(FEATURE_COMMAND_LINE, &text(&command_line)),
        feature(FEATURE_CLOCK_DATA, &[pair(1, libc::CLOCK_MONOTONIC as u32), wall_ns, now()]),
        kernel.unwrap_or_default(),
    ]
    .concat()
}

fn describe_mapping(pid: u32, mapping: &Mapping) -> Vec<u64> {
    let Mapping { addresses, offset, path, device, inode } = mapping;
    let (misc, mut identity) = match build_id::of(pid, mapping) {
        Some(id) => (MISC_HAS_BUILD_ID, text(&[&[id.len() as u8, 0, 0, 0], &id[..]].concat())),
        None => (0, vec![pair(device.0, device.1), *inode]),
    };
    identity.resize(3, 0);
    let place = [pair(pid, pid), addresses.start, addresses.end - addresses.start, *offset];
    let access = pair((libc::PROT_READ | libc::PROT_EXEC) as u32, libc::MAP_PRIVATE as u32);
    let name = match path.as_os_str().as_bytes() {
        b"" => b"//anon",
        name if name.len() >= libc::PATH_MAX as usize => b"//toolong".as_slice(),
        name => name,
    };
    encode(record::MMAP2, misc | Level::User as u16, &[&place, &identity, &[access], &text(name), &[pair(pid, pid), 0]])
}
