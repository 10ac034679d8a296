//! Each thread's samples, its states as slices, and an arrow from whoever ended each wait.

use std::io;

use dawdle_analysis::{Doing, View};
use dawdle_profile::{Event, Kind, Level, Wait};
use rustc_hash::FxHashMap;

use super::{
    proto::{BEGIN, INSTANT, Packet, PerfSample, TrackEvent},
    sequence::Sequence,
};
use crate::common::{
    about::window,
    path::{Path, title},
    tags::{Circumstances, Tagger, Work, woken_at},
    tracks::{Tracks, span},
};

/// Samples that follow each other without a gap, for the same work.
struct Run<'a> {
    work: Work<'a>,
    to_ns: u64,
    samples: u64,
    weight_ns: u64,
}

struct Thread<'a> {
    uuid: u64,
    /// Slices must nest, so none may begin or end before this.
    reached_ns: u64,
    run: Option<Run<'a>>,
}

struct Writer<'a, 's> {
    view: &'a View,
    sequence: &'s mut Sequence<'a>,
    tagger: Tagger<'a>,
    /// Perfetto takes a sample's weight from the growth of its CPU's counter.
    counters: FxHashMap<Option<u32>, u64>,
}

pub fn write<'a>(view: &'a View, tracks: &Tracks, uuids: &[u64], sequence: &mut Sequence<'a>) -> io::Result<()> {
    let window = window(view);
    let mut threads = Vec::from_iter(uuids.iter().map(|&uuid| Thread { uuid, reached_ns: window.start, run: None }));
    let mut writer = Writer { view, sequence, tagger: Tagger::new(view), counters: FxHashMap::default() };
    for event in view.events() {
        let Some(thread) = tracks.of(event.thread).map(|track| &mut threads[track]) else { continue };
        match event.kind {
            Kind::Cpu(level) => {
                writer.sample(&event, level)?;
                if view.profile.unit.is_none() {
                    writer.run(thread, &event)?;
                }
            }
            Kind::Wait(wait) => {
                let waker = wait.waker.and_then(|waker| waker.thread);
                let waker = waker.filter(|&id| view.profile.thread(id).visible_ids().1.is_some());
                writer.wait(thread, &event, &wait, waker.and_then(|id| tracks.of(id)).map(|track| uuids[track]))?;
            }
        }
    }
    threads.iter_mut().try_for_each(|thread| writer.end_run(thread, window.end))
}

impl<'a> Writer<'a, '_> {
    fn sample(&mut self, event: &Event, level: Level) -> io::Result<()> {
        let (thread, counter) = (self.view.profile.thread(event.thread), self.counters.entry(event.cpu).or_default());
        *counter = counter.saturating_add(event.weight_ns);
        let sample = PerfSample {
            cpu: event.cpu,
            pid: Some(thread.pid),
            tid: Some(thread.tid),
            callstack_iid: self.sequence.callstack(Path::new(self.view, event, Doing::Running, &[])),
            // Both number the levels as the kernel does.
            cpu_mode: level as u32,
            timebase_count: *counter,
            records_lost: 0,
        };
        self.sequence.write(Packet { timestamp: Some(event.time_ns), perf_sample: Some(sample), ..Packet::default() })
    }

    /// A sample stands for half its weight on either side, as far as no wait is there.
    fn run(&mut self, thread: &mut Thread<'a>, sample: &Event) -> io::Result<()> {
        let (work, half) = (Work::of(self.view, sample), sample.weight_ns / 2);
        let from_ns = sample.time_ns.saturating_sub(half);
        if thread.run.as_ref().is_some_and(|run| run.work != work || run.to_ns.saturating_add(half) < from_ns) {
            self.end_run(thread, from_ns)?;
        }
        if thread.run.is_none() {
            let mut slice = self.sequence.event(BEGIN, thread.uuid, "state", title(Doing::Running));
            slice.annotations = self.sequence.annotations(work.tags(), &work);
            self.sequence.put(thread.reach(from_ns), slice)?;
        }
        let run = thread.run.get_or_insert(Run { work, to_ns: 0, samples: 0, weight_ns: 0 });
        run.to_ns = sample.time_ns.saturating_add(half);
        (run.samples, run.weight_ns) = (run.samples + 1, run.weight_ns.saturating_add(sample.weight_ns));
        thread.reach(sample.time_ns);
        Ok(())
    }

    fn end_run(&mut self, thread: &mut Thread, latest_ns: u64) -> io::Result<()> {
        let Some(run) = thread.run.take() else { return Ok(()) };
        let sums = vec![self.sequence.number("samples", run.samples), self.sequence.number("weight_ns", run.weight_ns)];
        self.sequence.end(thread.reach(run.to_ns.min(latest_ns)), thread.uuid, sums)
    }

    fn wait(&mut self, thread: &mut Thread, event: &Event, wait: &Wait, waker_uuid: Option<u64>) -> io::Result<()> {
        self.end_run(thread, event.time_ns)?;
        let mut flow = None;
        if let Some((waker, uuid)) = wait.waker.zip(waker_uuid) {
            let mut wakes = self.sequence.event(INSTANT, uuid, "wake", "Wakes");
            flow = Some(self.sequence.new_id());
            wakes.flow_id = flow;
            if let Some(stack) = waker.stack {
                wakes.callstack_iid = self.sequence.callstack(Path::of_waker(stack, waker.kernel_stack));
            }
            self.sequence.put(woken_at(event), wakes)?;
        }
        for (doing, weight_ns) in self.view.parts(event) {
            let (during, circumstances) = (span(event, doing), Circumstances::of(self.view, event, doing));
            let mut slice = self.sequence.event(BEGIN, thread.uuid, "state", title(doing));
            slice.annotations = self.sequence.annotations(self.tagger.tags(&circumstances), &circumstances.work);
            slice.annotations.push(self.sequence.number("weight_ns", weight_ns));
            slice.callstack_iid = self.sequence.callstack(Path::new(self.view, event, doing, &[]));
            slice.callstack_weight = Some(weight_ns as f64);
            slice.terminating_flow_id = flow.take_if(|_| doing == Doing::Queued);
            let (from_ns, to_ns) = (thread.reach(during.start), thread.reach(during.end));
            self.sequence.put(from_ns, slice)?;
            let place = self.tagger.place(event.stack, event.kernel_stack);
            if doing != Doing::Queued && !place.is_empty() {
                let inner = self.sequence.event(BEGIN, thread.uuid, "place", &place);
                self.sequence.put(from_ns, inner)?;
                self.sequence.end(to_ns, thread.uuid, Vec::new())?;
            }
            self.sequence.end(to_ns, thread.uuid, Vec::new())?;
        }
        // An arrow ends at the start of a slice, and there is no queued one to end at.
        if flow.is_some() {
            let woken = self.sequence.event(INSTANT, thread.uuid, "wake", "Woken");
            self.sequence.put(thread.reach(woken_at(event)), TrackEvent { terminating_flow_id: flow, ..woken })?;
        }
        Ok(())
    }
}

impl Thread<'_> {
    fn reach(&mut self, time_ns: u64) -> u64 {
        self.reached_ns = self.reached_ns.max(time_ns);
        self.reached_ns
    }
}
