//! Recording with samply, and reading its Firefox Profiler file. On Linux all its samples are on the CPU.

use std::{collections::HashMap, fs, iter, path::Path, process::Command};

use anyhow::Context;
use serde_json::Value;

use super::{
    job::{FREQUENCY, Job},
    paranoid,
    peer::{self, Frame, StrippedStarts},
    tally::Tally,
};
use crate::tools::{self, Missing};

/// Function names by the module's debug name and the offset in it.
type Names<'a> = HashMap<(&'a str, u64), &'a str>;

/// It records into its working directory.
pub fn command() -> Result<Command, Missing> {
    // Debian 12 has no package of it.
    let mut samply = tools::find("samply", "cargo install samply")?;
    peer::require_libc_symbols()?;
    samply.args(["record", "--save-only", "--unstable-presymbolicate", "-o", "samply.json"]);
    Ok(samply)
}

pub fn measure(job: &Job) -> anyhow::Result<Tally> {
    let mut samply = command()?;
    paranoid::while_lowered(|| job.run_under(samply.args(["--rate", FREQUENCY])))?;
    tally(&job.folder, &job.stripped_starts)
}

pub fn tally(folder: &Path, stripped: &StrippedStarts) -> anyhow::Result<Tally> {
    let read = |name| anyhow::Ok(serde_json::from_slice::<Value>(&fs::read(folder.join(name))?)?);
    judge(&read("samply.json")?, &read("samply.syms.json")?, stripped)
        .context("samply's files are not laid out as in 0.13")
}

fn judge(profile: &Value, symbols: &Value, stripped: &StrippedStarts) -> Option<Tally> {
    let (names, mut tally) = (names(symbols)?, Tally::default());
    for thread in profile["threads"].as_array()? {
        let frame_count = index(&thread["frameTable"]["length"])?;
        let frames: Vec<_> = (0..frame_count).map(|at| frame(profile, thread, at, &names)).collect::<Option<_>>()?;
        let stacks = &thread["stackTable"];
        for innermost in thread["samples"]["stack"].as_array()? {
            let nodes = iter::successors(index(innermost), |&node| index(&stacks["prefix"][node]));
            let stack: Vec<_> = nodes.map(|node| index(&stacks["frame"][node])).collect::<Option<_>>()?;
            let user_stack = stack.into_iter().filter(|&at| !is_kernel(profile, thread, at));
            let user_frames: Vec<_> = user_stack.map(|at| frames.get(at)).collect::<Option<_>>()?;
            peer::judge(&user_frames, stripped, &mut tally);
        }
    }
    Some(tally)
}

fn names(symbols: &Value) -> Option<Names<'_>> {
    let mut names = Names::new();
    for module in symbols["data"].as_array()? {
        for known in module["known_addresses"].as_array()? {
            let symbol = &module["symbol_table"][index(&known[1])?];
            let name = symbols["string_table"][index(&symbol["symbol"])?].as_str()?;
            names.insert((module["debug_name"].as_str()?, known[0].as_u64()?), name);
        }
    }
    Some(names)
}

fn frame(profile: &Value, thread: &Value, at: usize, names: &Names) -> Option<Frame> {
    let function = index(&thread["frameTable"]["func"][at])?;
    let Some(resource) = index(&thread["funcTable"]["resource"][function]) else {
        return Some(Frame { function: String::new(), module: "[unknown]".to_owned(), offset: 0 });
    };
    let module = &profile["libs"][index(&thread["resourceTable"]["lib"][resource])?];
    let offset = thread["frameTable"]["address"][at].as_u64().unwrap_or_default();
    let name = names.get(&(module["debugName"].as_str()?, offset)).copied().unwrap_or_default();
    Some(Frame { function: name.to_owned(), module: module["path"].as_str()?.to_owned(), offset })
}

fn is_kernel(profile: &Value, thread: &Value, frame: usize) -> bool {
    index(&thread["frameTable"]["category"][frame])
        .is_some_and(|at| profile["meta"]["categories"][at]["name"] == "Kernel")
}

/// The tables write "none" as null or as -1.
fn index(value: &Value) -> Option<usize> {
    value.as_u64()?.try_into().ok()
}
