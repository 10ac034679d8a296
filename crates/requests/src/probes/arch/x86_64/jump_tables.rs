//! Where the jump of a `switch` leads.

use std::ops::Range;

use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashSet;

use super::{
    flow::Body,
    instructions::{Effects, address_taken, has_memory_operand},
};
use crate::probes::arch::isa::Image;

const MAX_ENTRIES: u64 = 1 << 16;
/// Of the instructions that are searched for where a register is set.
const MAX_SEARCHED: usize = 50_000;
const MAX_MOVES: u32 = 3;
/// From the check of the index to the jump.
const MAX_CHECK_DISTANCE: usize = 10;

pub struct JumpTable {
    pub bytes: Range<u64>,
    pub targets: Vec<u64>,
}

impl Body {
    /// `None` for a jump of another kind, such as a tail call through a pointer.
    pub(super) fn jump_table(&self, jump: u64, image: &dyn Image) -> Option<JumpTable> {
        let (start, base) = self.table_of(self.at(jump)?)?;
        let (width, count, piece) =
            (if base.is_some() { 4 } else { 8 }, self.case_count(jump), self.piece_range(jump)?);
        // It ends where anything else begins.
        let after = start.checked_add(1)?..;
        let others = [self.taken.range(after.clone()).next(), self.reached.range(after).next().map(|(at, _)| at)];
        let most = start.checked_add(width * count.unwrap_or(MAX_ENTRIES).min(MAX_ENTRIES))?;
        let mut limit = others.into_iter().flatten().copied().fold(most, u64::min);
        let (mut end, mut targets) = (start, Vec::new());
        while limit.saturating_sub(end) >= width {
            let Some(bytes) = image.read(end..end + width) else { break };
            let target = match base {
                Some(base) => base.wrapping_add_signed(i32::from_le_bytes(bytes.try_into().ok()?).into()),
                None => u64::from_le_bytes(bytes.try_into().ok()?),
            };
            // Without a count, a case in a cold part cannot be told from whatever follows the table.
            if (start..end + width).contains(&target) || count.is_none() && !self.holds(target) && target != piece.end {
                break;
            }
            limit = if target > start { limit.min(target) } else { limit };
            // A case that cannot happen has no code.
            targets.extend((target != piece.end).then_some(target));
            end += width;
        }
        let is_switch =
            base.is_some() || targets.iter().any(|&target| target != piece.start && piece.contains(&target));
        is_switch.then_some(JumpTable { bytes: start..end, targets })
    }

    /// Its address, and for one of offsets what they are added to.
    fn table_of(&self, jump: &Instruction) -> Option<(u64, Option<u64>)> {
        let of_addresses = |load: &Instruction| (load.memory_index_scale() == 8).then(|| self.indexed_from(load))?;
        if has_memory_operand(jump) {
            return Some((of_addresses(jump)?, None));
        }
        let [last] = self.definitions(jump.op0_register(), jump.ip())[..] else { return None };
        let [a, b] = match last.mnemonic() {
            Mnemonic::Mov if has_memory_operand(last) => return Some((of_addresses(last)?, None)),
            Mnemonic::Add if last.op1_kind() == OpKind::Register => [last.op0_register(), last.op1_register()],
            Mnemonic::Lea => [last.memory_base(), last.memory_index()],
            _ => return None,
        };
        [(a, b), (b, a)].into_iter().find_map(|(offset, base)| {
            let start = self.loaded_from(offset, last.ip(), MAX_MOVES)?;
            Some((start, Some(self.constant(base, last.ip(), MAX_MOVES)?)))
        })
    }

    /// The table of 32-bit numbers from which the register has its value at `address`.
    fn loaded_from(&self, register: Register, address: u64, moves: u32) -> Option<u64> {
        let [last] = self.definitions(register, address)[..] else { return None };
        let source = match last.mnemonic() {
            Mnemonic::Mov | Mnemonic::Movsxd if has_memory_operand(last) => {
                return (last.memory_size().size() == 4).then(|| self.indexed_from(last))?;
            }
            Mnemonic::Mov | Mnemonic::Movsxd => last.op1_register(),
            Mnemonic::Cdqe => Register::RAX,
            _ => return None,
        };
        self.loaded_from(source, last.ip(), moves.checked_sub(1)?)
    }

    /// The constant part of the address that it reads.
    fn indexed_from(&self, load: &Instruction) -> Option<u64> {
        let constant = |register| self.constant(register, load.ip(), MAX_MOVES);
        let base = match (load.memory_base(), load.memory_index()) {
            (_, Register::None) => return None,
            (Register::None, _) => 0,
            (base, index) => constant(base).or_else(|| (load.memory_index_scale() == 1).then(|| constant(index))?)?,
        };
        Some(base.wrapping_add(load.memory_displacement64()))
    }

    /// Other values may seem to come there too, past calls that are not known never to return.
    fn constant(&self, register: Register, address: u64, moves: u32) -> Option<u64> {
        let value = |one: &Instruction| match one.mnemonic() {
            Mnemonic::Lea if one.is_ip_rel_memory_operand() => address_taken(one, false),
            Mnemonic::Mov if one.op1_kind() == OpKind::Register => {
                self.constant(one.op1_register(), one.ip(), moves.checked_sub(1)?)
            }
            Mnemonic::Mov => one.try_immediate(1).ok().filter(|number| self.taken.contains(number)),
            _ => None,
        };
        let definitions = self.definitions(register, address);
        let mut values = definitions.into_iter().take(8).filter_map(value);
        let first = values.next()?;
        values.all(|other| other == first).then_some(first)
    }

    /// The last instruction to set the register on each path to `address`, the nearest first.
    fn definitions(&self, register: Register, address: u64) -> Vec<&Instruction> {
        let (mut effects, mut found, mut seen) = (Effects::new(), Vec::new(), FxHashSet::default());
        let (mut queue, mut done) = (vec![address], 0);
        while let Some(node) = queue.get(done).and_then(|at| self.reached.get(at)).filter(|_| done < MAX_SEARCHED) {
            done += 1;
            for one in node.predecessors.iter().filter(|&&at| seen.insert(at)).filter_map(|&at| self.at(at)) {
                if effects.writes(one, &[register.full_register()]) { found.push(one) } else { queue.push(one.ip()) }
            }
        }
        found
    }

    /// By the check of the index just before the jump, which a compiler leaves out if it can.
    fn case_count(&self, jump: u64) -> Option<u64> {
        let before = |one: &&Instruction| self.at(*self.reached.get(&one.ip())?.predecessors.first()?);
        let path = Vec::from_iter(std::iter::successors(self.at(jump), before).take(MAX_CHECK_DISTANCE));
        let at = path.iter().position(|one| one.is_jcc_short_or_near())?;
        let check = path[at + 1..].iter().find(|one| one.rflags_modified() != 0)?;
        let limit =
            check.try_immediate(1).ok().filter(|_| matches!(check.mnemonic(), Mnemonic::Cmp | Mnemonic::Sub))?;
        let is_taken = path[at].next_ip() != path[at.checked_sub(1)?].ip();
        match (path[at].mnemonic(), is_taken) {
            (Mnemonic::Ja, false) | (Mnemonic::Jbe, true) => limit.checked_add(1),
            _ => None,
        }
    }
}
