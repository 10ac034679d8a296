//! CPython. `docs/reference/runtimes.md` is the manual.

mod asyncio;
mod binary;
mod code;
pub mod layout;
mod lines;
mod merge;
mod objects;
mod stack;
#[cfg(test)]
mod tests;
mod versions;

use std::{ops::Range, path::Path, rc::Rc, sync::Arc};

use binary::Binary;
use code::Codes;
use dawdle_elf::ElfFile;
use dawdle_events::{CodeCopy, RuntimeStack};
use dawdle_unwind::{Cursor, Frame, Memory};
use layout::PythonTables;
use objects::Objects;

use crate::{
    memory::Reader,
    runtime::{Attached, Merged, Placed, Runtime, Tables, Task},
};

pub(crate) fn detect(file: &Arc<ElfFile>, path: &Path, function_start: &dyn Fn(u64) -> Option<u64>) -> crate::Detected {
    Some(Binary::of(file, path, function_start)?.map(|binary| Rc::new(binary) as _))
}

struct Python {
    tables: PythonTables,
    /// The parts of `_PyEval_EvalFrameDefault`.
    evaluator: Vec<Range<u64>>,
    codes: Codes,
    /// The set that has asyncio's tasks, once it has been found.
    task_set: Option<u64>,
}

impl Runtime for Binary {
    fn title(&self) -> String {
        format!("Python 3.{}{}", self.layout.minor, if self.layout.is_free_threaded { ", free-threaded" } else { "" })
    }

    fn attach(self: Rc<Self>, bias: u64) -> Box<dyn Attached> {
        let at = |address: u64| address.wrapping_sub(bias);
        let code = (at(self.code.start), at(self.code.end));
        Box::new(Python {
            tables: PythonTables { layout: self.layout, runtime: at(self.runtime), code, has_greenlets: false },
            evaluator: self.evaluator.iter().map(|part| at(part.start)..at(part.end)).collect(),
            codes: Codes::default(),
            task_set: None,
        })
    }
}

impl Python {
    fn objects<'a>(&self, memory: &'a dyn Memory) -> Objects<'a> {
        Objects { layout: self.tables.layout, read: Reader(memory) }
    }
}

impl Attached for Python {
    fn for_child(&self) -> Box<dyn Attached> {
        Box::new(Python { evaluator: self.evaluator.clone(), codes: Codes::default(), ..*self })
    }

    fn notice(&mut self, path: &Path, _start: u64, _bias: u64) -> bool {
        let is_greenlet = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"_greenlet."));
        is_greenlet && !std::mem::replace(&mut self.tables.has_greenlets, true)
    }

    fn tables(&self) -> Option<Tables> {
        Some(Tables::Python(self.tables))
    }

    fn read_stack(&self, cursor: &Cursor, memory: &dyn Memory) -> Option<RuntimeStack> {
        stack::read(&self.tables, cursor, self.objects(memory))
    }

    fn interprets_at(&self, address: u64) -> bool {
        self.evaluator.iter().any(|part| part.contains(&address))
    }

    fn learn(&mut self, copy: &CodeCopy) {
        self.codes.learn(copy.code, copy.cookie, self.objects(&copy.memory));
    }

    fn merge(&mut self, native: &[Frame], is_whole: bool, stack: &RuntimeStack, live: &dyn Memory) -> Merged {
        let (objects, evaluator) = (self.objects(live), &self.evaluator);
        let is_evaluator = |frame: &Frame| evaluator.iter().any(|part| part.contains(&frame.address));
        let mut merged = merge::merge(native, is_whole, is_evaluator, stack, |frame| self.codes.source(frame, objects));
        merged.frames.splice(..0, stack.doing.map(|work| Placed::Source(self.codes.marker(work))));
        merged
    }

    fn tasks(&mut self, live: &dyn Memory, _is_wanted: &mut dyn FnMut(u64) -> bool) -> Vec<Task> {
        asyncio::tasks(
            self.tables.runtime,
            &mut self.task_set,
            &mut self.codes,
            Objects { layout: self.tables.layout, read: Reader(live) },
        )
    }
}
