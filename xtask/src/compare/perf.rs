//! Recording with perf, at the largest stack copy that it takes.

use std::{path::Path, process::Command};

use anyhow::Context;

use super::{
    job::{FREQUENCY, Job},
    peer::{self, Frame, StrippedStarts},
    tally::Tally,
};
use crate::tools::{self, Missing};

const KERNEL_ADDRESSES_START: u64 = 1 << 63;

fn perf() -> Result<Command, Missing> {
    peer::require_libc_symbols().and_then(|()| tools::find("perf", "linux-perf"))
}

pub fn measure(job: &Job) -> anyhow::Result<Tally> {
    // The default buffer holds eight such samples, and a mapping that is lost with them cuts later stacks.
    let buffer = "--mmap-pages=64M";
    job.run_under(perf()?.args([
        "record",
        "-F",
        FREQUENCY,
        "--call-graph",
        "dwarf,65528",
        buffer,
        "--no-buildid-cache",
    ]))?;
    tally(&job.folder, &job.stripped_starts, u64::MAX)
}

/// Of the first `most` samples of the recording in `folder`.
pub fn tally(folder: &Path, stripped: &StrippedStarts, most: u64) -> anyhow::Result<Tally> {
    let mut script = perf()?;
    script.args(["script", "-i", "perf.data", "--no-inline", "--max-stack", "4096", "-F", "tid,ip,sym,dso"]);
    let (mut tally, mut frames) = (Tally::default(), Vec::new());
    // A sample is a line with its thread, an indented line for each frame, and an empty line.
    let read = tools::each_line(script.current_dir(folder), |line| {
        if line.starts_with('\t') {
            frames.push(parse_frame(line).with_context(|| format!("perf printed a strange frame: {line}"))?);
        } else if line.is_empty() {
            let user_frames: Vec<_> = frames.iter().filter(|frame| frame.offset < KERNEL_ADDRESSES_START).collect();
            peer::judge(&user_frames, stripped, &mut tally);
            frames.clear();
            anyhow::ensure!(tally.stacks() < most);
        }
        Ok(())
    });
    if tally.stacks() < most { read.map(|()| tally) } else { Ok(tally) }
}

fn parse_frame(line: &str) -> Option<Frame> {
    let (offset, rest) = line.trim().split_once(' ')?;
    let (function, module) = rest.strip_suffix(')')?.rsplit_once(" (")?;
    Some(Frame {
        function: function.to_owned(),
        module: module.to_owned(),
        offset: u64::from_str_radix(offset, 16).ok()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_name_may_hold_spaces_and_brackets() {
        let frame = Frame { function: "call<void (int)>".to_owned(), module: "/lib/a.so".to_owned(), offset: 0x1c3 };
        assert_eq!(parse_frame("\t    1c3 call<void (int)> (/lib/a.so)"), Some(frame));
    }
}
