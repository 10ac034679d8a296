//! Storing user stacks: each frame once, by module and address, with a request for its name.

use std::{
    hash::{BuildHasher, Hasher, RandomState},
    path::PathBuf,
    rc::Rc,
};

use dawdle_profile::{
    FrameId, Language, ModuleId, ModuleKind, ModuleNotes, Name, StackId, StringId, UserStack, Writer,
};
use dawdle_runtimes::{Placed, Source};
use rustc_hash::FxHashMap;

use super::{
    interleave::Interleaved,
    naming::{Naming, Subject, Wanted},
    shared_callers::PreviousStack,
    unwinder::{ProcessAt, Stack},
};
use crate::processes::{
    modules::{Contents, Module, Modules},
    process::Process,
};

/// Per process; further addresses without a name share one frame.
const MAX_UNNAMED_JIT_FRAMES: usize = 1 << 16;
/// Batches of a perf map or jitdump that are read for one event, for one sweep, and for a process that has ended.
const JIT_BATCHES: [usize; 3] = [1, 8, 256];
const LAST_STACKS: usize = 64;
const WHOLE_STACKS: usize = 1 << 15;

pub(crate) struct Frames {
    pub naming: Naming,
    renewals: u32,
    /// By path and build id, so that a file which is closed and opened again is still one module.
    modules: FxHashMap<(PathBuf, Vec<u8>), ModuleId>,
    by_address: FxHashMap<(ModuleId, u64), FrameId>,
    /// By thread, roughly: frames as their addresses and the version of the mappings.
    last_stacks: [PreviousStack<(Place, u32)>; LAST_STACKS],
    /// Recent stacks by their keyed hashes. Looking one up frame by frame misses the CPU's cache at each.
    whole_stacks: Vec<(u64, StackId)>,
    hash_key: RandomState,
    jit_module: Option<ModuleId>,
    has_jit_problem: bool,
    /// Generated code moves and has no lines, so its frames are one to a name.
    by_jit_name: FxHashMap<StringId, FrameId>,
    runtime_modules: FxHashMap<Language, ModuleId>,
    /// By function, file and line.
    by_source: FxHashMap<(ModuleId, StringId, StringId, u32), FrameId>,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Native(u64),
    Stored(FrameId),
}

impl Frames {
    pub fn new(naming: Naming) -> Frames {
        let (modules, by_address, by_jit_name, runtime_modules, by_source) = Default::default();
        Frames {
            naming,
            renewals: 0,
            modules,
            by_address,
            last_stacks: std::array::from_fn(|_| PreviousStack::default()),
            whole_stacks: vec![(0, StackId::EMPTY); WHOLE_STACKS],
            hash_key: RandomState::new(),
            jit_module: None,
            has_jit_problem: false,
            by_jit_name,
            runtime_modules,
            by_source,
        }
    }

    /// For another writer.
    pub fn renew(&mut self, modules: &Modules) {
        self.naming.forget();
        self.renewals = self.renewals.wrapping_add(1);
        (self.modules, self.by_address, self.by_jit_name, self.jit_module, self.has_jit_problem) = Default::default();
        (self.runtime_modules, self.by_source) = Default::default();
        self.whole_stacks.fill((0, StackId::EMPTY));
        self.last_stacks.fill_with(PreviousStack::default);
        modules.all().for_each(|module| self.forget_if_stale(module));
    }

    /// A file that has been replaced is in no list, but may still be mapped.
    fn forget_if_stale(&self, module: &Module) {
        if module.stored_in.replace(self.renewals) != self.renewals {
            module.stored_as.set(None);
            module.has_reported_problem.set(false);
        }
    }

    pub fn store(&mut self, stack: &Stack, at: &mut ProcessAt<'_>, writer: &mut Writer) -> UserStack {
        let frames = self.store_places(stack.frames.iter().rev().map(|frame| Place::Native(frame.address)), at, writer);
        UserStack { frames, end: stack.end, inferred: stack.frames.iter().any(|frame| frame.found_by.is_guess()) }
    }

