//! The kernel that was recorded, and a list of its symbols moved to where it was then.

use std::{
    fs,
    io::Read,
    ops::Range,
    path::{Path, PathBuf},
};

use dawdle_elf::{DebugSearch, KernelSymbols, open_regular};
use dawdle_events::Mapping;
use rustc_hash::FxHashMap;

use crate::{
    binaries::is_same_id,
    format::{description::BuildId, fields::Fields},
};

const CORE: &str = "[kernel.kallsyms]";
const LIVE_LIST: &str = "/proc/kallsyms";
const MAX_LIST_BYTES: u64 = 256 << 20;
const GNU_BUILD_ID: u32 = 3;

#[derive(Default)]
pub(super) struct Kernel {
    build_id: Vec<u8>,
    /// A symbol, and the address that it had.
    reference: Option<(String, u64)>,
    /// By their names in a list of symbols, such as `[ext4]`.
    modules: FxHashMap<String, Range<u64>>,
}

/// A line of a list of symbols.
struct Line<'a> {
    address: u64,
    kind: &'a str,
    name: &'a str,
    module: Option<&'a str>,
}

fn lines(list: &str) -> impl Iterator<Item = Line<'_>> {
    list.lines().filter_map(|line| {
        let mut fields = line.split_ascii_whitespace();
        let address = u64::from_str_radix(fields.next()?, 16).ok().filter(|&address| address != 0)?;
        Some(Line { address, kind: fields.next()?, name: fields.next()?, module: fields.next() })
    })
}

fn read_list(path: &Path) -> Option<String> {
    let mut list = Vec::new();
    open_regular(path).ok()?.take(MAX_LIST_BYTES).read_to_end(&mut list).ok()?;
    Some(String::from_utf8_lossy(&list).trim_start_matches('\u{feff}').into())
}

fn running_build_id() -> Option<Vec<u8>> {
    let notes = fs::read("/sys/kernel/notes").ok()?;
    let mut notes = Fields::native(&notes);
    loop {
        let (owner_len, len, kind) = (notes.u32()? as usize, notes.u32()? as usize, notes.u32()?);
        let (owner, note) = (notes.part(owner_len.next_multiple_of(4))?, notes.part(len.next_multiple_of(4))?);
        if kind == GNU_BUILD_ID && owner.rest == b"GNU\0" {
            return Some(note.rest[..len].into());
        }
    }
}

impl Kernel {
    pub fn note_build_id(&mut self, BuildId { path, id, .. }: BuildId) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name == CORE || name.starts_with("vmlinux") {
            self.build_id = id;
        }
    }

    pub fn note_mapping(&mut self, mapping: &Mapping, build_id: &[u8]) {
        let name = mapping.path.file_name().unwrap_or_default().to_string_lossy();
        if let Some(symbol) = name.strip_prefix(CORE) {
            self.reference = Some((symbol.into(), mapping.offset)).filter(|_| mapping.offset != 0);
            if !build_id.is_empty() {
                self.build_id = build_id.into();
            }
        } else if let Some(module) = name.split_once(".ko").map(|(module, _)| module).or(name.strip_prefix('[')) {
            let module = format!("[{}]", module.trim_end_matches(']').replace('-', "_"));
            self.modules.insert(module, mapping.start..mapping.end);
        }
    }

    /// `None` if the file has no build id to tell by.
    pub fn is_running_build(&self) -> Option<bool> {
        let is_same = || running_build_id().is_some_and(|running| is_same_id(&running, &self.build_id));
        (!self.build_id.is_empty()).then(is_same)
    }

    /// Its symbols, and if it has none of its own, why. `is_like_this_one` by its release and host name.
    pub fn symbols(
        &self,
        given: Option<&Path>,
        search: &DebugSearch,
        is_like_this_one: bool,
    ) -> (KernelSymbols, Option<String>) {
        let is_running_build = self.is_running_build();
        let live = is_running_build.unwrap_or(is_like_this_one).then(|| PathBuf::from(LIVE_LIST));
        let cached = search.in_perf_cache(&self.build_id).map(|place| place.join("kallsyms"));
        let lists: Vec<PathBuf> =
            given.map_or_else(|| live.iter().cloned().chain(cached).collect(), |path| vec![path.into()]);
        let found = lists.iter().filter_map(|path| read_list(path)).find_map(|list| {
            let shift = match &self.reference {
                Some((symbol, address)) => address.wrapping_sub(lines(&list).find(|line| line.name == symbol)?.address),
                None => given.and(lines(&list).next()).map(|_| 0)?,
            };
            // Without a build id, only its being in the same place shows that a kernel is the same.
            (shift == 0 || given.is_some() || is_running_build.is_some()).then(|| self.moved(&list, shift))
        });
        let why = if given.is_some() {
            "the list that --kallsyms names does not have its addresses"
        } else if self.reference.is_none() {
            "the file does not say where it was loaded"
        } else if live.is_some() && KernelSymbols::read().is_empty() {
            "/proc/kallsyms hides its addresses from this user, and perf's cache has no copy"
        } else {
            "it is not known to be the kernel that runs here, and perf's cache has no list of its symbols"
        };
        let fix = "copy the recorded machine's /proc/kallsyms as root, and run `dawdle import --kallsyms COPY`";
        let problem = found.is_none().then(|| format!("{why}; {fix}"));
        (found.unwrap_or_else(|| self.moved("", 0)), problem)
    }

    /// Modules are loaded anew at each boot, each on its own. One that has moved gives its frames only its own name.
    fn moved(&self, list: &str, shift: u64) -> KernelSymbols {
        let mut is_in_place = FxHashMap::default();
        for line in lines(list).filter(|line| line.kind.eq_ignore_ascii_case("t") && shift == 0) {
            if let Some((module, range)) = line.module.and_then(|module| self.modules.get_key_value(module)) {
                *is_in_place.entry(module.as_str()).or_insert(true) &= range.contains(&line.address);
            }
        }
        let has_symbols = |module: &str| is_in_place.get(module) == Some(&true);
        let mut symbols = KernelSymbols::parse_moved(list.as_bytes(), |address, module| match module {
            "" => Some(address.wrapping_add(shift)),
            _ => has_symbols(module).then_some(address),
        });
        for (module, range) in self.modules.iter().filter(|(module, _)| !has_symbols(module)) {
            symbols.add(range.clone(), module);
        }
        symbols
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_core_moves_and_a_module_that_has_moved_names_no_function() {
        let list =
            "1000 T _text\n1100 T schedule\n2000 T _etext\n9000 t ext4_read\t[ext4]\nc000 t snd_open\t[snd_pcm]\n";
        let mut kernel = Kernel::default();
        for (start, path) in [(0x9000, "/lib/modules/ext4.ko.xz"), (0xb000, "/lib/modules/snd-pcm.ko")] {
            let mapping = Mapping { start, end: start + 0x800, offset: 0, file: Default::default(), path: path.into() };
            kernel.note_mapping(&mapping, &[]);
        }
        let names = |shift| {
            let symbols = kernel.moved(list, shift);
            [0x1100 + shift, 0x9010, 0xb010, 0xc010].map(|address| symbols.name(address).unwrap_or("").to_owned())
        };
        assert_eq!(names(0), ["schedule", "ext4_read", "[snd_pcm]", ""]);
        assert_eq!(names(0x4000), ["schedule", "[ext4]", "[snd_pcm]", ""]);
    }
}
