//! Go's `.gopclntab` (Go 1.18 and later): stack depths, function names and lines. `strip` leaves it in place.

use std::{cell::OnceCell, ops::Range};

use gimli::Reader;

use crate::{
    arch::{Machine, Switched},
    bytes::{Bytes, Section},
    fault::Fault,
    rule::{Base, Emit, Entry, GoSwitch, Location, Rule, RuleSource},
    search::{Allowance, MAX_FUNCTIONS_PER_LOWERING, last_where},
};

const MAGIC_1_18: u32 = 0xffff_fff0;
const MAGIC_1_20: u32 = 0xffff_fff1;
const TOP_FRAME: u8 = 1;
const WRITES_SP: u8 = 2;
const MAX_NAME_BYTES: usize = 4096;
/// Reading the code of a function that switches stacks is as much work as this many rows.
const WORK_PER_SWITCH: usize = 1024;
const MAX_DEPTHS_IN_SWITCH: usize = 64;
const ANY_FRAME_POINTER: Entry =
    Entry { rule: Rule::FramePointer { another_stack: true }, source: RuleSource::FramePointer };

/// Offsets in a function's record.
const NAME: usize = 4;
const SP_TABLE: usize = 16;
const FILE_TABLE: usize = 20;
const LINE_TABLE: usize = 24;
const UNIT: usize = 32;

#[derive(Clone)]
pub struct GoTable {
    machine: Machine,
    text_start: u64,
    function_count: usize,
    flags_offset: usize,
    names: Bytes,
    units: Bytes,
    files: Bytes,
    values: Bytes,
    functions: Bytes,
    curg_in_m: OnceCell<Option<u16>>,
}

#[derive(Clone, Copy)]
pub struct Function {
    pub start: u64,
    record: usize,
}

fn entry(rule: Rule) -> Entry {
    Entry { rule, source: RuleSource::GoTable }
}

impl GoTable {
    /// Where the header keeps the address that function offsets count from.
    pub const TEXT_START_OFFSET: usize = 24;

    /// Whether `bytes` begin with the header of a table for a program of that machine.
    pub fn starts(bytes: &[u8], machine: Machine) -> bool {
        [MAGIC_1_18, MAGIC_1_20].iter().any(|magic| bytes.starts_with(&magic.to_le_bytes()))
            && bytes.get(4..8) == Some(&[0, 0, machine.abi().instruction_alignment, 8])
    }

    /// `None` for other versions, and for a header that points outside the table.
    pub fn new(bytes: &Bytes, text_start: u64, machine: Machine) -> Option<GoTable> {
        bytes.array_at::<8>(0).filter(|header| Self::starts(header, machine))?;
        let part = |field: usize| bytes.from_offset(bytes.u64_at(32 + 8 * field)? as usize).ok();
        let functions = part(4)?;
        Some(GoTable {
            machine,
            text_start,
            function_count: Some(bytes.u64_at(8)? as usize).filter(|&count| count < functions.len() / 8)?,
            flags_offset: if bytes.u32_at(0)? == MAGIC_1_18 { 37 } else { 41 },
            names: part(0)?,
            units: part(1)?,
            files: part(2)?,
            values: part(3)?,
            functions,
            curg_in_m: OnceCell::new(),
        })
    }

    pub fn function_at(&self, address: u64) -> Option<Function> {
        let index = self.last_at_or_before(address);
        self.nth(index).filter(|function| function.start <= address && Some(address) < self.start_of(index + 1))
    }

    /// By a search through all of them.
    pub fn function_named(&self, name: &str) -> Option<Function> {
        (0..self.function_count)
            .map_while(|index| self.nth(index))
            .find(|&function| self.name(function).is_some_and(|found| found == name))
    }

    /// The name and code of each function that is not C.
    pub fn go_functions(&self) -> impl Iterator<Item = (String, Range<u64>)> {
        (0..self.function_count).filter_map(|index| {
            let function = self.nth(index).filter(|&function| self.field(function, SP_TABLE) != Some(0))?;
            Some((self.name(function)?, function.start..self.start_of(index + 1)?))
        })
    }

    pub fn is_go_code(&self, address: u64) -> bool {
        self.function_at(address).is_some_and(|function| self.field(function, SP_TABLE) != Some(0))
    }

