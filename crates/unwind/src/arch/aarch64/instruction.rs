//! What an instruction does to control flow, general-purpose registers and the stack.
//!
//! That takes a dozen classes of the fixed encoding, where a disassembler would give a thousand mnemonics to sort.

use crate::bytes::Section;

pub const BYTES: u64 = 4;
/// DWARF's numbers, which are also those in instructions. The register that reads as zero has none.
pub const FP: u8 = 29;
pub const LR: u8 = 30;
pub const SP: u8 = 31;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Jump(u64),
    JumpIf(u64),
    JumpTo(u8),
    /// With its target, unless that is in a register.
    Call(Option<u64>),
    Return(u8),
    SystemCall,
    /// A breakpoint, or no instruction at all.
    Trap,
    /// `nop`, a landing pad for branches, or signing and checking the link register.
    Hint,
    /// Also a move.
    Add {
        to: u8,
        from: u8,
        amount: i64,
    },
    AddRegister {
        to: u8,
        from: u8,
        other: u8,
        subtracts: bool,
    },
    Constant {
        to: u8,
        value: i64,
    },
    /// `adr`, and `adrp`, which gives the start of a page.
    Address {
        to: u8,
        address: u64,
        is_page: bool,
    },
    /// A load of data that lies among the code.
    Literal {
        to: Option<u8>,
        address: u64,
    },
    Memory(Access),
    Other {
        writes: Option<u8>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub is_load: bool,
    /// Those of its registers that are general-purpose ones.
    pub registers: [Option<u8>; 2],
    /// They are moved whole.
    pub is_whole: bool,
    pub base: u8,
    /// `None` where a register has it.
    pub offset: Option<i64>,
    /// What is added to the base afterwards.
    pub moves_base: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub address: u64,
    pub word: u32,
    pub operation: Operation,
}

fn bits(word: u32, lowest: u32, count: u32) -> u32 {
    word >> lowest & ((1 << count) - 1)
}

fn signed(word: u32, lowest: u32, count: u32) -> i64 {
    ((word << (32 - lowest - count)) as i32 >> (32 - count)).into()
}

fn unless_zero(register: u8) -> Option<u8> {
    (register != 31).then_some(register)
}

impl Instruction {
    pub fn new(address: u64, word: u32) -> Instruction {
        Instruction { address, word, operation: decode(address, word) }
    }

    pub fn at(code: &[Section], address: u64) -> Option<Instruction> {
        let word = |segment: &Section| segment.bytes.u32_at(address.checked_sub(segment.address)? as usize);
        Some(Instruction::new(address, code.iter().find_map(word).filter(|_| address.is_multiple_of(BYTES))?))
    }

    /// What `bytes` would be if they were all code.
    pub fn sweep(bytes: &[u8], address: u64) -> impl Iterator<Item = Instruction> {
        let words = bytes.as_chunks().0.iter().zip(0u64..);
        words.map(move |(&word, at)| Instruction::new(address.wrapping_add(BYTES * at), u32::from_le_bytes(word)))
    }

    pub fn next(&self) -> u64 {
        self.address.wrapping_add(BYTES)
    }

    pub fn target(&self) -> Option<u64> {
        if let Operation::Jump(target) | Operation::JumpIf(target) = self.operation { Some(target) } else { None }
    }

    pub fn is_call(&self) -> bool {
        matches!(self.operation, Operation::Call(_))
    }

    pub fn falls_through(&self) -> bool {
        !matches!(self.operation, Operation::Jump(_) | Operation::JumpTo(_) | Operation::Return(_) | Operation::Trap)
    }

    /// Besides what a callee writes. In doubt it does.
    pub fn writes(&self, register: u8) -> bool {
        match self.operation {
            Operation::Add { to, .. }
            | Operation::AddRegister { to, .. }
            | Operation::Constant { to, .. }
            | Operation::Address { to, .. } => to == register,
            Operation::Literal { to: writes, .. } | Operation::Other { writes } => writes == Some(register),
            Operation::Memory(access) => {
                access.is_load && access.registers.contains(&Some(register))
                    || access.moves_base != 0 && access.base == register
            }
            Operation::Call(_) => register == LR,
            Operation::SystemCall => register == 0,
            _ => false,
        }
    }

    /// By how much the stack is deeper after it, if that is a constant.
    pub fn stack_growth(&self) -> Option<i64> {
        match self.operation {
            Operation::Add { to: SP, from: SP, amount } => Some(-amount),
            Operation::Memory(Access { base: SP, moves_base, .. }) => Some(-moves_base),
            _ => (!self.writes(SP)).then_some(0),
        }
    }

