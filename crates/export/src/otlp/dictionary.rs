//! The tables that all profiles of a request share. Entry 0 of each stands for nothing.

use dawdle_profile::Trace;
use std::io::{self, Write};

use dawdle_analysis::View;
use dawdle_profile::{Activity, ModuleId, ModuleKind, hex};
use dawdle_text::printable;
use prost::Message;
use rustc_hash::FxHashMap;

use super::proto::{self, AnyValue, Attribute, DICTIONARY_KEY, Function, Line, Link, Location, Mapping, Stack};
use crate::common::{
    interner::Interner,
    path::{Path, Step},
    spool::{Column, Spool},
};

pub struct Dictionary<'a> {
    view: &'a View,
    /// It comes last, after its length. Activities make it grow with the events.
    spool: Spool,
    spooled: Column,
    pending: proto::Dictionary,
    strings: Interner<String>,
    mappings: Interner<ModuleId>,
    functions: Interner<(u32, u32)>,
    locations: Interner<Step>,
    stacks: FxHashMap<Path<'a>, u32>,
    /// By key, and by text or number.
    attributes: Interner<(u32, Result<String, i64>)>,
    /// Those since the last flush.
    activities: FxHashMap<(u32, Activity), u32>,
    links: FxHashMap<Trace, u32>,
    link_count: u32,
}

impl<'a> Dictionary<'a> {
    pub fn new(view: &'a View) -> Self {
        let mut spool = Spool::default();
        let pending = proto::Dictionary {
            mappings: vec![Mapping::default()],
            locations: vec![Location::default()],
            functions: vec![Function::default()],
            links: vec![link(Trace::default())],
            strings: Vec::new(),
            attributes: vec![Attribute::default()],
            stacks: vec![Stack::default()],
        };
        let mut dictionary = Dictionary {
            view,
            spooled: spool.column(),
            spool,
            pending,
            strings: Interner::starting_at(0),
            mappings: Interner::starting_at(1),
            functions: Interner::starting_at(1),
            locations: Interner::starting_at(1),
            stacks: FxHashMap::default(),
            attributes: Interner::starting_at(1),
            activities: FxHashMap::default(),
            links: FxHashMap::default(),
            link_count: 0,
        };
        dictionary.string("");
        dictionary
    }

    /// Frees the memory of the entries so far. An activity that comes again gets another.
    pub fn flush(&mut self) -> io::Result<()> {
        self.activities.clear();
        self.links.clear();
        self.spool.add(self.spooled, |bytes| Ok(std::mem::take(&mut self.pending).encode(bytes)?))
    }

    pub fn finish(mut self, out: &mut dyn Write) -> io::Result<()> {
        self.flush()?;
        let mut head = vec![DICTIONARY_KEY];
        prost::encode_length_delimiter(self.spool.bytes(self.spooled), &mut head)?;
        out.write_all(&head)?;
        self.spool.copy(self.spooled, out)
    }

    pub fn string(&mut self, text: &str) -> u32 {
        let (id, is_new) = self.strings.id(text);
        self.pending.strings.extend(is_new.then(|| text.into()));
        id
    }

    pub fn attribute(&mut self, key: &str, value: impl Into<AnyValue>) -> u32 {
        let (key, value) = (self.string(key), value.into());
        let (id, is_new) = self.attributes.id(&(key, value.string.clone().ok_or(value.int.unwrap_or(0))));
        self.pending.attributes.extend(is_new.then_some(Attribute { key, value: Some(value) }));
        id
    }

    pub fn activity(&mut self, key: &str, activity: Activity) -> u32 {
        let key = self.string(key);
        *self.activities.entry((key, activity)).or_insert_with(|| {
            let value = Some(activity.text().unwrap_or_default().as_str().into());
            self.pending.attributes.push(Attribute { key, value });
            self.attributes.unkeyed()
        })
    }

    pub fn link(&mut self, trace: Trace) -> u32 {
        *self.links.entry(trace).or_insert_with(|| {
            self.pending.links.push(link(trace));
            self.link_count += 1;
            self.link_count
        })
    }

    pub fn stack(&mut self, path: Path<'a>) -> u32 {
        if let Some(&id) = self.stacks.get(&path) {
            return id;
        }
        let locations = path.steps(self.view).iter().rev().map(|step| self.location(step)).collect();
        self.pending.stacks.push(Stack { locations });
        let id = self.stacks.len() as u32 + 1;
        self.stacks.insert(path, id);
        id
    }

    fn location(&mut self, step: &Step) -> u32 {
        let (id, is_new) = self.locations.id(step);
        if is_new {
            let (view, mut location) = (self.view, Location::default());
            if let Some(frame) = step.frame().map(|id| view.profile.frame(id)) {
                (location.mapping, location.address) = (self.mapping(frame.module), frame.address);
                let kind = if step.is_kernel(view) { "kernel" } else { "native" };
                location.attributes.push(self.attribute("profile.frame.type", kind));
            }
            for call in step.calls(view).iter().rev() {
                let (name, filename) = (self.string(&call.name), self.string(&call.file));
                let (function, is_new) = self.functions.id(&(name, filename));
                self.pending.functions.extend(is_new.then_some(Function { name, filename }));
                location.lines.push(Line { function, line: call.line.into() });
            }
            self.pending.locations.push(location);
        }
        id
    }

    fn mapping(&mut self, module: ModuleId) -> u32 {
        let (id, is_new) = self.mappings.id(&module);
        if is_new {
            let module = self.view.profile.module(module);
            let build_id = (module.kind == ModuleKind::Elf && !module.build_id.is_empty())
                .then(|| self.attribute("process.executable.build_id.gnu", hex(&module.build_id).as_str()));
            let filename = self.string(&printable(&module.path));
            // Addresses are the file's own, as if it were mapped at 0.
            self.pending.mappings.push(Mapping {
                memory_limit: u64::MAX,
                filename,
                attributes: Vec::from_iter(build_id),
            });
        }
        id
    }
}

/// Which span of the trace it was is not recorded.
fn link(trace: Trace) -> Link {
    Link { trace_id: trace.id.into(), span_id: trace.span.into() }
}
