//! Building a profile from the records of intact chunks, and standing in for what damaged ones held.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    chunk,
    damage::{Damage, Error},
    kind,
    wire::Take,
};
use crate::{
    model::{
        code::{DAMAGED, Frame, Module, ModuleNotes, Name},
        event::{Event, Kind, Quota, Subject, Thread, Throttled, UserStack, Wait, Waker},
        ids::{FrameId, ModuleId, StackId, StringId, ThreadId},
        info::Info,
        milestone::Milestone,
        request::{Request, RequestId},
        words::{End, Language, Level, ModuleKind, State, SubjectKind, WakerKind},
    },
    packed::events::Events,
    profile::{Counted, Profile},
};

/// The memory for table entries that a byte of a damaged chunk is believed to have held, and for all such bytes.
const MAX_TABLE_BYTES_PER_LOST_BYTE: usize = 512;
const MAX_LOST_TABLE_BYTES: usize = 128 << 20;
/// The longest call chain that a record of the kernel's has room for.
const MAX_DEPTH: u16 = 8192;
const MAX_NAMES_OF_FRAME: u64 = 256;

pub(crate) struct Reader {
    pub profile: Profile,
    has_info: bool,
    finished: bool,
    last_time: u64,
    /// When the last damage began, until a sample or a checkpoint says when it ended.
    gap_start: Option<u64>,
    opened: FxHashMap<ThreadId, Event>,
    open_requests: FxHashMap<RequestId, Request>,
    counted: FxHashMap<StringId, Events>,
    /// The memory that may still stand in for lost table entries, after the last gap and in all.
    gap_allowance: usize,
    whole_allowance: usize,
    /// By stack.
    depths: Vec<u16>,
    /// Those whose callers are lost.
    damaged_stacks: FxHashSet<StackId>,
}

impl Reader {
    pub fn new() -> Reader {
        let profile = Profile { intact_len: chunk::HEADER_BYTES, ..Profile::empty() };
        let (opened, open_requests, counted, damaged_stacks) = Default::default();
        Reader {
            profile,
            has_info: false,
            finished: false,
            last_time: 0,
            gap_start: None,
            opened,
            open_requests,
            counted,
            gap_allowance: 0,
            whole_allowance: MAX_LOST_TABLE_BYTES,
            depths: vec![0],
            damaged_stacks,
        }
    }

    /// Each comes with its place in the file.
    pub fn of_chunks(chunks: impl IntoIterator<Item = (Range<usize>, Vec<u8>)>) -> Reader {
        let mut reader = Reader::new();
        for (place, records) in chunks {
            reader.skip_to(place.start);
            if reader.chunk(&records).is_none() {
                reader.profile.damage.push(Damage::Senseless { offset: place.start });
                reader.finished = false;
                break;
            }
            reader.profile.intact_len = place.end;
        }
        reader
    }

    fn skip_to(&mut self, offset: usize) {
        let len = offset - self.profile.intact_len;
        if len > 0 {
            self.profile.damage.push(Damage::Skipped { offset: self.profile.intact_len, len });
            self.gap_allowance = (len * MAX_TABLE_BYTES_PER_LOST_BYTE).min(self.whole_allowance);
            let Profile { end_ns, events, info, .. } = &self.profile;
            self.gap_start.get_or_insert(events.latest_ns.max(*end_ns).max(info.start_ns));
            // Their ends may have been in the gap.
            self.opened.clear();
            self.open_requests.clear();
        }
    }

    fn end_gap(&mut self, time_ns: u64) {
        self.profile.gaps.extend(self.gap_start.take_if(|start| *start < time_ns).map(|start| start..time_ns));
    }

    pub fn finish(mut self, file_len: usize) -> Result<Profile, Error> {
        if !self.has_info {
            return Err(Error::Headless);
        }
        let end_ns = self.profile.end_ns.max(self.profile.info.start_ns);
        for (_, mut event) in std::mem::take(&mut self.opened) {
            event.keep_open_until(end_ns);
            self.profile.events.push(&event);
        }
        self.open_requests.values().for_each(|request| self.profile.requests.push(request));
        if self.finished {
            self.skip_to(file_len);
        } else if !self.profile.damage.iter().any(|damage| matches!(damage, Damage::Senseless { .. })) {
            self.profile.damage.push(Damage::Unfinished);
        }
        self.profile.end_ns = end_ns.max(self.profile.events.finish());
        self.profile.file_len = file_len;
        for (name, mut samples) in self.counted {
            self.profile.end_ns = self.profile.end_ns.max(samples.finish());
            self.profile.counted.push(Counted { event: self.profile.string(name).into(), samples });
        }
        self.profile.counted.sort_by_cached_key(Counted::rank);
        Ok(self.profile)
    }

    /// `None` where a record makes no sense, which no damage that passes the checksum can cause.
    pub fn chunk(&mut self, records: &[u8]) -> Option<()> {
        let mut records = Take(records);
        (self.last_time, self.finished) = (0, false);
        while !records.0.is_empty() {
            let (kind, fields) = (records.number()?, records.bytes()?);
            self.record(kind, &mut Take(fields))?;
        }
        Some(())
    }

