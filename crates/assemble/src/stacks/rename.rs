//! Naming the frames of an existing profile again, from debug files that have turned up since.

use std::{io, path::PathBuf, sync::Arc};

use dawdle_elf::{DebugSearch, ElfFile, Namer, Origin, Root};
use dawdle_profile::{Frame, FrameId, Module, ModuleId, ModuleKind, Profile, Writer};
use rustc_hash::FxHashMap;

use super::naming::{notes_of, write_names};

/// How many frames gained something.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Renamed {
    pub named: usize,
    /// They had a name, and now have lines and inlined functions.
    pub detailed: usize,
    /// Modules whose debug information no longer has the problem that it had.
    pub mended: usize,
}

/// Appends better names to `writer`, which continues `profile`. Only files with a module's build id are believed.
pub fn name_again(profile: &Profile, search: &DebugSearch, writer: &mut Writer) -> io::Result<Renamed> {
    let mut by_module = FxHashMap::<ModuleId, Vec<(FrameId, &Frame)>>::default();
    profile.frames().for_each(|(id, frame)| by_module.entry(frame.module).or_default().push((id, frame)));
    let (root, mut renamed) = (Arc::new(Root::own()?), Renamed::default());
    for (id, module) in profile.modules() {
        let frames = by_module.remove(&id).unwrap_or_default();
        let lacks_debug_info = module.notes.problem.as_deref().is_some_and(Namer::is_about_debug_info);
        // Without any inlined function, a part of the debug information may have been missing unnoticed.
        let is_complete = module.notes.has_debug_info
            && !lacks_debug_info
            && frames.iter().all(|(_, frame)| !frame.names.is_empty())
            && frames.iter().any(|(_, frame)| frame.names.len() > 1);
        if module.kind != ModuleKind::Elf || module.build_id.is_empty() || is_complete {
            continue;
        }
        let (file, origin) = open(module, &root);
        let mut namer = Namer::new(&module.build_id, file, &origin, search);
        for (frame_id, frame) in frames {
            let names = namer.names(frame.address, frame.function_start);
            let Some(outermost) = names.first() else { continue };
            let has_lines = names.iter().any(|name| name.line.is_some());
            let is_better = |old: &dawdle_profile::Name| match module.notes.has_debug_info {
                true => names.len() > frame.names.len() || has_lines && frame.names.iter().all(|name| name.line == 0),
                false => has_lines || outermost.function != profile.string(old.function),
            };
            match frame.names.first() {
                None => renamed.named += 1,
                Some(old) if namer.has_debug_info() && is_better(old) => renamed.detailed += 1,
                Some(_) => continue,
            }
            write_names(frame_id, &names, writer);
        }
        let notes = notes_of(&namer);
        if lacks_debug_info && notes.has_debug_info && notes.problem != module.notes.problem {
            renamed.mended += 1;
            writer.withdraw_problem(id);
        }
        writer.module_notes(id, &notes);
    }
    Ok(renamed)
}

/// The id of the `dwz` file that a module's debug information needs, if that is not on this machine.
pub fn missing_supplement(module: &Module, search: &DebugSearch) -> Option<Vec<u8>> {
    let (file, origin) = open(module, &Arc::new(Root::own().ok()?));
    search.missing_supplement(&module.build_id, file, &origin)
}

/// The module's file, if it is still the same.
fn open(module: &Module, root: &Arc<Root>) -> (Option<Arc<ElfFile>>, Origin) {
    let origin = Origin { path: PathBuf::from(&module.path), root: root.clone() };
    let file = root.open(&origin.path).ok().and_then(|file| ElfFile::open(file).ok());
    (file.filter(|file| file.build_id() == module.build_id), origin)
}
