//! The frames of a stack that matter to someone reading one line about it.

use dawdle_profile::{End, FrameId, FunctionId, Name, StackId, UserStack};

use super::{
    library::{Facts, START_UP, Step},
    named::NamedProfile,
    origin::Origin,
};

/// One step of a focused stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Label {
    Function(FunctionId),
    /// Stands for the callers of a stack that was cut.
    Cut(End),
    /// Stands for the kernel's frames.
    Kernel,
    PageFault,
}

impl Label {
    pub fn text(self, view: &NamedProfile) -> String {
        match self {
            Label::Function(id) => view.functions.name(id).into(),
            Label::Cut(end) => end.marker().unwrap_or_default(),
            Label::Kernel => "[kernel]".into(),
            Label::PageFault => "[page fault]".into(),
        }
    }
}

/// Outermost first.
#[inline]
pub(crate) fn steps_of(view: &NamedProfile, frame: FrameId) -> &[Step] {
    let Facts { steps, frame_starts, .. } = view.facts();
    &steps[frame_starts[frame.index()]..frame_starts[frame.index() + 1]]
}

/// Root first.
fn steps(view: &NamedProfile, stack: StackId) -> Vec<Step> {
    let mut steps = Vec::with_capacity(64);
    view.profile.stack(stack).for_each(|frame| steps.extend(steps_of(view, frame).iter().rev()));
    steps.reverse();
    steps
}

#[inline]
pub(crate) fn is_page_fault(view: &NamedProfile, kernel_stack: StackId) -> bool {
    view.facts().faults[kernel_stack.index()]
}

/// How many frames are the program's own, and not a system library's or its language's.
pub(crate) fn own_depth(view: &NamedProfile, stack: StackId) -> usize {
    steps(view, stack).iter().filter(|step| !step.is_library).count()
}

/// Root first: only the program's own functions.
pub(crate) fn own_chain(view: &NamedProfile, stack: UserStack) -> Vec<Label> {
    let all = steps(view, stack.frames);
    // An extension's own functions are that much detail of the call to it.
    let has_runtime = all.iter().any(|step| !matches!(step.origin, Origin::Native | Origin::Glue));
    let own = all
        .into_iter()
        .filter(|step| !step.is_library && (!has_runtime || step.origin != Origin::Native))
        .map(|step| Label::Function(step.function));
    (stack.end != End::Root).then_some(Label::Cut(stack.end)).into_iter().chain(own).collect()
}

impl NamedProfile {
    /// The file and the line of the innermost of the user's own functions, if that is a runtime's.
    pub(crate) fn own_line(&self, stack: StackId) -> Option<&Name> {
        let is_own = |frame: &FrameId| {
            steps_of(self, *frame).iter().any(|step| matches!(step.origin, Origin::Own | Origin::TopLevel))
        };
        self.profile.frame(self.profile.stack(stack).find(is_own)?).names.last().filter(|name| name.line != 0)
    }

    /// The names of the frames that matter, root first. Where none is the program's own, only the innermost few do.
    pub fn focus_of(&self, stack: UserStack, kernel_stack: StackId) -> Vec<String> {
        const INNERMOST: usize = 4;
        let mut names = Vec::from_iter(focus(self, stack, kernel_stack).into_iter().map(|label| label.text(self)));
        if names.len() > 2 * INNERMOST && own_depth(self, stack.frames) == 0 {
            names.splice(usize::from(stack.end != End::Root)..names.len() - INNERMOST, ["[libraries]".into()]);
        }
        names
    }
}

/// Root first: the program's own functions, and the library function that the last of them called. Left out are the
/// frames that start a thread, library internals, callers without a name, and repeats.
pub(crate) fn focus(view: &NamedProfile, stack: UserStack, kernel_stack: StackId) -> Vec<Label> {
    // Such a frame already says that nothing was sampled.
    let is_marker = |id: &FunctionId| stack.end == End::NotSampled && view.functions.name(*id).starts_with("[kernel,");
    if let Some(marker) =
        view.functions_of(stack.frames).chain(view.functions_of(kernel_stack)).next().filter(is_marker)
    {
        return vec![Label::Function(marker)];
    }
    let mut labels = Vec::from_iter((stack.end != End::Root).then_some(Label::Cut(stack.end)));
    let is_kernel_thread = stack.is_of_kernel_thread();
    let all = steps(view, if is_kernel_thread { kernel_stack } else { stack.frames });
    let shown: Vec<Step> = match (super::runtime_focus::shown(&all), all.iter().rposition(|step| !step.is_library)) {
        (Some(shown), _) => shown,
        (_, Some(last_own)) => {
            let callers = all[..last_own].iter().filter(|step| !step.is_library);
            // Without any names, addresses are all there is to go by.
            let has_names = all.iter().any(|step| step.is_named && !step.is_library);
            let called = all[last_own + 1..].iter().find(|step| step.is_named).or(all.get(last_own + 1));
            // Its caller says which call it is, and it says nothing.
            let called =
                called.filter(|step| view.functions.name(step.function) != "syscall" || !all[last_own].is_named);
            let is_glue = called.is_some() && has_names && !all[last_own].is_named;
            let innermost = Some(&all[last_own]).filter(|_| !is_glue);
            callers.filter(|step| step.is_named || !has_names).chain(innermost).chain(called).copied().collect()
        }
        (_, None) => {
            let starts_thread = |step: &&Step| {
                let name = view.functions.name(step.function);
                START_UP.contains(&name) || name.starts_with("__libc_start")
            };
            let skipped = all.iter().take_while(starts_thread).count();
            all[skipped.min(all.len().saturating_sub(1))..].to_vec()
        }
    };
    labels.extend(shown.iter().map(|step| Label::Function(step.function)));
    labels.dedup();
    if !is_kernel_thread && kernel_stack != StackId::EMPTY {
        labels.push(if is_page_fault(view, kernel_stack) { Label::PageFault } else { Label::Kernel });
    }
    labels
}
