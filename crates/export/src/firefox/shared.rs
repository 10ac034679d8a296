//! The tables that all threads share: strings, libraries, functions, frames and stacks. Each is a set of columns.

use std::io::{self, Write};

use dawdle_analysis::{Doing, View};
use dawdle_profile::{Module, ModuleId, ModuleKind, hex};
use dawdle_text::printable;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::category::Category;
use crate::common::{
    interner::Rows,
    path::{Path, Step},
};

/// The type of a resource.
const LIBRARY: u32 = 1;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Frame {
    function: u32,
    /// `None` takes the caller's.
    category: Option<u32>,
    address: Option<u32>,
    inline_depth: usize,
    line: Option<u32>,
}

pub struct Shared<'a> {
    view: &'a View,
    strings: Rows<String>,
    /// A library and its resource have the same index.
    modules: Rows<ModuleId>,
    /// The string of each file's name.
    sources: Rows<u32>,
    /// By name and module, since a function's lines may be in several files.
    functions: Rows<(u32, Option<u32>)>,
    function_sources: Vec<Option<u32>>,
    frames: Rows<Frame>,
    /// The callers' stack, and a frame.
    stacks: Rows<(Option<u32>, u32)>,
    steps: FxHashMap<Step, Vec<u32>>,
    paths: FxHashMap<Path<'a>, u32>,
}

impl<R> Rows<R> {
    /// Writes `"key":[...],`.
    fn column<V: Serialize>(&self, key: &str, cell: impl Fn(&R) -> V, out: &mut dyn Write) -> io::Result<()> {
        write!(out, "\"{key}\":")?;
        serde::Serializer::collect_seq(&mut serde_json::Serializer::new(&mut *out), self.all.iter().map(cell))?;
        out.write_all(b",")
    }

    /// Writes the columns that are the same in every row, and closes the table.
    fn close(&self, constants: &[(&str, Value)], out: &mut dyn Write) -> io::Result<()> {
        constants.iter().try_for_each(|(key, value)| self.column(key, |_| value, out))?;
        writeln!(out, "\"length\":{}}},", self.all.len())
    }
}

impl<'a> Shared<'a> {
    pub fn new(view: &'a View) -> Self {
        Shared {
            view,
            strings: Rows::new(),
            modules: Rows::new(),
            sources: Rows::new(),
            functions: Rows::new(),
            function_sources: Vec::new(),
            frames: Rows::new(),
            stacks: Rows::new(),
            steps: FxHashMap::default(),
            paths: FxHashMap::default(),
        }
    }

    pub fn string(&mut self, text: &str) -> u32 {
        self.strings.id(text)
    }

    pub fn stack(&mut self, path: Path<'a>) -> u32 {
        if let Some(&stack) = self.paths.get(&path) {
            return stack;
        }
        let mut stack = None;
        for step in path.steps(self.view) {
            for frame in self.steps.get(&step).cloned().unwrap_or_else(|| self.add_frames(step)) {
                stack = Some(self.stacks.id(&(stack, frame)));
            }
        }
        *self.paths.entry(path).or_insert(stack.unwrap_or(0))
    }

    fn add_frames(&mut self, step: Step) -> Vec<u32> {
        let (view, mut frames) = (self.view, Vec::new());
        let code = step.frame().map(|id| view.profile.frame(id));
        let module = code.map(|frame| self.modules.id(&frame.module));
        let is_elf = step.module(view).is_some_and(|module| module.kind == ModuleKind::Elf);
        let address = code.filter(|_| is_elf).and_then(|frame| frame.address.try_into().ok());
        // A sample has the category of its last frame, and a waker's frames come after those of the wait.
        let category = match step {
            Step::Code(_) if step.is_kernel(view) => Some(Category::Kernel),
            Step::Code(_) => Some(Category::of(Doing::Running)),
            Step::Waiting(doing) => Some(Category::of(doing)),
            Step::WakerCode(_) | Step::Mark(_) => None,
        };
        for (inline_depth, call) in step.calls(view).iter().enumerate() {
            let (name, file) = (self.string(&call.name), (!call.file.is_empty()).then(|| self.string(&call.file)));
            let (function, source) = (self.functions.id(&(name, module)), file.map(|file| self.sources.id(&file)));
            self.function_sources.resize(self.functions.all.len(), None);
            let own_source = &mut self.function_sources[function as usize];
            *own_source = own_source.or(source);
            let line = Some(call.line).filter(|&line| line > 0 && source == *own_source);
            let category = category.map(|category| category as u32);
            frames.push(self.frames.id(&Frame { function, category, address, inline_depth, line }));
        }
        self.steps.insert(step, frames.clone());
        frames
    }

