//! Processes that have both probes and a debugger.
//!
//! A debugger saves the byte under a breakpoint, and later writes it back. If it saved that before a probe came to the
//! same instruction, it so erases the probe. If it saved the probe's trap, it puts that back when the probe may have
//! gone, which [the janitor](super::janitor) deals with.

use std::{fs, ops::Range, os::unix::fs::FileExt};

use super::probed_file::ProbedFile;

/// The process that traces this one.
pub fn tracer_of(pid: u32) -> Option<u32> {
    dawdle_procfs::status(pid, "TracerPid")?.parse().ok().filter(|&tracer| tracer != 0)
}

/// The addresses, the offset and the inode of each mapping in which the kernel would plant probes.
fn code_mappings(pid: u32) -> Vec<(Range<u64>, u64, u64)> {
    let hex = |word| u64::from_str_radix(word, 16).ok();
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let mappings = maps.lines().filter_map(|line| {
        let [range, "r-xp", offset, _, inode] = Vec::from_iter(line.split(' ').take(5))[..] else { return None };
        let (start, end) = range.split_once('-')?;
        Some((hex(start)?..hex(end)?, hex(offset)?, inode.parse().ok()?))
    });
    mappings.collect()
}

/// Whether it is traced, and runs a file with probes that were asked for. The janitor's script has the same test.
pub fn is_probed_tracee(pid: u32, files: &[ProbedFile]) -> bool {
    let is_probed = |inode: u64| files.iter().any(|file| file.is_asked_for && file.identity.1 == inode);
    tracer_of(pid).is_some() && code_mappings(pid).into_iter().any(|(.., inode)| is_probed(inode))
}

/// Whether it has its own instruction where a probe should be.
pub fn lacks_a_probe(pid: u32, files: &[ProbedFile]) -> bool {
    let Ok(memory) = fs::File::open(format!("/proc/{pid}/mem")) else { return false };
    code_mappings(pid).into_iter().any(|(addresses, first_offset, inode)| {
        let mut probes = files.iter().filter(|file| file.identity.1 == inode).flat_map(|file| &file.replaced);
        probes.any(|&(offset, own)| {
            let (distance, mut byte) = (offset.wrapping_sub(first_offset), [0]);
            distance < addresses.end - addresses.start
                && memory.read_exact_at(&mut byte, addresses.start + distance).is_ok()
                && byte == [own]
        })
    })
}
