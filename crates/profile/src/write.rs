//! Adding to a profile.

use std::io::{self, Write};

use rustc_hash::FxHashMap;

use crate::{
    counter::Counters,
    file::{damage::Damage, encode::FileSink, wire::cut},
    model::{
        code::{ModuleNotes, Name},
        event::{Event, Thread},
        ids::{FrameId, ModuleId, StackId, StringId, ThreadId},
        info::Info,
        latencies::Latencies,
        milestone::Milestone,
        request::Request,
        words::{Language, ModuleKind},
    },
    profile::Profile,
    sink::{Record, Sink, TableSizes},
};

/// When this many stacks are remembered, all are forgotten, and stored again as they recur. It is just under what
/// a table of a million entries holds.
const MAX_REMEMBERED_STACKS: usize = 900_000;

/// Gives ids to the entries of the tables, stores each string and stack once, and hands the records to a [`Sink`].
///
/// Code that only adds records takes a plain `&mut Writer`, which a writer with any sink coerces to.
pub struct Writer<S: ?Sized = dyn Sink> {
    sizes: TableSizes,
    strings: FxHashMap<Box<str>, StringId>,
    /// By name and program.
    groups: FxHashMap<(StringId, StringId), StringId>,
    stacks: FxHashMap<(StackId, FrameId), StackId>,
    string_bytes: usize,
    pub sink: S,
}

pub type FileWriter<W> = Writer<FileSink<W>>;

impl<W: Write> FileWriter<W> {
    /// Writes the header and `info`.
    pub fn new(out: W, info: &Info) -> io::Result<Self> {
        Writer::with_sink(FileSink::new(out)?, info)
    }

    /// Copies `file`, from which `profile` was read, up to its last intact chunk, ready to add to it.
    pub fn continuing(out: W, profile: &Profile, file: &[u8]) -> io::Result<Self> {
        let sizes = TableSizes {
            strings: profile.strings.len() as u32,
            modules: profile.modules.len() as u32,
            frames: profile.frames.len() as u32,
            stacks: profile.stacks.len() as u32,
            threads: profile.threads.len() as u32,
        };
        let mut writer = Writer::at(FileSink::after(out, &file[..profile.intact_len], sizes)?, sizes);
        writer.strings.extend(profile.strings.iter().map(|text| text.as_str().into()).zip((0..).map(StringId)));
        Ok(writer)
    }

    /// Marks the file as whole.
    pub fn finish(mut self) -> io::Result<W> {
        self.sink.finish().map(|()| self.sink.out)
    }

    /// Ends what [`Writer::continuing`] began. A file that was not whole does not become so.
    pub fn finish_like(mut self, original: &Profile) -> io::Result<W> {
        if !original.damage.iter().any(|damage| matches!(damage, Damage::Unfinished | Damage::Senseless { .. })) {
            return self.finish();
        }
        self.flush().map(|()| self.sink.out)
    }
}

impl<S: Sink> Writer<S> {
    /// Begins with `info`, and flushes that.
    pub fn with_sink(sink: S, info: &Info) -> io::Result<Self> {
        let mut writer = Writer::without_info(sink);
        writer.info(info);
        writer.flush().map(|()| writer)
    }

    pub(crate) fn without_info(sink: S) -> Self {
        Writer::at(sink, TableSizes::EMPTY)
    }

    fn at(sink: S, sizes: TableSizes) -> Self {
        let strings = [("".into(), StringId(0))].into_iter().collect();
        Writer { sizes, strings, groups: FxHashMap::default(), stacks: FxHashMap::default(), string_bytes: 0, sink }
    }
}

impl<S: Sink + ?Sized> Writer<S> {
    /// Replaces what the profile began with. An import knows it only at the end.
    pub fn info(&mut self, info: &Info) {
        self.put(Record::Info(info));
    }

    /// Says what the recording could not see, or with `is_damage` what was wrong with the file that was imported.
    pub fn note(&mut self, text: &str, is_damage: bool) {
        self.put(Record::Note { text, is_damage });
    }

    pub fn string(&mut self, text: &str) -> StringId {
        let text = cut(text);
        if let Some(&id) = self.strings.get(text) {
            return id;
        }
        let id = StringId(self.sizes.strings);
        self.put(Record::String(text));
        self.strings.insert(text.into(), id);
        self.string_bytes += text.len();
        id
    }

