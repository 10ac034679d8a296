//! Code: modules, the frames in them, and their functions.

use super::{
    ids::{ModuleId, StringId},
    words::{Language, ModuleKind},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    pub kind: ModuleKind,
    pub path: String,
    pub build_id: Vec<u8>,
    pub notes: ModuleNotes,
}

/// What became known about a module after it was first seen.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ModuleNotes {
    /// Why it could not be read, or not wholly.
    pub problem: Option<String>,
    /// The package that would name its functions.
    pub debug_package: Option<String>,
    /// Its frames were named with inlined functions and lines.
    pub has_debug_info: bool,
}

/// What stands for a string or a module that a damaged chunk took with it.
pub(crate) const DAMAGED: &str = "[damaged]";

impl Module {
    pub(crate) fn lost() -> Module {
        Module { kind: ModuleKind::Other, path: DAMAGED.into(), build_id: Vec::new(), notes: ModuleNotes::default() }
    }

    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    pub module: ModuleId,
    /// Within the instruction that was running or calling.
    pub address: u64,
    /// By the function's unwind entry.
    pub function_start: Option<u64>,
    pub language: Language,
    /// The function and those inlined into it here, outermost first; none if it has no name.
    pub names: Vec<Name>,
}

/// A function, and the line in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Name {
    /// With its scopes.
    pub function: StringId,
    /// The file that has the function's definition. It tells apart functions of one name.
    pub defined_in: StringId,
    /// That of the line, which may be another: a macro's, say.
    pub file: StringId,
    /// 0 where unknown.
    pub line: u32,
}

impl Name {
    /// Without a file or a line.
    pub fn bare(function: StringId) -> Name {
        Name { function, ..Name::default() }
    }
}

impl ModuleNotes {
    /// The first text holds, unless a problem is withdrawn.
    pub(crate) fn add(&mut self, more: ModuleNotes, withdraws_problem: bool) {
        self.problem = self.problem.take().or(more.problem).filter(|_| !withdraws_problem);
        self.debug_package = self.debug_package.take().or(more.debug_package);
        self.has_debug_info |= more.has_debug_info;
    }
}
