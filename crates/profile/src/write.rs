//! Appending to a profile file.

use std::io::{self, Write};

use rustc_hash::FxHashMap;

use crate::{
    Counters, Damage, Event, FrameId, Info, Kind, Latencies, ModuleId, ModuleKind, ModuleNotes, Name, Profile, Request,
    StackId, StringId, Thread, ThreadId, UserStack, Wait, chunk,
    record::{self, TableSizes},
    wire::{MAX_TEXT_BYTES, Put},
};

/// A chunk is sealed when its records reach this size.
const CHUNK_BYTES: usize = 1 << 20;
/// When this many stacks are remembered, all are forgotten, and stored again as they recur. It is just under what
/// a table of a million entries holds.
const MAX_REMEMBERED_STACKS: usize = 900_000;

/// Stores strings and stacks once. Records wait in memory until [`Writer::flush`], the only call that can fail.
pub struct Writer<W> {
    out: W,
    sealed: Vec<Vec<u8>>,
    records: Vec<u8>,
    fields: Vec<u8>,
    sizes: TableSizes,
    /// Of the previous event in this chunk.
    last_time: u64,
    strings: FxHashMap<Box<str>, StringId>,
    stacks: FxHashMap<(StackId, FrameId), StackId>,
    string_bytes: usize,
    written: u64,
}

fn next(size: &mut u32) -> u32 {
    *size += 1;
    *size - 1
}

fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}

impl<W: Write> Writer<W> {
    /// Writes the header and `info`.
    pub fn new(mut out: W, info: &Info) -> io::Result<Self> {
        out.write_all(&chunk::file_header())?;
        let sizes = TableSizes { strings: 1, modules: 1, frames: 1, stacks: 1, threads: 1 };
        let mut writer = Writer::at(out, sizes, chunk::HEADER_BYTES);
        writer.info(info);
        writer.flush()?;
        Ok(writer)
    }

    /// Copies `file`, from which `profile` was read, up to its last intact chunk, ready to add to it.
    pub fn continuing(mut out: W, profile: &Profile, file: &[u8]) -> io::Result<Self> {
        out.write_all(&file[..profile.intact_len])?;
        let sizes = TableSizes {
            strings: profile.strings.len() as u32,
            modules: profile.modules.len() as u32,
            frames: profile.frames.len() as u32,
            stacks: profile.stacks.len() as u32,
            threads: profile.threads.len() as u32,
        };
        let mut writer = Writer::at(out, sizes, profile.intact_len);
        writer.strings.extend(profile.strings.iter().map(|text| text.as_str().into()).zip((0..).map(StringId)));
        Ok(writer)
    }

    fn at(out: W, sizes: TableSizes, written: usize) -> Self {
        let (strings, stacks) = ([("".into(), StringId(0))].into_iter().collect(), FxHashMap::default());
        let (sealed, records, fields) = (Vec::new(), Vec::new(), Vec::new());
        let written = written as u64;
        Writer { out, sealed, records, fields, sizes, last_time: 0, strings, stacks, string_bytes: 0, written }
    }

    /// Replaces what the file began with. An import knows it only at the end.
    pub fn info(&mut self, info: &Info) {
        self.record(record::INFO, |put| {
            put.bytes(&info.engine).bytes(cut(&info.target)).bytes(cut(&info.host)).bytes(cut(&info.kernel));
            put.number(info.started_unix_ns).number(info.start_ns).number(info.period_ns).number(info.has_waits);
            put.bytes(cut(&info.arguments)).number(info.is_launched);
        });
    }

    /// Says what the recording could not see, or with `is_damage` what was wrong with the file that was imported.
    pub fn note(&mut self, text: &str, is_damage: bool) {
        self.record(record::NOTE, |put| _ = put.bytes(cut(text)).number(is_damage));
    }

    pub fn string(&mut self, text: &str) -> StringId {
        let text = cut(text);
        if let Some(&id) = self.strings.get(text) {
            return id;
        }
        self.record(record::STRING, |put| _ = put.bytes(text));
        let id = StringId(next(&mut self.sizes.strings));
        self.strings.insert(text.into(), id);
        self.string_bytes += text.len();
        id
    }

    pub fn module(&mut self, kind: ModuleKind, path: &str, build_id: &[u8]) -> ModuleId {
        self.record(record::MODULE, |put| _ = put.number(kind as u8).bytes(cut(path)).bytes(build_id));
        ModuleId(next(&mut self.sizes.modules))
    }

