//! Frames by name, and stacks as paths through them, each stored once.

use dawdle_analysis::{View, words::chain};
use dawdle_profile::{End, FrameId, Language, StackId, UserStack};
use rustc_hash::FxHashMap;
use serde::Serialize;

const LONGEST_NAME_BYTES: usize = 2000;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum FrameKind {
    User,
    Kernel,
    /// Stands for the callers of a stack that stopped.
    Cut,
    Wait,
    Waker,
    /// The name of a request or of a family of threads.
    Group,
}

#[derive(Clone, Serialize)]
struct Frame {
    name: String,
    kind: FrameKind,
    /// `None` until it is known, and empty if several modules have a function of this name.
    module: Option<String>,
    /// For the functions of a language's runtime.
    #[serde(skip_serializing_if = "Option::is_none")]
    language: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    short: Option<String>,
}

/// Frame 0 and path 0 are none.
#[derive(Clone, Serialize)]
pub(super) struct Stacks {
    frames: Vec<Frame>,
    /// For each path: how far back its callers' path is, its last frame, and the path of its frames that matter.
    backs: Vec<u32>,
    leaves: Vec<u32>,
    keys: Vec<u32>,
    #[serde(skip)]
    frame_ids: FxHashMap<(FrameKind, String), u32>,
    #[serde(skip)]
    path_ids: FxHashMap<(u32, u32), u32>,
    #[serde(skip)]
    of_view: OfView,
}

/// By the ids of one profile.
#[derive(Clone, Default)]
struct OfView {
    frames: FxHashMap<FrameId, Vec<u32>>,
    /// With how a user stack ends; `None` for a kernel stack.
    paths: FxHashMap<(StackId, Option<End>), u32>,
}

impl Default for Stacks {
    fn default() -> Stacks {
        let frames =
            vec![Frame { name: String::new(), kind: FrameKind::Group, module: None, language: None, short: None }];
        let (frame_ids, path_ids, of_view) = Default::default();
        Stacks { frames, backs: vec![0], leaves: vec![0], keys: vec![0], frame_ids, path_ids, of_view }
    }
}

impl Stacks {
    pub fn frame(&mut self, kind: FrameKind, name: &str) -> u32 {
        *self.frame_ids.entry((kind, name.into())).or_insert_with(|| {
            let kept = &name[..name.floor_char_boundary(LONGEST_NAME_BYTES)];
            let name = if kept.len() < name.len() { format!("{kept}…") } else { name.into() };
            // The page shortens C++'s and Rust's names by itself.
            let short = (kind == FrameKind::User && !name.contains("::")).then(|| chain::without_path(&name));
            let short = short.filter(|short| *short != name);
            self.frames.push(Frame { name, kind, module: None, language: None, short });
            self.frames.len() as u32 - 1
        })
    }

    /// The path of `frame` called from `callers`.
    pub fn extend(&mut self, callers: u32, frame: u32) -> u32 {
        *self.path_ids.entry((callers, frame)).or_insert_with(|| {
            let path = self.backs.len() as u32;
            self.backs.push(path - callers);
            self.leaves.push(frame);
            self.keys.push(0);
            path
        })
    }

    /// From names, root first. If `is_cut`, the first stands for what is missing.
    pub fn named_path(&mut self, names: &[String], is_cut: bool) -> u32 {
        names.iter().enumerate().fold(0, |path, (depth, name)| {
            let frame = self.frame(if is_cut && depth == 0 { FrameKind::Cut } else { FrameKind::User }, name);
            self.extend(path, frame)
        })
    }

    pub fn user_path(&mut self, view: &View, stack: UserStack) -> u32 {
        if let Some(&path) = self.of_view.paths.get(&(stack.frames, Some(stack.end))) {
            return path;
        }
        let marker = self.named_path(stack.end.marker().as_slice(), true);
        let path = self.walk(view, marker, stack.frames, FrameKind::User);
        self.keys[path as usize] = self.named_path(&view.focus_of(stack, StackId::EMPTY), marker != 0);
        self.of_view.paths.insert((stack.frames, Some(stack.end)), path);
        path
    }

    pub fn kernel_path(&mut self, view: &View, stack: StackId) -> u32 {
        if let Some(&path) = self.of_view.paths.get(&(stack, None)) {
            return path;
        }
        let path = self.walk(view, 0, stack, FrameKind::Kernel);
        // Under any user stack, one frame stands for it.
        if let [_, mark] = &view.focus_of(UserStack::empty(End::Unknown), stack)[..] {
            let mark = self.frame(FrameKind::Kernel, mark);
            self.keys[path as usize] = self.extend(0, mark);
        }
        self.of_view.paths.insert((stack, None), path);
        path
    }

    fn walk(&mut self, view: &View, mut path: u32, stack: StackId, kind: FrameKind) -> u32 {
        let mut known = std::mem::take(&mut self.of_view.frames);
        for id in Vec::from_iter(view.profile.stack(stack)).into_iter().rev() {
            for &frame in &*known.entry(id).or_insert_with(|| self.functions(view, id, kind)) {
                path = self.extend(path, frame);
            }
        }
        self.of_view.frames = known;
        path
    }

    fn functions(&mut self, view: &View, id: FrameId, kind: FrameKind) -> Vec<u32> {
        let module = view.profile.module(view.profile.frame(id).module).file_name();
        let language = Some(view.profile.frame(id).language).filter(|&language| language != Language::Native);
        let function = |&function| {
            let frame = self.frame(kind, view.functions.name(function));
            self.frames[frame as usize].language = language.map(Language::word);
            let known = self.frames[frame as usize].module.get_or_insert_with(|| module.into());
            if known != module {
                known.clear();
            }
            frame
        };
        view.functions.of_frame(id).iter().map(function).collect()
    }
}
