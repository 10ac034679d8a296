//! The Rust walker. `bpf/walk/walk.h` is its twin in the kernel: change both or neither.

use crate::{
    arch::{self, CALLEE_SAVED, FP, GO_G, LINK, Machine, Register, Registers, SP},
    cfi::program::Program,
    cursor::{CodeAddress, Cursor, Frame, Memory, Stop},
    goroutine::leave_system_stack,
    rule::{Base, Entry, GoSwitch, Location, Rule, RuleSource, Step},
};

/// The depth at which a walk gives up.
pub const MAX_FRAMES: usize = 2048;
/// How far above the stack pointer a frame pointer is believed.
const MAX_FRAME_POINTER_REACH: u64 = 8 << 20;
/// What coroutine libraries give a first frame for a return address: zero in most, and the other in minicoro.
const DUMMY_RETURN_ADDRESSES: [u64; 2] = [0, 0xdead_dead_dead_dead];

/// The stopped thread's code.
pub trait Code {
    /// `None` where no code is mapped.
    fn rule(&mut self, place: CodeAddress) -> Option<Found>;

    /// A guess at a rule that does without the frame pointer, for a walk that began without it.
    fn rule_by_prologue(&mut self, _place: CodeAddress) -> Option<Entry> {
        None
    }

    /// The caller, if a runtime has generated the code. `depth` is the number of the frame's callees.
    fn leave_generated(
        &mut self,
        _cursor: &Cursor,
        _depth: usize,
        _memory: &dyn Memory,
    ) -> Option<Result<Cursor, Stop>> {
        None
    }
}

/// Frames, innermost first, and why there are no more.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Walk {
    pub frames: Vec<Frame>,
    pub stop: Stop,
}

/// Walks on from `cursor`, whose callees are `frames`.
pub fn walk(mut frames: Vec<Frame>, mut cursor: Cursor, code: &mut impl Code, memory: &dyn Memory) -> Walk {
    let address_mask = cursor.registers.machine.address_mask();
    let stop = loop {
        cursor.place.pc &= address_mask;
        if frames.len() >= MAX_FRAMES {
            break Stop::TooDeep;
        }
        if is_past_first_frame(&frames, &cursor, address_mask) {
            break Stop::Root;
        }
        if let Some(caller) = code.leave_generated(&cursor, frames.len(), memory) {
            frames.push(Frame { address: cursor.place.address(), found_by: cursor.found_by });
            match caller {
                Ok(caller) => cursor = caller,
                Err(stop) => break stop,
            }
            continue;
        }
        let Some(found) = code.rule(cursor.place) else {
            if cursor.found_by.is_guess() {
                break Stop::NoUnwindInfo;
            }
            break Stop::BadFrame;
        };
        let never_called = matches!(&found, Found::Entry(entry) if matches!(entry.rule, Rule::Signal | Rule::Planted));
        let address = if never_called { cursor.place.pc } else { cursor.place.address() };
        frames.push(Frame { address, found_by: cursor.found_by });
        let without_frame_pointer = |stop| {
            let is_lack = matches!(stop, Stop::RegisterLost | Stop::NoUnwindInfo) && cursor.registers.get(FP).is_none();
            let is_asked_for = !matches!(&found, Found::Entry(entry) if entry.rule == Rule::Unknown);
            let entry = (is_lack && is_asked_for).then(|| code.rule_by_prologue(cursor.place)).flatten().ok_or(stop)?;
            step(&cursor, &Found::Entry(entry), memory)
        };
        match step(&cursor, &found, memory).or_else(without_frame_pointer) {
            Ok(caller) => cursor = caller,
            Err(stop) => break stop,
        }
    };
    Walk { frames, stop }
}

/// A wrong rule reads zero easily enough. So the first frame must have made a call, CFI must have led both to it and out
/// of it, and the stack must be aligned as at any function's entry. AArch64's ABI also ends a stack with a record of zeros.
fn is_past_first_frame(frames: &[Frame], cursor: &Cursor, address_mask: u64) -> bool {
    let is_ended_by_abi = || {
        cursor.registers.machine.has_link_register()
            && cursor.found_by == RuleSource::Code
            && (cursor.place.pc, cursor.registers.get(FP)) == (0, Some(0))
    };
    is_ended_by_abi()
        || DUMMY_RETURN_ADDRESSES.iter().any(|dummy| dummy & address_mask == cursor.place.pc)
            && cursor.found_by.is_cfi()
            && frames.last().is_some_and(|first| first.found_by.is_cfi())
            && cursor.registers.get(SP).is_some_and(|sp| sp.is_multiple_of(arch::STACK_ALIGNMENT))
}

fn step(cursor: &Cursor, found: &Found, memory: &dyn Memory) -> Result<Cursor, Stop> {
    let entry = match found {
        Found::Entry(entry) => entry,
        Found::Program(program) => return program.run(cursor, memory),
    };
    let sp = cursor.registers.get(SP).ok_or(Stop::RegisterLost)?;
    let (place, registers) = match &entry.rule {
        Rule::Unknown => Err(Stop::NoUnwindInfo),
        Rule::Planted if cursor.place.interrupted => apply(&Step::returning(), &cursor.registers, sp, memory),
        Rule::Outermost | Rule::Planted => Err(Stop::Root),
        Rule::GoSwitch(GoSwitch::Systemstack { .. }) if cursor.registers.get(GO_G).is_none() => {
            let (place, registers) = follow_frame_pointer(cursor, sp, true, memory)?;
            return Ok(Cursor { place, registers, found_by: RuleSource::FramePointer });
        }
        Rule::GoSwitch(switch) => leave_system_stack(*switch, cursor, sp, memory),
        Rule::Signal => leave_signal(cursor.registers.machine, sp, memory),
        Rule::FramePointer { another_stack } => follow_frame_pointer(cursor, sp, *another_stack, memory),
        Rule::Step(step) => match sp_by_frame_record(step, cursor, sp) {
            Some(sp) => {
                let mut corrected = cursor.registers;
                corrected.set(SP, Some(sp));
                apply(step, &corrected, sp, memory)
            }
            None => apply(step, &cursor.registers, sp, memory),
        },
    }?;
    Ok(Cursor { place, registers, found_by: entry.source })
}

