//! Naming the frames of an existing profile again, from debug files that have turned up since.

use std::{
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
};

use dawdle_elf::{DebugSearch, ElfFile, Name, Namer, Origin, Root};
use dawdle_profile::{Frame, FrameId, ModuleId, ModuleKind, Profile, Writer};
use rustc_hash::FxHashMap;

use crate::naming::{notes_of, write_names};

/// How many frames gained something.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Renamed {
    pub named: usize,
    /// They had a name, and now have lines and inlined functions.
    pub detailed: usize,
}

/// Appends better names to `writer`, which continues `profile`. Only files with a module's build id are believed.
pub fn name_again(profile: &Profile, search: &DebugSearch, writer: &mut Writer<impl Write>) -> io::Result<Renamed> {
    let mut by_module = FxHashMap::<ModuleId, Vec<(FrameId, &Frame)>>::default();
    profile.frames().for_each(|(id, frame)| by_module.entry(frame.module).or_default().push((id, frame)));
    let (root, mut renamed) = (Arc::new(Root::own()?), Renamed::default());
    for (id, module) in profile.modules() {
        let frames = by_module.remove(&id).unwrap_or_default();
        let is_complete = module.notes.has_debug_info && frames.iter().all(|(_, frame)| !frame.names.is_empty());
        if module.kind != ModuleKind::Elf || module.build_id.is_empty() || is_complete {
            continue;
        }
        let origin = Origin { path: PathBuf::from(&module.path), root: root.clone() };
        let file = root.open(&origin.path).ok().and_then(|file| ElfFile::open(file).ok());
        let mut namer =
            Namer::new(&module.build_id, file.filter(|file| file.build_id() == module.build_id), &origin, search);
        for (frame_id, frame) in frames {
            let names = namer.names(frame.address, frame.function_start);
            let has_lines = |names: &[Name]| names.iter().any(|name| name.line.is_some());
            if frame.names.is_empty() && !names.is_empty() {
                renamed.named += 1;
            } else if has_lines(&names) && namer.has_debug_info() && !module.notes.has_debug_info {
                renamed.detailed += 1;
            } else {
                continue;
            }
            write_names(frame_id, &names, writer);
        }
        writer.module_notes(id, &notes_of(&namer));
    }
    Ok(renamed)
}
