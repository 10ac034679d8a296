//! pprof's strings, functions, locations and mappings. Each entry is written once, before or after its uses.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    io::{self, Write},
};

use dawdle_analysis::View;
use dawdle_profile::{ModuleId, ModuleKind, hex};
use dawdle_text::printable;
use prost::Message;

use super::proto::{Function, Line, Location, Mapping, Profile};
use crate::common::{interner::Interner, path::Step};

pub struct Builder<'a> {
    view: &'a View,
    /// What has not been written yet. Protobuf messages that follow each other are read as one.
    pub pending: Profile,
    strings: Interner<String>,
    functions: Interner<(i64, i64)>,
    locations: Interner<Step>,
    /// With the number of locations in each.
    modules: BTreeMap<ModuleId, usize>,
}

impl<'a> Builder<'a> {
    pub fn new(view: &'a View) -> Self {
        let (strings, functions, locations) =
            (Interner::starting_at(0), Interner::starting_at(1), Interner::starting_at(1));
        let mut tables =
            Builder { view, pending: Profile::default(), strings, functions, locations, modules: BTreeMap::new() };
        tables.string("");
        tables
    }

    pub fn flush(&mut self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&std::mem::take(&mut self.pending).encode_to_vec())
    }

    pub fn string(&mut self, text: &str) -> i64 {
        let (id, is_new) = self.strings.id(text);
        self.pending.string_table.extend(is_new.then(|| text.into()));
        id.into()
    }

    /// For text of which there is too much to remember.
    pub fn passing_string(&mut self, text: String) -> i64 {
        self.pending.string_table.push(text);
        self.strings.unkeyed().into()
    }

    pub fn location(&mut self, step: &Step) -> u64 {
        let (id, is_new) = self.locations.id(step);
        if is_new {
            let (view, mut location) = (self.view, Location { id: id.into(), ..Location::default() });
            if let Some(frame) = step.frame().map(|id| view.profile.frame(id)) {
                *self.modules.entry(frame.module).or_default() += 1;
                (location.mapping_id, location.address) = (mapping_id(frame.module), frame.address);
            }
            for call in step.calls(view).iter().rev() {
                let (name, filename) = (self.string(&call.name), self.string(&call.file));
                let (function, is_new) = self.functions.id(&(name, filename));
                self.pending.function.extend(is_new.then(|| Function { id: function.into(), name, filename }));
                location.line.push(Line { function_id: function.into(), line: call.line.into() });
            }
            self.pending.location.push(location);
        }
        id.into()
    }

    /// When all locations are known. pprof takes the first mapping for the program.
    pub fn add_mappings(&mut self) {
        let profile = &self.view.profile;
        let mut modules = Vec::from_iter(self.modules.iter().map(|(&id, &uses)| (id, profile.module(id), uses)));
        modules.sort_by_key(|(_, module, uses)| {
            let is_library = module.file_name().contains(".so") || module.path.starts_with('[');
            (module.kind != ModuleKind::Elf, is_library, Reverse(*uses))
        });
        for (id, module, _) in modules {
            let has_lines = module.notes.has_debug_info;
            let mapping = Mapping {
                id: mapping_id(id),
                // A mapping of the whole address space tells pprof that addresses are the file's own.
                memory_limit: u64::MAX,
                filename: self.string(&printable(&module.path)),
                build_id: self.string(&hex(&module.build_id)),
                has_functions: true,
                has_filenames: has_lines,
                has_line_numbers: has_lines,
                has_inline_frames: has_lines,
            };
            self.pending.mapping.push(mapping);
        }
    }
}

fn mapping_id(module: ModuleId) -> u64 {
    module.index() as u64 + 1
}
