//! Opening whatever is given as a profile.

use std::{
    fs::File,
    io::{self, IsTerminal, Read},
    os::fd::AsFd,
    path::Path,
};

use anyhow::{Context, anyhow, bail, ensure};
use dawdle_analysis::Filter;
use dawdle_elf::DebugSearch;
use dawdle_perf_import::PerfData;
use dawdle_profile::Profile;
use dawdle_text::{plain, quoted};

use super::{
    folder,
    perf_data::{Recording, refuse_to_replace, usual_options},
};
use crate::{
    args::{
        agent::AGENT_FOLDER,
        common::{DEFAULT_FILE, DebugDirs, Input, STANDARD_INPUT},
    },
    output::{progress, terminal::warn_of},
};

/// A file that is given as a profile, by what it begins with.
pub enum Contents {
    /// Or anything else that is no perf.data.
    Profile(Box<dyn Read>),
    PerfData(Recording),
}

impl Contents {
    fn into_profile(self, path: &Path, search: DebugSearch) -> anyhow::Result<Box<dyn Read>> {
        Ok(match self {
            Contents::Profile(bytes) => bytes,
            Contents::PerfData(recording) => Box::new(recording.convert(path, usual_options(search))?.0),
        })
    }
}

/// A perf.data is imported first. Damage is reported as a warning.
pub fn read_profile(path: &Path) -> anyhow::Result<Profile> {
    let bytes = open(path)?.into_profile(path, DebugDirs::default().search())?;
    let profile = progress::showing(|| format!("reading {}", path.display()), || Profile::read(bytes));
    let profile = profile.with_context(|| format!("cannot read {}", path.display()))?;
    profile.damage.iter().for_each(|damage| warn_of(damage, path));
    Ok(profile)
}

/// What a profile or an agent's folder has of a time.
pub fn read_input(Input { file: path, period }: &Input) -> anyhow::Result<Profile> {
    let range = period.range()?;
    if folder::is_folder(path) {
        return progress::showing(|| format!("reading {}", path.display()), || folder::read(path, &range));
    }
    let profile = read_profile(path)?;
    if !period.is_given() {
        return Ok(profile);
    }
    super::summed::refuse_time_range(&profile)?;
    folder::part_of(&profile, path, &range)
}

/// The same, if it has the event that the filter names. Other parts of it that match nothing get a warning.
pub fn read_profile_for(input: &Input, filter: &Filter) -> anyhow::Result<Profile> {
    let (profile, path) = (read_input(input)?, &input.file);
    super::summed::check_filter(&profile, filter)?;
    let Some(wanted) = filter.event.as_ref().filter(|name| profile.find_counted(name).is_none()) else {
        super::misses::warn(&profile, filter, path);
        return Ok(profile);
    };
    let names = Vec::from_iter(profile.counted.iter().map(|counted| counted.event.as_str())).join(", ");
    let has = if names.is_empty() { "none".into() } else { names };
    let time =
        if profile.events.is_empty() { "" } else { ". For its clock's samples and its waits, leave --event out" };
    bail!("{} counts no event named {wanted}; it has {has}{time}", path.display())
}

/// For adding to the file, as `output`.
pub fn read_profile_and_bytes(path: &Path, output: &Path, search: &DebugSearch) -> anyhow::Result<(Profile, Vec<u8>)> {
    let contents = open(path)?;
    if let Contents::PerfData(_) = contents {
        refuse_to_replace(path, output)?;
    }
    let read = Profile::read_with_bytes(contents.into_profile(path, search.clone())?);
    let (profile, bytes) = read.with_context(|| format!("cannot read {}", path.display()))?;
    profile.damage.iter().for_each(|damage| warn_of(damage, path));
    Ok((profile, bytes))
}

pub fn open(path: &Path) -> anyhow::Result<Contents> {
    // `perf record --threads` and `--kcore` write a folder.
    let inside = Some(path.join("data")).filter(|inside| inside.is_file());
    let (path, mut head) = (inside.as_deref().unwrap_or(path), Vec::new());
    let file = open_file(path)?;
    ensure!(!file.is_terminal(), "{} is a terminal. Name a file, or pipe one in", path.display());
    let read = (&file).take(PerfData::MAGIC_BYTES as u64).read_to_end(&mut head);
    read.map_err(|error| anyhow!("cannot read {}: {}", path.display(), plain(&error)))?;
    if PerfData::begins(&head) {
        return Recording::open(path, &head, file).map(Contents::PerfData);
    }
    Ok(Contents::Profile(Box::new(io::Cursor::new(head).chain(file))))
}

fn open_file(path: &Path) -> anyhow::Result<File> {
    // Another user's pipe cannot be opened by its name.
    if path == STANDARD_INPUT {
        return Ok(io::stdin().as_fd().try_clone_to_owned()?.into());
    }
    let name = path.display();
    File::open(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound if path == DEFAULT_FILE && Path::new("perf.data").exists() => {
            anyhow!("there is no {name}, but there is a perf.data. Name that, or convert it with `dawdle import`")
        }
        io::ErrorKind::NotFound if path == DEFAULT_FILE && Path::new(AGENT_FOLDER).is_dir() => anyhow!(
            "there is no {name}. Record one with `sudo dawdle record -- COMMAND`, or name another file, or the agent's \
             folder {AGENT_FOLDER}"
        ),
        io::ErrorKind::NotFound => {
            anyhow!("there is no {name}. Record one with `sudo dawdle record -- COMMAND`, or name another file")
        }
        io::ErrorKind::PermissionDenied => {
            anyhow!("{name} belongs to another user. Use sudo, or `sudo chown $USER {}`", quoted(&name.to_string()))
        }
        _ => anyhow!("cannot open {name}: {error}"),
    })
}
