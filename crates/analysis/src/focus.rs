//! The frames of a stack that matter to someone reading one line about it.

use dawdle_profile::{End, FrameId, FunctionId, Module, ModuleKind, StackId, UserStack};
use rustc_hash::FxHashMap;

use crate::View;

/// Their functions say what was asked for, and their callers say why.
const SYSTEM_LIBRARIES: [&str; 10] =
    ["libc.so", "libc-", "ld-", "libpthread", "libm.so", "libstdc++", "libc++", "libgcc_s", "librt", "[vdso]"];
const RUNTIME_PREFIXES: [&str; 18] = [
    "tokio::",
    "hyper",
    "axum::",
    "tower",
    "futures_",
    "dawdle::",
    "std::",
    "core::",
    "alloc::",
    "__gnu_cxx::",
    "__rust",
    "runtime.",
    "syscall.",
    "internal/",
    "__libc_",
    "__GI_",
    "_dl_",
    "__lll_",
];
/// Inlined functions often have no path in their names, but their source files tell.
const RUNTIME_SOURCES: [&str; 4] = ["/rustc/", "/rust/deps/", "/rustlib/src/rust/library/", "/include/c++/"];
const START_UP: [&str; 6] = ["_start", "start_thread", "clone", "clone3", "__clone", "__clone3"];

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
    pub fn text(self, view: &View) -> String {
        match self {
            Label::Function(id) => view.functions.name(id).into(),
            Label::Cut(end) => end.marker().unwrap_or_default(),
            Label::Kernel => "[kernel]".into(),
            Label::PageFault => "[page fault]".into(),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub function: FunctionId,
    pub is_library: bool,
    pub is_named: bool,
}

/// What is known of each frame and stack, which is too slow to work out for every use.
pub(crate) struct Facts {
    /// Every frame's steps, outermost first, end to end.
    steps: Vec<Step>,
    frame_starts: Vec<usize>,
    /// By stack.
    faults: Vec<bool>,
}

impl Facts {
    pub fn of(view: &View) -> Facts {
        let is_runtime = |name: &str| candidates(name).all(is_runtime);
        let is_system = |module: &Module| {
            module.kind == ModuleKind::Elf && SYSTEM_LIBRARIES.iter().any(|name| module.file_name().starts_with(name))
        };
        let functions: Vec<bool> = view.functions.names().map(is_runtime).collect();
        let modules: Vec<bool> = view.profile.modules().map(|(_, module)| is_system(module)).collect();
        let (mut steps, mut frame_starts, mut sources) = (Vec::new(), vec![0], FxHashMap::default());
        for (id, frame) in view.profile.frames() {
            steps.extend(view.functions.of_frame(id).iter().enumerate().map(|(depth, &function)| {
                let source = frame.names.get(depth).map(|name| name.file).unwrap_or_default();
                let in_runtime_source = *sources.entry(source).or_insert_with(|| {
                    RUNTIME_SOURCES.iter().any(|folder| view.profile.string(source).contains(folder))
                });
                let is_library = modules[frame.module.index()] || functions[function.index()] || in_runtime_source;
                Step { function, is_library, is_named: !frame.names.is_empty() }
            }));
            frame_starts.push(steps.len());
        }
        Facts { steps, frame_starts, faults: view.stacks_with(|name| name.ends_with("exc_page_fault")) }
    }
}

fn is_runtime(name: &str) -> bool {
    // `<u64 as core::fmt::Display>::fmt` belongs to the trait.
    let of_trait = name.split_once(" as ").filter(|(own, _)| own.starts_with('<') && !own.contains("::"));
    let name = of_trait.map_or(name, |(_, of_trait)| of_trait).trim_start_matches(['<', '&']);
    RUNTIME_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) || START_UP.contains(&name)
}

/// The functions that a name may stand for: `a or b [folded]` is the code of both.
pub(crate) fn candidates(name: &str) -> impl Iterator<Item = &str> {
    let (list, most) = name.strip_suffix(" [folded]").map_or((name, 1), |list| (list, usize::MAX));
    list.trim_end_matches(" or others").splitn(most, " or ")
}

/// Outermost first.
#[inline]
pub(crate) fn steps_of(view: &View, frame: FrameId) -> &[Step] {
    let Facts { steps, frame_starts, .. } = view.facts();
    &steps[frame_starts[frame.index()]..frame_starts[frame.index() + 1]]
}

/// Root first.
fn steps(view: &View, stack: StackId) -> Vec<Step> {
    let mut steps = Vec::with_capacity(64);
    view.profile.stack(stack).for_each(|frame| steps.extend(steps_of(view, frame).iter().rev()));
    steps.reverse();
    steps
}

#[inline]
pub(crate) fn is_page_fault(view: &View, kernel_stack: StackId) -> bool {
    view.facts().faults[kernel_stack.index()]
}

/// How many frames are the program's own, and not a system library's or its language's.
pub(crate) fn own_depth(view: &View, stack: StackId) -> usize {
    steps(view, stack).iter().filter(|step| !step.is_library).count()
}

/// Root first: only the program's own functions.
pub(crate) fn own_chain(view: &View, stack: UserStack) -> Vec<Label> {
    let own = steps(view, stack.frames)
        .into_iter()
        .filter(|step| !step.is_library)
        .map(|step| Label::Function(step.function));
    (stack.end != End::Root).then_some(Label::Cut(stack.end)).into_iter().chain(own).collect()
}

impl View {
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
pub(crate) fn focus(view: &View, stack: UserStack, kernel_stack: StackId) -> Vec<Label> {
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
    let shown: Vec<Step> = match all.iter().rposition(|step| !step.is_library) {
        Some(last_own) => {
            let callers = all[..last_own].iter().filter(|step| !step.is_library);
            // Without any names, addresses are all there is to go by.
            let has_names = all.iter().any(|step| step.is_named && !step.is_library);
            let called = all[last_own + 1..].iter().find(|step| step.is_named).or(all.get(last_own + 1));
            let is_glue = called.is_some() && has_names && !all[last_own].is_named;
            let innermost = Some(&all[last_own]).filter(|_| !is_glue);
            callers.filter(|step| step.is_named || !has_names).chain(innermost).chain(called).copied().collect()
        }
        None => {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folded_code_is_a_librarys_only_if_all_its_functions_are() {
        let is_library = |name| candidates(name).all(is_runtime);
        assert!(is_library("<u64 as core::fmt::Display>::fmt or std::fmt::write or others [folded]"));
        assert!(!is_library("std::vector<int>::size or store::Row::len [folded]"));
        assert!(!is_library("<store::Row as core::fmt::Display>::fmt"));
    }
}