    fn record(&mut self, kind: u64, take: &mut Take<'_>) -> Option<()> {
        let profile = &mut self.profile;
        let string_count = profile.strings.len();
        let string = |take: &mut Take<'_>| take.id(string_count).map(StringId);
        match kind {
            kind::TABLE_SIZES => self.fill_gaps(take)?,
            kind::INFO => {
                profile.info = Info {
                    engine: take.text()?,
                    target: take.text()?,
                    host: take.text()?,
                    kernel: take.text()?,
                    started_unix_ns: take.number()?,
                    start_ns: take.number()?,
                    period_ns: take.number()?,
                    has_waits: take.flag()?,
                    ..Info::default()
                };
                match take.text().zip(take.flag()) {
                    Some(fields) => (profile.info.arguments, profile.info.is_launched) = fields,
                    None => profile.info.split_arguments_off(),
                }
                self.has_info = true;
            }
            kind::STRING => profile.strings.push(take.text()?),
            kind::MODULE => {
                let (kind, path, build_id) = (ModuleKind::from_number(take.number()?), take.text()?, take.bytes()?);
                profile.modules.push(Module { kind, path, build_id: build_id.into(), notes: ModuleNotes::default() });
            }
            kind::MODULE_NOTES => {
                let id = take.id(profile.modules.len())?;
                let [problem, debug_package] =
                    [take.text()?, take.text()?].map(|text| (!text.is_empty()).then_some(text));
                let notes = ModuleNotes { problem, debug_package, has_debug_info: take.flag()? };
                profile.modules[id as usize].notes.add(notes, take.flag() == Some(true));
            }
            kind::FRAME => {
                let (module, address) = (ModuleId(take.id(profile.modules.len())?), take.number()?);
                let function_start = take.optional()?.and_then(|into_function| address.checked_sub(into_function));
                profile.frames.push(Frame { module, address, function_start, ..Frame::default() });
            }
            kind::NAMES => {
                let frame = take.id(profile.frames.len())?;
                let count = take.number().filter(|&count| count <= MAX_NAMES_OF_FRAME)?;
                let name = |_| {
                    let (function, file, line) = (string(take)?, string(take)?, take.small()?);
                    Some(Name { function, file, line, ..Name::default() })
                };
                let frame = &mut profile.frames[frame as usize];
                frame.names = (0..count).map(name).collect::<Option<_>>()?;
                if let Some(language) = take.number() {
                    frame.language = Language::from_number(language);
                    frame.names.iter_mut().try_for_each(|name| string(take).map(|file| name.defined_in = file))?;
                }
            }
            kind::STACK => {
                let id = profile.stacks.len() as u32;
                let callers = StackId(id.checked_sub(take.small().filter(|&back| back > 0)?)?);
                let depth = Some(self.depths[callers.index()] + 1).filter(|&depth| depth <= MAX_DEPTH)?;
                profile.stacks.push((callers, FrameId(take.id(profile.frames.len())?)));
                self.depths.push(depth);
                if self.damaged_stacks.contains(&callers) {
                    self.damaged_stacks.insert(StackId(id));
                }
            }
            kind::THREAD => {
                let thread =
                    Thread { pid: take.small()?, tid: take.small()?, process: string(take)?, name: string(take)? };
                profile.threads.push(thread);
            }
            kind::SAMPLE | kind::COUNTED_SAMPLE | kind::WAIT | kind::WAIT_OPENED => {
                let event = self.event(kind, take)?;
                if kind == kind::SAMPLE && self.gap_start.is_some() {
                    self.end_gap(event.time_ns);
                }
                match kind {
                    // The thread was in a damaged chunk.
                    _ if *self.profile.thread(event.thread) == Thread::default() => {}
                    kind::COUNTED_SAMPLE => self.counted.entry(string(take)?).or_default().push(&event),
                    kind::WAIT_OPENED => drop(self.opened.insert(event.thread, event)),
                    _ => self.profile.events.push(&event),
                }
            }
            kind::WAIT_CLOSED => drop(self.opened.remove(&ThreadId(take.small()?))),
            kind::REQUEST => {
                let (record, base_ns) = (take.0, self.last_time);
                let request = Request::take(take, base_ns, string_count, profile.stack_count())?;
                self.last_time = request.start_ns;
                if !self.open_requests.is_empty() {
                    self.open_requests.remove(&request.id);
                }
                profile.requests.push_record(&request, record, base_ns);
            }
            kind::OPEN_REQUESTS => {
                let listed =
                    take.list(|take| Request::take(&mut Take(take.bytes()?), 0, string_count, profile.stack_count()))?;
                self.open_requests = listed.into_iter().map(|request| (request.id, request)).collect();
            }
            kind::LATENCIES => profile.latencies.entry(string(take)?).or_default().add_taken(take)?,
            kind::CHECKPOINT => {
                profile.end_ns = take.number()?;
                for _ in 0..take.number()? {
                    profile.counters.set(take.text()?, take.number()?);
                }
                self.end_gap(self.profile.end_ns);
            }
            kind::NOTE => match (take.text()?, take.flag()?) {
                (text, true) => profile.damage.push(Damage::Imported(text)),
                (text, false) => profile.notes.push(text),
            },
            kind::GROUP_OF => _ = profile.programs.insert(string(take)?, string(take)?),
            kind::MILESTONE => profile.milestones.extend(Milestone::take(take, string_count)?),
            kind::FINISHED => self.finished = true,
            _ => {}
        }
        Some(())
    }

