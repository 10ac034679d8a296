//! SFrame rows as [`Rule`]s.

use std::ops::Range;

use super::{
    Base, Error, Function, Recipe, Row, Saved, Subsection,
    read::{SORTED, tables},
};
use crate::{
    arch::{FP, Machine, Register, SP},
    bytes::Section,
    rule::{Cfa, Emit, Entry, Location, Rule, RuleSource, Step},
    search::{Allowance, MAX_FUNCTIONS_PER_LOWERING, TOO_MUCH_WORK, last_where},
};

/// A section's functions in order of address.
pub(crate) struct SframeTable {
    tables: Vec<Subsection>,
    /// Start, table and function number; `None` for a single sorted table, which is its own index.
    order: Option<Vec<(u64, u32, u32)>>,
}

impl SframeTable {
    pub(crate) fn new(section: &Section, machine: Machine) -> Result<SframeTable, Error> {
        let tables = tables(section)?;
        if tables.iter().any(|table| table.abi.machine() != machine) {
            return Err(Error::Invalid("a table for another architecture"));
        }
        let mut order = None;
        if !matches!(&tables[..], [only] if only.flags & SORTED != 0) {
            let all = order.insert(Vec::new());
            for (table_number, table) in (0..).zip(&tables) {
                for number in 0..table.function_count {
                    all.push((table.function_start(number)?, table_number, number as u32));
                }
            }
            all.sort_unstable();
        }
        Ok(SframeTable { tables, order })
    }

    pub(crate) fn function_start(&self, address: u64) -> Option<u64> {
        let (table, number) = self.nth(self.last_at_or_before(address))?;
        let function = table.function(number).ok()?;
        (address.checked_sub(function.start)? < function.size.into()).then_some(function.start)
    }

    /// Emits the rules of the functions that reach into `range`.
    pub(crate) fn lower(&self, range: Range<u64>, emit: Emit<'_>) -> Result<(), Error> {
        let functions = (self.last_at_or_before(range.start)..).map_while(|index| self.nth(index));
        let mut allowance = Allowance::new(&range);
        for (table, number) in functions.take(MAX_FUNCTIONS_PER_LOWERING) {
            let function = table.function(number)?;
            if function.start >= range.end {
                break;
            }
            // A signal frame's context is not described; other sources know it.
            if !function.is_signal_frame {
                lower_function(table, &function, &range, &mut allowance, emit)?;
            }
        }
        Ok(())
    }

    fn nth(&self, index: usize) -> Option<(&Subsection, usize)> {
        match &self.order {
            Some(order) => order.get(index).map(|&(_, table, number)| (&self.tables[table as usize], number as usize)),
            None => Some((&self.tables[0], index)).filter(|(table, _)| index < table.function_count),
        }
    }

    fn last_at_or_before(&self, address: u64) -> usize {
        let count = self.order.as_ref().map_or_else(|| self.tables[0].function_count, Vec::len);
        let start = |index| self.nth(index).and_then(|(table, number)| table.function_start(number).ok());
        last_where(count, |index| start(index).is_some_and(|start| start <= address))
    }
}

fn lower_function(
    table: &Subsection,
    function: &Function,
    range: &Range<u64>,
    allowance: &mut Allowance,
    emit: Emit<'_>,
) -> Result<(), Error> {
    let mut spend = |rows, code: &Range<u64>| allowance.spend(rows, code).ok_or(Error::Invalid(TOO_MUCH_WORK));
    let entry = |rule| Entry { rule, source: RuleSource::Sframe };
    let end = function.start.saturating_add(function.size.into());
    spend(function.row_count as usize, &(function.start..end))?;
    if function.row_count == 0 && table.version == 3 && !function.is_flexible {
        emit(function.start..end, Some(entry(Rule::Outermost)));
    }
    let period = function.repeat.map_or(function.size, u32::from).max(1);
    let rows = table.rows(function)?.take(period as usize).collect::<Result<Vec<Row>, Error>>()?;
    let skipped = range.start.saturating_sub(function.start) / u64::from(period) * u64::from(period);
    for base in (function.start + skipped..end.min(range.end)).step_by(period as usize) {
        spend(1, &(0..0))?;
        let ends = rows.iter().skip(1).map(|row| row.start).chain([period]);
        for (row, row_end) in rows.iter().zip(ends) {
            let at = |offset: u32| base.saturating_add(offset.into()).min(end);
            let covered = at(row.start)..at(row_end);
            spend(1, &covered)?;
            if let Some(rule) = rule(table, row) {
                emit(covered, Some(entry(rule)));
            }
        }
    }
    Ok(())
}

fn rule(table: &Subsection, row: &Row) -> Option<Rule> {
    let Some(cfa) = row.cfa else { return Some(Rule::Outermost) };
    let fixed = |offset: i8| (offset != 0).then(|| Location::At(crate::rule::Base::Cfa, offset.into()));
    let machine = table.abi.machine();
    let mut step = Step::called(register(machine, cfa.base)?, cfa.offset, Location::Lost);
    step.cfa = Cfa { then_add: cfa.load.then_some(0), ..step.cfa };
    step.saved[0] = match row.fp {
        Saved::By(recipe) => location(machine, &step.cfa, recipe)?,
        _ => fixed(table.fixed_fp).unwrap_or(Location::Same),
    };
    step.return_address = match row.ra {
        Saved::By(recipe) => location(machine, &step.cfa, recipe)?,
        _ => fixed(table.fixed_ra).unwrap_or(Location::after_call(machine)),
    };
    Some(Rule::Step(step))
}

fn register(machine: Machine, base: Base) -> Option<Register> {
    match base {
        Base::Cfa => None,
        Base::Fp => Some(FP),
        Base::Sp => Some(SP),
        Base::Register(number) => machine.abi().register(number),
    }
}

fn location(machine: Machine, cfa: &Cfa, recipe: Recipe) -> Option<Location> {
    let base = match recipe.base {
        Base::Cfa if recipe.load => return cfa.slot(recipe.offset.into()),
        Base::Cfa => crate::rule::Base::Cfa,
        base => crate::rule::Base::Register(register(machine, base)?),
    };
    let offset = recipe.offset.try_into().ok()?;
    Some(if recipe.load { Location::At(base, offset) } else { Location::Is(base, offset) })
}
