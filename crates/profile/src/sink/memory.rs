//! A profile that grows in memory, and whose owner takes the events away as they come.

use std::{collections::BTreeMap, mem::take};

use super::{Record, Sink};
use crate::{
    counter::Counters,
    model::{
        code::{Frame, Module, ModuleNotes},
        ids::StringId,
        latencies::Latencies,
    },
    packed::{events::Events, requests::Requests},
    profile::Profile,
};

/// It ignores what only a file needs in order to survive its writer: opened waits, and the lists of open requests.
pub struct MemorySink(Profile);

/// What a profile has gained, in the ids of [`MemorySink::tables`].
#[derive(Default)]
pub struct Additions {
    pub events: Events,
    pub requests: Requests,
    pub latencies: BTreeMap<StringId, Latencies>,
    pub notes: Vec<String>,
    /// Totals since the start.
    pub counters: Counters,
}

impl Additions {
    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        let buckets: usize = self.latencies.values().map(Latencies::buckets).sum();
        self.events.len() * 40 + self.requests.bytes() + buckets * 32 + self.counters.0.len() * 64
    }
}

impl Default for MemorySink {
    fn default() -> Self {
        MemorySink(Profile::empty())
    }
}

impl MemorySink {
    /// Since the last call.
    pub fn take_additions(&mut self) -> Additions {
        let profile = &mut self.0;
        profile.events.finish();
        Additions {
            events: take(&mut profile.events),
            requests: take(&mut profile.requests),
            latencies: take(&mut profile.latencies),
            notes: take(&mut profile.notes),
            counters: profile.counters.clone(),
        }
    }

    pub fn tables(&self) -> &Profile {
        &self.0
    }

    /// With all that has not been taken.
    pub fn into_profile(mut self) -> Profile {
        self.0.events.finish();
        self.0
    }
}

impl Sink for MemorySink {
    fn put(&mut self, record: Record<'_>) {
        let profile = &mut self.0;
        match record {
            Record::Info(info) => profile.info.clone_from(info),
            Record::Note { text, .. } => profile.notes.push(text.into()),
            Record::String(text) => profile.strings.push(text.into()),
            Record::Module { kind, path, build_id } => {
                let (path, build_id) = (path.into(), build_id.into());
                profile.modules.push(Module { kind, path, build_id, notes: ModuleNotes::default() });
            }
            Record::ModuleNotes { module, notes, withdraws_problem } => {
                profile.modules[module.index()].notes.add(notes.clone(), withdraws_problem);
            }
            Record::Frame { module, address, function_start } => {
                profile.frames.push(Frame { module, address, function_start, ..Frame::default() });
            }
            Record::Names { frame, language, names } => {
                let frame = &mut profile.frames[frame.index()];
                (frame.language, frame.names) = (language, names.into());
            }
            Record::Stack { callers, frame } => profile.stacks.push((callers, frame)),
            Record::Thread(thread) => profile.threads.push(thread),
            Record::Event(event) => profile.events.push(event),
            Record::Request(request) => profile.requests.push(request),
            Record::Latencies { name, latencies } => profile.latencies.entry(name).or_default().merge(latencies),
            Record::GroupOf { name, program } => _ = profile.programs.insert(name, program),
            Record::Milestone(milestone) => profile.milestones.push(milestone),
            Record::Checkpoint { time_ns, counters } => {
                profile.end_ns = time_ns;
                profile.counters.0.extend(counters.0.clone());
            }
            Record::CountedSample { .. } | Record::WaitOpened(_) | Record::WaitClosed(_) | Record::OpenRequests(_) => {}
        }
    }
}
