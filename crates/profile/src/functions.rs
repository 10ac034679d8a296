//! Frames as the functions that views show.
//!
//! A function is its language, its name with its scopes, and the file that defines it. Code without debug information
//! has no such file, and goes with the function of its name if there is just one.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use crate::{
    model::{
        code::Frame,
        ids::FrameId,
        words::{Language, ModuleKind},
    },
    profile::Profile,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(u32);

impl FunctionId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

struct Function {
    name: String,
    /// Only where another function has its name.
    file: Option<String>,
}

pub struct Functions {
    all: Vec<Function>,
    /// Every frame's functions, outermost first, end to end.
    of_frames: Vec<FunctionId>,
    frame_starts: Vec<usize>,
}

/// The file of every function with some name, or `None` if there are several.
type SoleFiles<'a> = FxHashMap<(Language, &'a str), Option<&'a str>>;

impl Functions {
    pub fn new(profile: &Profile) -> Self {
        let mut functions = Functions { all: Vec::new(), of_frames: Vec::new(), frame_starts: vec![0] };
        let (sole_files, mut ids) = (sole_files(profile), FxHashMap::default());
        for frame in &profile.frames {
            let label = frame.names.is_empty().then(|| (Cow::from(label(profile, frame)), None));
            let named = frame.names.iter().map(|name| {
                let (text, file) = (profile.string(name.function), profile.string(name.defined_in));
                let is_shared = sole_files.get(&(frame.language, text)) == Some(&None);
                (Cow::from(text), Some(file).filter(|file| is_shared && !file.is_empty()))
            });
            for (name, file) in named.chain(label) {
                let id = *ids.entry((frame.language, name, file)).or_insert_with_key(|(_, name, file)| {
                    functions.all.push(Function { name: name.to_string(), file: file.map(String::from) });
                    FunctionId(functions.all.len() as u32 - 1)
                });
                functions.of_frames.push(id);
            }
            functions.frame_starts.push(functions.of_frames.len());
        }
        functions
    }

    pub fn name(&self, id: FunctionId) -> &str {
        &self.all[id.index()].name
    }

    /// The file that defines it, if that is what tells it from another function with its name.
    pub fn distinguishing_file(&self, id: FunctionId) -> Option<&str> {
        self.all[id.index()].file.as_deref()
    }

    /// In the order of [`FunctionId::index`].
    pub fn ids(&self) -> impl Iterator<Item = FunctionId> + use<> {
        (0..self.all.len() as u32).map(FunctionId)
    }

    /// Every name, in the same order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.all.iter().map(|function| function.name.as_str())
    }

    /// Outermost first; never empty.
    #[inline]
    pub fn of_frame(&self, frame: FrameId) -> &[FunctionId] {
        &self.of_frames[self.frame_starts[frame.index()]..self.frame_starts[frame.index() + 1]]
    }
}

fn sole_files(profile: &Profile) -> SoleFiles<'_> {
    let mut files = SoleFiles::default();
    for frame in &profile.frames {
        for name in &frame.names {
            if let Some(file) = Some(profile.string(name.defined_in)).filter(|file| !file.is_empty()) {
                let sole = files.entry((frame.language, profile.string(name.function))).or_insert(Some(file));
                sole.take_if(|known| *known != file);
            }
        }
    }
    files
}

/// What stands for a frame without a name. All of one function's samples get the same label.
fn label(profile: &Profile, frame: &Frame) -> String {
    let module = profile.module(frame.module);
    match module.kind {
        ModuleKind::Elf => format!("{}+{:#x}", module.file_name(), frame.function_start.unwrap_or(frame.address)),
        _ if module.path.starts_with('[') => module.path.clone(),
        _ => format!("[{}]", module.file_name()),
    }
}
