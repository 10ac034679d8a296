//! Finding the separate debug file of a stripped one.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use dawdle_unwind::Bytes;
use gimli::Reader;

use crate::{
    binary::{file::ElfFile, inflate, regular_file::open_regular, root::Root},
    debuginfod::cache::cached_path,
    hex,
};

pub(crate) const SYSTEM_FOLDER: &str = "/usr/lib/debug";
const MAX_LISTED_FILES: usize = 2000;

/// Where a file came from, which is where its debug file is looked for first.
#[derive(Clone, Debug)]
pub struct Origin {
    pub path: PathBuf,
    pub root: Arc<Root>,
}

/// The places to look besides a file's [`Origin`].
#[derive(Clone, Debug, Default)]
pub struct DebugSearch {
    /// Each is laid out like `/usr/lib/debug`, or holds debug files or unstripped programs under any name.
    pub folders: Vec<PathBuf>,
    /// Where earlier downloads are.
    pub cache: Option<PathBuf>,
    /// Where perf keeps a copy of what it has recorded.
    pub perf_cache: Option<PathBuf>,
}

impl DebugSearch {
    /// The debug file of the file at `origin`. Without `file`, it is known only by its build id.
    pub(crate) fn find(&self, build_id: &[u8], file: Option<&Arc<ElfFile>>, origin: &Origin) -> Option<Arc<ElfFile>> {
        self.find_where(build_id, file, origin, |_| true)
    }

    /// The debug file, if it has a `.debug_frame`. Others are passed over before the cost of their checksum.
    pub fn find_with_frames(&self, file: &Arc<ElfFile>, origin: &Origin) -> Option<Arc<ElfFile>> {
        self.find_where(file.build_id(), Some(file), origin, |debug| debug.header(".debug_frame").is_some())
    }

    fn find_where(
        &self,
        build_id: &[u8],
        file: Option<&Arc<ElfFile>>,
        origin: &Origin,
        wanted: fn(&Arc<ElfFile>) -> bool,
    ) -> Option<Arc<ElfFile>> {
        let link = file.and_then(debug_link);
        let name = origin.path.file_name().unwrap_or_default();
        let mut names = vec![Path::new(name).with_added_extension("debug")];
        names.splice(..0, link.iter().map(|(name, _)| name.clone()));
        let folder = origin.path.parent().unwrap_or(Path::new("/"));
        let inside = |base: &Path| base.join(folder.strip_prefix("/").unwrap_or(folder));
        let each_name = |folders: &[PathBuf]| -> Vec<PathBuf> {
            folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name))).collect()
        };

        let beside = each_name(&[folder.into(), folder.join(".debug"), inside(Path::new(SYSTEM_FOLDER))]);
        let given = self.folders.iter().flat_map(|base| {
            let listed = std::fs::read_dir(base).into_iter().flatten().flatten().take(MAX_LISTED_FILES);
            // A build id is cheap to compare, so a file may have any name.
            let any_name = listed.map(|entry| entry.path()).filter(|_| !build_id.is_empty());
            [each_name(&[base.clone(), inside(base)]), any_name.collect()]
        });
        let by_name =
            beside.iter().map(|path| origin.root.open(path)).chain(given.flatten().map(|path| open_regular(&path)));
        let matches = |debug: &Arc<ElfFile>| match &link {
            // The stripped file itself has that build id too.
            _ if !build_id.is_empty() => {
                debug.build_id() == build_id && debug.header(".symtab").or(debug.header(".debug_info")).is_some()
            }
            Some((_, checksum)) => debug.crc32() == Some(*checksum),
            None => false,
        };
        self.by_build_id(build_id, &origin.root)
            .filter(wanted)
            .or_else(|| by_name.filter_map(parse).filter(wanted).find(matches))
    }

    /// Whether a debug file for this build id is on this machine.
    pub fn has(&self, build_id: &[u8]) -> bool {
        Root::own().is_ok_and(|root| self.by_build_id(build_id, &root).is_some())
    }

    /// The folder that perf's cache would have for this build id; before perf 4.8, the file itself.
    pub fn in_perf_cache(&self, build_id: &[u8]) -> Option<PathBuf> {
        let (first, rest) = build_id.split_at_checked(1)?;
        Some(self.perf_cache.as_ref()?.join(format!(".build-id/{}/{}", hex(first), hex(rest))))
    }

    /// The file into which `dwz` moved what `debug` shares with others.
    pub(crate) fn supplement(&self, debug: &Arc<ElfFile>, root: &Root) -> Option<Arc<ElfFile>> {
        let SupplementLink { path, id } = SupplementLink::of(debug)?;
        let below_system = path.strip_prefix(SYSTEM_FOLDER).unwrap_or(Path::new(path.file_name().unwrap_or_default()));
        let given = self.folders.iter().map(|base| open_regular(&base.join(below_system)));
        let mut by_name = [root.open(&path)].into_iter().chain(given).filter_map(parse);
        self.by_build_id(&id, root).or_else(|| by_name.find(|file| has_id(file, &id)))
    }

    /// The id by which debuginfod knows the `dwz` file that this module's debug information needs and lacks.
    pub fn missing_supplement(&self, build_id: &[u8], file: Option<Arc<ElfFile>>, origin: &Origin) -> Option<Vec<u8>> {
        let debug = self.find(build_id, file.as_ref(), origin);
        let debug = debug.iter().chain(&file).find(|file| file.header(".debug_info").is_some())?;
        SupplementLink::of(debug).filter(|_| self.supplement(debug, &origin.root).is_none()).map(|link| link.id)
    }

    fn by_build_id(&self, build_id: &[u8], root: &Root) -> Option<Arc<ElfFile>> {
        let (first, rest) = build_id.split_at_checked(1)?;
        let below = |base: &Path| base.join(format!(".build-id/{}/{}.debug", hex(first), hex(rest)));
        let system = below(Path::new(SYSTEM_FOLDER));
        let cached = self.cache.iter().map(|cache| cached_path(cache, build_id));
        let cached = cached.chain(self.in_perf_cache(build_id).map(|place| place.join("debug")));
        let own = self.folders.iter().map(|base| below(base)).chain([system.clone()]).chain(cached);
        let candidates = own.map(|path| open_regular(&path)).chain(std::iter::once_with(|| root.open(&system)));
        candidates.filter_map(parse).find(|debug| has_id(debug, build_id))
    }
}