    /// The name of a group of requests that is apart from other programs' groups of that name.
    pub fn group_of(&mut self, name: &str, program: &str) -> StringId {
        let (text, program) = (self.string(name), self.string(program));
        if let Some(&id) = self.groups.get(&(text, program)) {
            return id;
        }
        let id = StringId(self.sizes.strings);
        self.put(Record::String(cut(name)));
        self.put(Record::GroupOf { name: id, program });
        self.string_bytes += name.len();
        *self.groups.entry((text, program)).or_insert(id)
    }

    pub fn milestone(&mut self, milestone: Milestone) {
        self.put(Record::Milestone(milestone));
    }

    pub fn module(&mut self, kind: ModuleKind, path: &str, build_id: &[u8]) -> ModuleId {
        self.put(Record::Module { kind, path, build_id });
        ModuleId(self.sizes.modules - 1)
    }

    /// Adds to what earlier notes said.
    pub fn module_notes(&mut self, module: ModuleId, notes: &ModuleNotes) {
        self.put(Record::ModuleNotes { module, notes, withdraws_problem: false });
    }

    /// Takes back the problem that earlier notes gave.
    pub fn withdraw_problem(&mut self, module: ModuleId) {
        self.put(Record::ModuleNotes { module, notes: &ModuleNotes::default(), withdraws_problem: true });
    }

    /// A new frame, without a name as yet.
    pub fn frame(&mut self, module: ModuleId, address: u64, function_start: Option<u64>) -> FrameId {
        self.put(Record::Frame { module, address, function_start });
        FrameId(self.sizes.frames - 1)
    }

    /// Replaces any earlier names of the frame.
    pub fn names(&mut self, frame: FrameId, language: Language, names: &[Name]) {
        self.put(Record::Names { frame, language, names });
    }

    /// The stack of `frame` called from `callers`.
    pub fn stack(&mut self, callers: StackId, frame: FrameId) -> StackId {
        if let Some(&id) = self.stacks.get(&(callers, frame)) {
            return id;
        }
        if self.stacks.len() == MAX_REMEMBERED_STACKS {
            self.stacks.clear();
        }
        let id = StackId(self.sizes.stacks);
        self.put(Record::Stack { callers, frame });
        self.stacks.insert((callers, frame), id);
        id
    }

    pub fn thread(&mut self, thread: Thread) -> ThreadId {
        self.put(Record::Thread(thread));
        ThreadId(self.sizes.threads - 1)
    }

    pub fn event(&mut self, event: &Event) {
        self.put(Record::Event(event));
    }

    /// A sample of the event with this name, which is no clock. Its weight is its period.
    pub fn counted_sample(&mut self, sample: &Event, name: StringId) {
        self.put(Record::CountedSample { sample, name });
    }

    /// A wait that is still going on, with its duration so far. Unless it is closed, it lasts to the recording's end.
    pub fn wait_opened(&mut self, wait: &Event) {
        self.put(Record::WaitOpened(wait));
    }

    /// Withdraws the thread's opened wait; an ordinary one takes its place.
    pub fn wait_closed(&mut self, thread: ThreadId) {
        self.put(Record::WaitClosed(thread));
    }

    pub fn request(&mut self, request: &Request) {
        self.put(Record::Request(request));
    }

    /// Those that have not ended yet, in place of the last such list. A reader takes them if the file goes no further.
    pub fn open_requests(&mut self, requests: &[Request]) {
        self.put(Record::OpenRequests(requests));
    }

    /// Adds to the latencies of the requests with this name.
    pub fn latencies(&mut self, name: StringId, latencies: &Latencies) {
        self.put(Record::Latencies { name, latencies });
    }

    /// The recording has reached `time_ns`, with these totals.
    pub fn checkpoint(&mut self, time_ns: u64, counters: &Counters) {
        self.put(Record::Checkpoint { time_ns, counters });
    }

    /// Roughly the memory that the tables so far take, in the writer or in a reader.
    pub fn table_bytes(&self) -> usize {
        let TableSizes { strings, modules, frames, stacks, threads } = self.sizes;
        let entries = [(strings, 48), (modules, 256), (frames, 96), (stacks, 24), (threads, 48)];
        self.string_bytes + entries.into_iter().map(|(count, bytes)| count as usize * bytes).sum::<usize>()
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }

    #[inline]
    fn put(&mut self, record: Record<'_>) {
        self.sizes.count(&record);
        self.sink.put(record);
    }
}