    /// A store or a load of the frame pointer and the link register, as a pair on the stack.
    pub fn moves_frame_record(&self) -> Option<Access> {
        let Operation::Memory(access) = self.operation else { return None };
        (access.base == SP && access.registers == [Some(FP), Some(LR)]).then_some(access)
    }
}

fn decode(address: u64, word: u32) -> Operation {
    let (first, second, third) = (bits(word, 0, 5) as u8, bits(word, 5, 5) as u8, bits(word, 16, 5) as u8);
    let near = |lowest, count| address.wrapping_add_signed(4 * signed(word, lowest, count));
    let is = |mask: u32, pattern: u32| word & mask == pattern;
    let (is_wide, subtracts) = (bits(word, 31, 1) == 1, bits(word, 30, 1) == 1);
    match () {
        () if is(0xfc00_0000, 0x1400_0000) => Operation::Jump(near(0, 26)),
        () if is(0xfc00_0000, 0x9400_0000) => Operation::Call(Some(near(0, 26))),
        () if is(0xff00_0000, 0x5400_0000) || is(0x7e00_0000, 0x3400_0000) => Operation::JumpIf(near(5, 19)),
        () if is(0x7e00_0000, 0x3600_0000) => Operation::JumpIf(near(5, 14)),
        // Each of these three has forms that check a signature.
        () if is(0xfeff_0000, 0xd61f_0000) => Operation::JumpTo(second),
        () if is(0xfeff_0000, 0xd63f_0000) => Operation::Call(None),
        () if is(0xffff_0000, 0xd65f_0000) => Operation::Return(unless_zero(second).unwrap_or(LR)),
        () if is(0xffe0_001f, 0xd400_0001) => Operation::SystemCall,
        () if is(0xff00_0000, 0xd400_0000) || is(0x1e00_0000, 0) => Operation::Trap,
        () if is(0xffff_f01f, 0xd503_201f) => Operation::Hint,
        () if is(0xbf80_0000, 0x9100_0000) => {
            let amount = i64::from(bits(word, 10, 12)) << (12 * bits(word, 22, 1));
            Operation::Add { to: first, from: second, amount: if subtracts { -amount } else { amount } }
        }
        () if is(0xffe0_ffe0, 0xaa00_03e0) && first != 31 && third != 31 => {
            Operation::Add { to: first, from: third, amount: 0 }
        }
        () if is(0xbfe0_fc00, 0x8b20_6000) => {
            Operation::AddRegister { to: first, from: second, other: third, subtracts }
        }
        () if is(0x7f80_0000, 0x5280_0000) && first != 31 => {
            Operation::Constant { to: first, value: i64::from(bits(word, 5, 16)) << (16 * bits(word, 21, 2)) }
        }
        () if is(0x1f00_0000, 0x1000_0000) && first != 31 => {
            let distance = signed(word, 5, 19) << 2 | i64::from(bits(word, 29, 2));
            let (start, distance) = if is_wide { (address & !0xfff, distance << 12) } else { (address, distance) };
            Operation::Address { to: first, address: start.wrapping_add_signed(distance), is_page: is_wide }
        }
        () if is(0x3b00_0000, 0x1800_0000) => {
            Operation::Literal { to: unless_zero(first).filter(|_| bits(word, 26, 1) == 0), address: near(5, 19) }
        }
        () if is(0x0a00_0000, 0x0800_0000) => Operation::Memory(access(word)),
        // Sums and masks with a constant or an extended register, and `addvl`, may go to the stack pointer.
        () if is(0x3f80_0000, 0x1100_0000)
            || is(0x3fe0_0000, 0x0b20_0000)
            || is(0x1f80_0000, 0x1200_0000) && bits(word, 29, 2) != 3
            || is(0xffa0_f800, 0x0420_5000) =>
        {
            Operation::Other { writes: Some(first) }
        }
        // Conditional comparisons have flags in that field. Of vector instructions, only moves and conversions count.
        () if is(0x1fe0_0000, 0x1a40_0000)
            || (is(0x0e00_0000, 0x0e00_0000) || is(0x1e00_0000, 0x0400_0000))
                && (!is(0x5f20_fc00, 0x1e20_0000) || [2, 3, 7].contains(&bits(word, 16, 3)))
                && !is(0xbfe0_ec00, 0x0e00_2c00) =>
        {
            Operation::Other { writes: None }
        }
        () => Operation::Other { writes: unless_zero(first) },
    }
}