    /// Stands something in for each table entry that a damaged chunk took with it.
    fn fill_gaps(&mut self, sizes: &mut Take<'_>) -> Option<()> {
        fn fill<T: Clone>(table: &mut Vec<T>, sizes: &mut Take<'_>, allowance: &mut usize, lost: T) -> Option<()> {
            let size = sizes.small()? as usize;
            *allowance = allowance.checked_sub(size.checked_sub(table.len())? * size_of::<T>())?;
            table.resize(size, lost);
            Some(())
        }
        let (before, profile, allowance) = (self.gap_allowance, &mut self.profile, &mut self.gap_allowance);
        let known_stacks = profile.stacks.len() as u32;
        fill(&mut profile.strings, sizes, allowance, DAMAGED.into())?;
        fill(&mut profile.modules, sizes, allowance, Module::lost())?;
        fill(&mut profile.frames, sizes, allowance, Frame::default())?;
        fill(&mut profile.stacks, sizes, allowance, Default::default())?;
        self.depths.resize(profile.stacks.len(), 0);
        self.damaged_stacks.extend((known_stacks..profile.stacks.len() as u32).map(StackId));
        fill(&mut profile.threads, sizes, allowance, Thread::default())?;
        self.whole_allowance -= before - *allowance;
        Some(())
    }

    #[inline(always)]
    fn event(&mut self, kind: u64, take: &mut Take<'_>) -> Option<Event> {
        let thread = ThreadId(take.id(self.profile.threads.len())?);
        self.last_time = take.relative(self.last_time)?;
        let (weight_ns, stack, kernel_stack) = (take.span()?, self.user_stack(take)?, self.stack(take)?);
        let cpu = take.small()?.checked_sub(1);
        let (activity, labels) = (take.activity()?, StringId(take.id(self.profile.strings.len())?));
        let kind = match kind {
            kind::SAMPLE | kind::COUNTED_SAMPLE => Kind::Cpu(Level::from_number(take.number()?)),
            _ => Kind::Wait(self.wait(take)?),
        };
        Some(Event { thread, time_ns: self.last_time, weight_ns, stack, kernel_stack, cpu, activity, labels, kind })
    }

    #[inline(always)]
    fn wait(&self, take: &mut Take<'_>) -> Option<Wait> {
        let thread = |take: &mut Take<'_>| Some(take.optional_id(self.profile.threads.len())?.map(ThreadId));
        let (state, duration_ns) = (State::from_number(take.number()?), take.span()?);
        let queued_ns = take.optional()?.map(|queued| queued.min(duration_ns));
        let (open, queued_behind) = (take.flag()?, thread(take)?);
        let mut wait = Wait { state, duration_ns, queued_ns, open, queued_behind, ..Wait::default() };
        if let Some(kind) = take.optional()?.map(WakerKind::from_number) {
            let (thread, kernel_stack, activity) = (thread(take)?, self.stack(take)?, take.activity()?);
            let stack = if take.flag()? { Some(self.user_stack(take)?) } else { None };
            wait.waker = Some(Waker { kind, thread, stack, kernel_stack, activity });
        }
        let Some(kind) = take.number().map(SubjectKind::from_number) else { return Some(wait) };
        let string = |take: &mut Take<'_>| take.id(self.profile.strings.len()).map(StringId);
        wait.subject = Subject { kind, name: string(take)?, key: take.small()? };
        wait.held_ns = take.optional()?.map(|held| held.min(duration_ns));
        if let Some(ns) = take.optional()? {
            let quota = Quota { cgroup: string(take)?, quota_us: take.small()?, period_us: take.small()? };
            wait.throttled = Some(Throttled { ns: ns.min(duration_ns), quota });
        }
        Some(wait)
    }

    fn stack(&self, take: &mut Take<'_>) -> Option<StackId> {
        take.id(self.profile.stacks.len()).map(StackId)
    }

    #[inline(always)]
    fn user_stack(&self, take: &mut Take<'_>) -> Option<UserStack> {
        let (frames, ending) = (self.stack(take)?, take.number()?);
        let end = if self.damaged_stacks.contains(&frames) { End::Damaged } else { End::from_number(ending >> 1) };
        Some(UserStack { frames, end, inferred: ending & 1 == 1 })
    }
}
