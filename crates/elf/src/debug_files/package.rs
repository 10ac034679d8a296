//! Which Debian package has a file's debug symbols.

use std::{
    collections::HashMap,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use crate::binary::root::Root;

const LISTS: &str = "/var/lib/dpkg/info";
const MAX_LISTS: usize = 20_000;
const MAX_LIST_BYTES: u64 = 4 << 20;

/// For each of `paths` that dpkg installed under `root`, the name that Debian gives its debug package.
pub fn debug_packages(root: &Root, paths: &[&Path]) -> HashMap<PathBuf, String> {
    // With a merged /usr, a package may list either spelling.
    let spelled = |path: &str| path.strip_prefix("/usr").unwrap_or(path).to_owned();
    let mut wanted: HashMap<String, &Path> =
        paths.iter().filter_map(|&path| Some((spelled(path.to_str()?), path))).collect();
    let (mut found, mut listed) = (HashMap::new(), String::new());
    for list in root.list(Path::new(LISTS)).into_iter().flatten().filter(|name| name.ends_with(".list")).take(MAX_LISTS)
    {
        if wanted.is_empty() {
            break;
        }
        listed.clear();
        let file = root.open(&Path::new(LISTS).join(&list));
        // By its stated length, which is 0 for a link to something like /proc/kmsg, where reading has an effect.
        let read = |file: File| (&file).take(file.metadata()?.len().min(MAX_LIST_BYTES)).read_to_string(&mut listed);
        if file.and_then(read).is_ok() {
            let package = list.trim_end_matches(".list").split(':').next().unwrap_or_default();
            let owned = listed.lines().filter_map(|line| wanted.remove(line.strip_prefix("/usr").unwrap_or(line)));
            found.extend(owned.map(|path| (path.into(), debug_package(package))));
        }
    }
    found
}

fn debug_package(package: &str) -> String {
    let python = package.trim_start_matches("lib").split('-').next().filter(|name| name.starts_with("python3."));
    match python {
        Some(python) => format!("{python}-dbg"),
        None if package == "libc6" => "libc6-dbg".into(),
        None => format!("{package}-dbgsym"),
    }
}
