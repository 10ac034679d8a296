//! V8, as Node has it. `docs/reference/runtimes.md` is the manual.

mod binary;
mod functions;
mod heap;
mod names;
mod optimised;
mod positions;
mod walk;

use std::{ops::Range, path::Path, rc::Rc, sync::Arc};

pub use binary::Layout;
use binary::{Binary, Builtins};
use dawdle_elf::ElfFile;
use dawdle_events::RuntimeStack;
use dawdle_unwind::{Frame, Memory, arch::PAGE_BYTES};
use heap::Heap;
use names::Names;

use crate::{
    Detected,
    generated::{self, Remembered, Stepped, Stepping},
    memory::Reader,
    runtime::{Attached, Merged, Runtime, Tables, Unsupported},
};

const COMPARED_BYTES: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct V8Tables {
    /// Of the built-ins, which are generated code inside the file.
    pub start: u64,
    pub bytes: u64,
    /// The first place at which they have been mapped again.
    pub copy: Option<u64>,
    pub layout: Layout,
}

impl V8Tables {
    fn is_builtin(&self, address: u64) -> bool {
        self.copy.into_iter().chain([self.start]).any(|start| address.wrapping_sub(start) < self.bytes)
    }
}

pub(crate) fn detect(file: &Arc<ElfFile>, path: &Path) -> Detected {
    Some(Binary::of(file, path)?.map(|binary| Rc::new(binary) as _))
}

impl Runtime for Binary {
    fn title(&self) -> String {
        "V8".into()
    }

    fn attach(self: Rc<Self>, bias: u64) -> Box<dyn Attached> {
        let (start, bytes) = match self.builtins {
            Builtins::At { start, bytes } => (start.wrapping_sub(bias), bytes.into()),
            Builtins::In { .. } => (0, 0),
        };
        let tables = V8Tables { start, bytes, copy: None, layout: self.layout };
        Box::new(V8 {
            binary: self,
            bias,
            tables,
            copies: Vec::new(),
            copied_pages: Remembered::default(),
            names: Names::default(),
        })
    }
}

struct V8 {
    binary: Rc<Binary>,
    bias: u64,
    tables: V8Tables,
    /// Each isolate may map the built-ins again, near its own code.
    copies: Vec<u64>,
    /// Node 18 copies them instead. By page, whether it is in such a copy.
    copied_pages: Remembered<u64, bool>,
    names: Names,
}

impl V8 {
    /// A copy starts on a page, and is told by its bytes.
    fn is_in_plain_copy(&mut self, pc: u64, read: Reader<'_>) -> bool {
        let (page, V8Tables { start, bytes, layout, .. }) = (pc - pc % PAGE_BYTES, self.tables);
        let first_bytes = |address| read.array::<COMPARED_BYTES>(address);
        let look = || {
            let mut originals = (start..start.saturating_add(bytes)).step_by(PAGE_BYTES as usize);
            first_bytes(page).is_some_and(|its| originals.any(|at| first_bytes(at) == Some(its)))
        };
        layout.instructions_type == layout.code_type
            && self.copied_pages.get(&page).unwrap_or_else(|| self.copied_pages.keep(page, look()))
    }
}

impl Attached for V8 {
    fn for_child(&self) -> Box<dyn Attached> {
        let (copied_pages, names) = Default::default();
        Box::new(V8 { binary: self.binary.clone(), copies: self.copies.clone(), copied_pages, names, ..*self })
    }

    fn prepare(&mut self, live: &dyn Memory) -> Result<bool, Unsupported> {
        let (read, at) = (Reader(live), |address: u64| address.wrapping_sub(self.bias));
        if let Builtins::In { start, bytes } = self.binary.builtins {
            let found = read.pointer(at(start), 0u8).zip(read.u32(at(bytes), 0u8).map(u64::from));
            (self.tables.start, self.tables.bytes) = found.unwrap_or_default();
        }
        Ok(self.tables.bytes != 0)
    }

    fn notice(&mut self, path: &Path, start: u64, bias: u64) -> bool {
        let Builtins::At { start: own_start, .. } = self.binary.builtins else { return false };
        if path.file_name() != self.binary.path.file_name() || self.copies.contains(&start) {
            return false;
        }
        if start.wrapping_add(bias) == own_start {
            self.copies.push(start);
        } else if self.copies.contains(&own_start.wrapping_sub(self.bias)) {
            self.bias = bias;
        }
        let places = (own_start.wrapping_sub(self.bias), self.copies.first().copied());
        let has_changed = places != (self.tables.start, self.tables.copy);
        (self.tables.start, self.tables.copy) = places;
        has_changed
    }

    fn generates(&self, address: u64) -> bool {
        self.copies.iter().any(|&start| address.wrapping_sub(start) < self.tables.bytes)
    }

    fn has_native_loop(&self) -> bool {
        true
    }

    fn tables(&self) -> Option<Tables> {
        Some(Tables::V8(self.tables))
    }

    fn step(&self, stepping: Stepping<'_>) -> Option<Stepped> {
        let address = stepping.cursor.place.address();
        (self.tables.is_builtin(address) || self.generates(address) || (stepping.is_anonymous)(address))
            .then(|| walk::step(&self.tables, stepping))
    }

    fn merge(&mut self, native: &[Frame], _is_whole: bool, stack: &RuntimeStack, live: &dyn Memory) -> Merged {
        let (layout, mut names) = (self.tables.layout, std::mem::take(&mut self.names));
        let heap = Heap { layout: &layout, read: Reader(live) };
        let frames = generated::replace(native, stack, |frame, reference| {
            let (reference, pc) = (reference?, frame.address);
            let is_builtin = self.tables.is_builtin(pc) || self.generates(pc) || self.is_in_plain_copy(pc, heap.read);
            names.sources(heap, (!is_builtin).then_some(pc), reference)
        });
        self.names = names;
        let is_in =
            |code: &Range<u64>| native.iter().any(|frame| code.contains(&frame.address.wrapping_add(self.bias)));
        Merged { frames, is_for_no_socket: self.binary.other_callbacks.iter().any(is_in), ..Merged::default() }
    }
}
