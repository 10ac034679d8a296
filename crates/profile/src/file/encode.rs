//! Records as the chunks of a file.

use std::io::{self, Write};

use super::{
    chunk, kind,
    wire::{Put, cut},
};
use crate::{
    model::event::{Event, Kind, UserStack, Wait},
    sink::{Record, Sink, TableSizes},
};

/// A chunk ends when its records reach this size.
const CHUNK_BYTES: usize = 1 << 20;

pub struct FileSink<W> {
    pub(crate) out: W,
    full_chunks: Vec<Vec<u8>>,
    records: Vec<u8>,
    fields: Vec<u8>,
    sizes: TableSizes,
    /// Of the previous event or request in this chunk.
    last_time: u64,
    written: u64,
}

impl<W: Write> FileSink<W> {
    /// Writes the header.
    pub fn new(out: W) -> io::Result<Self> {
        FileSink::after(out, &chunk::file_header(), TableSizes::EMPTY)
    }

    /// Writes `start`, whose tables have these sizes, and goes on from there.
    pub(crate) fn after(mut out: W, start: &[u8], sizes: TableSizes) -> io::Result<Self> {
        out.write_all(start)?;
        let (full_chunks, records, fields) = Default::default();
        Ok(FileSink { out, full_chunks, records, fields, sizes, last_time: 0, written: start.len() as u64 })
    }

    pub fn out(&mut self) -> &mut W {
        &mut self.out
    }

    /// A chunk starts with the sizes of the tables, so that ids stay right after a damaged chunk is skipped.
    fn begin_chunk_if_needed(&mut self) {
        if self.records.len() >= CHUNK_BYTES {
            self.end_chunk();
        }
        if self.records.is_empty() {
            let TableSizes { strings, modules, frames, stacks, threads } = self.sizes;
            self.last_time = 0;
            self.fields.clear();
            Put(&mut self.fields).number(strings).number(modules).number(frames).number(stacks).number(threads);
            Put(&mut self.records).number(kind::TABLE_SIZES).bytes(&self.fields);
        }
    }

    fn end_chunk(&mut self) {
        if !self.records.is_empty() {
            self.full_chunks.push(std::mem::take(&mut self.records));
        }
    }

