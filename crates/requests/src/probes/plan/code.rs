//! Where a function is entered and left, by its machine code.
//!
//! A return probe would replace the return address, which breaks exceptions, moving stacks and stack walks. So the
//! instructions that return are probed, with those of whatever the function jumps to.

use std::{cell::OnceCell, ops::Range, rc::Rc};

use dawdle_elf::{Catalog, Convention, Function};
use dawdle_unwind::{
    Found, Rule, UnwindTable,
    arch::{Machine, SP},
};
use gimli::Reader;
use rustc_hash::FxHashMap;

use super::landing_pads::LandingPads;
use crate::probes::arch::{Comeback, Followed, ISA, Image, ProbePoint, Way};

const MAX_FUNCTION_BYTES: u64 = 4 << 20;
const MAX_CALLERS: usize = 200;
/// Of the C and C++ libraries.
#[rustfmt::skip]
const NEVER_RETURN: [&str; 25] = [
    "abort", "exit", "_exit", "_Exit", "quick_exit", "pthread_exit", "thrd_exit", "err", "errx", "verr", "verrx",
    "longjmp", "_longjmp", "siglongjmp", "__longjmp_chk", "__assert_fail", "__stack_chk_fail", "__chk_fail",
    "__cxa_throw", "__cxa_rethrow", "__cxa_bad_cast", "__cxa_bad_typeid", "__cxa_call_unexpected", "_Unwind_Resume",
    "_ZSt9terminatev",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Return,
    /// A jump to the function's own entry, or to that of one whose calls are requests.
    Reenter,
    /// A jump to code that cannot be followed.
    Escape,
}

pub struct Exits {
    pub places: Vec<(ProbePoint, Exit)>,
    /// Otherwise the function may be left in a way that cannot be found, or cannot be probed.
    pub are_all: bool,
}

pub struct Code<'a> {
    catalog: &'a Catalog,
    table: Option<UnwindTable>,
    rules: dawdle_unwind::Rules,
    landing_pads: OnceCell<LandingPads>,
    comebacks: FxHashMap<u64, Comeback>,
    /// The one that was followed last, by its range.
    last_body: Option<(Range<u64>, Rc<dyn Followed>)>,
}

impl Code<'_> {
    pub fn new(catalog: &Catalog) -> Code<'_> {
        let (table, rules, landing_pads, comebacks, last_body) = Default::default();
        Code { catalog, table, rules, landing_pads, comebacks, last_body }
    }

    pub fn entry(&mut self, function: &Function, keeps_arguments: bool) -> Option<ProbePoint> {
        self.body_of(function)?.entry(function.convention == Convention::Go, keeps_arguments)
    }

    /// `entry` is the function's own probe, and `entries` are the starts of the functions whose calls are requests.
    pub fn exits(&mut self, function: &Function, entry: ProbePoint, entries: &[u64]) -> Exits {
        let Some(body) = self.body_of(function) else { return Exits { places: Vec::new(), are_all: false } };
        let (ways, are_all) = body.ways_out();
        let (start, is_go) = (function.code.start, function.convention == Convention::Go);
        let exit = |way| match way {
            Way::Return => Some(Exit::Return),
            // It may as well be a jump to the code that was not found.
            Way::Escape => are_all.then_some(Exit::Escape),
            // It has grown its stack, and has not been entered yet.
            Way::Jump(target) if is_go && (start..entry.address).contains(&target) => None,
            Way::Jump(target) => {
                (entries.contains(&target) || (start..=entry.address).contains(&target)).then_some(Exit::Reenter)
            }
        };
        Exits { places: ways.into_iter().filter_map(|(place, way)| Some((place, exit(way)?))).collect(), are_all }
    }

    /// Where the file's own direct calls of the function return to.
    pub fn returns_from(&mut self, function: &Function) -> Vec<ProbePoint> {
        let code = self.catalog.code();
        let calls = code.flat_map(|segment| (ISA.after_calls_of)(&segment, function.code.start, MAX_CALLERS));
        let after_call = |next| self.piece_around(next).and_then(|caller| self.body(caller)?.after_call(next));
        Vec::from_iter(calls.take(MAX_CALLERS)).into_iter().filter_map(after_call).collect()
    }

    /// A cheaper place for a probe on one of the function's returns, where its result is not ready yet.
    pub fn before_return(&mut self, function: &Function, address: u64) -> Option<ProbePoint> {
        self.body_of(function)?.before_return(address)
    }

    /// For an address that a call has been seen to return to. That call is code, even if nothing is known to lead to it.
    pub fn after_seen_call(&mut self, address: u64) -> Option<ProbePoint> {
        let caller = self.piece_around(address)?;
        self.body(caller.clone())?.after_call(address).or_else(|| {
            let call = (ISA.last_call)(caller.start, &self.read(caller.start..address)?)?;
            (ISA.follow)(caller, Some(call), false, self)?.after_call(address)
        })
    }

    fn table(&mut self) -> &mut UnwindTable {
        self.table.get_or_insert_with(|| self.catalog.unwind_table())
    }

    fn body_of(&mut self, function: &Function) -> Option<Rc<dyn Followed>> {
        let range = match function.code.start..function.code.end {
            range if range.is_empty() => self.piece_around(range.start).filter(|found| found.start == range.start)?,
            range => range,
        };
        self.body(range)
    }

    fn body(&mut self, range: Range<u64>) -> Option<Rc<dyn Followed>> {
        if self.last_body.as_ref().is_none_or(|(last, _)| *last != range) {
            self.catalog.code_at(range.start)?;
            let is_go = self.catalog.convention_at(range.start) == Convention::Go;
            self.last_body = Some((range.clone(), (ISA.follow)(range, None, is_go, self)?));
        }
        self.last_body.as_ref().map(|(_, body)| body.clone())
    }
}