fn access(word: u32) -> Access {
    let (is_vector, size, base) = (bits(word, 26, 1) == 1, bits(word, 30, 2), bits(word, 5, 5) as u8);
    let general = |lowest| unless_zero(bits(word, lowest, 5) as u8).filter(|_| !is_vector);
    let single = Access {
        is_load: bits(word, 22, if is_vector { 1 } else { 2 }) != 0,
        registers: [general(0), None],
        is_whole: size == 3,
        base,
        offset: None,
        moves_base: 0,
    };
    let indexed = |access, form, by| match form {
        1 => Access { offset: Some(0), moves_base: by, ..access },
        3 => Access { offset: Some(by), moves_base: by, ..access },
        _ => Access { offset: Some(by), ..access },
    };
    match (bits(word, 28, 2), bits(word, 24, 1), bits(word, 21, 1)) {
        (2, ..) => {
            let (is_load, registers) = (bits(word, 22, 1) == 1, [general(0), general(10)]);
            let by = signed(word, 15, 7) << (2 + if is_vector { size } else { size / 2 });
            indexed(Access { is_load, registers, is_whole: size == 2, ..single }, bits(word, 23, 2), by)
        }
        // A prefetch.
        (3, 1, _) if !is_vector && size == 3 && bits(word, 22, 2) == 2 => Access { registers: [None; 2], ..single },
        (3, 1, _) => {
            let scale = if is_vector && bits(word, 23, 1) == 1 { 4 } else { size };
            Access { offset: Some(i64::from(bits(word, 10, 12)) << scale), ..single }
        }
        (3, 0, 0) => indexed(single, bits(word, 10, 2), signed(word, 12, 9)),
        (3, 0, _) if bits(word, 10, 2) == 2 => single,
        // Whole vectors, whose base moves by a multiple of 8 or by a register.
        (0, ..) if is_vector => {
            let registers = [1, 2, 4].iter().zip([7, 10, 2]).find(|(_, code)| bits(word, 12, 4) == *code);
            let by = registers.map_or(1, |(count, _)| (8 * count) << bits(word, 30, 1));
            Access { moves_base: if bits(word, 23, 1) == 1 { by } else { 0 }, ..single }
        }
        // Atomics and exclusives may write either of two registers.
        _ => Access { is_load: true, registers: [general(0), general(16)], ..single },
    }
}

#[cfg(test)]
mod tests {
    use super::{Operation::*, *};

    #[test]
    fn what_moves_the_stack_pointer_and_by_how_much() {
        for (word, growth, text) in [
            (0xa9bd_7bfd, Some(48), "stp x29, x30, [sp, #-48]!"),
            (0xa8c3_7bfd, Some(-48), "ldp x29, x30, [sp], #48"),
            (0xf81e_0ffe, Some(32), "str x30, [sp, #-32]!"),
            (0x6dbf_27e8, Some(16), "stp d8, d9, [sp, #-16]!"),
            (0xadbf_07e0, Some(32), "stp q0, q1, [sp, #-32]!"),
            (0xd140_43ff, Some(65536), "sub sp, sp, #0x10, lsl #12"),
            (0xa901_53f3, Some(0), "stp x19, x20, [sp, #16]"),
            (0xf100_041f, Some(0), "cmp x0, #1"),
            (0xf240_001f, Some(0), "tst x0, #1"),
            (0x9100_03bf, None, "mov sp, x29"),
            (0xcb30_63ff, None, "sub sp, sp, x16"),
            (0x927c_ec1f, None, "and sp, x0, #-16"),
        ] {
            assert_eq!(Instruction::new(0, word).stack_growth(), growth, "{text}");
        }
    }

    #[test]
    fn branches_and_addresses() {
        for (word, operation) in [
            (0x17ff_ffff, Jump(0x1000)),
            (0x9400_0002, Call(Some(0x100c))),
            (0x5400_0041, JumpIf(0x100c)),
            (0xb4ff_ffe0, JumpIf(0x1000)),
            (0x3700_0040, JumpIf(0x100c)),
            (0xd61f_0220, JumpTo(17)),
            (0xd65f_0bff, Return(LR)),
            (0xd503_233f, Hint),
            (0xd420_7d00, Trap),
            (0xb000_0010, Address { to: 16, address: 0x2000, is_page: true }),
            (0x5800_0041, Literal { to: Some(1), address: 0x100c }),
        ] {
            assert_eq!(Instruction::new(0x1004, word).operation, operation, "{word:x}");
        }
    }
}