/// Where a debug file says that its `dwz` file is.
pub(crate) struct SupplementLink {
    pub path: PathBuf,
    /// Its build id, or the checksum that DWARF 5 has in place of one.
    id: Vec<u8>,
}

impl SupplementLink {
    pub fn of(debug: &Arc<ElfFile>) -> Option<SupplementLink> {
        let Some(link) = debug.section(".gnu_debugaltlink") else { return Self::in_debug_sup(debug, false) };
        Self::read(link.bytes, |rest| Some(rest.len()))
    }

    /// Both files have this section, and a flag in it says which is which.
    fn in_debug_sup(file: &Arc<ElfFile>, is_supplement: bool) -> Option<SupplementLink> {
        let mut link = file.section(".debug_sup")?.bytes;
        let (_version, flag) = (link.read_u16().ok()?, link.read_u8().ok()?);
        Self::read(link, |rest| rest.read_uleb128().ok()?.try_into().ok()).filter(|_| (flag != 0) == is_supplement)
    }

    fn read(mut link: Bytes, id_len: impl Fn(&mut Bytes) -> Option<usize>) -> Option<SupplementLink> {
        let path = link.read_null_terminated_slice().ok()?.text_at(0, 4096)?.into();
        let len = id_len(&mut link).filter(|len| (1..=64).contains(len))?;
        Some(SupplementLink { path, id: link.split(len).ok()?.to_slice().ok()?.into_owned() })
    }
}

/// Whether this is the file that a build id, or a link to a `dwz` file, asks for.
pub(crate) fn has_id(file: &Arc<ElfFile>, id: &[u8]) -> bool {
    file.build_id() == id || SupplementLink::in_debug_sup(file, true).is_some_and(|own| own.id == id)
}

fn parse(file: io::Result<File>) -> Option<Arc<ElfFile>> {
    ElfFile::open(file.ok()?).ok()
}

/// The name and checksum in `.gnu_debuglink`.
fn debug_link(file: &Arc<ElfFile>) -> Option<(PathBuf, u32)> {
    let link = file.section(".gnu_debuglink")?.bytes;
    let name = link.text_at(0, 255).filter(|name| !name.contains('/'))?;
    Some((name.into(), link.u32_at(link.len().checked_sub(4)?)?))
}

/// MiniDebugInfo: an ELF file with the symbols that `.dynsym` lacks, compressed into `.gnu_debugdata`.
pub(crate) fn embedded(file: &Arc<ElfFile>) -> Option<Arc<ElfFile>> {
    ElfFile::from_bytes(inflate::mini_debug_info(file.section(".gnu_debugdata")?.bytes)?).ok()
}
