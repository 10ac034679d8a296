//! The slow way through a row whose expressions fit no [`Rule`](crate::Rule): evaluate them.

use gimli::{CfaRule, EvaluationResult, RegisterRule, UnwindExpression, Value};

use super::row::{Row, RowContext};
use crate::{
    arch::{CALLEE_SAVED, Registers, SP},
    cursor::{CodeAddress, Cursor, Memory, Stop},
};

const MAX_ITERATIONS: u32 = 1000;

/// A row of DWARF rules, kept as it is.
pub struct Program {
    pub(super) context: RowContext,
    pub(super) row: Row,
}

impl Program {
    pub(crate) fn run(&self, callee: &Cursor, memory: &dyn Memory) -> Result<Cursor, Stop> {
        let cfa = match *self.row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => read(callee, register)?.wrapping_add_signed(offset),
            CfaRule::Expression(expression) => self.evaluate(expression, None, callee, memory)?,
        };
        let abi = self.context.machine.abi();
        let load = |address| memory.word(address).ok_or(Stop::Unreadable);
        let restore = |column| match self.row.register(column) {
            None | Some(RegisterRule::SameValue) if column == abi.column(SP) => Ok(cfa),
            None | Some(RegisterRule::SameValue) if column.0 != abi.pc_column => read(callee, column),
            Some(RegisterRule::Offset(offset)) => load(cfa.wrapping_add_signed(offset)),
            Some(RegisterRule::ValOffset(offset)) => Ok(cfa.wrapping_add_signed(offset)),
            Some(RegisterRule::Register(other)) => read(callee, other),
            Some(RegisterRule::Expression(at)) => load(self.evaluate(at, Some(cfa), callee, memory)?),
            Some(RegisterRule::ValExpression(at)) => self.evaluate(at, Some(cfa), callee, memory),
            _ => Err(Stop::RegisterLost),
        };
        let place = CodeAddress { pc: restore(self.context.return_column)?, interrupted: self.context.is_signal };
        let mut registers = Registers::unknown(self.context.machine);
        for register in CALLEE_SAVED.into_iter().chain([SP]) {
            registers.set(register, restore(abi.column(register)).ok());
        }
        Ok(Cursor { place, registers, found_by: self.context.source })
    }

    fn evaluate(
        &self,
        at: UnwindExpression<usize>,
        cfa: Option<u64>,
        callee: &Cursor,
        memory: &dyn Memory,
    ) -> Result<u64, Stop> {
        let faulty = |_| Stop::NoUnwindInfo;
        let mut evaluation = self.context.expression(at).map_err(faulty)?.evaluation(self.context.encoding);
        evaluation.set_max_iterations(MAX_ITERATIONS);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.map_err(faulty)? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(read(callee, register)?))
                }
                EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. } => {
                    let word = memory.word(address).ok_or(Stop::Unreadable)?;
                    evaluation.resume_with_memory(Value::Generic(word & u64::MAX >> (64 - 8 * u32::from(size))))
                }
                _ => return Err(Stop::NoUnwindInfo),
            };
        }
        match evaluation.as_result() {
            [gimli::Piece { location: gimli::Location::Address { address }, .. }] => Ok(*address),
            _ => Err(Stop::NoUnwindInfo),
        }
    }
}

fn read(callee: &Cursor, register: gimli::Register) -> Result<u64, Stop> {
    let abi = callee.registers.machine.abi();
    if register.0 == abi.pc_column {
        return Ok(callee.place.pc);
    }
    abi.register(register.0.into()).and_then(|register| callee.registers.get(register)).ok_or(Stop::RegisterLost)
}