    /// Writes `"libs":[...],"shared":{...}`.
    pub fn write(mut self, out: &mut dyn Write) -> io::Result<()> {
        let (profile, null) = (&self.view.profile, Value::Null);
        let names = self
            .modules
            .all
            .clone()
            .into_iter()
            .map(|id| (id, self.string(&printable(profile.module(id).file_name()))));
        let names: FxHashMap<ModuleId, u32> = names.collect();
        self.modules.column("libs", |&id| library(profile.module(id)), out)?;

        write!(out, r#""shared":{{"resourceTable":{{"lib":{},"#, json!(Vec::from_iter(0..names.len())))?;
        self.modules.column("name", |id| names[id], out)?;
        self.modules.close(&[("type", LIBRARY.into()), ("host", null.clone())], out)?;

        write!(out, r#""sources":{{"#)?;
        self.sources.column("filename", |&name| name, out)?;
        self.sources.close(&[("id", null.clone())], out)?;

        write!(out, r#""funcTable":{{"source":{},"#, json!(self.function_sources))?;
        self.functions.column("name", |function| function.0, out)?;
        self.functions.column("resource", |function| function.1.map_or(-1, i64::from), out)?;
        let flags = [("isJS", false.into()), ("relevantForJS", false.into())];
        self.functions.close(&[flags, [("lineNumber", null.clone()), ("columnNumber", null.clone())]].concat(), out)?;

        write!(out, r#""frameTable":{{"#)?;
        self.frames.column("func", |frame| frame.function, out)?;
        self.frames.column("category", |frame| frame.category, out)?;
        self.frames.column("subcategory", |frame| frame.category.map(|_| 0), out)?;
        self.frames.column("address", |frame| frame.address.map_or(-1, i64::from), out)?;
        self.frames.column("inlineDepth", |frame| frame.inline_depth, out)?;
        self.frames.column("line", |frame| frame.line, out)?;
        self.frames.close(&[("nativeSymbol", null.clone()), ("innerWindowID", 0.into()), ("column", null)], out)?;

        write!(out, r#""stackTable":{{"#)?;
        self.stacks.column("prefix", |stack| stack.0, out)?;
        self.stacks.column("frame", |stack| stack.1, out)?;
        self.stacks.close(&[], out)?;

        self.strings.column("stringArray", Clone::clone, out)?;
        write!(out, r#""nativeSymbols":{{"libIndex":[],"address":[],"name":[],"functionSize":[],"length":0}}}}"#)
    }
}

fn library(module: &Module) -> Value {
    let (name, path) = (printable(module.file_name()), printable(&module.path));
    // Breakpad reads the first 16 bytes of a build id as a little-endian GUID, and adds an age of 0.
    let mut guid = Vec::from_iter(module.build_id.iter().copied().chain([0; 16]).take(16));
    [0..4, 4..6, 6..8].into_iter().for_each(|field| guid[field].reverse());
    let code_id = (!module.build_id.is_empty()).then(|| hex(&module.build_id));
    json!({
        "name": name, "path": path, "debugName": name, "debugPath": path, "arch": null,
        "breakpadId": hex(&guid).to_uppercase() + "0", "codeId": code_id,
    })
}
