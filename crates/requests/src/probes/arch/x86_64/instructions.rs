//! What single instructions do.

use dawdle_unwind::Section;
use gimli::Reader;
use iced_x86::{Code, Decoder, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use crate::probes::arch::isa::Comeback;

const DIRECT_CALL: u8 = 0xe8;

pub fn comeback(address: u64, bytes: &[u8]) -> Comeback {
    let mut last = None;
    for one in Decoder::with_ip(64, bytes, address, 0).into_iter().filter(|one| !is_padding(one)) {
        let leaves = jump_target(&one).is_some_and(|target| target.wrapping_sub(address) >= bytes.len() as u64);
        if last.is_none() && one.code() == Code::Pop_r64 {
            return Comeback::Unknown;
        } else if leaves
            || one.is_invalid()
            || matches!(one.flow_control(), FlowControl::Return | FlowControl::IndirectBranch)
        {
            return Comeback::Usual;
        }
        last = Some(one);
    }
    // Hand-written code may run on into the next function.
    if last.is_some_and(|last| is_call(&last) || !falls_through(&last)) { Comeback::Never } else { Comeback::Usual }
}

pub fn last_call(start: u64, bytes: &[u8]) -> Option<u64> {
    Decoder::with_ip(64, bytes, start, 0).into_iter().last().filter(is_call).map(|last| last.ip())
}

pub fn after_calls_of(code: &Section, callee: u64, most: usize) -> Vec<u64> {
    let (mut rest, mut found) = (code.bytes.clone(), Vec::new());
    while rest.find(DIRECT_CALL).and_then(|at| rest.skip(at + 1)).is_ok() && found.len() < most {
        let next = code.address.wrapping_add((code.bytes.len() - rest.len() + 4) as u64);
        found.extend(rest.u32_at(0).filter(|&by| next.wrapping_add_signed((by as i32).into()) == callee).map(|_| next));
    }
    found
}

pub fn is_idle(one: &Instruction) -> bool {
    matches!(one.mnemonic(), Mnemonic::Endbr64 | Mnemonic::Nop)
}

pub fn is_padding(one: &Instruction) -> bool {
    is_idle(one) || one.mnemonic() == Mnemonic::Int3
}

/// System calls count.
pub fn is_call(one: &Instruction) -> bool {
    matches!(one.flow_control(), FlowControl::Call | FlowControl::IndirectCall)
}

pub fn falls_through(one: &Instruction) -> bool {
    use FlowControl::{Exception, IndirectBranch, Return, UnconditionalBranch};
    !matches!(one.flow_control(), Return | UnconditionalBranch | IndirectBranch | Exception)
        && !matches!(one.mnemonic(), Mnemonic::Hlt | Mnemonic::Int3)
}

pub fn jump_target(one: &Instruction) -> Option<u64> {
    (one.op0_kind() == OpKind::NearBranch64 && !is_call(one)).then(|| one.near_branch_target())
}

/// The function that it calls, or the slot that holds that.
pub fn callee(one: &Instruction) -> Option<u64> {
    let direct = (one.op0_kind() == OpKind::NearBranch64).then(|| one.near_branch_target());
    direct.or_else(|| one.is_ip_rel_memory_operand().then(|| one.ip_rel_memory_address())).filter(|_| is_call(one))
}

pub fn has_memory_operand(one: &Instruction) -> bool {
    one.op_kinds().any(|kind| kind == OpKind::Memory)
}

/// The address that it names, other than as a branch's target. `is_fixed` says that a plain number may be one.
pub fn address_taken(one: &Instruction, is_fixed: bool) -> Option<u64> {
    if one.is_ip_rel_memory_operand() {
        Some(one.ip_rel_memory_address())
    } else if has_memory_operand(one) {
        is_fixed.then(|| one.memory_displacement64())
    } else {
        (is_fixed && one.mnemonic() == Mnemonic::Mov).then(|| one.try_immediate(1).ok())?
    }
}

fn is_write(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

pub struct Effects(InstructionInfoFactory);

impl Effects {
    pub fn new() -> Effects {
        Effects(InstructionInfoFactory::new())
    }

    /// To any part of one of these.
    pub fn writes(&mut self, one: &Instruction, registers: &[Register]) -> bool {
        let mut used = self.0.info(one).used_registers().iter();
        used.any(|used| is_write(used.access()) && registers.contains(&used.register().full_register()))
    }

    /// Whether it touches no memory but the stack and the thread's own block.
    pub fn stays_local(&mut self, one: &Instruction) -> bool {
        let mut used = self.0.info(one).used_memory().iter();
        used.all(|used| used.base() == Register::RSP || used.segment() == Register::FS && !is_write(used.access()))
    }

    /// By how much the stack is deeper after it, if that is a constant. A call comes back as it went.
    pub fn stack_growth(&mut self, one: &Instruction) -> Option<i64> {
        let is_on_sp = one.op0_kind() == OpKind::Register && one.op0_register() == Register::RSP;
        match one.mnemonic() {
            _ if is_call(one) => Some(0),
            Mnemonic::Sub if is_on_sp => Some(one.try_immediate(1).ok()? as i64),
            Mnemonic::Add if is_on_sp => Some((one.try_immediate(1).ok()? as i64).wrapping_neg()),
            _ if is_on_sp => None,
            _ if one.stack_pointer_increment() != 0 => Some(-i64::from(one.stack_pointer_increment())),
            _ => (!self.writes(one, &[Register::RSP])).then_some(0),
        }
    }
}
