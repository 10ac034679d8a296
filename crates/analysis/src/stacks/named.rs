//! A profile whose frames have been turned into functions.

use std::sync::OnceLock;

use dawdle_profile::{Event, FunctionId, Functions, Profile, StackId, WakerKind};

use super::library::Facts;

pub struct NamedProfile {
    pub profile: Profile,
    pub functions: Functions,
    facts: OnceLock<Facts>,
    has_wakers: OnceLock<bool>,
    /// By function, whether its name is a lock's.
    pub(super) locks: OnceLock<Vec<bool>>,
}

impl NamedProfile {
    pub(crate) fn new(profile: Profile) -> NamedProfile {
        NamedProfile {
            functions: Functions::new(&profile),
            profile,
            facts: OnceLock::new(),
            has_wakers: OnceLock::new(),
            locks: OnceLock::new(),
        }
    }

    /// Whether the engine saw who ended waits.
    pub(crate) fn has_wakers(&self) -> bool {
        let has_waker =
            |event: Event| event.wait().and_then(|wait| wait.waker).is_some_and(|by| by.kind != WakerKind::Unknown);
        *self.has_wakers.get_or_init(|| self.profile.events.waits().any(has_waker))
    }

    #[inline]
    pub(crate) fn facts(&self) -> &Facts {
        self.facts.get_or_init(|| {
            Facts::of(
                &self.profile,
                &self.functions,
                self.stacks_with(|name| name.ends_with("exc_page_fault") || name == "do_mem_abort"),
            )
        })
    }

    /// By [`StackId::index`]: whether the stack has a function with such a name.
    pub(crate) fn stacks_with(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<bool> {
        self.stacks_where(&Vec::from_iter(self.functions.names().map(is_wanted)))
    }

    /// The same, for a choice by [`FunctionId::index`].
    pub(crate) fn stacks_where(&self, wanted: &[bool]) -> Vec<bool> {
        let mut found = vec![false; self.profile.stack_count()];
        for (stack, callers, frame) in self.profile.stacks() {
            found[stack.index()] =
                found[callers.index()] || self.functions.of_frame(frame).iter().any(|id| wanted[id.index()]);
        }
        found
    }

    /// Innermost first, with inlined functions expanded.
    pub fn functions_of(&self, stack: StackId) -> impl Iterator<Item = FunctionId> {
        self.profile.stack(stack).flat_map(|frame| self.functions.of_frame(frame).iter().rev().copied())
    }

    pub fn has_function(&self, stack: StackId, is_it: impl Fn(&str) -> bool) -> bool {
        self.functions_of(stack).any(|id| is_it(self.functions.name(id)))
    }

    /// Root first.
    pub fn names_of(&self, stack: StackId) -> Vec<&str> {
        let mut names: Vec<&str> = self.functions_of(stack).map(|id| self.functions.name(id)).collect();
        names.reverse();
        names
    }

    /// A wait that outlasted the recording, or that only the exit of its process ended.
    pub(crate) fn never_ended(&self, event: &Event) -> bool {
        let is_exit =
            |waker: dawdle_profile::Waker| self.has_function(waker.kernel_stack, |name| name == "zap_other_threads");
        event.wait().is_some_and(|wait| wait.waker.map_or(wait.open, is_exit))
    }
}
