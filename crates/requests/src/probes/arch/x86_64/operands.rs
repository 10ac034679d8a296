//! What a probe on an instruction is like, and the operands of a USDT probe.

use iced_x86::{Code, FlowControl, Instruction, OpKind, Register};

use crate::probes::{
    arch::isa::{self, Distance, ProbePoint},
    fetch::{Fetch, Rewind},
};

/// By DWARF number.
const REGISTERS: [&str; 16] =
    ["ax", "dx", "cx", "bx", "si", "di", "bp", "sp", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"];
/// Of a pointer that glibc has masked.
pub const POINTER_ROTATION: u32 = 17;

impl ProbePoint {
    pub(super) fn of(instruction: &Instruction, depth: i64) -> ProbePoint {
        let is_emulated = instruction.code() == Code::Push_r64
            || instruction.code() == Code::Nopd
            || instruction.op0_kind() == OpKind::NearBranch64;
        let rewind = match instruction.code() {
            _ if instruction.len() > 1 => Rewind::Never,
            Code::Push_r64 => Rewind::UnlessPushed([0, 2, 1, 3, 7, 6, 4, 5][instruction.op0_register().number() % 8]),
            _ => Rewind::Always,
        };
        ProbePoint { address: instruction.ip(), depth, is_stepped: !is_emulated, rewind }
    }
}

/// The kernel refuses traps and some prefixes.
pub(super) fn can_be_probed(instruction: &Instruction) -> bool {
    !matches!(instruction.flow_control(), FlowControl::Interrupt | FlowControl::Exception)
        && !matches!(instruction.segment_prefix(), Register::CS | Register::DS | Register::ES | Register::SS)
        && !instruction.has_lock_prefix()
}

fn register(name: &str) -> Option<u8> {
    let name = name.strip_prefix('%')?;
    let is_meant = |known: &&str| match known.strip_prefix('r') {
        Some(_) => name.trim_end_matches(['d', 'w', 'b']) == *known,
        None => name.trim_start_matches(['r', 'e']) == *known || name == format!("{}l", known.trim_end_matches('x')),
    };
    REGISTERS.iter().position(is_meant).map(|number| number as u8)
}

pub(super) fn usdt_operand(operand: &str, distance: Distance<'_>) -> Option<(Fetch, bool)> {
    let number = |text: &str| isa::number(text).or(text.is_empty().then_some(0));
    let Some((displacement, inside)) = operand.strip_suffix(')').and_then(|operand| operand.split_once('(')) else {
        let constant = || Some(Fetch::of(Fetch::ZERO, number(operand.strip_prefix('$')?)?));
        let whole = register(operand).map(|base| Fetch::of(base, 0)).or_else(constant)?;
        return Some((whole, false));
    };
    let address = match inside.split(',').collect::<Vec<_>>()[..] {
        ["%rip"] => {
            let mut parts = displacement.split('+').map(|part| number(part).or_else(|| distance(part)));
            number(displacement).is_none().then_some(())?;
            Fetch::of(Fetch::PC, parts.try_fold(0i64, |sum, part| sum.checked_add(part?))?)
        }
        [base] => Fetch::of(register(base)?, number(displacement)?),
        [base, index, ref scale @ ..] => Fetch {
            index: register(index)?,
            scale: scale.first().map_or(Some(1), |scale| scale.parse().ok())?,
            ..Fetch::of(if base.is_empty() { Fetch::ZERO } else { register(base)? }, number(displacement)?)
        },
        [] => return None,
    };
    Some((address, true))
}