    pub fn store_interleaved(&mut self, stack: &Interleaved, at: &mut ProcessAt<'_>, writer: &mut Writer) -> UserStack {
        UserStack {
            frames: self.store_placed(stack.frames.iter().rev(), at, writer),
            end: stack.end,
            inferred: stack.is_inferred,
        }
    }

    /// Root first.
    pub fn store_placed<'a>(
        &mut self,
        frames: impl Iterator<Item = &'a Placed>,
        at: &mut ProcessAt<'_>,
        writer: &mut Writer,
    ) -> StackId {
        let place = |frame: &Placed| match frame {
            Placed::Native(frame) => Place::Native(frame.address),
            Placed::Source(source) => Place::Stored(self.source_frame(source, writer)),
        };
        let places = Vec::from_iter(frames.map(place));
        self.store_places(places.iter().copied(), at, writer)
    }

    /// Root first.
    fn store_places(
        &mut self,
        places: impl Iterator<Item = Place> + Clone,
        at: &mut ProcessAt<'_>,
        writer: &mut Writer,
    ) -> StackId {
        let (slot, version) = (at.process.tid as usize % LAST_STACKS, at.process.space.version);
        let mut hasher = self.hash_key.build_hasher();
        hasher.write_u64(version.into());
        places.clone().for_each(|place| {
            hasher.write_u64(match place {
                Place::Native(address) => address,
                Place::Stored(frame) => !(frame.index() as u64),
            })
        });
        let hash = hasher.finish();
        let (known, stored) = self.whole_stacks[hash as usize % WHOLE_STACKS];
        if known == hash {
            return stored;
        }
        let (known, mut stored) = self.last_stacks[slot].share(places.clone().map(|place| (place, version)));
        // What is at an address of generated code changes without a new version.
        let (mut jit_is_current, mut is_lasting) = (None, true);
        for place in places.skip(known) {
            let ProcessAt { process, shared, time } = at;
            let id = match place {
                Place::Stored(id) => id,
                Place::Native(address) => {
                    let Some(piece) = process.space.at(address) else {
                        is_lasting = false;
                        continue;
                    };
                    match piece.source.contents(&mut shared.modules, &process.file_access()) {
                        Contents::Module { module, bias } => {
                            self.module_frame(module, address.wrapping_add(*bias), &shared.modules, writer)
                        }
                        Contents::Generated => {
                            let catch_up = || process.jit.keep_up(*time, JIT_BATCHES[0], process.pid, &process.root);
                            let is_current = *jit_is_current.get_or_insert_with(catch_up);
                            self.jit_frame(process, address, is_current, writer)
                        }
                    }
                }
            };
            stored = writer.stack(stored, id);
            if is_lasting && jit_is_current.is_none() {
                self.last_stacks[slot].push((place, version), stored);
            }
        }
        if is_lasting && jit_is_current.is_none() {
            self.whole_stacks[hash as usize % WHOLE_STACKS] = (hash, stored);
        }
        stored
    }

    fn source_frame(&mut self, source: &Source, writer: &mut Writer) -> FrameId {
        if let Some((_, frame)) = source.stored_as.get().filter(|&(profile, _)| profile == self.renewals) {
            return frame;
        }
        let (language, file) = (source.language, writer.string(&source.file));
        let name = Name { function: writer.string(&source.function), defined_in: file, file, line: source.line };
        let add_module = || writer.module(ModuleKind::Jit, &format!("[{}]", language.word()), &[]);
        let module = *self.runtime_modules.entry(language).or_insert_with(add_module);
        // Viewers tell frames apart by their addresses.
        let address = self.by_source.len() as u64 + 1;
        let frame = *self.by_source.entry((module, name.function, file, name.line)).or_insert_with(|| {
            let frame = writer.frame(module, address, None);
            writer.names(frame, language, &[name]);
            frame
        });
        source.stored_as.set(Some((self.renewals, frame)));
        frame
    }

    /// Records why a module that is in the profile cannot be read, the first time that is known.
    pub fn note_problem(module: &Module, writer: &mut Writer) {
        if let Some(id) = module.stored_as.get().filter(|_| !module.has_reported_problem.get())
            && let Some(problem) = module.problem()
        {
            module.has_reported_problem.set(true);
            writer.module_notes(id, &ModuleNotes { problem: Some(problem), ..ModuleNotes::default() });
        }
    }

    /// Names the process's generated code that had no name when it was sampled.
    pub fn name_late(&mut self, process: &mut Process, is_last_time: bool, writer: &mut Writer) {
        let batches = JIT_BATCHES[1 + usize::from(is_last_time)];
        if process.jit.has_unnamed() && process.jit.catch_up(u64::MAX, batches, process.pid, &process.root) {
            for (address, frame) in std::mem::take(&mut process.jit.unnamed) {
                match process.jit.name(address) {
                    Some(name) => {
                        let name = writer.string(&name);
                        writer.names(frame, Language::Native, &[Name::bare(name)]);
                    }
                    None => _ = process.jit.unnamed.insert(address, frame),
                }
            }
        }
        if let Some((module, problem)) = self.jit_module.zip(process.jit.problem()).filter(|_| !self.has_jit_problem) {
            self.has_jit_problem = true;
            let problem = Some(format!("process {}: {problem}", process.pid));
            writer.module_notes(module, &ModuleNotes { problem, ..ModuleNotes::default() });
        }
    }

    fn module_frame(&mut self, module: &Rc<Module>, address: u64, modules: &Modules, writer: &mut Writer) -> FrameId {
        let id = self.module_id(module, writer);
        *self.by_address.entry((id, address)).or_insert_with(|| {
            let function_start = modules.table(module).and_then(|table| table.function_start(address));
            let frame = writer.frame(id, address, function_start);
            if let Ok(file) = &module.file {
                let subject = || Subject { file: file.clone(), origin: module.origin.clone() };
                self.naming.ask(id, subject, Wanted { frame, address, function_start });
            }
            frame
        })
    }

    fn module_id(&mut self, module: &Module, writer: &mut Writer) -> ModuleId {
        self.forget_if_stale(module);
        module.stored_as.get().unwrap_or_else(|| {
            let (path, build_id) = (&module.origin.path, module.file.as_ref().map_or(&[][..], |file| file.build_id()));
            let kind = if module.file.is_ok() { ModuleKind::Elf } else { ModuleKind::Other };
            let mut add = || writer.module(kind, &path.to_string_lossy(), build_id);
            let id = if build_id.is_empty() {
                add()
            } else {
                *self.modules.entry((path.clone(), build_id.into())).or_insert_with(add)
            };
            module.stored_as.set(Some(id));
            Self::note_problem(module, writer);
            id
        })
    }

    fn jit_frame(&mut self, process: &mut Process, address: u64, is_current: bool, writer: &mut Writer) -> FrameId {
        let module = *self.jit_module.get_or_insert_with(|| writer.module(ModuleKind::Jit, "[jit]", &[]));
        let Some(name) = process.jit.name(address).filter(|_| is_current) else {
            let unnamed = &mut process.jit.unnamed;
            let address =
                if unnamed.len() < MAX_UNNAMED_JIT_FRAMES || unnamed.contains_key(&address) { address } else { 0 };
            return *unnamed.entry(address).or_insert_with(|| writer.frame(module, address, None));
        };
        let name = writer.string(&name);
        *self.by_jit_name.entry(name).or_insert_with(|| {
            let frame = writer.frame(module, address, None);
            writer.names(frame, Language::Native, &[Name::bare(name)]);
            frame
        })
    }
}