    /// Leaves the record's fields in `self.fields`, and returns its kind.
    fn encode(&mut self, record: Record<'_>) -> u64 {
        let (put, last_time) = (&mut Put(&mut self.fields), &mut self.last_time);
        match record {
            Record::Info(info) => {
                put.bytes(&info.engine).bytes(cut(&info.target)).bytes(cut(&info.host)).bytes(cut(&info.kernel));
                put.number(info.started_unix_ns).number(info.start_ns).number(info.period_ns).number(info.has_waits);
                put.bytes(cut(&info.arguments)).number(info.is_launched);
                kind::INFO
            }
            Record::Note { text, is_damage } => {
                put.bytes(cut(text)).number(is_damage);
                kind::NOTE
            }
            Record::String(text) => {
                put.bytes(text);
                kind::STRING
            }
            Record::Module { kind, path, build_id } => {
                put.number(kind as u8).bytes(cut(path)).bytes(build_id);
                kind::MODULE
            }
            Record::ModuleNotes { module, notes, withdraws_problem } => {
                let [problem, package] =
                    [&notes.problem, &notes.debug_package].map(|text| cut(text.as_deref().unwrap_or("")));
                put.number(module.0).bytes(problem).bytes(package);
                put.number(notes.has_debug_info).number(withdraws_problem);
                kind::MODULE_NOTES
            }
            Record::Frame { module, address, function_start } => {
                let into_function = function_start.and_then(|start| address.checked_sub(start));
                put.number(module.0).number(address).optional(into_function);
                kind::FRAME
            }
            Record::Names { frame, language, names } => {
                put.number(frame.0).number(names.len() as u64);
                names.iter().for_each(|name| _ = put.number(name.function.0).number(name.file.0).number(name.line));
                put.number(language as u8);
                names.iter().for_each(|name| _ = put.number(name.defined_in.0));
                kind::NAMES
            }
            Record::Stack { callers, frame } => {
                put.number(self.sizes.stacks - callers.0).number(frame.0);
                kind::STACK
            }
            Record::Thread(thread) => {
                put.number(thread.pid).number(thread.tid).number(thread.process.0).number(thread.name.0);
                kind::THREAD
            }
            Record::Event(event) => {
                put_event(put, event, last_time);
                if event.wait().is_some() { kind::WAIT } else { kind::SAMPLE }
            }
            Record::CountedSample { sample, name } => {
                put_event(put, sample, last_time);
                put.number(name.0);
                kind::COUNTED_SAMPLE
            }
            Record::WaitOpened(wait) => {
                put_event(put, wait, last_time);
                kind::WAIT_OPENED
            }
            Record::WaitClosed(thread) => {
                put.number(thread.0);
                kind::WAIT_CLOSED
            }
            Record::Request(request) => {
                request.put(put, std::mem::replace(last_time, request.start_ns));
                kind::REQUEST
            }
            Record::OpenRequests(requests) => {
                put.number(requests.len() as u64);
                for request in requests {
                    let mut fields = Vec::new();
                    request.put(&mut Put(&mut fields), 0);
                    put.bytes(&fields);
                }
                kind::OPEN_REQUESTS
            }
            Record::Latencies { name, latencies } => {
                latencies.put(put.number(name.0));
                kind::LATENCIES
            }
            Record::GroupOf { name, program } => {
                put.number(name.0).number(program.0);
                kind::GROUP_OF
            }
            Record::Milestone(milestone) => {
                milestone.put(put);
                kind::MILESTONE
            }
            Record::Checkpoint { time_ns, counters } => {
                put.number(time_ns).number(counters.0.len() as u64);
                counters.0.iter().for_each(|(name, &value)| _ = put.bytes(name).number(value));
                kind::CHECKPOINT
            }
        }
    }
}

impl<W: Write> Sink for FileSink<W> {
    fn put(&mut self, record: Record<'_>) {
        self.begin_chunk_if_needed();
        self.fields.clear();
        let kind = self.encode(record);
        Put(&mut self.records).number(kind).bytes(&self.fields);
        self.sizes.count(&record);
    }

    fn flush(&mut self) -> io::Result<()> {
        self.end_chunk();
        for records in self.full_chunks.drain(..) {
            let chunk = chunk::pack(&records)?;
            self.out.write_all(&chunk)?;
            self.written += chunk.len() as u64;
        }
        self.out.flush()
    }

    /// The mark has a chunk of its own, so that losing the last bytes loses nothing else.
    fn finish(&mut self) -> io::Result<()> {
        self.end_chunk();
        self.begin_chunk_if_needed();
        Put(&mut self.records).number(kind::FINISHED).bytes([]);
        self.flush()
    }

    fn bytes_written(&self) -> u64 {
        self.written
    }
}

fn put_event(put: &mut Put<'_>, event: &Event, last_time: &mut u64) {
    put.number(event.thread.0).relative(event.time_ns, std::mem::replace(last_time, event.time_ns));
    put_stack(put.number(event.weight_ns), event.stack).number(event.kernel_stack.0);
    put.optional(event.cpu).activity(event.activity).number(event.labels.0);
    match &event.kind {
        Kind::Cpu(level) => _ = put.number(*level as u8),
        Kind::Wait(wait) => put_wait(put, wait),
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
    put.number(wait.subject.kind as u8).number(wait.subject.name.0).number(wait.subject.key);
    put.optional(wait.held_ns).optional(wait.throttled.map(|throttled| throttled.ns));
    if let Some(throttled) = wait.throttled {
        put.number(throttled.quota.cgroup.0).number(throttled.quota.quota_us).number(throttled.quota.period_us);
    }
}

fn put_stack<'a, 'b>(put: &'a mut Put<'b>, stack: UserStack) -> &'a mut Put<'b> {
    put.number(stack.frames.0).number((stack.end as u8) << 1 | u8::from(stack.inferred))
}
