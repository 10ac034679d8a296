//! Registers by name, calling conventions, and the operands of a USDT probe.

use iced_x86::{Code, FlowControl, Instruction, OpKind, Register};

use crate::probes::fetch::{Fetch, Operation, Rewind};

/// By DWARF number.
const REGISTERS: [&str; 16] =
    ["ax", "dx", "cx", "bx", "si", "di", "bp", "sp", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"];
pub const SP: u8 = 7;
pub const RETURNED: u8 = 0;
pub const GOROUTINE: u8 = 14;
pub const C_ARGUMENTS: [u8; 6] = [5, 4, 1, 2, 8, 9];
pub const GO_ARGUMENTS: [u8; 9] = [0, 3, 2, 5, 4, 8, 9, 10, 11];
/// Of the stack pointer in a `jmp_buf`, and of glibc's mask for it from the thread pointer.
pub const SP_IN_JUMP_BUFFER: i64 = 48;
pub const POINTER_MASK: i64 = 0x30;
pub const POINTER_ROTATION: u32 = 17;
pub const DIRECT_CALL: u8 = 0xe8;

/// An instruction to put a probe on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProbePoint {
    pub address: u64,
    /// How far the stack pointer is below where it was at the function's entry.
    pub depth: i64,
    pub is_stepped: bool,
    pub rewind: Rewind,
}

impl ProbePoint {
    pub fn nop(address: u64) -> ProbePoint {
        ProbePoint { address, depth: 0, is_stepped: false, rewind: Rewind::Never }
    }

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

/// An argument as a USDT note has it. `distance` gives a symbol's from the probe.
pub fn usdt_argument(text: &str, distance: impl Fn(&str) -> Option<i64>) -> Option<Fetch> {
    let (size, operand) =
        text.split_once('@').map_or(Some((8i8, text)), |(size, rest)| Some((size.parse().ok()?, rest)))?;
    let (bytes, is_signed) =
        (Some(size.unsigned_abs()).filter(|&bytes| bytes.is_power_of_two() && bytes <= 8)?, size < 0);
    let number = |text: &str| match text.strip_prefix("0x") {
        Some(hex) => i64::from_str_radix(hex, 16).ok(),
        None => text.parse().ok().or(text.is_empty().then_some(0)),
    };
    let Some((displacement, inside)) = operand.strip_suffix(')').and_then(|operand| operand.split_once('(')) else {
        let constant = || Some(Fetch::of(Fetch::ZERO, number(operand.strip_prefix('$')?)?));
        let whole = register(operand).map(|base| Fetch::of(base, 0)).or_else(constant)?;
        return Some(if bytes == 8 { whole } else { whole.then(Operation::Narrow, bytes, is_signed) });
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
    Some(address.then(Operation::Load, bytes, is_signed))
}