    /// Adds to what earlier notes said.
    pub fn module_notes(&mut self, module: ModuleId, notes: &ModuleNotes) {
        self.record(record::MODULE_NOTES, |put| {
            let [problem, package] =
                [&notes.problem, &notes.debug_package].map(|text| cut(text.as_deref().unwrap_or("")));
            put.number(module.0).bytes(problem).bytes(package).number(notes.has_debug_info);
        });
    }

    /// Takes back the problem that earlier notes gave.
    pub fn withdraw_problem(&mut self, module: ModuleId) {
        self.record(record::MODULE_NOTES, |put| {
            _ = put.number(module.0).bytes(b"").bytes(b"").number(false).number(true)
        });
    }

    /// A new frame, without a name as yet.
    pub fn frame(&mut self, module: ModuleId, address: u64, function_start: Option<u64>) -> FrameId {
        let into_function = function_start.and_then(|start| address.checked_sub(start));
        self.record(record::FRAME, |put| _ = put.number(module.0).number(address).optional(into_function));
        FrameId(next(&mut self.sizes.frames))
    }

    /// Replaces any earlier names of the frame.
    pub fn names(&mut self, frame: FrameId, names: &[Name]) {
        self.record(record::NAMES, |put| {
            put.number(frame.0).number(names.len() as u64);
            for name in names {
                put.number(name.function.0).number(name.file.0).number(name.line);
            }
        });
    }

    /// The stack of `frame` called from `callers`.
    pub fn stack(&mut self, callers: StackId, frame: FrameId) -> StackId {
        if let Some(&id) = self.stacks.get(&(callers, frame)) {
            return id;
        }
        if self.stacks.len() == MAX_REMEMBERED_STACKS {
            self.stacks.clear();
        }
        let back = self.sizes.stacks - callers.0;
        self.record(record::STACK, |put| _ = put.number(back).number(frame.0));
        let id = StackId(next(&mut self.sizes.stacks));
        self.stacks.insert((callers, frame), id);
        id
    }

    pub fn thread(&mut self, thread: Thread) -> ThreadId {
        self.record(record::THREAD, |put| {
            put.number(thread.pid).number(thread.tid).number(thread.process.0).number(thread.name.0);
        });
        ThreadId(next(&mut self.sizes.threads))
    }

    pub fn event(&mut self, event: &Event) {
        self.event_record(if event.wait().is_some() { record::WAIT } else { record::SAMPLE }, event, None);
    }

    /// A sample of the event with this name, which is no clock. Its weight is its period.
    pub fn counted_sample(&mut self, sample: &Event, name: StringId) {
        self.event_record(record::COUNTED_SAMPLE, sample, Some(name));
    }

    /// A wait that is still going on, with its duration so far. Unless it is closed, it lasts to the recording's end.
    pub fn wait_opened(&mut self, wait: &Event) {
        self.event_record(record::WAIT_OPENED, wait, None);
    }

    /// Withdraws the thread's opened wait; an ordinary one takes its place.
    pub fn wait_closed(&mut self, thread: ThreadId) {
        self.record(record::WAIT_CLOSED, |put| _ = put.number(thread.0));
    }

    pub fn request(&mut self, request: &Request) {
        self.begin_chunk_if_needed();
        let last_time = std::mem::replace(&mut self.last_time, request.start_ns);
        self.append(record::REQUEST, |put| request.put(put, last_time));
    }

    /// Those that have not ended yet, in place of the last such list. A reader takes them if the file goes no further.
    pub fn open_requests(&mut self, requests: &[Request]) {
        self.record(record::OPEN_REQUESTS, |put| {
            put.number(requests.len() as u64);
            for request in requests {
                let mut fields = Vec::new();
                request.put(&mut Put(&mut fields), 0);
                put.bytes(&fields);
            }
        });
    }

    /// Adds to the latencies of the requests with this name.
    pub fn latencies(&mut self, name: StringId, latencies: &Latencies) {
        self.record(record::LATENCIES, |put| latencies.put(put.number(name.0)));
    }

    /// The recording has reached `time_ns`, with these totals.
    pub fn checkpoint(&mut self, time_ns: u64, counters: &Counters) {
        self.record(record::CHECKPOINT, |put| {
            put.number(time_ns).number(counters.0.len() as u64);
            for (name, &value) in &counters.0 {
                put.bytes(name).number(value);
            }
        });
    }

