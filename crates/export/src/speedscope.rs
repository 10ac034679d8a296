//! speedscope's own format: a profile of all threads together, and one of each thread in time order.

use std::{
    cmp::Reverse,
    io::{self, Write},
};

use dawdle_analysis::View;
use dawdle_text::printable;
use rustc_hash::FxHashMap;
use serde_json::json;

use crate::common::{
    about::{VERSION, caveats},
    interner::Interner,
    path::{Call, Extra, Path, Step},
    spool::{Column, Spool},
    tracks::Tracks,
};

const SCHEMA: &str = "https://www.speedscope.app/file-format-schema.json";

pub fn speedscope(view: &View, extras: &[Extra], out: &mut dyn Write) -> io::Result<()> {
    let (tracks, mut spool) = (Tracks::new(view, |_| false), Spool::default());
    let mut stacks = Stacks::new(view);
    let mut threads = Vec::from_iter(tracks.all.iter().map(|_| Samples::new(&mut spool)));
    for event in view.events() {
        let Some(track) = tracks.of(event.thread) else { continue };
        for (doing, weight) in view.parts(&event) {
            let stack = stacks.count(Path::new(view, &event, doing, extras), weight);
            threads[track].add(stack, weight, &stacks, &mut spool)?;
        }
    }
    let mut together = Samples::new(&mut spool);
    for (stack, &(_, weight)) in stacks.all.iter().enumerate() {
        together.add(stack, weight, &stacks, &mut spool)?;
    }

    // Only the name of the profile on show is always in sight, so that is where a loss is told.
    let remarks = view.profile.unit.iter().map(|event| format!(" [{}]", printable(event)));
    let remarks: String =
        remarks.chain(caveats(&view.profile).iter().map(|(key, text)| format!(" [{key}: {text}]"))).collect();
    let mut threads = Vec::from_iter(tracks.all.iter().zip(threads));
    threads.sort_by_key(|(track, _)| Reverse(track.times.busy_ns()));
    let threads = threads
        .into_iter()
        .map(|(track, samples)| (format!("{} {} in {} {}", track.name, track.tid, track.process, track.pid), samples));
    let name = json!(printable(&view.profile.info.target));
    write!(out, r#"{{"$schema":"{SCHEMA}","exporter":"dawdle@{VERSION}","name":{name},"activeProfileIndex":0,"#)?;
    write!(out, r#""shared":{{"frames":[{}]}},"profiles":["#, stacks.frames.join(","))?;
    let unit = if view.profile.unit.is_some() { "none" } else { "nanoseconds" };
    for (index, (name, mut samples)) in [("All threads".into(), together)].into_iter().chain(threads).enumerate() {
        samples.flush(&stacks, &mut spool)?;
        let (comma, name) = (if index > 0 { "," } else { "" }, json!(name + &remarks));
        write!(out, "{comma}\n{{\"type\":\"sampled\",\"name\":{name},\"unit\":\"{unit}\",")?;
        spool.copy_json("samples", samples.stacks, out)?;
        spool.copy_json("weights", samples.weights, out)?;
        write!(out, r#""startValue":0,"endValue":{}}}"#, samples.total)?;
    }
    writeln!(out, "]}}")
}

struct Stacks<'a> {
    view: &'a View,
    by_path: FxHashMap<Path<'a>, usize>,
    by_json: Interner<String>,
    steps: FxHashMap<Step, Vec<u32>>,
    /// Each one's frames as JSON, and its weight in all threads.
    all: Vec<(String, u64)>,
    frame_ids: Interner<(String, String)>,
    /// As JSON.
    frames: Vec<String>,
}

impl<'a> Stacks<'a> {
    fn new(view: &'a View) -> Self {
        let (by_json, frame_ids) = (Interner::starting_at(0), Interner::starting_at(0));
        let (by_path, steps, all, frames) = Default::default();
        Stacks { view, by_path, by_json, steps, all, frame_ids, frames }
    }

    /// Adds to the stack's weight, and gives its index.
    fn count(&mut self, path: Path<'a>, weight: u64) -> usize {
        let index = self.by_path.get(&path).copied().unwrap_or_else(|| self.add(path));
        self.all[index].1 = self.all[index].1.saturating_add(weight);
        index
    }

    fn add(&mut self, path: Path<'a>) -> usize {
        let mut ids = Vec::new();
        for step in path.steps(self.view) {
            ids.extend_from_slice(self.steps.entry(step).or_insert_with_key(|step| {
                // A function is one frame, though its lines may be in several files.
                let module = printable(step.module(self.view).map_or("", |module| &module.path));
                let id = |call: Call| {
                    let (id, is_new) = self.frame_ids.id(&(call.name.to_string(), module.to_string()));
                    let file = [&call.file, &module].into_iter().find(|file| !file.is_empty());
                    let frame =
                        || file.map_or(json!({"name": call.name}), |file| json!({"name": call.name, "file": file}));
                    self.frames.extend(is_new.then(|| frame().to_string()));
                    id
                };
                step.calls(self.view).into_iter().map(id).collect()
            }));
        }
        let json = serde_json::to_string(&ids).unwrap_or_default();
        let (index, is_new) = self.by_json.id(&json);
        self.all.extend(is_new.then_some((json, 0)));
        self.by_path.insert(path, index as usize);
        index as usize
    }
}

struct Samples {
    stacks: Column,
    weights: Column,
    total: u64,
    /// The last, to which the next is added if it has the same stack.
    pending: Option<(usize, u64)>,
}

impl Samples {
    fn new(spool: &mut Spool) -> Self {
        Samples { stacks: spool.column(), weights: spool.column(), total: 0, pending: None }
    }

    fn add(&mut self, stack: usize, weight: u64, stacks: &Stacks, spool: &mut Spool) -> io::Result<()> {
        if self.pending.is_some_and(|(last, _)| last != stack) {
            self.flush(stacks, spool)?;
        }
        self.pending = Some((stack, self.pending.map_or(0, |(_, so_far)| so_far).saturating_add(weight)));
        self.total = self.total.saturating_add(weight);
        Ok(())
    }

    fn flush(&mut self, stacks: &Stacks, spool: &mut Spool) -> io::Result<()> {
        let Some((stack, weight)) = self.pending.take() else { return Ok(()) };
        spool.add_json(self.stacks, &stacks.all[stack].0)?;
        spool.add_json(self.weights, weight)
    }
}
