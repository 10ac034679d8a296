//! The libraries that a program will load at its start, found without running anything.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use object::elf;

use super::{file::ElfFile, regular_file::open_regular};
use crate::arch;

const MAX_LIBRARIES: usize = 1000;
const MAX_DYNAMIC_ENTRIES: usize = 4096;

impl ElfFile {
    /// The strings that the dynamic section has under `tags`.
    fn dynamic_strings(self: &Arc<Self>, tags: &[i64]) -> Vec<String> {
        let Some((entries, strings)) = self.section(".dynamic").zip(self.section(".dynstr")) else { return Vec::new() };
        let entry = |index: usize| entries.bytes.u64_at(16 * index).zip(entries.bytes.u64_at(16 * index + 8));
        let wanted = (0..MAX_DYNAMIC_ENTRIES).map_while(entry).filter(|&(tag, _)| tags.contains(&(tag as i64)));
        wanted.filter_map(|(_, offset)| strings.bytes.text_at(offset as usize, 4096)).collect()
    }
}

/// The file itself comes first. Those that cannot be found are left out.
pub fn with_libraries(path: &Path) -> Vec<(Arc<ElfFile>, PathBuf)> {
    let open = |path: &Path| Some((ElfFile::open(open_regular(path).ok()?).ok()?, fs::canonicalize(path).ok()?));
    let given = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let (given, system) = (Vec::from_iter(std::env::split_paths(&given)), system_folders());
    let (mut files, mut seen, mut done) = (Vec::from_iter(open(path)), HashSet::new(), 0);
    let mut inherited = Vec::new();
    while let Some((file, path)) = files.get(done).cloned().filter(|_| done < MAX_LIBRARIES) {
        let home = path.parent().unwrap_or(&path).to_string_lossy();
        let folders = |tag| -> Vec<PathBuf> {
            let lists = file.dynamic_strings(&[tag]).join(":").replace("${ORIGIN}", &home).replace("$ORIGIN", &home);
            lists.split(':').filter(|folder| !folder.is_empty()).map(PathBuf::from).collect()
        };
        inherited.extend(folders(elf::DT_RPATH));
        let own = folders(elf::DT_RUNPATH);
        for name in file.dynamic_strings(&[elf::DT_NEEDED]).into_iter().filter(|name| seen.insert(name.clone())) {
            let mut places = [&inherited, &given, &own, &system].into_iter().flatten().map(|folder| folder.join(&name));
            files.extend(if name.contains('/') { open(Path::new(&name)) } else { places.find_map(|at| open(&at)) });
        }
        done += 1;
    }
    files
}

fn system_folders() -> Vec<PathBuf> {
    let mut lists = Vec::from_iter(fs::read_dir("/etc/ld.so.conf.d").into_iter().flatten().flatten().map(|e| e.path()));
    lists.sort();
    let text = lists.iter().filter_map(|list| fs::read_to_string(list).ok()).collect::<Vec<_>>().join("\n");
    text.lines()
        .map(str::trim)
        .filter(|line| line.starts_with('/'))
        .chain(arch::psabi(Default::default()).system_folders)
        .map(PathBuf::from)
        .collect()
}
