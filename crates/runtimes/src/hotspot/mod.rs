//! HotSpot, the usual Java virtual machine. `docs/reference/runtimes.md` is the manual.

mod arch;
mod counters;
mod layout;
mod methods;
mod names;
mod streams;
mod structs;
mod walk;

use std::{cell::Cell, path::Path, rc::Rc, sync::Arc};

use dawdle_elf::ElfFile;
use dawdle_events::RuntimeStack;
use dawdle_unwind::{Frame, Memory};
use layout::Layout;
pub use layout::{CodeHeap, HotSpotTables};
use names::Names;
use structs::{EXPORTS, Structs};

use crate::{
    Detected,
    generated::{self, Stepped, Stepping},
    memory::Reader,
    runtime::{Attached, Merged, Runtime, Tables, Unsupported},
};

/// Where the variables lie that lead to the virtual machine's description of itself.
#[derive(Clone, Copy)]
struct Exports([u64; EXPORTS.len()]);

pub(crate) fn detect(file: &Arc<ElfFile>, path: &Path) -> Detected {
    path.file_name().filter(|name| *name == "libjvm.so")?;
    let found = file.exports(EXPORTS);
    if found.iter().any(Option::is_none) {
        return Some(Err(Unsupported(format!("Java frames are missing: {} is not HotSpot", path.display()))));
    }
    Some(Ok(Rc::new(Exports(found.map(|range| range.unwrap_or_default().start)))))
}

impl Runtime for Exports {
    fn title(&self) -> String {
        "HotSpot".into()
    }

    fn attach(self: Rc<Self>, bias: u64) -> Box<dyn Attached> {
        Box::new(HotSpot::new(Exports(self.0.map(|address| address.wrapping_sub(bias))), None))
    }
}

struct HotSpot {
    exports: Exports,
    /// Once it has made its interpreter.
    layout: Option<Layout>,
    names: Names,
    /// The address of its count of unloaded classes.
    unloaded: Cell<Option<u64>>,
}

impl HotSpot {
    fn new(exports: Exports, layout: Option<Layout>) -> HotSpot {
        HotSpot { exports, layout, names: Names::default(), unloaded: Cell::new(None) }
    }
}

impl Attached for HotSpot {
    fn for_child(&self) -> Box<dyn Attached> {
        Box::new(HotSpot::new(self.exports, self.layout))
    }

    fn prepare(&mut self, live: &dyn Memory) -> Result<bool, Unsupported> {
        let read = Reader(live);
        if self.layout.is_none() {
            self.layout = Structs::read(self.exports.0, read).map_or(Ok(None), |structs| Layout::of(&structs, read))?;
        }
        Ok(self.layout.is_some())
    }

    fn tables(&self) -> Option<Tables> {
        self.layout.map(|layout| Tables::HotSpot(layout.tables))
    }

    fn generates(&self, address: u64) -> bool {
        self.layout.as_ref().is_some_and(|layout| layout.tables.is_generated(address))
    }

    fn step(&self, stepping: Stepping<'_>) -> Option<Stepped> {
        let layout = self.layout.as_ref().filter(|_| self.generates(stepping.cursor.place.address()))?;
        Some(walk::step(&layout.tables, stepping))
    }

    fn generation(&self, live: &dyn Memory) -> Option<u64> {
        let find = || counters::find(self.layout.as_ref()?.counters, "java.cls.unloadedClasses", Reader(live));
        self.unloaded.set(self.unloaded.get().or_else(find));
        live.uncached_word(self.unloaded.get()?)
    }

    fn merge(&mut self, native: &[Frame], is_whole: bool, stack: &RuntimeStack, live: &dyn Memory) -> Merged {
        let frames = generated::replace(native, stack, |frame, reference| {
            let layout = self.layout.as_ref()?;
            match reference {
                Some(reference) => Some(self.names.sources(layout, Reader(live), frame.address, reference)),
                None if frame.address + 1 == layout.tables.call_stub_return => Some([].into()),
                None if layout.tables.is_interpreter(frame.address) => Some(names::marker("[stub: interpreter]")),
                None => None,
            }
        });
        let is_barrier = |frame: &&Frame| {
            self.generates(frame.address) && live.word(frame.address + 1).is_some_and(arch::FRAMES.is_return_barrier)
        };
        Merged { frames, is_frozen: !is_whole && native.last().filter(is_barrier).is_some(), ..Merged::default() }
    }
}
