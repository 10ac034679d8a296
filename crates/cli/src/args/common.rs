//! The flags and values that several commands have.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use clap::{
    Args,
    builder::{PathBufValueParser, PossibleValuesParser, TypedValueParser},
};
use dawdle_elf::{DebugSearch, debuginfod::cache_folder};

use super::period::Period;

pub const DEFAULT_FILE: &str = "profile.dawdle";
pub const DEFAULT_FREQUENCY: u32 = 999;
pub const STANDARD_INPUT: &str = "/dev/stdin";

/// Takes any of the words, in any letter case, for its value.
pub(super) fn one_of<T: Copy + Send + Sync + 'static>(
    words: &[(&'static str, T)],
) -> impl TypedValueParser<Value = T> + use<T> {
    let words = words.to_vec();
    PossibleValuesParser::new(words.iter().map(|(word, _)| *word).collect::<Vec<_>>())
        .map(move |given| words.iter().find(|(word, _)| word.eq_ignore_ascii_case(&given)).unwrap_or(&words[0]).1)
}

#[derive(Clone)]
pub struct Pids(pub Vec<u32>);

/// `pidof` separates them by spaces, `pgrep` by lines and people by commas.
pub(super) fn parse_pids(text: &str) -> anyhow::Result<Pids> {
    let words = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
    let pid = |word: &str| {
        word.parse()
            .ok()
            .filter(|&pid| pid > 0)
            .with_context(|| format!("`{word}` is not a process id; for a name, use -p $(pidof {word})"))
    };
    let pids = words.map(pid).collect::<anyhow::Result<Vec<u32>>>()?;
    if pids.is_empty() { Err(anyhow!("there is no process id in it; is the process running?")) } else { Ok(Pids(pids)) }
}

#[derive(Args, Default)]
pub struct DebugDirs {
    /// Look for debug files here too: laid out like /usr/lib/debug, or by name. May be repeated
    #[arg(long = "debug-dir", value_name = "DIR", value_parser = parse_folder)]
    folders: Vec<PathBuf>,
}

pub(super) fn parse_folder(text: &str) -> anyhow::Result<PathBuf> {
    std::fs::read_dir(text)
        .map(|_| text.into())
        .map_err(|error| anyhow!("it is not a folder that can be read: {error}"))
}

impl DebugDirs {
    pub fn search(&self) -> DebugSearch {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let perf_cache = variable("PERF_BUILDID_DIR").or_else(|| Some(variable("HOME")?.join(".debug")));
        DebugSearch { folders: self.folders.clone(), cache: cache_folder(), perf_cache }
    }
}

pub(super) fn parse_input() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().map(|path| if path.as_os_str() == "-" { STANDARD_INPUT.into() } else { path })
}

#[derive(Args)]
pub struct Input {
    /// The profile, an agent's folder or a perf.data; - for standard input
    #[arg(default_value = DEFAULT_FILE, value_parser = parse_input())]
    pub file: PathBuf,
    #[command(flatten)]
    pub period: Period,
}