impl Image for Code<'_> {
    fn read(&self, range: Range<u64>) -> Option<Vec<u8>> {
        let len = range.end.checked_sub(range.start).filter(|&len| len <= MAX_FUNCTION_BYTES)?;
        Some(self.catalog.bytes_at(range.start)?.split(len as usize).ok()?.to_slice().ok()?.into())
    }

    fn is_position_independent(&self) -> bool {
        self.catalog.file.offset_of(0).is_some()
    }

    /// By its unwind entry, which stripped files have too.
    fn piece_around(&mut self, address: u64) -> Option<Range<u64>> {
        self.catalog.code_at(address).filter(|_| !self.catalog.is_stub(address))?;
        let table = self.table();
        let start = table.function_start(address)?;
        let (mut inside, mut outside) = (address, address.checked_add(MAX_FUNCTION_BYTES)?);
        while outside - inside > 1 {
            let middle = inside.midpoint(outside);
            *if table.function_start(middle) == Some(start) { &mut inside } else { &mut outside } = middle;
        }
        Some(start..outside)
    }

    fn has_frame(&mut self, pc: u64) -> Option<bool> {
        let table = self.table.get_or_insert_with(|| self.catalog.unwind_table());
        match table.find(dawdle_unwind::CodeAddress { pc, interrupted: true }, &mut self.rules) {
            Found::Entry(entry) if !entry.source.is_guess() => match entry.rule {
                Rule::Step(step) => Some(
                    (step.cfa.register, step.cfa.offset as u64) != (SP, Machine::NATIVE.abi().return_address_bytes),
                ),
                _ => None,
            },
            _ => None,
        }
    }

    fn landing_pads(&mut self, piece: &Range<u64>) -> Option<Vec<u64>> {
        self.landing_pads.get_or_init(|| LandingPads::new(self.catalog)).of(self.catalog, piece)
    }

    fn comeback(&mut self, callee: u64) -> Comeback {
        if let Some(&known) = self.comebacks.get(&callee) {
            return known;
        }
        let comeback = match self.piece_around(callee).filter(|piece| piece.start == callee) {
            Some(piece) => self.read(piece).map_or(Comeback::Usual, |bytes| (ISA.comeback)(callee, &bytes)),
            None => match self.catalog.import_at(callee) {
                Some(name) if NEVER_RETURN.contains(&name.as_str()) => Comeback::Never,
                Some(name) if name.starts_with("_ZSt") && name.contains("__throw_") => Comeback::Never,
                _ => Comeback::Usual,
            },
        };
        *self.comebacks.entry(callee).or_insert(comeback)
    }
}
