//! Where in one process's thread-local storage its activities and labels are.

use std::{fs::File, os::unix::fs::FileExt, rc::Rc};

use dawdle_elf::TlsAccess;

use super::{
    address_space::{AddressSpace, Vma},
    modules::{Contents, FileAccess, Modules},
    variable::{Holds, Variable},
};

/// A slot that the loader has not filled in is read again at most this often.
const RETRY_NS: u64 = 1_000_000;
/// No program is loaded below this, and no static block of thread-local storage is so far from the thread pointer.
const LOWEST_POINTER: i64 = 0x20_0000;

#[derive(Clone)]
struct Defined {
    holds: Holds,
    access: TlsAccess,
    bias: u64,
    source: Rc<Vma>,
    located: Option<Variable>,
}

#[derive(Clone, Default)]
pub(crate) struct Variables {
    /// The library's own, by their offsets. They come first.
    of_journals: Vec<i32>,
    of_modules: Vec<Defined>,
    tried_at: u64,
    /// The first version of the address space to be mirrored with these.
    pub since: u32,
}

impl Variables {
    pub fn located(&self) -> Vec<Variable> {
        let of_journals = self.of_journals.iter().map(|&offset| Variable { holds: Holds::Id64, block: None, offset });
        of_journals.chain(self.of_modules.iter().filter_map(|defined| defined.located)).collect()
    }

    /// Whether there may be an activity that no journal tells of.
    pub fn has_foreign_activity(&self) -> bool {
        self.of_modules.iter().any(|defined| !matches!(defined.holds, Holds::Goroutine(_)))
    }

    pub fn has_goroutines(&self) -> bool {
        self.of_modules.iter().any(|defined| matches!(defined.holds, Holds::Goroutine(_)))
    }

    pub fn has_unlocated(&self) -> bool {
        self.of_modules.iter().any(|defined| defined.located.is_none())
    }

    /// These three say whether [`Variables::located`] has changed.
    pub fn add_journal(&mut self, offset: i32) -> bool {
        let is_new = !self.of_journals.contains(&offset);
        self.of_journals.extend(is_new.then_some(offset));
        is_new
    }

    pub fn notice(
        &mut self,
        source: &Rc<Vma>,
        space: &AddressSpace,
        modules: &mut Modules,
        file_access: &FileAccess<'_>,
    ) -> bool {
        let before = self.of_modules.len();
        self.of_modules.retain(|old| {
            space.at(old.source.mapping.start).is_some_and(|piece| Rc::ptr_eq(&piece.source, &old.source))
        });
        let has_lost_one = self.of_modules.len() < before;
        if let Contents::Module { module, bias } = source.contents(modules, file_access) {
            for &(holds, access) in modules.variables(module) {
                if !self.of_modules.iter().any(|known| (known.access, known.bias) == (access, *bias)) {
                    self.of_modules.push(Defined { holds, access, bias: *bias, source: source.clone(), located: None });
                    self.tried_at = 0;
                }
            }
        }
        has_lost_one
    }

    pub fn locate(&mut self, time: u64, tid: u32, space: &AddressSpace) -> bool {
        if !self.has_unlocated() || time < self.tried_at + RETRY_NS {
            return false;
        }
        self.tried_at = time;
        let memory = File::open(format!("/proc/{tid}/mem")).ok();
        let is_musl = space.pieces().any(|(_, piece)| piece.source.mapping.path.to_string_lossy().contains("musl"));
        let mut has_changed = false;
        for defined in self.of_modules.iter_mut().filter(|defined| defined.located.is_none()) {
            defined.located = defined.locate(memory.as_ref(), if is_musl { 8 } else { 16 });
            has_changed |= defined.located.is_some();
        }
        has_changed
    }
}

impl Defined {
    fn locate(&self, memory: Option<&File>, entry_bytes: u8) -> Option<Variable> {
        let word = |address: u64| {
            let mut word = [0; 8];
            memory?.read_exact_at(&mut word, address).ok().map(|()| u64::from_le_bytes(word))
        };
        let filled = |slot: u64| word(slot.wrapping_sub(self.bias)).filter(|&word| word != 0);
        let (module, offset) = match self.access {
            TlsAccess::Offset(offset) => (None, offset as u64),
            TlsAccess::OffsetIn { slot, addend } => (None, filled(slot)?.wrapping_add(addend)),
            TlsAccess::ModuleIn { slot, offset } => (Some(filled(slot)?), offset),
            TlsAccess::DescriptorIn { slot, addend } => match filled(slot.wrapping_add(8))? {
                offset if (offset as i64) < LOWEST_POINTER => (None, offset.wrapping_add(addend)),
                pair => (Some(word(pair)?), word(pair + 8)?.wrapping_add(addend)),
            },
        };
        let block = module.map(u16::try_from).transpose().ok()?.map(|module| (module, entry_bytes));
        Some(Variable { holds: self.holds, block, offset: (offset as i64).try_into().ok()? })
    }
}
