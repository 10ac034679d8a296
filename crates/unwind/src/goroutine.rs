//! From Go's system stack back to the goroutine. `bpf/walk/goroutine.h` is its twin in the kernel.
//!
//! The names are the Go runtime's: a `g` is a goroutine, an `m` a thread, `m.g0` stands for the thread's system stack,
//! and `m.curg` is the goroutine that the thread works for.

use crate::{
    arch::{GO_G, GoAbi, LINK, Registers, SP},
    cursor::{CodeAddress, Cursor, Memory, Stop},
    rule::GoSwitch,
};

/// Offsets that are the same from Go 1.18 to 1.26.
const STACK_TOP_IN_G: u64 = 8;
const M_IN_G: u64 = 48;
const SAVED_SP_IN_G: u64 = 56;
const SAVED_PC_IN_G: u64 = 64;
/// Go 1.25 took a word out before both the saved link register and `m.curg`.
const CURG_BEYOND_SAVED_LINK: u64 = 96;

pub(crate) fn leave_system_stack(
    switch: GoSwitch,
    cursor: &Cursor,
    sp: u64,
    memory: &dyn Memory,
) -> Result<(CodeAddress, Registers), Stop> {
    let field = |base: u64, offset: u64| memory.word(base.wrapping_add(offset)).ok_or(Stop::Unreadable);
    let machine = cursor.registers.machine;
    let (mut registers, is_linked) = (Registers::unknown(machine), machine.has_link_register());
    let GoAbi { systemstack_bytes, cgo_depth_slot, cgo_g_slot, .. } = machine.abi().go;
    let returning = |frame: u64, bytes: u64| {
        Ok((field(frame, if is_linked { 0 } else { bytes.wrapping_sub(8) })?, frame.wrapping_add(bytes)))
    };
    let own_g = cursor.registers.get(GO_G);
    // A thread without a goroutine is in the scheduler, and its stack is whole.
    let goroutine = |curg_in_m: u16| {
        let g = Some(own_g.ok_or(Stop::RegisterLost)?).filter(|&g| g != 0).ok_or(Stop::Root)?;
        let m = field(g, M_IN_G)?;
        let curg = field(m, curg_in_m.into())?;
        if g != curg && g != field(m, 0)? {
            return Err(Stop::RegisterLost);
        }
        if curg != 0 && field(curg, M_IN_G)? == m { Ok(curg) } else { Err(Stop::Root) }
    };
    let (pc, caller_sp) = match switch {
        GoSwitch::Morestack { curg_in_m } | GoSwitch::Mcall { curg_in_m } => {
            let g = goroutine(curg_in_m)?;
            if is_linked {
                registers.set(LINK, field(g, u64::from(curg_in_m).wrapping_sub(CURG_BEYOND_SAVED_LINK)).ok());
            } else if matches!(switch, GoSwitch::Mcall { .. }) && !cursor.place.interrupted && field(sp, 0)? != g {
                return Err(Stop::Root);
            }
            (field(g, SAVED_PC_IN_G)?, field(g, SAVED_SP_IN_G)?)
        }
        GoSwitch::Systemstack { curg_in_m } => {
            let g = goroutine(curg_in_m).map_err(|stop| if stop == Stop::Root { Stop::BadFrame } else { stop })?;
            returning(field(g, SAVED_SP_IN_G)?, systemstack_bytes)?
        }
        GoSwitch::Asmcgocall { saved_at, frame_bytes } => {
            let words = sp.wrapping_add(saved_at.into());
            let (saved, g) = (field(words, cgo_depth_slot)?, field(words, cgo_g_slot)?);
            let frame = if g == 0 { saved } else { field(g, STACK_TOP_IN_G)?.wrapping_sub(saved) };
            returning(frame, frame_bytes.into())?
        }
    };
    registers.set(SP, Some(caller_sp));
    registers.set(GO_G, own_g);
    Ok((CodeAddress { pc, interrupted: false }, registers))
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::{arch::Machine, rule::RuleSource};

    impl Memory for HashMap<u64, u64> {
        fn word(&self, address: u64) -> Option<u64> {
            self.get(&address).copied()
        }
    }

    const G0: u64 = 0x1000;
    const M: u64 = 0x2000;
    const G: u64 = 0x3000;
    const SYSTEM_SP: u64 = 0x4000;
    const MCALL: GoSwitch = GoSwitch::Mcall { curg_in_m: 192 };

    /// The caller's address and stack pointer, with some words of a sound runtime changed.
    fn leave(switch: GoSwitch, own_g: Option<u64>, changes: &[(u64, u64)]) -> Result<(u64, u64), Stop> {
        let sound = [(G0 + 48, M), (M, G0), (M + 192, G), (G + 48, M), (G + 56, 0x5000), (G + 64, 77), (SYSTEM_SP, G)];
        let memory: HashMap<u64, u64> = sound.iter().chain(changes).copied().collect();
        let mut registers = Registers::unknown(Machine::X86_64);
        registers.set(GO_G, own_g);
        let cursor =
            Cursor { place: CodeAddress { pc: 1, interrupted: false }, registers, found_by: RuleSource::GoTable };
        let (place, registers) = leave_system_stack(switch, &cursor, SYSTEM_SP, &memory)?;
        Ok((place.pc, registers.get(SP).unwrap()))
    }

    #[test]
    fn only_the_goroutine_that_made_the_call_is_its_caller() {
        assert_eq!(leave(MCALL, Some(G0), &[]), Ok((77, 0x5000)));
        for gone in [(M + 192, 0), (G + 48, 0x9000), (SYSTEM_SP, 0x9000)] {
            assert_eq!(leave(MCALL, Some(G0), &[gone]), Err(Stop::Root));
        }
    }

    #[test]
    fn a_goroutine_that_cannot_be_found_is_no_root() {
        assert_eq!(leave(MCALL, None, &[]), Err(Stop::RegisterLost));
        assert_eq!(leave(MCALL, Some(0x9000), &[]), Err(Stop::Unreadable));
        assert_eq!(leave(MCALL, Some(0x9000), &[(0x9000 + 48, M)]), Err(Stop::RegisterLost));
    }

    #[test]
    fn a_call_of_c_is_found_by_its_depth_in_a_stack_that_has_moved() {
        let words = [(SYSTEM_SP, 0x100), (SYSTEM_SP + 8, G), (G + 8, 0x8000), (0x7f08, 88)];
        assert_eq!(leave(GoSwitch::Asmcgocall { saved_at: 0, frame_bytes: 16 }, None, &words), Ok((88, 0x7f10)));
    }
}
