//! Summing events by stack, which every view does first: there are millions of events, and far fewer stacks.

use std::hash::{Hash, Hasher};

use dawdle_profile::{End, Event, StackId, UserStack};
use rustc_hash::FxHashMap;

use crate::{
    stacks::focus::{Label, focus, is_page_fault},
    view::{Doing, Times, View, add},
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum KernelPart {
    User,
    Kernel,
    PageFault,
    /// The frames are the kernel's: it is a kernel thread, or nothing else was sampled.
    KernelAlone,
}

/// Time of one kind that has the same frames that matter.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StackKey {
    pub frames: StackId,
    pub end: End,
    pub place: KernelPart,
    pub doing: Doing,
}

impl Hash for StackKey {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let StackKey { frames, end, place, doing } = *self;
        state.write_u64(frames.index() as u64 | (end as u64) << 32 | (place as u64) << 40 | (doing as u64) << 48);
    }
}

impl StackKey {
    #[inline(always)]
    pub fn of(view: &View, event: &Event, doing: Doing) -> StackKey {
        let UserStack { frames, end, .. } = event.stack;
        // Every wait is in the kernel, which is worth saying only where there is nothing else to show.
        let shows_kernel = event.wait().is_none() || frames == StackId::EMPTY;
        let (frames, place) = match event.kernel_stack {
            kernel if event.stack.is_of_kernel_thread() || event.stack == UserStack::empty(End::NotSampled) => {
                (kernel, KernelPart::KernelAlone)
            }
            kernel if kernel == StackId::EMPTY || !shows_kernel => (frames, KernelPart::User),
            kernel => (frames, if is_page_fault(view, kernel) { KernelPart::PageFault } else { KernelPart::Kernel }),
        };
        StackKey { frames, end, place, doing }
    }

    /// What stands for the kernel's frames under a user stack.
    pub fn mark(self) -> Option<Label> {
        match self.place {
            KernelPart::Kernel => Some(Label::Kernel),
            KernelPart::PageFault => Some(Label::PageFault),
            KernelPart::User | KernelPart::KernelAlone => None,
        }
    }

    pub fn stack(self) -> UserStack {
        UserStack { frames: self.frames, end: self.end, inferred: false }
    }

    pub fn focus(self, view: &View) -> Vec<Label> {
        let mut labels = focus(view, self.stack(), StackId::EMPTY);
        labels.extend(self.mark());
        labels
    }
}

/// By user stack; a kernel thread's is its kernel stack.
pub(crate) fn times_by_stack(view: &View) -> FxHashMap<UserStack, Times> {
    let (mut by_key, mut by_stack) = (FxHashMap::default(), FxHashMap::<UserStack, Times>::default());
    for event in view.unordered_events() {
        for (doing, ns) in view.parts(&event) {
            add(&mut by_key, StackKey::of(view, &event, doing), ns);
        }
    }
    by_key.into_iter().for_each(|(key, ns)| by_stack.entry(key.stack()).or_default().add(key.doing, ns));
    by_stack
}
