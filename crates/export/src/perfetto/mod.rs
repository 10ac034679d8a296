//! A Perfetto trace. Its reader sorts the packets by time, and keeps the order of those that have the same.

mod proto;
mod requests;
mod sequence;
mod threads;

use std::io::{self, Write};

use dawdle_analysis::View;
use dawdle_text::printable;
use proto::{
    BEGIN, Clock, ClockSnapshot, Defaults, MONOTONIC, Packet, PerfSample, PerfSampleDefaults, ProcessDescriptor,
    REALTIME, STATE_CLEARED, ThreadDescriptor, Timebase, TrackDescriptor,
};
use sequence::Sequence;

use crate::common::{
    about::{caveats, facts, losses, unix_ns, window},
    tracks::Tracks,
};

pub fn perfetto(view: &View, out: &mut dyn Write) -> io::Result<()> {
    let (tracks, mut sequence) = (Tracks::new(view, |_| true), Sequence::new(view, out));
    begin(view, &mut sequence)?;
    describe_recording(view, &mut sequence)?;
    let uuids = describe_threads(&tracks, &mut sequence)?;
    requests::write(view, &tracks, &uuids, &mut sequence)?;
    threads::write(view, &tracks, &uuids, &mut sequence)
}

fn begin(view: &View, sequence: &mut Sequence) -> io::Result<()> {
    let start_ns = window(view).start;
    let clocks = [(MONOTONIC, start_ns), (REALTIME, unix_ns(view, start_ns))];
    let clocks = clocks.map(|(id, timestamp)| Clock { id, timestamp }).into();
    let timebase = Timebase { name: printable(view.profile.unit.as_deref().unwrap_or("cpu-clock")).into() };
    let defaults = Defaults { perf_sample: Some(PerfSampleDefaults { timebase: Some(timebase) }), clock: MONOTONIC };
    sequence.write(Packet {
        clock_snapshot: Some(ClockSnapshot { clocks, primary: MONOTONIC }),
        defaults: Some(Box::new(defaults)),
        sequence_flags: STATE_CLEARED,
        ..Packet::default()
    })
}

/// One slice from start to end, whose name tells what is missing.
fn describe_recording(view: &View, sequence: &mut Sequence) -> io::Result<()> {
    let (profile, window) = (&view.profile, window(view));
    let track = sequence.add_track(TrackDescriptor { name: "Recording".into(), ..TrackDescriptor::default() })?;
    let remarks: String = caveats(profile).iter().map(|(key, text)| format!(" [{key}: {text}]")).collect();
    let mut slice =
        sequence.event(BEGIN, track, "recording", &(printable(&profile.info.target).into_owned() + &remarks));
    slice.annotations.extend(facts(profile).iter().map(|(key, text)| sequence.string(key, text)));
    sequence.put(window.start, slice)?;
    sequence.end(window.end, track, Vec::new())?;
    // This makes Perfetto itself warn of a loss.
    let records_lost = losses(profile).fold(0u64, |sum, (_, count)| sum.saturating_add(count));
    if records_lost > 0 {
        let perf_sample = Some(PerfSample { cpu: Some(0), records_lost, ..PerfSample::default() });
        sequence.write(Packet { timestamp: Some(window.start), perf_sample, ..Packet::default() })?;
    }
    Ok(())
}

/// The uuid of each track.
fn describe_threads(tracks: &Tracks, sequence: &mut Sequence) -> io::Result<Vec<u64>> {
    let mut uuids = Vec::new();
    for threads in tracks.all.chunk_by(|a, b| a.pid == b.pid) {
        let pid = threads[0].pid.cast_signed();
        let process = Some(ProcessDescriptor { pid, name: threads[0].process.to_string() });
        sequence.add_track(TrackDescriptor { process, ..TrackDescriptor::default() })?;
        for track in threads {
            let thread = Some(ThreadDescriptor { pid, tid: track.tid.into(), name: track.name.to_string() });
            uuids.push(sequence.add_track(TrackDescriptor { thread, ..TrackDescriptor::default() })?);
        }
    }
    Ok(uuids)
}
