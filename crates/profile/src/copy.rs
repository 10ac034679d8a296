//! Taking events from one profile to another, with as much of its tables as they need.

use rustc_hash::FxHashMap;

use crate::{
    model::{
        code::{Frame, ModuleNotes, Name},
        event::{Event, Kind, Thread, UserStack, Waker},
        ids::{FrameId, ModuleId, StackId, StringId, ThreadId},
        request::Request,
        words::ModuleKind,
    },
    profile::Profile,
    write::Writer,
};

/// What has been copied to one writer. An entry that several sources have is stored once.
#[derive(Default)]
pub struct Copier {
    modules: FxHashMap<(ModuleKind, String, Vec<u8>), (ModuleId, ModuleNotes)>,
    /// Without a build id an address says little, so the function's name is part of the key. With how well it is named.
    frames: FxHashMap<(ModuleId, u64, StringId), (FrameId, u8)>,
    threads: FxHashMap<Thread, ThreadId>,
    source: IdMap,
}

/// From the present source's ids to the writer's.
#[derive(Default)]
struct IdMap {
    strings: FxHashMap<StringId, StringId>,
    modules: FxHashMap<ModuleId, ModuleId>,
    frames: FxHashMap<FrameId, FrameId>,
    stacks: FxHashMap<StackId, StackId>,
    threads: FxHashMap<ThreadId, ThreadId>,
    unnamed: Vec<(FrameId, FrameId)>,
}

/// Each method gives the writer's id for the source's.
pub struct Copying<'a> {
    copier: &'a mut Copier,
    from: &'a Profile,
    to: &'a mut Writer,
}

impl Copier {
    /// `from` may have grown since the last call. If it is another profile, call [`Copier::change_source`] first.
    pub fn between<'a>(&'a mut self, from: &'a Profile, to: &'a mut Writer) -> Copying<'a> {
        Copying { copier: self, from, to }
    }

    pub fn change_source(&mut self) {
        self.source = IdMap::default();
    }
}

/// 0 for no name, 1 for a symbol's, and 2 with lines.
fn detail(frame: &Frame) -> u8 {
    u8::from(!frame.names.is_empty()) + u8::from(frame.names.iter().any(|name| name.line != 0))
}

impl Copying<'_> {
    pub fn event(&mut self, event: &Event) -> Event {
        let mut kind = event.kind;
        if let Kind::Wait(wait) = &mut kind {
            wait.waker = wait.waker.map(|waker| self.waker(waker));
            wait.queued_behind = wait.queued_behind.map(|thread| self.thread(thread));
            wait.subject.name = self.string(wait.subject.name);
            wait.throttled
                .iter_mut()
                .for_each(|throttled| throttled.quota.cgroup = self.string(throttled.quota.cgroup));
        }
        Event {
            thread: self.thread(event.thread),
            stack: self.user_stack(event.stack),
            kernel_stack: self.stack(event.kernel_stack),
            labels: self.string(event.labels),
            kind,
            ..*event
        }
    }

    pub fn request(&mut self, mut request: Request) -> Request {
        request.strings_mut().for_each(|string| *string = self.string(*string));
        request.parks.iter_mut().for_each(|park| park.stack = self.stack(park.stack));
        request.wakes.iter_mut().for_each(|wake| wake.stack = self.stack(wake.stack));
        request
    }

    pub fn waker(&mut self, waker: Waker) -> Waker {
        Waker {
            thread: waker.thread.map(|thread| self.thread(thread)),
            stack: waker.stack.map(|stack| self.user_stack(stack)),
            kernel_stack: self.stack(waker.kernel_stack),
            ..waker
        }
    }

    pub fn user_stack(&mut self, stack: UserStack) -> UserStack {
        UserStack { frames: self.stack(stack.frames), ..stack }
    }

    pub fn string(&mut self, id: StringId) -> StringId {
        *self.copier.source.strings.entry(id).or_insert_with(|| match self.from.program_of(id) {
            Some(program) => self.to.group_of(self.from.string(id), program),
            None => self.to.string(self.from.string(id)),
        })
    }

    /// Copies the names and notes that the source has gained since its frames and modules were copied.
    pub fn catch_up(&mut self) {
        for (frame, copy) in std::mem::take(&mut self.copier.source.unnamed) {
            self.name(frame, copy);
        }
        for module in Vec::from_iter(self.copier.source.modules.keys().copied()) {
            self.store_module(module);
        }
    }

    fn thread(&mut self, id: ThreadId) -> ThreadId {
        if let Some(&copy) = self.copier.source.threads.get(&id) {
            return copy;
        }
        let thread = *self.from.thread(id);
        let thread = Thread { process: self.string(thread.process), name: self.string(thread.name), ..thread };
        let copy = *self.copier.threads.entry(thread).or_insert_with(|| self.to.thread(thread));
        *self.copier.source.threads.entry(id).or_insert(copy)
    }

    fn stack(&mut self, id: StackId) -> StackId {
        let (mut missing, mut at) = (Vec::new(), id);
        let mut copy = loop {
            match self.copier.source.stacks.get(&at) {
                Some(&known) => break known,
                None if at == StackId::EMPTY => break at,
                None => missing.push(at),
            }
            at = self.from.stacks[at.index()].0;
        };
        for stack in missing.into_iter().rev() {
            let frame = self.frame(self.from.stacks[stack.index()].1);
            copy = self.to.stack(copy, frame);
            self.copier.source.stacks.insert(stack, copy);
        }
        copy
    }

    fn frame(&mut self, id: FrameId) -> FrameId {
        if let Some(&copy) = self.copier.source.frames.get(&id) {
            return copy;
        }
        let frame = self.from.frame(id);
        let module = self.copier.source.modules.get(&frame.module).copied();
        let module = module.unwrap_or_else(|| self.store_module(frame.module));
        let name = match self.from.module(frame.module).build_id[..] {
            [] => frame.names.first().map(|name| self.string(name.function)),
            _ => Some(StringId::default()),
        };
        let mut add = || (self.to.frame(module, frame.address, frame.function_start), 0);
        let (copy, best) = match name {
            Some(name) => self.copier.frames.entry((module, frame.address, name)).or_insert_with(add),
            None => &mut add(),
        };
        let (copy, had) = (*copy, std::mem::replace(best, detail(frame).max(*best)));
        if had == 0 || had < detail(frame) {
            self.name(id, copy);
        }
        *self.copier.source.frames.entry(id).or_insert(copy)
    }

    fn name(&mut self, id: FrameId, copy: FrameId) {
        let Frame { language, names, .. } = self.from.frame(id);
        if names.is_empty() {
            return self.copier.source.unnamed.push((id, copy));
        }
        let copied = |name: &Name| {
            let [function, defined_in, file] = [name.function, name.defined_in, name.file].map(|id| self.string(id));
            Name { function, defined_in, file, line: name.line }
        };
        let names = Vec::from_iter(names.iter().map(copied));
        self.to.names(copy, *language, &names);
    }

    fn store_module(&mut self, id: ModuleId) -> ModuleId {
        let module = self.from.module(id);
        let add = || (self.to.module(module.kind, &module.path, &module.build_id), ModuleNotes::default());
        let key = (module.kind, module.path.clone(), module.build_id.clone());
        let (copy, notes) = self.copier.modules.entry(key).or_insert_with(add);
        if *notes != module.notes {
            notes.clone_from(&module.notes);
            self.to.module_notes(*copy, notes);
        }
        *self.copier.source.modules.entry(id).or_insert(*copy)
    }
}
