//! Stacks and frames under ids that are the same on every host, and which of them the server has.

use std::hash::Hasher;

use dawdle_analysis::View;
use dawdle_profile::{Frame, FrameId, Profile, StackId, hex};
use rustc_hash::FxHashSet;
use siphasher::sip::SipHasher13;

use super::wire::Put;

/// A stack's row has its names in short. Its frames have them whole.
const MOST_NAMES: usize = 128;
const MOST_NAME_BYTES: usize = 256;
/// Just under what a table of a megabyte holds.
const MOST_KNOWN: usize = 110_000;
const HOUR: u32 = 3600;

/// An id for the values that `fill` puts. It is never 0.
pub fn id_of(fill: impl FnOnce(&mut Put<'_>)) -> u64 {
    let (mut bytes, mut hasher) = (Vec::new(), SipHasher13::new());
    fill(&mut Put(&mut bytes));
    hasher.write(&bytes);
    hasher.finish().max(1)
}

pub struct Stacks<'a> {
    view: &'a View,
    frame_ids: Vec<u64>,
    stack_ids: Vec<u64>,
}

impl<'a> Stacks<'a> {
    pub fn of(view: &'a View) -> Self {
        let profile = &view.profile;
        let frame_id = |(_, frame): (_, &Frame)| {
            let module = profile.module(frame.module);
            id_of(|put| put_code(put.text(&module.path).text(&hex(&module.build_id)), profile, frame))
        };
        let (frame_ids, mut stack_ids) =
            (Vec::from_iter(profile.frames().map(frame_id)), vec![0; profile.stack_count()]);
        for (stack, callers, frame) in profile.stacks() {
            stack_ids[stack.index()] =
                id_of(|put| _ = put.u64(stack_ids[callers.index()]).u64(frame_ids[frame.index()]));
        }
        Stacks { view, frame_ids, stack_ids }
    }

    pub fn id(&self, stack: StackId) -> u64 {
        self.stack_ids[stack.index()]
    }

    /// Those that events name, again and again.
    fn used(&self) -> impl Iterator<Item = StackId> {
        let all = self.view.unordered_events().flat_map(|event| {
            let waker = event.wait().and_then(|wait| wait.waker);
            let of_waker = [waker.and_then(|by| Some(by.stack?.frames)), waker.map(|by| by.kernel_stack)];
            [event.stack.frames, event.kernel_stack].into_iter().chain(of_waker.into_iter().flatten())
        });
        all.filter(|&stack| stack != StackId::EMPTY)
    }

    pub fn put_stack(&self, put: &mut Put<'_>, stack: StackId) {
        let view = self.view;
        let frames = Vec::from_iter(view.profile.stack(stack).map(|frame| self.frame_ids[frame.index()]));
        let names = view.functions_of(stack).take(MOST_NAMES).map(|function| view.functions.name(function));
        let names = Vec::from_iter(names.map(|name| &name[..name.floor_char_boundary(MOST_NAME_BYTES)]));
        put.u64(self.id(stack)).array(frames.into_iter().rev(), Put::u64).texts(names.into_iter().rev());
    }

    pub fn put_frame(&self, put: &mut Put<'_>, id: FrameId) {
        let (profile, frame) = (&self.view.profile, self.view.profile.frame(id));
        let module = profile.module(frame.module);
        put.u64(self.frame_ids[id.index()]).text(&module.path).text(module.kind.word()).text(&hex(&module.build_id));
        put.text(module.notes.debug_package.as_deref().unwrap_or_default()).flag(module.notes.has_debug_info);
        put_code(put.text(module.notes.problem.as_deref().unwrap_or_default()), profile, frame);
        put.text(frame.language.word());
    }
}

fn put_code(put: &mut Put<'_>, profile: &Profile, frame: &Frame) {
    put.u64(frame.address).u64(frame.function_start.unwrap_or(0));
    put.texts(frame.names.iter().map(|name| profile.string(name.function)));
    put.texts(frame.names.iter().map(|name| profile.string(name.file)));
    put.array(frame.names.iter().map(|name| name.line), Put::u32);
}

/// The ids that the server has taken within one hour. So each day's partition has all of that day's stacks, and a
/// table that was emptied soon has them again.
#[derive(Default)]
pub struct Known {
    hour: u32,
    taken: FxHashSet<u64>,
    on_their_way: FxHashSet<u64>,
}

impl Known {
    /// What must be sent for the profile that began at `started`.
    pub fn news(&mut self, stacks: &Stacks<'_>, started: u32) -> (Vec<StackId>, Vec<FrameId>) {
        if std::mem::replace(&mut self.hour, started / HOUR) != self.hour {
            self.forget();
        }
        self.on_their_way = FxHashSet::default();
        let mut is_new = |id| !self.taken.contains(&id) && self.on_their_way.insert(id);
        let new_stacks = Vec::from_iter(stacks.used().filter(|&stack| is_new(stacks.id(stack))));
        let frames = new_stacks.iter().flat_map(|&stack| stacks.view.profile.stack(stack));
        let new_frames = frames.filter(|frame| is_new(stacks.frame_ids[frame.index()])).collect();
        (new_stacks, new_frames)
    }

    /// The server has taken the last [`Known::news`].
    pub fn confirm(&mut self) {
        let room = MOST_KNOWN - self.taken.len();
        self.taken.extend(std::mem::take(&mut self.on_their_way).into_iter().take(room));
    }

    /// Whether anything was known.
    pub fn forget(&mut self) -> bool {
        !std::mem::take(&mut self.taken).is_empty()
    }
}