/// Where the callee's frame pointer gave only a guess at the stack pointer, this frame's own record tells it.
fn sp_by_frame_record(step: &Step, cursor: &Cursor, guess: u64) -> Option<u64> {
    let is_guess = cursor.registers.machine.has_link_register()
        && matches!(cursor.found_by, RuleSource::FramePointer | RuleSource::Runtime);
    let record = (is_guess && step.cfa.register == SP).then(|| step.frame_record())??;
    let sp = cursor.registers.get(FP)?.wrapping_add_signed(-i64::from(record) - i64::from(step.cfa.offset));
    (sp.wrapping_sub(guess) <= MAX_FRAME_POINTER_REACH).then_some(sp)
}

fn leave_signal(machine: Machine, sp: u64, memory: &dyn Memory) -> Result<(CodeAddress, Registers), Stop> {
    let pc = memory.word(sp.wrapping_add(machine.abi().signal_pc_slot)).ok_or(Stop::Unreadable)?;
    let mut registers = Registers::unknown(machine);
    for (number, slot) in (0..).zip(machine.abi().signal_slots) {
        registers.set(Register(number), memory.word(sp.wrapping_add(slot)));
    }
    Ok((CodeAddress { pc, interrupted: true }, registers))
}

fn follow_frame_pointer(
    cursor: &Cursor,
    sp: u64,
    another_stack: bool,
    memory: &dyn Memory,
) -> Result<(CodeAddress, Registers), Stop> {
    let (CodeAddress { pc, interrupted }, machine) = (cursor.place, cursor.registers.machine);
    if let Some(depth) = interrupted.then(|| machine.frameless_depth(memory.word(pc)?)).flatten() {
        let step =
            Step { return_address: Location::after_call(machine), ..Step::called(SP, depth as i32, Location::Same) };
        return apply(&step, &cursor.registers, sp, memory);
    }
    let plausible = |fp: &u64| {
        *fp != 0 && fp.is_multiple_of(8) && (another_stack || fp.wrapping_sub(sp) <= MAX_FRAME_POINTER_REACH)
    };
    cursor.registers.get(FP).filter(plausible).ok_or(Stop::NoUnwindInfo)?;
    apply(&Step::frame_pointer(), &cursor.registers, sp, memory)
}

fn apply(step: &Step, callee: &Registers, sp: u64, memory: &dyn Memory) -> Result<(CodeAddress, Registers), Stop> {
    let register = |register| callee.get(register).ok_or(Stop::RegisterLost);
    let load = |address| memory.word(address).ok_or(Stop::Unreadable);

    let mut cfa = register(step.cfa.register)?.wrapping_add_signed(step.cfa.offset.into());
    if let Some(addend) = step.cfa.then_add {
        cfa = load(cfa)?.wrapping_add_signed(addend.into());
    }
    let sum = |base, offset: i16| {
        Ok(match base {
            Base::Cfa => cfa,
            Base::Register(base) => register(base)?,
        }
        .wrapping_add_signed(offset.into()))
    };
    let value = |location| match location {
        Location::Same | Location::Lost => Err(Stop::RegisterLost),
        Location::At(base, offset) => load(sum(base, offset)?),
        Location::Is(base, offset) => sum(base, offset),
        Location::Zero => Ok(0),
    };

    let (pc, caller_sp) = (value(step.return_address)?, value(step.stack_pointer)?);
    let return_address_is_on_stack = matches!(step.return_address, Location::At(Base::Cfa, _));
    if caller_sp == sp && return_address_is_on_stack {
        return Err(Stop::BadFrame);
    }

    let (mut caller, red_zone) = (Registers::unknown(callee.machine), callee.machine.abi().red_zone);
    caller.set(SP, Some(caller_sp));
    // Whoever made the thread call from where it was has saved its link register there.
    if step.interrupts_caller && callee.machine.has_link_register() {
        caller.set(LINK, memory.word(cfa));
    }
    for (saved, location) in CALLEE_SAVED.into_iter().zip(step.saved) {
        let restored = match location {
            Location::Same => callee.get(saved),
            // Compilers leave a rule in force after the `pop` that undoes it. Such a slot is below the stack, or was
            // found through the caller's own frame pointer; the red zone still holds the right value if it is readable.
            Location::At(base, offset) => sum(base, offset).ok().and_then(|slot| {
                let below = if step.cfa.register == SP { sp.saturating_sub(slot) } else { 0 };
                let outside = base == Base::Register(FP) && !(sp.wrapping_sub(red_zone)..cfa).contains(&slot);
                if below > red_zone || outside {
                    return callee.get(saved);
                }
                memory.word(slot).or_else(|| callee.get(saved).filter(|_| below > 0))
            }),
            _ => value(location).ok(),
        };
        caller.set(saved, restored);
    }
    Ok((CodeAddress { pc, interrupted: step.interrupts_caller }, caller))
}

/// The answer for one place.
pub enum Found {
    Entry(Entry),
    /// DWARF expressions that no [`Rule`] can hold.
    Program(Box<Program>),
}
