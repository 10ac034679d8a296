//! `dawdle name`, and the download of debug files that `record` ends with too.

use std::{collections::HashSet, fs, ops::ControlFlow, os::unix::fs::MetadataExt, path::Path};

use anyhow::ensure;
use dawdle_assemble::{Renamed, missing_supplement, name_again};
use dawdle_elf::{
    DebugSearch,
    debuginfod::{self, Error},
};
use dawdle_profile::{Module, ModuleKind, Profile, Writer};
use dawdle_text::{count, counted, fit, size};

use super::{
    record::{signals::Signals, status_line::StatusLine},
    report::trust::naming_hints,
};
use crate::{
    args::Name,
    input::{
        folder,
        open::{read_profile, read_profile_and_bytes},
    },
    output::{destination::write_error, file::Output, terminal},
};

pub fn run(arguments: &Name) -> anyhow::Result<()> {
    let (input, search) = (&arguments.input.file, arguments.debug.search());
    let output = arguments.output.as_ref().unwrap_or(input);
    let Renamed { named, detailed, .. } = if folder::is_folder(input) {
        rename_each(arguments, &search)?
    } else {
        ensure!(
            !arguments.input.period.is_given(),
            "--since and --until choose among a folder's files. Leave them out"
        );
        // Importing a perf.data can take a while, in which Ctrl-C has its usual meaning.
        let read = read_profile_and_bytes(input, output, &search)?;
        rename_read(read, input, output, &search, &mut Signals::catch()?)?
    };
    let details = format!("{} more gained lines and inlined functions", count(detailed as u64));
    terminal::say(format_args!("{} got a name, and {details}", counted(named as u64, "frame")));
    if output.is_file() {
        naming_hints(&dawdle_analysis::stats(&read_profile(output)?), 5)
            .iter()
            .for_each(|hint| terminal::say(fit(hint, usize::MAX)));
    }
    Ok(())
}

/// The finished files of an agent's folder, each in its place.
fn rename_each(arguments: &Name, search: &DebugSearch) -> anyhow::Result<Renamed> {
    ensure!(arguments.output.is_none(), "a folder's files are named where they are. Leave -o out, or name one file");
    let (mut total, mut signals) = (Renamed::default(), Signals::catch()?);
    for path in folder::finished_files(&arguments.input.file, &arguments.input.period.range()?)? {
        ensure!(signals.next().is_none(), "stopped before {}", path.display());
        match rename(&path, &path, search, &mut signals) {
            Ok(Renamed { named, detailed, .. }) => {
                total = Renamed { named: total.named + named, detailed: total.detailed + detailed, ..total }
            }
            Err(error) => terminal::warn(format_args!("{error:#}")),
        }
    }
    Ok(total)
}

/// Fetches what debuginfod servers have, if any are configured, and names what can now be named.
pub fn rename(input: &Path, output: &Path, search: &DebugSearch, signals: &mut Signals) -> anyhow::Result<Renamed> {
    rename_read(read_profile_and_bytes(input, output, search)?, input, output, search, signals)
}

fn rename_read(
    (profile, bytes): (Profile, Vec<u8>),
    input: &Path,
    output: &Path,
    search: &DebugSearch,
    signals: &mut Signals,
) -> anyhow::Result<Renamed> {
    if let Some(client) = debuginfod::Client::from_environment() {
        download(client, &profile, search, signals);
    }
    let owner =
        fs::metadata(input).ok().filter(|_| rustix::process::geteuid().is_root()).map(|file| (file.uid(), file.gid()));
    let file = Output::create(output, owner)?.refuse_terminal()?;
    let written = Writer::continuing(file.file.try_clone()?, &profile, &bytes).and_then(|mut writer| {
        let renamed = name_again(&profile, search, &mut writer)?;
        writer.finish_like(&profile).map(|_| renamed)
    });
    let renamed = written.map_err(|error| write_error(output, error))?;
    if renamed != Renamed::default() || input != output {
        file.commit()?;
    }
    Ok(renamed)
}

fn download(mut client: debuginfod::Client, profile: &Profile, search: &DebugSearch, signals: &mut Signals) {
    let modules = || {
        let all = profile.modules().map(|(_, module)| module);
        all.filter(|module| module.kind == ModuleKind::Elf && !module.build_id.is_empty())
    };
    let lacks_debug_file = |module: &&Module| !module.notes.has_debug_info && !search.has(&module.build_id);
    let debug_files = modules().filter(lacks_debug_file).map(|module| (module, module.build_id.clone()));
    if fetch_each(&mut client, "debug file", debug_files.collect(), signals).is_continue() {
        // Only a debug file says which dwz file it needs. Those of one package need the same.
        let mut ids = HashSet::new();
        let supplements = modules().filter_map(|module| Some((module, missing_supplement(module, search)?)));
        _ = fetch_each(
            &mut client,
            "dwz file",
            supplements.filter(|(_, id)| ids.insert(id.clone())).collect(),
            signals,
        );
    }
}

/// Breaks off where further downloads have no point.
fn fetch_each(
    client: &mut debuginfod::Client,
    kind: &str,
    wanted: Vec<(&Module, Vec<u8>)>,
    signals: &mut Signals,
) -> ControlFlow<()> {
    let mut line = StatusLine::at_cursor();
    for (done, (module, id)) in wanted.iter().enumerate() {
        let name = fit(module.file_name(), 30);
        let fetched = client.fetch(id, &mut |(received, total)| {
            let of_total = total.map(|total| format!(" of {}", size(total))).unwrap_or_default();
            line.show(|| {
                format!("fetching {}/{} {name}: {}{of_total} · Ctrl-C skips", done + 1, wanted.len(), size(received))
            });
            signals.next().is_none()
        });
        line.clear();
        match fetched {
            Ok(()) => terminal::say(format_args!("fetched the {kind} of {name}")),
            Err(Error::NotFound) => {}
            Err(error) => {
                terminal::warn(format_args!("no {kind} for {name}: {error}"));
                if !client.has_servers() || matches!(error, Error::Stopped | Error::Cache { .. }) {
                    return ControlFlow::Break(());
                }
            }
        }
    }
    ControlFlow::Continue(())
}