    /// The size of the file so far.
    pub fn bytes_written(&self) -> u64 {
        self.written
    }

    /// Roughly the memory that the tables so far take, in the writer or in a reader.
    pub fn table_bytes(&self) -> usize {
        let TableSizes { strings, modules, frames, stacks, threads } = self.sizes;
        let entries = [(strings, 48), (modules, 256), (frames, 96), (stacks, 24), (threads, 48)];
        self.string_bytes + entries.into_iter().map(|(count, bytes)| count as usize * bytes).sum::<usize>()
    }

    pub fn out(&mut self) -> &mut W {
        &mut self.out
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.seal();
        for records in self.sealed.drain(..) {
            let chunk = chunk::pack(&records)?;
            self.out.write_all(&chunk)?;
            self.written += chunk.len() as u64;
        }
        self.out.flush()
    }

    /// Marks the file as whole. The mark has a chunk of its own, so that losing the last bytes loses nothing else.
    pub fn finish(mut self) -> io::Result<W> {
        self.seal();
        self.record(record::FINISHED, |_| {});
        self.flush()?;
        Ok(self.out)
    }

    /// Ends what [`Writer::continuing`] began. A file that was not whole does not become so.
    pub fn finish_like(mut self, original: &Profile) -> io::Result<W> {
        if !original.damage.iter().any(|damage| matches!(damage, Damage::Unfinished | Damage::Senseless { .. })) {
            return self.finish();
        }
        self.flush()?;
        Ok(self.out)
    }

    fn event_record(&mut self, kind: u64, event: &Event, counted: Option<StringId>) {
        self.begin_chunk_if_needed();
        let last_time = std::mem::replace(&mut self.last_time, event.time_ns);
        self.append(kind, |put| {
            put.number(event.thread.0).relative(event.time_ns, last_time).number(event.weight_ns);
            put_stack(put, event.stack).number(event.kernel_stack.0);
            put.optional(event.cpu).activity(event.activity).number(event.labels.0);
            match &event.kind {
                Kind::Cpu(level) => _ = put.number(*level as u8),
                Kind::Wait(wait) => put_wait(put, wait),
            }
            if let Some(name) = counted {
                put.number(name.0);
            }
        });
    }

    fn record(&mut self, kind: u64, fields: impl FnOnce(&mut Put<'_>)) {
        self.begin_chunk_if_needed();
        self.append(kind, fields);
    }

    fn append(&mut self, kind: u64, fields: impl FnOnce(&mut Put<'_>)) {
        self.fields.clear();
        fields(&mut Put(&mut self.fields));
        Put(&mut self.records).number(kind).bytes(&self.fields);
    }

    /// A chunk starts with the sizes of the tables, so that ids stay right after a damaged chunk is skipped.
    fn begin_chunk_if_needed(&mut self) {
        if self.records.len() >= CHUNK_BYTES {
            self.seal();
        }
        if self.records.is_empty() {
            let TableSizes { strings, modules, frames, stacks, threads } = self.sizes;
            self.last_time = 0;
            self.append(record::TABLE_SIZES, |put| {
                put.number(strings).number(modules).number(frames).number(stacks).number(threads);
            });
        }
    }

    fn seal(&mut self) {
        if !self.records.is_empty() {
            self.sealed.push(std::mem::take(&mut self.records));
        }
    }
}

fn put_wait(put: &mut Put<'_>, wait: &Wait) {
    put.number(wait.state as u8).number(wait.duration_ns).optional(wait.queued_ns).number(wait.open);
    put.optional(wait.queued_behind.map(|thread| thread.0)).optional(wait.waker.map(|waker| waker.kind as u8));
    if let Some(waker) = wait.waker {
        put.optional(waker.thread.map(|thread| thread.0)).number(waker.kernel_stack.0).activity(waker.activity);
        put.number(waker.stack.is_some());
        if let Some(stack) = waker.stack {
            put_stack(put, stack);
        }
    }
}

fn put_stack<'a, 'b>(put: &'a mut Put<'b>, stack: UserStack) -> &'a mut Put<'b> {
    put.number(stack.frames.0).number((stack.end as u8) << 1 | u8::from(stack.inferred))
}