    pub fn name(&self, function: Function) -> Option<String> {
        self.names.text_at(self.field(function, NAME)?, MAX_NAME_BYTES)
    }

    /// How far the stack pointer is, at `address`, below where it was at its function's entry.
    pub fn depth_at(&self, address: u64) -> Option<u64> {
        let mut depths = self.values(self.function_at(address)?, SP_TABLE)?;
        depths.find(|(covered, _)| covered.contains(&address))?.1.try_into().ok()
    }

    /// The file and line of `address`, which for inlined code are those of the innermost function.
    pub fn line(&self, function: Function, address: u64) -> Option<(String, u32)> {
        let value = |table| {
            let (_, value) = self.values(function, table)?.find(|(covered, _)| covered.contains(&address))?;
            u32::try_from(value).ok()
        };
        let file = self.units.u32_at(4 * (self.field(function, UNIT)? + value(FILE_TABLE)? as usize))?;
        Some((self.files.text_at(file as usize, MAX_NAME_BYTES)?, value(LINE_TABLE)?))
    }

    pub(crate) fn lower(&self, range: Range<u64>, code: &[Section], emit: Emit<'_>) -> Result<(), Fault> {
        let mut allowance = Allowance::new(&range);
        for index in (self.last_at_or_before(range.start)..self.function_count).take(MAX_FUNCTIONS_PER_LOWERING) {
            let function = self.nth(index).ok_or(Fault::GoTable("the function index is cut short"))?;
            if function.start >= range.end {
                break;
            }
            self.start_of(index + 1)
                .and_then(|end| self.lower_function(function, end, code, &mut allowance, emit))
                .ok_or(Fault::GoTable("a function's record is not valid"))?;
        }
        Ok(())
    }

    fn lower_function(
        &self,
        function: Function,
        end: u64,
        code: &[Section],
        allowance: &mut Allowance,
        emit: Emit<'_>,
    ) -> Option<()> {
        // C functions of a cgo program are listed without depths.
        if self.field(function, SP_TABLE)? == 0 {
            return Some(());
        }
        let (flags, full_name) = (self.flags(function)?, self.name(function)?);
        let name = full_name.strip_prefix("runtime.").unwrap_or_default();
        let is_first = flags & TOP_FRAME != 0
            || matches!(full_name.as_str(), "_rt0_amd64_linux" | "_rt0_amd64" | "_rt0_arm64_linux");
        let is_runtimes = !name.is_empty() || matches!(full_name.as_str(), "time.now" | "gogo");
        let switches = flags & WRITES_SP != 0 && !is_first;
        let depths = || self.values(function, SP_TABLE);
        let switched = if switches && is_runtimes {
            allowance.spend(WORK_PER_SWITCH, &(0..0))?;
            let starts = Vec::from_iter(depths()?.take(MAX_DEPTHS_IN_SWITCH).map(|(covered, _)| covered.start));
            self.machine.switched_code(code, function.start..end, &starts)
        } else {
            None
        };
        let whole_function = match name {
            "sigreturn" | "sigreturn__sigaction" => Some(Entry::SIGNAL),
            // Marked as a top frame, but it returns to a signal trampoline like any handler.
            "sigtramp" => None,
            _ if is_first => Some(entry(Rule::Outermost)),
            _ if switches && switched.is_none() => Some(ANY_FRAME_POINTER),
            _ => None,
        };
        let g = match name {
            // These never go back to the goroutine that entered the scheduler, and `execute` has taken up the next.
            "schedule" | "execute" | "stopm" | "stoplockedm" => Location::Zero,
            // Its caller is C.
            _ if full_name == "crosscall2" => Location::Lost,
            _ => Location::Same,
        };
        let (mut switched, until) = (switched.into_iter().flatten().peekable(), allowance.end());
        for (covered, depth) in depths()?.take_while(|(covered, _)| covered.start < until) {
            allowance.spend(1, &covered)?;
            let mut step = self.machine.go_frame(depth)?.with_go_g(g);
            // A signal handler makes the thread call these from wherever it was.
            step.interrupts_caller = matches!(name, "asyncPreempt" | "sigpanic" | "sigpanic0");
            if step.interrupts_caller {
                step.stack_pointer = Location::Is(Base::Cfa, self.machine.abi().go.injected_call_bytes);
            }
            // The frame pointer that Go's frames imply there is not that of C's.
            if g == Location::Lost && self.machine.has_link_register() {
                step.saved[0] = Location::Lost;
            }
            emit(covered.clone(), Some(whole_function.unwrap_or(entry(Rule::Step(step)))));
            while let Some((instruction, state)) = switched.next_if(|(instruction, _)| instruction.start < covered.end)
            {
                emit(instruction, Some(self.rule_after_switch(name, depth, state, code)));
            }
        }
        Some(())
    }

