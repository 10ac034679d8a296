//! Requests as slices by name, and under each thread its stints on them, joined by arrows.

use std::{collections::BTreeSet, io, ops::Range};

use dawdle_analysis::View;
use dawdle_profile::{Activity, Request};
use rustc_hash::FxHashMap;

use super::{
    proto::{BEGIN, INSTANT, TrackDescriptor, TrackEvent},
    sequence::Sequence,
};
use crate::common::{
    about::window,
    tags::Work,
    tracks::{Tracks, named},
};

/// Slices take fewer lanes in time order. So many are put in order at once.
const SLICES_IN_A_BATCH: usize = 50_000;

struct Writer<'a, 's> {
    view: &'a View,
    tracks: &'s Tracks<'a>,
    uuids: &'s [u64],
    sequence: &'s mut Sequence<'a>,
    /// Slices on a track must nest, so those that overlap go on sibling tracks, which Perfetto shows as one. By their
    /// parent and name, here is when each is free, and its uuid.
    lanes: FxHashMap<(u64, &'a str), BTreeSet<(u64, u64)>>,
}

pub fn write<'a>(view: &'a View, tracks: &Tracks<'a>, uuids: &[u64], sequence: &mut Sequence<'a>) -> io::Result<()> {
    let mut requests = view.profile.requests.unordered().peekable();
    if requests.peek().is_none() {
        return Ok(());
    }
    let group = sequence.add_track(TrackDescriptor { name: "Requests".into(), ..TrackDescriptor::default() })?;
    let mut writer = Writer { view, tracks, uuids, sequence, lanes: FxHashMap::default() };
    while requests.peek().is_some() {
        let (mut batch, mut slices) = (Vec::new(), 0);
        while let Some(request) = requests.next_if(|_| slices < SLICES_IN_A_BATCH) {
            slices += 1 + request.stints.len();
            batch.push(request);
        }
        batch.sort_by_key(|request| request.start_ns);
        let mut stints = Vec::new();
        for request in &batch {
            let flow = writer.request(request, group)?;
            stints.extend(tracks.stints(request).map(|(track, during)| (during, track, request, flow)));
        }
        stints.sort_by_key(|(during, ..)| during.start);
        for (during, track, request, flow) in stints {
            let lane = writer.lane(uuids[track], "Working for", &during)?;
            let slice = writer.slice(lane, "stint", request, flow);
            writer.sequence.put(during.start, slice)?;
            writer.sequence.end(during.end, lane, Vec::new())?;
        }
    }
    Ok(())
}

impl<'a> Writer<'a, '_> {
    /// Gives the id of its flow.
    fn request(&mut self, request: &Request, group: u64) -> io::Result<u64> {
        let (during, flow) = (self.tracks.shown(request.start_ns..request.end_ns()), self.sequence.new_id());
        let lane = self.lane(group, self.view.profile.string(request.name), &during)?;
        let mut slice = self.slice(lane, "request", request, flow);
        slice.annotations.extend([
            self.sequence.number("pid", request.pid.into()),
            self.sequence.number("latency_ns", request.latency_ns),
            self.sequence.string("outcome", request.outcome.word()),
        ]);
        slice.annotations.push(self.sequence.string("id", &request.id.0.to_string()));
        slice.annotations.extend(request.parent.map(|parent| self.sequence.string("parent", &parent.0.to_string())));
        let status = Some(self.view.profile.string(request.status)).filter(|status| !status.is_empty());
        slice.annotations.extend(status.map(|status| self.sequence.string("status", &named(status))));
        slice.annotations.extend(request.is_partial.then(|| self.sequence.string("stints_missing", "true")));
        self.sequence.put(during.start, slice)?;
        self.sequence.end(during.end, lane, Vec::new())?;
        for wake in request.wakes.iter().filter(|wake| window(self.view).contains(&wake.time_ns)) {
            let Some(track) = self.tracks.working(request, wake.tid) else { continue };
            let wakes = self.sequence.event(INSTANT, self.uuids[track], "wake", "Wakes a request");
            self.sequence.put(wake.time_ns, TrackEvent { flow_id: Some(flow), ..wakes })?;
        }
        Ok(flow)
    }

    fn lane(&mut self, parent_uuid: u64, name: &'a str, during: &Range<u64>) -> io::Result<u64> {
        let lanes = self.lanes.entry((parent_uuid, name)).or_default();
        let uuid = match lanes.range(..=(during.start, u64::MAX)).next_back().copied() {
            Some(free) => {
                lanes.remove(&free);
                free.1
            }
            None => self.sequence.add_track(TrackDescriptor {
                name: named(name).into(),
                parent_uuid,
                ..TrackDescriptor::default()
            })?,
        };
        lanes.insert((during.end, uuid));
        Ok(uuid)
    }

    fn slice(&mut self, uuid: u64, category: &str, request: &Request, flow: u64) -> TrackEvent {
        let work = Work { activity: Activity::from_id(request.activity), ..Work::default() };
        let slice = self.sequence.event(BEGIN, uuid, category, &named(self.view.profile.string(request.name)));
        TrackEvent { flow_id: Some(flow), annotations: self.sequence.annotations(work.tags(), &work), ..slice }
    }
}
