//! What a `SharedFunctionInfo` is called, and where it is in its script.

use std::{cell::OnceCell, rc::Rc};

use dawdle_profile::Language;

use super::{heap::Heap, positions::Positions};
use crate::{generated::Remembered, runtime::Source};

const ANONYMOUS: &str = "(anonymous)";
/// In a `Script`.
const SOURCE: u8 = 8;
const NAME: u8 = 16;
const FIRST_LINE: u8 = 24;
const ID: u8 = 64;
const LONGEST_SCRIPT: u32 = 32 << 20;
/// A scope with so many variables in its context has their names in one table.
const LEAST_TABLED_NAMES: u64 = 75;
/// Without it, a scope has its start among its fixed slots.
const FEWEST_FIXED_SLOTS: u16 = 3;

struct Script {
    file: Rc<str>,
    first_line: u32,
    /// Empty if its text could not be read.
    line_ends: Vec<u32>,
}

pub struct Function {
    name: Rc<str>,
    script: Rc<Script>,
    start: Option<u32>,
    /// V8 makes it only when something asks for it.
    bytecode_positions: OnceCell<Positions>,
}

#[derive(Default)]
pub struct Functions {
    scripts: Remembered<(u64, i32), Rc<Script>>,
    /// `None` for a built-in.
    functions: Remembered<(u64, u32), Option<Rc<Function>>>,
}

impl Functions {
    /// `None` if it has been moved or freed.
    pub fn get(&mut self, heap: Heap<'_>, shared: u64, cookie: u32) -> Option<Option<Rc<Function>>> {
        self.functions.get(&(shared, cookie)).or_else(|| {
            heap.cookie_of(shared).filter(|&now| now == cookie)?;
            let script =
                heap.object(shared, heap.layout.shared_script).filter(|&it| heap.is(it, heap.layout.script_type));
            let function = match script {
                Some(script) => Some(Rc::new(Function::read(heap, shared, self.script(heap, script)?)?)),
                None => None,
            };
            Some(self.functions.keep((shared, cookie), function))
        })
    }

    fn script(&mut self, heap: Heap<'_>, script: u64) -> Option<Rc<Script>> {
        let key = (script, heap.integer(script, ID)?);
        Some(self.scripts.get(&key).unwrap_or_else(|| self.scripts.keep(key, Rc::new(Script::read(heap, script)))))
    }
}

impl Script {
    fn read(heap: Heap<'_>, script: u64) -> Script {
        let name = heap.object(script, NAME).and_then(|name| heap.text(name)).unwrap_or_default();
        let (mut line_ends, mut at) = (Vec::new(), 0);
        let mut note = |unit: u16| {
            line_ends.extend((unit == u16::from(b'\n')).then_some(at));
            at += 1;
        };
        let text = heap.object(script, SOURCE).and_then(|source| heap.visit_units(source, LONGEST_SCRIPT, &mut note));
        line_ends.push(at);
        Script {
            file: name.strip_prefix("file://").unwrap_or(&name).into(),
            first_line: 1u32.saturating_add_signed(heap.integer(script, FIRST_LINE).unwrap_or(0)),
            line_ends: text.map(|()| line_ends).unwrap_or_default(),
        }
    }

    fn line_of(&self, offset: u32) -> Option<u32> {
        let index = self.line_ends.partition_point(|&end| end < offset);
        self.first_line.checked_add(index as u32).filter(|_| index < self.line_ends.len())
    }
}

/// A function's scope has its own name, an index, the name that was inferred, and in older versions its start.
fn name_and_start(heap: Heap<'_>, scope: u64) -> Option<(Option<String>, Option<i32>)> {
    let (fixed, slot) = (heap.layout.scope_first_variable, |index: u64| 8 + 8 * index);
    let variables = u64::try_from(heap.integer(scope, slot(2))?).ok()?;
    let own = u64::from(fixed) + variables + if variables < LEAST_TABLED_NAMES { variables } else { 1 };
    let text = |index| heap.object(scope, slot(index)).and_then(|name| heap.text(name)).filter(|name| !name.is_empty());
    let is_function = heap.object(scope, slot(own + 2)).is_some();
    let start =
        heap.integer(scope, slot(if fixed > FEWEST_FIXED_SLOTS { 3 } else { own + 2 + u64::from(is_function) }));
    Some((text(own).or_else(|| text(own + 2)), start))
}

impl Function {
    fn read(heap: Heap<'_>, shared: u64, script: Rc<Script>) -> Option<Function> {
        let (name, start) = match heap.object(shared, heap.layout.shared_name) {
            Some(scope) if heap.is(scope, heap.layout.scope_type) => name_and_start(heap, scope)?,
            name => (name.filter(|&name| heap.is_string(name)).and_then(|name| heap.text(name)), None),
        };
        let name = name.filter(|name| !name.is_empty()).as_deref().unwrap_or(ANONYMOUS).into();
        let start = start.and_then(|start| start.try_into().ok());
        Some(Function { name, script, start, bytecode_positions: OnceCell::new() })
    }

    /// Without an offset in its script, the line is the one on which it starts.
    pub fn source(&self, offset: Option<u32>) -> Rc<Source> {
        let line = offset.or(self.start).and_then(|offset| self.script.line_of(offset));
        Source::new(Language::JavaScript, self.name.clone(), self.script.file.clone(), line.unwrap_or(0))
    }

    /// `saved` is as an interpreted frame has it: from the pointer to the bytecode's object.
    pub fn offset_of_bytecode(&self, heap: Heap<'_>, shared: u64, saved: u32) -> Option<u32> {
        let layout = heap.layout;
        let bytecode = heap.object(shared, 8u8).filter(|&data| heap.is(data, layout.bytecode_type))?;
        let index =
            (saved + 1).checked_sub(layout.bytecode_start.into()).filter(|&at| Some(at) < heap.length(bytecode))?;
        if self.bytecode_positions.get().is_none() {
            // The table of handlers lies between it and the constants, on either side.
            let slots: &[u8] = if layout.bytecode_start < 64 { &[32] } else { &[24, 40] };
            let positions =
                Positions::decode(&slots.iter().find_map(|&slot| heap.byte_array(heap.object(bytecode, slot)?))?);
            _ = self.bytecode_positions.set(Some(positions).filter(|it| !it.is_empty())?);
        }
        self.bytecode_positions.get()?.at(index.into()).offset
    }
}