    /// For a function of the runtime, where it is not on the stack that it was called on.
    fn rule_after_switch(&self, name: &str, depth: i32, state: Switched, code: &[Section]) -> Entry {
        let by_thread = |switch: fn(u16) -> GoSwitch| {
            entry(self.curg_in_m(code).map_or(Rule::Unknown, |offset| Rule::GoSwitch(switch(offset))))
        };
        let abi = self.machine.abi();
        match (name, state, u16::try_from(i64::from(depth) + abi.return_address_bytes as i64)) {
            ("morestack", ..) => by_thread(|curg_in_m| GoSwitch::Morestack { curg_in_m }),
            ("mcall", ..) => by_thread(|curg_in_m| GoSwitch::Mcall { curg_in_m }),
            ("systemstack", _, Ok(bytes)) if u64::from(bytes) == abi.go.systemstack_bytes => {
                by_thread(|curg_in_m| GoSwitch::Systemstack { curg_in_m })
            }
            ("asmcgocall", Switched { has_called: true, stored_at: Some(saved_at) }, Ok(frame_bytes)) => {
                entry(Rule::GoSwitch(GoSwitch::Asmcgocall { saved_at, frame_bytes }))
            }
            // This is the new thread.
            ("clone", ..) => entry(Rule::Outermost),
            _ => (self.machine.switched_go_frame(name, depth).filter(|_| depth > 0))
                .map_or(ANY_FRAME_POINTER, |step| entry(Rule::Step(step.with_go_g(Location::Same)))),
        }
    }

    fn curg_in_m(&self, code: &[Section]) -> Option<u16> {
        *self.curg_in_m.get_or_init(|| {
            let mut functions = (0..self.function_count).map_while(|index| Some((index, self.nth(index)?)));
            let (index, function) = functions.find(|&(_, function)| {
                self.flags(function).is_some_and(|flags| flags & WRITES_SP != 0)
                    && self.name(function).is_some_and(|name| name == "runtime.systemstack")
            })?;
            self.machine.curg_in_m(code, function.start..self.start_of(index + 1)?)
        })
    }

    fn flags(&self, function: Function) -> Option<u8> {
        self.functions.array_at(function.record + self.flags_offset).map(|[flags]| flags)
    }

    fn start_of(&self, index: usize) -> Option<u64> {
        self.text_start.checked_add(self.functions.u32_at(8 * index)?.into())
    }

    fn nth(&self, index: usize) -> Option<Function> {
        Some(Function { start: self.start_of(index)?, record: self.functions.u32_at(8 * index + 4)? as usize })
    }

    fn last_at_or_before(&self, address: u64) -> usize {
        last_where(self.function_count, |index| self.start_of(index).is_some_and(|start| start <= address))
    }

    fn field(&self, function: Function, offset: usize) -> Option<usize> {
        Some(self.functions.u32_at(function.record + offset)? as usize)
    }

    /// Decodes one of a function's tables from address to value: pairs of a zigzag change in value and a length.
    fn values(&self, function: Function, table: usize) -> Option<impl Iterator<Item = (Range<u64>, i32)>> {
        let mut bytes = self.values.from_offset(self.field(function, table).filter(|&offset| offset != 0)?).ok()?;
        let (mut address, mut value, unit) = (function.start, -1i32, self.machine.abi().instruction_alignment);
        Some(std::iter::from_fn(move || {
            let change = bytes.read_uleb128().ok().filter(|&change| change != 0 || address == function.start)? as u32;
            value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
            let start = address;
            address =
                address.checked_add(bytes.read_uleb128().ok().filter(|&len| len != 0)?.checked_mul(unit.into())?)?;
            Some((start..address, value))
        }))
    }
}
