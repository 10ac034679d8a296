//! What `/proc` says about a process. Any of its threads' ids will do, which matters once the first has exited.
//!
//! These are plain functions, which keep nothing and must not know what is being recorded.
//!
//! This crate is a part of the `dawdle` command, and promises no stable API.
#![forbid(unsafe_code)]

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    os::unix::{ffi::OsStrExt, fs::FileExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use dawdle_events::{FileId, Mapping};

/// The executable mappings, or none if the process is gone.
pub fn code_mappings(tid: u32) -> Vec<Mapping> {
    mappings(tid).into_iter().filter_map(|(mapping, is_code)| is_code.then_some(mapping)).collect()
}

/// Those of code or of a file, each with whether it is executable.
pub fn mappings(tid: u32) -> Vec<(Mapping, bool)> {
    let Ok(maps) = File::open(format!("/proc/{tid}/maps")) else { return Vec::new() };
    let all = BufReader::new(maps).split(b'\n').map_while(Result::ok).filter_map(|line| parse_mapping(&line));
    all.filter(|(mapping, is_code)| *is_code || mapping.file.inode != 0).collect()
}

/// Where the program was started.
pub fn entry_point(tid: u32) -> Option<u64> {
    const AT_ENTRY: u64 = 9;
    let vector = fs::read(format!("/proc/{tid}/auxv")).ok()?;
    let (words, _) = vector.as_chunks::<8>();
    words.chunks_exact(2).find(|pair| u64::from_ne_bytes(pair[0]) == AT_ENTRY).map(|pair| u64::from_ne_bytes(pair[1]))
}

pub fn file_id(file: &File) -> Option<FileId> {
    let status = rustix::fs::fstat(file).ok()?;
    let (major, minor) = (rustix::fs::major(status.st_dev), rustix::fs::minor(status.st_dev));
    Some(FileId { major, minor, inode: status.st_ino })
}

fn parse_mapping(line: &[u8]) -> Option<(Mapping, bool)> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let (start, end) = text()?.split_once('-')?;
    let is_code = text()?.contains('x');
    let (offset, (major, minor), inode) = (hex(text()?)?, text()?.split_once(':')?, text()?.parse().ok()?);
    let file = FileId { major: hex(major)? as u32, minor: hex(minor)? as u32, inode };
    let path = OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into();
    Some((Mapping { start: hex(start)?, end: hex(end)?, offset, file, path }, is_code))
}

/// The start of the first mapping whose name starts with one of `prefixes`.
pub fn mapping_named(tid: u32, prefixes: &[&str]) -> Option<u64> {
    let mut lines = BufReader::new(File::open(format!("/proc/{tid}/maps")).ok()?).split(b'\n').map_while(Result::ok);
    let is_meant = |name: &[u8]| prefixes.iter().any(|prefix| name.trim_ascii_start().starts_with(prefix.as_bytes()));
    let line = lines.find(|line| line.splitn(6, |&byte| byte == b' ').nth(5).is_some_and(is_meant))?;
    u64::from_str_radix(str::from_utf8(line.split(|&byte| byte == b'-').next()?).ok()?, 16).ok()
}

/// The links in `/proc` to the process's descriptors of a file, which has this name there.
pub fn descriptors_of(tid: u32, name: &Path) -> impl Iterator<Item = PathBuf> {
    let links = fs::read_dir(format!("/proc/{tid}/fd")).into_iter().flatten().flatten().map(|entry| entry.path());
    links.filter(move |link| fs::read_link(link).is_ok_and(|target| target == name))
}

/// The vDSO, which is the same in every 64-bit process.
pub fn own_vdso() -> Option<Vec<u8>> {
    let mapping = code_mappings(std::process::id()).into_iter().find(|mapping| mapping.path.as_os_str() == "[vdso]")?;
    let mut image = vec![0; (mapping.end - mapping.start) as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut image, mapping.start).ok()?;
    Some(image)
}

/// The value after `key` in `/proc/ID/status`.
pub fn status(id: u32, key: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{id}/status")).ok()?;
    String::from_utf8_lossy(&status)
        .lines()
        .find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim().into()))
}

/// How far a process's `CLOCK_MONOTONIC` is ahead of the kernel's, because of its time namespace.
pub fn monotonic_offset(pid: u32) -> i64 {
    let offsets = fs::read_to_string(format!("/proc/{pid}/timens_offsets")).unwrap_or_default();
    let fields = offsets.lines().find_map(|line| line.strip_prefix("monotonic")).unwrap_or_default();
    let mut numbers = fields.split_whitespace().map(|number| number.parse::<i64>().unwrap_or(0));
    numbers.next().unwrap_or(0).saturating_mul(1_000_000_000).saturating_add(numbers.next().unwrap_or(0))
}

/// A short file of a thread's, in one read.
pub fn of_thread(pid: u32, tid: u32, name: &str) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; 1024];
    let len = File::open(format!("/proc/{pid}/task/{tid}/{name}"))?.read(&mut bytes)?;
    bytes.truncate(len);
    Ok(bytes)
}

pub struct Stat {
    /// The letter that `ps` shows.
    pub state: u8,
    pub parent: u32,
    pub is_kernel_thread: bool,
    start_ticks: u64,
}

impl Stat {
    pub fn has_exited(&self) -> bool {
        matches!(self.state, b'Z' | b'X')
    }
}

pub fn stat(pid: u32, tid: u32) -> Option<Stat> {
    const PF_KTHREAD: u32 = 0x0020_0000;
    let stat = of_thread(pid, tid, "stat").ok()?;
    let mut after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?.split_ascii_whitespace();
    Some(Stat {
        state: after_name.next()?.bytes().next()?,
        parent: after_name.next()?.parse().ok()?,
        is_kernel_thread: after_name.nth(4)?.parse::<u32>().ok()? & PF_KTHREAD != 0,
        start_ticks: after_name.nth(12)?.parse().ok()?,
    })
}

/// When the process began, by the wall clock.
pub fn started(pid: u32) -> Option<SystemTime> {
    let ticks = stat(pid, pid)?.start_ticks;
    let up = Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::Boottime)).ok()?;
    let since_boot = Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second());
    SystemTime::now().checked_sub(up.saturating_sub(since_boot))
}

pub fn exists(pid: u32) -> bool {
    fs::exists(format!("/proc/{pid}")).unwrap_or(false)
}

/// The ids in `/proc`, or in a process's `task` folder.
pub fn ids_in(folder: &str) -> impl Iterator<Item = u32> + use<> {
    fs::read_dir(folder).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// `None` if the descriptor is closed, or is no socket.
pub fn socket_inode(tid: u32, descriptor: u32) -> Option<u32> {
    let link = std::fs::read_link(format!("/proc/{tid}/fd/{descriptor}")).ok()?;
    link.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_keep_their_spaces_and_code_is_told_from_data() {
        let (mapping, _) = parse_mapping(b"1000-3000 r-xp 00002000 fe:01 42     /opt/my app (deleted)").unwrap();
        let file = FileId { major: 0xfe, minor: 1, inode: 42 };
        assert_eq!(
            mapping,
            Mapping { start: 0x1000, end: 0x3000, offset: 0x2000, file, path: "/opt/my app (deleted)".into() }
        );
        let (anonymous, is_code) = parse_mapping(b"1000-3000 rwxp 00000000 00:00 0 ").unwrap();
        assert!(anonymous.file == FileId::default() && is_code);
        assert!(!parse_mapping(b"1000-3000 rw-p 00000000 00:00 0").unwrap().1);
    }
}
