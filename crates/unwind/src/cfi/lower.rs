//! A row of DWARF rules as a [`Rule`].

use std::ops::Range;

use gimli::{CfaRule, Operation, RegisterRule, UnwindExpression};

use super::row::{Row, RowContext};
use crate::{
    arch::{CALLEE_SAVED, PLT_ENTRY_BYTES, Register, SP, plt},
    bytes::Bytes,
    rule::{Base, Cfa, Emit, Entry, Location, Rule, Step},
};

/// Longer than any expression that a [`Rule`] can hold.
const MAX_OPERATIONS: usize = 10;

pub(super) fn row(context: &RowContext, row: &Row, covered: Range<u64>, emit: Emit<'_>) {
    let entry = |cfa: Option<Cfa>| rule(context, row, cfa).map(|rule| Entry { rule, source: context.source });
    let (abi, sum) = (context.machine.abi(), |register, offset| sum(context, register, offset));
    let expression = match *row.cfa() {
        _ if covered.is_empty() => return,
        // On AArch64, only a trampoline is marked so, and its rules leave out the interrupted function.
        _ if context.is_signal && context.machine.has_link_register() => return emit(covered, Some(Entry::SIGNAL)),
        CfaRule::RegisterAndOffset { register, offset } => return emit(covered, entry(sum(register, offset))),
        CfaRule::Expression(expression) => operations(context, expression),
    };
    let Some((offset, pushed_at)) = plt(&expression) else {
        let cfa = loaded_cfa(context, &expression);
        let saved_sp = Cfa { register: SP, offset: abi.signal_slots[usize::from(SP.0)] as i32, then_add: Some(0) };
        let is_trampoline = context.is_signal && cfa == Some(saved_sp);
        return emit(covered, if is_trampoline { Some(Entry::SIGNAL) } else { entry(cfa) });
    };
    let sp = abi.column(SP);
    let (before, after) =
        (entry(sum(sp, offset)), entry(sum(sp, offset.saturating_add(abi.return_address_bytes as i64))));
    for stub in (covered.start - covered.start % PLT_ENTRY_BYTES..covered.end).step_by(PLT_ENTRY_BYTES as usize) {
        emit(stub.max(covered.start)..stub.saturating_add(pushed_at).min(covered.end), before);
        emit(
            stub.saturating_add(pushed_at).max(covered.start)..stub.saturating_add(PLT_ENTRY_BYTES).min(covered.end),
            after,
        );
    }
}

fn rule(context: &RowContext, row: &Row, cfa: Option<Cfa>) -> Option<Rule> {
    let return_rule = row.register(context.return_column);
    if matches!(return_rule, Some(RegisterRule::Undefined)) {
        return Some(Rule::Outermost);
    }
    let cfa = cfa?;
    let of = |register: Register| location(context, &cfa, row.register(context.machine.abi().column(register)));
    let mut saved = [Location::Same; CALLEE_SAVED.len()];
    for (location, register) in saved.iter_mut().zip(CALLEE_SAVED) {
        *location = of(register)?;
    }
    let stack_pointer = match of(SP)? {
        Location::Same | Location::Lost => Location::Is(Base::Cfa, 0),
        location => location,
    };
    let in_register = context.machine.abi().register(context.return_column.0.into());
    let return_address = match (location(context, &cfa, return_rule)?, in_register) {
        (Location::Same, Some(register)) => Location::Is(Base::Register(register), 0),
        (location, _) => location,
    };
    Some(Rule::Step(Step { cfa, return_address, stack_pointer, saved, interrupts_caller: context.is_signal }))
}

fn location(context: &RowContext, cfa: &Cfa, rule: Option<RegisterRule<usize>>) -> Option<Location> {
    let based = |register: gimli::Register| context.machine.abi().register(register.0.into()).map(Base::Register);
    let expressed = |expression| match operations(context, expression)[..] {
        [Operation::RegisterOffset { register, offset, .. }] => Some((based(register)?, offset.try_into().ok()?)),
        _ => None,
    };
    Some(match rule {
        None | Some(RegisterRule::SameValue) => Location::Same,
        Some(RegisterRule::Offset(offset)) => cfa.slot(offset)?,
        Some(RegisterRule::ValOffset(offset)) => Location::Is(Base::Cfa, offset.try_into().ok()?),
        Some(RegisterRule::Register(register)) => based(register).map_or(Location::Lost, |base| Location::Is(base, 0)),
        Some(RegisterRule::Expression(at)) => expressed(at).map(|(base, offset)| Location::At(base, offset))?,
        Some(RegisterRule::ValExpression(at)) => expressed(at).map(|(base, offset)| Location::Is(base, offset))?,
        Some(_) => Location::Lost,
    })
}

fn sum(context: &RowContext, register: gimli::Register, offset: i64) -> Option<Cfa> {
    Some(Cfa {
        register: context.machine.abi().register(register.0.into())?,
        offset: offset.try_into().ok()?,
        then_add: None,
    })
}

/// Empty where the expression is faulty or too long to be of a known shape.
fn operations(context: &RowContext, at: UnwindExpression<usize>) -> Vec<Operation<Bytes>> {
    let parsed = context.expression(at).and_then(|expression| {
        let mut operations = expression.operations(context.encoding);
        std::iter::from_fn(|| operations.next().transpose()).take(MAX_OPERATIONS).collect()
    });
    parsed.unwrap_or_default()
}

/// `register + offset`, then perhaps a load and another sum: realigned stacks and hand-written assembly.
fn loaded_cfa(context: &RowContext, expression: &[Operation<Bytes>]) -> Option<Cfa> {
    let [Operation::RegisterOffset { register, offset, .. }, rest @ ..] = expression else { return None };
    let then_add = match rest {
        [] => None,
        [Operation::Deref { size: 8, .. }] => Some(0),
        [Operation::Deref { size: 8, .. }, Operation::PlusConstant { value }] => Some((*value).try_into().ok()?),
        _ => return None,
    };
    Some(Cfa { then_add, ..sum(context, *register, *offset)? })
}
