//! Reading an agent's folder as one profile.

use std::{
    fs::File,
    io,
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail};
use dawdle_agent::{FLIGHTS, FileName};
use dawdle_profile::{Damage, Error, Merger, Profile};
use dawdle_text::{plain, time};
use jiff::{Timestamp, tz::TimeZone};

use crate::output::terminal::{self, warn_of};

/// `perf record --threads` and `--kcore` write a folder too.
pub fn is_folder(path: &Path) -> bool {
    path.is_dir() && !path.join("data").is_file()
}

/// What lies in `range`, which is in nanoseconds since 1970.
pub fn read(folder: &Path, range: &Range<u64>) -> anyhow::Result<Profile> {
    let (names, mut merger) = (list(folder)?, Merger::new(range.clone()));
    for &name in names.iter().filter(|&&name| reaches_into(name, range)) {
        let Some((path, file)) = open(folder, name)? else { continue };
        let is_open = name.end_unix_ns().is_none();
        match Profile::read(file) {
            Ok(mut profile) => {
                profile.damage.retain(|damage| !is_open || *damage != Damage::Unfinished);
                profile.damage.iter().for_each(|damage| warn_of(damage, &path));
                merger.add(&profile);
            }
            Err(Error::Empty | Error::Headless) if is_open => {}
            Err(error) => terminal::warn(format_args!("{} is left out: {error}", path.display())),
        }
    }
    let uncovered_ns = merger.uncovered_ns();
    let Some(mut profile) = merger.finish() else {
        let end = names.iter().map(|name| name.end_unix_ns()).max_by_key(|end| end.unwrap_or(u64::MAX)).flatten();
        return Err(nothing_in_range(folder, names[0].start_unix_ns(), end));
    };
    let why = if folder.ends_with(FLIGHTS) { "" } else { ": the agent was not running, or could not write" };
    let gaps = format!("{} of this time is in no file{why}", time(uncovered_ns));
    profile.notes.extend((uncovered_ns > 0).then_some(gaps));
    Ok(profile)
}

/// The same for one profile.
pub fn part_of(profile: &Profile, path: &Path, range: &Range<u64>) -> anyhow::Result<Profile> {
    let start = profile.info.started_unix_ns;
    if start == 0 || !profile.counted.is_empty() {
        bail!(
            "--since and --until cannot be used with {}. Use --from and --to, which count from its start",
            path.display()
        );
    }
    let mut merger = Merger::new(range.clone());
    merger.add(profile);
    merger.finish().ok_or_else(|| nothing_in_range(path, start, Some(start.saturating_add(profile.duration_ns()))))
}

/// Those that reach into `range`, and that no agent is writing.
pub fn finished_files(folder: &Path, range: &Range<u64>) -> anyhow::Result<Vec<PathBuf>> {
    let names = list(folder)?.into_iter().filter(|&name| name.end_unix_ns().is_some() && reaches_into(name, range));
    Ok(names.map(|name| folder.join(name.to_string())).collect())
}

fn reaches_into(name: FileName, range: &Range<u64>) -> bool {
    name.start_unix_ns() < range.end && name.end_unix_ns().is_none_or(|end| end > range.start)
}

/// At least one.
fn list(folder: &Path) -> anyhow::Result<Vec<FileName>> {
    let names = FileName::list(folder).map_err(|error| unreadable(folder, &error))?;
    anyhow::ensure!(
        !names.is_empty(),
        "{} is a folder, and has no profiles of an agent's. Name a file, or the folder that `dawdle agent` writes to",
        folder.display()
    );
    Ok(names)
}

/// The agent may have closed the file since it was listed, or deleted it.
fn open(folder: &Path, name: FileName) -> anyhow::Result<Option<(PathBuf, File)>> {
    let path = folder.join(name.to_string());
    match File::open(&path) {
        Ok(file) => Ok(Some((path, file))),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(unreadable(&path, &error)),
        Err(_) if name.end_unix_ns().is_some() => Ok(None),
        Err(_) => {
            let is_same = |other: &FileName| *other != name && FileName::open(other.start_unix_ns(), other.tag) == name;
            let names = FileName::list(folder).with_context(|| format!("cannot read {}", folder.display()))?;
            names.into_iter().find(is_same).map_or(Ok(None), |closed| open(folder, closed))
        }
    }
}

fn unreadable(path: &Path, error: &io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::PermissionDenied => anyhow!("{} belongs to another user. Use sudo", path.display()),
        _ => anyhow!("cannot read {}: {}", path.display(), plain(error)),
    }
}

fn nothing_in_range(path: &Path, start_unix_ns: u64, end_unix_ns: Option<u64>) -> anyhow::Error {
    let local = |unix_ns: u64| {
        let time = Timestamp::from_nanosecond(unix_ns.into()).unwrap_or_default();
        time.to_zoned(TimeZone::system()).strftime("%F %T %Z").to_string()
    };
    let (from, to) = (local(start_unix_ns), end_unix_ns.map_or("its open file".into(), local));
    anyhow!("{} has nothing in that time. It goes from {from} to {to}; see --since and --until", path.display())
}
