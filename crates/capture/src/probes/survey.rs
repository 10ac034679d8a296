//! The files that are looked through before a recording starts.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use dawdle_assemble::mapped_files;
use dawdle_elf::{Origin, Root, with_libraries};
use dawdle_requests::probes::File;
use rustc_hash::FxHashSet;

use super::reach;
use crate::settings::Target;

/// Of a command's words.
const MAX_WORDS: usize = 200;

/// Each once.
pub fn files_of(target: &Target) -> Vec<File> {
    files(target, &[], std::iter::empty())
}

/// What the targets have mapped now; or for a command, whatever program or library its words name. A program that is
/// started through `env`, `setpriv` or `sh -c` is so probed from its first call too.
pub fn files<'a>(target: &Target, command: &[OsString], named: impl Iterator<Item = &'a Path>) -> Vec<File> {
    let pids = match target {
        Target::Children => Vec::new(),
        Target::Processes(pids) => reach::families(pids, |_, _| true).unwrap_or_default(),
        Target::Cgroup(path) => reach::members(path),
        Target::Everything => dawdle_procfs::ids_in("/proc").collect(),
    };
    let others = pids.into_iter().filter(|&pid| pid != std::process::id());
    let mapped = others.flat_map(mapped_files).map(|mapped| File { elf: mapped.file, origin: mapped.origin });

    let text = Vec::from_iter(command.iter().map(|word| word.to_string_lossy()));
    let pieces = text
        .iter()
        .flat_map(|word| word.split([' ', '\n', ';', '=', '&', '|', '"', '\'']).filter(move |piece| piece != word));
    let words = command.iter().map(PathBuf::from).chain(pieces.map(PathBuf::from)).take(MAX_WORDS);
    let folders = Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
    let locate = |word: PathBuf| {
        folders.iter().map(|folder| folder.join(&word)).chain([word.clone()]).find(|path| path.is_file())
    };
    let mut paths =
        Vec::from_iter(words.filter_map(|word| if word.components().count() > 1 { Some(word) } else { locate(word) }));
    paths.extend(named.map(PathBuf::from));
    let root = Root::own().map(Arc::new).ok();
    let on_disk = paths.iter().flat_map(|path| with_libraries(path));
    let on_disk = on_disk.filter_map(|(elf, path)| Some(File { elf, origin: Origin { path, root: root.clone()? } }));
    let mut seen = FxHashSet::default();
    mapped.chain(on_disk).filter(|file| file.identity().is_some_and(|identity| seen.insert(identity))).collect()
}
