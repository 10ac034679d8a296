//! Go's goroutines. Its frames are native ones. `docs/reference/runtimes.md` is the manual.

mod binary;
mod goroutines;

use std::{path::Path, rc::Rc, sync::Arc};

use binary::Binary;
use dawdle_elf::ElfFile;
use dawdle_unwind::Memory;
use goroutines::Goroutines;

use crate::{
    Detected,
    memory::Reader,
    runtime::{Attached, Runtime, Tables, Task},
};

/// How to get from the thread pointer to the numbers of the running goroutine and of its parent.
#[derive(Clone, Copy, Debug)]
pub struct GoTables {
    pub g: i32,
    pub current_g_in_m: u16,
    pub number: u16,
    /// 0 before Go 1.21.
    pub parent: u16,
}

pub(crate) fn detect(file: &Arc<ElfFile>, path: &Path) -> Detected {
    Some(Binary::of(file, path)?.map(|binary| Rc::new(binary) as _))
}

impl Runtime for Binary {
    fn title(&self) -> String {
        format!("Go 1.{}", self.minor)
    }

    fn attach(self: Rc<Self>, bias: u64) -> Box<dyn Attached> {
        Box::new(Go { binary: self, bias })
    }
}

struct Go {
    binary: Rc<Binary>,
    bias: u64,
}

impl Attached for Go {
    fn for_child(&self) -> Box<dyn Attached> {
        Box::new(Go { binary: self.binary.clone(), bias: self.bias })
    }

    fn tables(&self) -> Option<Tables> {
        Some(Tables::Go(self.binary.tables))
    }

    fn tasks(&mut self, live: &dyn Memory, is_wanted: &mut dyn FnMut(u64) -> bool) -> Vec<Task> {
        Goroutines { binary: &self.binary, bias: self.bias, read: Reader(live) }.tasks(is_wanted)
    }

    fn readying_probe(&self) -> Option<(&Arc<ElfFile>, u64)> {
        Some((&self.binary.file, self.binary.code().ready?))
    }
}
