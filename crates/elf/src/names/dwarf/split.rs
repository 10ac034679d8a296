//! Split DWARF: the units that `-gsplit-dwarf` leaves in `.dwo` files, or `dwp` gathers into a package.

use std::{
    cell::OnceCell,
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use addr2line::{LookupContinuation, LookupResult, SplitDwarfLoad};
use dawdle_unwind::Bytes;
use gimli::{Dwarf, DwarfPackage, DwoId, Reader, SectionId};

use super::{
    problem::Problem,
    sections::{is_unused, section},
};
use crate::{
    binary::{file::ElfFile, regular_file::open_regular},
    debug_files::search::{DebugSearch, Origin, SYSTEM_FOLDER},
    names::name::MAX_NAME_BYTES,
};

/// Of a section of a `.dwo` file, which is read whole.
const MAX_SECTION_BYTES: usize = 256 << 20;
/// With `-fdebug-types-section`, each type has a `.debug_info.dwo` of its own.
const MAX_UNITS: usize = 1 << 16;

pub(super) struct SplitUnits {
    origin: Origin,
    folders: Vec<PathBuf>,
    packages: OnceCell<Vec<DwarfPackage<Bytes>>>,
    /// About the first unit that was wanted in vain.
    pub problem: Option<Problem>,
}

impl SplitUnits {
    pub fn new(origin: &Origin, search: &DebugSearch) -> SplitUnits {
        SplitUnits { origin: origin.clone(), folders: search.folders.clone(), packages: OnceCell::new(), problem: None }
    }

    /// Gives a look-up the units that it asks for. Without one, it goes on with the lines that the program itself has.
    pub fn complete<L: LookupContinuation<Buf = Bytes>>(&mut self, mut lookup: LookupResult<L>) -> L::Output {
        loop {
            match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => {
                    let unit = self.find(&load).map_err(|problem| _ = self.problem.get_or_insert(problem));
                    lookup = continuation.resume(unit.ok().map(Arc::new));
                }
            }
        }
    }

    fn find(&self, wanted: &SplitDwarfLoad<Bytes>) -> Result<Dwarf<Bytes>, Problem> {
        let packed = |package: &DwarfPackage<Bytes>| package.find_cu(wanted.dwo_id, &wanted.parent).ok()?;
        let mut packed = self.packages.get_or_init(|| self.open_packages()).iter().filter_map(packed);
        if let Some(unit) = packed.find_map(|dwarf| only_unit(dwarf, wanted.dwo_id)) {
            return Ok(unit);
        }
        let path = |text: &Option<Bytes>| {
            PathBuf::from(text.as_ref().and_then(|text| text.text_at(0, MAX_NAME_BYTES)).unwrap_or_default())
        };
        let (name, built_in) = (path(&wanted.path), path(&wanted.comp_dir));
        // With `-ffile-prefix-map`, the folder of the build is relative too.
        let beside = self.origin.path.parent().unwrap_or(Path::new("/"));
        let recorded = beside.join(built_in).join(&name);
        let tails = [name.strip_prefix("/").unwrap_or(&name), Path::new(name.file_name().unwrap_or_default())];
        let in_root = [recorded.clone(), beside.join(tails[0]), beside.join(tails[1])];
        let mut problem = Problem::NoSplitUnit(recorded);
        for (path, file) in self.candidates(&in_root, &tails) {
            match ElfFile::open(file).ok().and_then(|file| read_unit(&file, wanted)) {
                Some(unit) => return Ok(unit),
                None if matches!(problem, Problem::NoSplitUnit(_)) => problem = Problem::OtherSplitUnit(path),
                None => {}
            }
        }
        Err(problem)
    }

    fn open_packages(&self) -> Vec<DwarfPackage<Bytes>> {
        let path = self.origin.path.with_added_extension("dwp");
        let tails = [path.strip_prefix("/").unwrap_or(&path), Path::new(path.file_name().unwrap_or_default())];
        let in_root = [path.clone(), Path::new(SYSTEM_FOLDER).join(tails[0])];
        let open = |(_, file)| {
            let file = ElfFile::open(file).ok()?;
            DwarfPackage::load(|id| section(&file, id.dwo_name().unwrap_or_default()), Bytes::default()).ok()
        };
        self.candidates(&in_root, &tails).filter_map(open).collect()
    }

    /// The files that exist at these paths in the target's root, and with these `tails` in each `--debug-dir`.
    fn candidates(&self, in_root: &[PathBuf], tails: &[&Path]) -> impl Iterator<Item = (PathBuf, File)> {
        let opened = |path: PathBuf, file: io::Result<File>| Some((path, file.ok()?));
        // The target wrote the name, which must not lead out of the folder.
        let stays_inside = |tail: &&&Path| !tail.components().any(|part| part == std::path::Component::ParentDir);
        let given =
            self.folders.iter().flat_map(move |base| tails.iter().filter(stays_inside).map(|tail| base.join(tail)));
        let in_root = in_root.iter().filter_map(move |path| opened(path.clone(), self.origin.root.open(path)));
        in_root.chain(given.filter_map(move |path| opened(path.clone(), open_regular(&path))))
    }
}

/// The sections are copied, since a large program has more `.dwo` files than can stay open.
fn read_unit(file: &Arc<ElfFile>, wanted: &SplitDwarfLoad<Bytes>) -> Option<Dwarf<Bytes>> {
    let copy = |bytes: Bytes| match bytes.len() <= MAX_SECTION_BYTES {
        true => Ok(Bytes::from(bytes.to_slice()?.into_owned())),
        false => Err(gimli::Error::Io),
    };
    let shared = |id: SectionId| match id.dwo_name().filter(|_| id != SectionId::DebugInfo && !is_unused(id)) {
        Some(name) => copy(section(file, name)?),
        None => Ok(Bytes::default()),
    };
    let mut dwarf = Dwarf::load(shared).ok()?;
    dwarf.make_dwo(&wanted.parent);
    let sections = file.sections.iter().filter(|section| section.name == ".debug_info.dwo");
    let unit = sections.filter_map(|section| file.contents_of(section)).find_map(|section| {
        dwarf.debug_info = section.bytes.into();
        unit_with_id(&dwarf, wanted.dwo_id)
    })?;
    dwarf.debug_info = copy(unit).ok()?.into();
    Some(dwarf)
}

/// A look-up takes the first unit, whatever its id.
fn only_unit(dwarf: Dwarf<Bytes>, id: DwoId) -> Option<Dwarf<Bytes>> {
    Some(Dwarf { debug_info: unit_with_id(&dwarf, id)?.into(), ..dwarf })
}

fn unit_with_id(dwarf: &Dwarf<Bytes>, id: DwoId) -> Option<Bytes> {
    use gimli::{Section, UnitType};
    let mut headers = dwarf.units();
    let headers = std::iter::from_fn(|| headers.next().ok()?).take(MAX_UNITS);
    let mut units = headers.filter(|header| !matches!(header.type_(), UnitType::SplitType { .. }));
    let header = units.find(|header| dwarf.unit(header.clone()).is_ok_and(|unit| unit.dwo_id == Some(id)))?;
    dwarf.debug_info.reader().from_offset(header.offset().0).ok()?.split(header.length_including_self()).ok()
}
