//! Telling the program's own functions from those of its libraries and its language.

use dawdle_profile::{FunctionId, Functions, Language, Module, ModuleKind, Profile};
use rustc_hash::FxHashMap;

use super::origin::{Origin, is_collector, is_go_library, origin, vm_operation};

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
const RUNTIME_FILES: [&str; 12] = [
    "python",
    "libpython",
    "libjvm.",
    "libjava.",
    "libjli.",
    "libnio.",
    "libnet.",
    "libzip.",
    "libjimage.",
    "node",
    "libnode.",
    "libuv.",
];
/// Where HotSpot's threads wait while it has stopped them.
pub(super) const SAFEPOINT: &str = "SafepointSynchronize::block";
pub(super) const START_UP: [&str; 6] = ["_start", "start_thread", "clone", "clone3", "__clone", "__clone3"];

#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub function: FunctionId,
    pub is_library: bool,
    pub is_named: bool,
    pub origin: Origin,
}

/// What is known of each frame and stack, which is too slow to work out for every use.
pub(crate) struct Facts {
    /// Every frame's steps, outermost first, end to end.
    pub steps: Vec<Step>,
    pub frame_starts: Vec<usize>,
    /// By stack.
    pub faults: Vec<bool>,
}

impl Facts {
    pub fn of(profile: &Profile, functions: &Functions, faults: Vec<bool>) -> Facts {
        let is_runtime = |name: &str| candidates(name).all(is_runtime);
        let is_system = |module: &Module| {
            module.kind == ModuleKind::Elf && SYSTEM_LIBRARIES.iter().any(|name| module.file_name().starts_with(name))
        };
        let of_runtime: Vec<bool> = functions.names().map(is_runtime).collect();
        let modules: Vec<bool> = profile.modules().map(|(_, module)| is_system(module)).collect();
        let has_runtime = profile.frames().any(|(_, frame)| frame.language != Language::Native);
        let is_interpreter = |module: &Module| {
            has_runtime
                && (module.path.contains("/lib-dynload/")
                    || RUNTIME_FILES.iter().any(|name| module.file_name().starts_with(name)))
        };
        let interpreters = Vec::from_iter(profile.modules().map(|(_, module)| is_interpreter(module)));
        let (mut steps, mut frame_starts, mut sources) = (Vec::new(), vec![0], FxHashMap::default());
        for (id, frame) in profile.frames() {
            steps.extend(functions.of_frame(id).iter().enumerate().map(|(depth, &function)| {
                let source = frame.names.get(depth).map(|name| name.file).unwrap_or_default();
                let in_runtime_source = *sources
                    .entry(source)
                    .or_insert_with(|| RUNTIME_SOURCES.iter().any(|folder| profile.string(source).contains(folder)));
                let (name, in_interpreter) = (functions.name(function), interpreters[frame.module.index()]);
                let origin = match origin(frame.language, name, profile.string(source), in_interpreter) {
                    Origin::Native if in_interpreter && (is_collector(name) || name == SAFEPOINT) => Origin::Marker,
                    // Java's own library says more than the machine under it does.
                    Origin::Native
                        if in_interpreter
                            && profile.module(frame.module).file_name().starts_with("libjvm.")
                            && vm_operation(name).is_none() =>
                    {
                        Origin::Glue
                    }
                    origin => origin,
                };
                let is_library = match origin {
                    Origin::Native if is_collector(name) || vm_operation(name).is_some() => false,
                    Origin::Native => {
                        in_interpreter
                            || is_go_library(name, profile.string(source))
                            || modules[frame.module.index()]
                            || of_runtime[function.index()]
                            || in_runtime_source
                    }
                    Origin::Glue | Origin::Standard | Origin::Package => true,
                    Origin::Marker | Origin::TopLevel | Origin::Own => false,
                };
                Step { function, is_library, is_named: !frame.names.is_empty(), origin }
            }));
            frame_starts.push(steps.len());
        }
        Facts { steps, frame_starts, faults }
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
