//! Recording with perf, at the largest stack copy that it takes.

use anyhow::Context;

use super::{
    FREQUENCY,
    job::Job,
    peer::{self, Frame},
    tally::Tally,
    tools,
};

const KERNEL_ADDRESSES_START: u64 = 1 << 63;

pub fn measure(job: &Job) -> anyhow::Result<Tally> {
    let perf = || tools::find("perf", "linux-perf");
    peer::require_libc_symbols()?;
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

    let mut script = perf()?;
    script.args(["script", "-i", "perf.data", "--no-inline", "--max-stack", "4096", "-F", "tid,ip,sym,dso"]);
    let (mut tally, mut frames) = (Tally::default(), Vec::new());
    // A sample is a line with its thread, an indented line for each frame, and an empty line.
    tools::each_line(script.current_dir(&job.folder), |line| {
        if line.starts_with('\t') {
            frames.push(parse_frame(line).with_context(|| format!("perf printed a strange frame: {line}"))?);
        } else if line.is_empty() {
            let user_frames: Vec<_> = frames.iter().filter(|frame| frame.offset < KERNEL_ADDRESSES_START).collect();
            peer::judge(&user_frames, &job.stripped_starts, &mut tally);
            frames.clear();
        }
        Ok(())
    })?;
    Ok(tally)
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
