//! Writing packets, each with the names and stacks that no earlier one has brought.

use std::io::{self, Write};

use dawdle_analysis::View;
use dawdle_profile::{Activity, ModuleId};
use dawdle_text::printable;
use prost::Message;
use rustc_hash::FxHashMap;

use super::proto::{
    Annotation, Bytes, Callstack, END, Frame, Interned, Mapping, NEEDS_STATE, PACKET_KEY, Packet, Text,
    TrackDescriptor, TrackEvent,
};
use crate::common::{
    interner::Interner,
    path::{Path, Step},
    tags::{Tag, Value, Work},
};

/// Picks the list that a kind of text is interned in.
type List = fn(&mut Interned) -> &mut Vec<Text>;

pub struct Sequence<'a> {
    view: &'a View,
    out: &'a mut dyn Write,
    bytes: Vec<u8>,
    pending: Option<Box<Interned>>,
    /// In the order of [`LISTS`].
    texts: [Interner<String>; LISTS.len()],
    mappings: Interner<Option<ModuleId>>,
    frames: FxHashMap<Step, Vec<u32>>,
    frame_count: u32,
    callstacks: Interner<Path<'a>>,
    last_id: u64,
}

#[derive(Clone, Copy)]
enum Kind {
    Category,
    Name,
    Key,
    Value,
    Function,
    MappingPath,
    SourcePath,
}

const LISTS: [List; 7] = [
    |all| &mut all.categories,
    |all| &mut all.event_names,
    |all| &mut all.annotation_names,
    |all| &mut all.annotation_values,
    |all| &mut all.function_names,
    |all| &mut all.mapping_paths,
    |all| &mut all.source_paths,
];

impl<'a> Sequence<'a> {
    pub fn new(view: &'a View, out: &'a mut dyn Write) -> Self {
        Sequence {
            view,
            out,
            bytes: Vec::new(),
            pending: None,
            texts: LISTS.map(|_| Interner::starting_at(1)),
            mappings: Interner::starting_at(1),
            frames: FxHashMap::default(),
            frame_count: 0,
            callstacks: Interner::starting_at(1),
            last_id: 0,
        }
    }

    pub fn write(&mut self, mut packet: Packet) -> io::Result<()> {
        (packet.sequence, packet.interned) = (1, self.pending.take());
        packet.sequence_flags |= NEEDS_STATE;
        self.bytes.clear();
        self.bytes.push(PACKET_KEY);
        packet.encode_length_delimited(&mut self.bytes)?;
        self.out.write_all(&self.bytes)
    }

    /// For a track or a flow.
    pub fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// Gives the track its uuid.
    pub fn add_track(&mut self, track: TrackDescriptor) -> io::Result<u64> {
        let uuid = self.new_id();
        self.write(Packet { track: Some(Box::new(TrackDescriptor { uuid, ..track })), ..Packet::default() })?;
        Ok(uuid)
    }

    /// One to fill in and [put](Sequence::put).
    pub fn event(&mut self, kind: u32, track_uuid: u64, category: &str, name: &str) -> TrackEvent {
        let (category_iids, name_iid) = (vec![self.text(Kind::Category, category)], self.text(Kind::Name, name));
        TrackEvent { kind, track_uuid, category_iids, name_iid, ..TrackEvent::default() }
    }

    pub fn put(&mut self, time_ns: u64, event: TrackEvent) -> io::Result<()> {
        self.write(Packet { timestamp: Some(time_ns), track_event: Some(event), ..Packet::default() })
    }

    /// Ends the innermost slice of the track, and adds to its arguments.
    pub fn end(&mut self, time_ns: u64, track_uuid: u64, annotations: Vec<Annotation>) -> io::Result<()> {
        self.put(time_ns, TrackEvent { kind: END, track_uuid, annotations, ..TrackEvent::default() })
    }

    pub fn number(&mut self, key: &str, number: u64) -> Annotation {
        Annotation { name_iid: self.text(Kind::Key, key), number: Some(number), ..Annotation::default() }
    }

    pub fn string(&mut self, key: &str, text: &str) -> Annotation {
        let (name_iid, string_iid) = (self.text(Kind::Key, key), self.text(Kind::Value, text));
        Annotation { name_iid, string_iid, ..Annotation::default() }
    }

    /// The tags, and the labels of the work.
    pub fn annotations<'t>(&mut self, tags: impl IntoIterator<Item = Tag<'t>>, work: &Work) -> Vec<Annotation> {
        let mut annotations = Vec::with_capacity(12);
        annotations.extend(tags.into_iter().map(|(key, value)| match value {
            Value::Tid(tid) => self.number(key, tid.into()),
            // Perfetto's SQL has signed numbers.
            Value::Activity(Activity::Id(id)) if i64::try_from(id).is_ok() => self.number(key, id),
            Value::Activity(id) => {
                Annotation { name_iid: self.text(Kind::Key, key), string: id.text(), ..Annotation::default() }
            }
            _ => self.string(key, &value.text()),
        }));
        annotations.extend(work.labels(self.view).map(|(key, value)| self.string(&format!("label_{key}"), &value)));
        annotations
    }

    pub fn callstack(&mut self, path: Path<'a>) -> u32 {
        let (iid, is_new) = self.callstacks.id(&path);
        if is_new {
            let frames = path.steps(self.view).into_iter().flat_map(|step| self.frames(step)).collect();
            self.pending.get_or_insert_default().callstacks.push(Callstack { iid, frames });
        }
        iid
    }

    fn frames(&mut self, step: Step) -> Vec<u32> {
        if let Some(frames) = self.frames.get(&step) {
            return frames.clone();
        }
        let (view, mut iids) = (self.view, Vec::new());
        let code = step.frame().map(|id| view.profile.frame(id));
        for call in step.calls(view) {
            self.frame_count += 1;
            let frame = Frame {
                iid: self.frame_count,
                function_name: self.text(Kind::Function, &call.name),
                mapping: self.mapping(code.map(|frame| frame.module)),
                address: code.map_or(0, |frame| frame.address),
                source_path: if call.file.is_empty() { 0 } else { self.text(Kind::SourcePath, &call.file) },
                line: call.line,
            };
            iids.push(frame.iid);
            self.pending.get_or_insert_default().frames.push(frame);
        }
        self.frames.insert(step, iids.clone());
        iids
    }

    /// A frame that is no code must have one too.
    fn mapping(&mut self, module: Option<ModuleId>) -> u32 {
        let (iid, is_new) = self.mappings.id(&module);
        if is_new {
            let module = module.map(|id| self.view.profile.module(id));
            let path = printable(module.map_or("[dawdle]", |module| &module.path));
            let path = path
                .split('/')
                .filter(|part| !part.is_empty())
                .map(|part| self.text(Kind::MappingPath, part))
                .collect();
            let pending = self.pending.get_or_insert_default();
            pending
                .build_ids
                .push(Bytes { iid, bytes: module.map(|module| module.build_id.clone()).unwrap_or_default() });
            pending.mappings.push(Mapping { iid, build_id: iid, path });
        }
        iid
    }

    fn text(&mut self, kind: Kind, text: &str) -> u32 {
        let (iid, is_new) = self.texts[kind as usize].id(text);
        if is_new {
            LISTS[kind as usize](self.pending.get_or_insert_default()).push(Text { iid, text: text.into() });
        }
        iid
    }
}
