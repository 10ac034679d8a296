//! Jumps and loads, found without following the code.

use super::instruction::{Access, Instruction, Operation};

pub(crate) fn far_jump_targets(code: &[u8], address: u64) -> Vec<u64> {
    Instruction::sweep(code, address).filter_map(|one| one.target()).collect()
}

/// An address is made of its page, and of an offset in a sum or in the load itself.
pub(crate) fn addresses_loaded(code: &[u8], address: u64) -> Vec<u64> {
    let (mut known, mut loaded) = ([None::<u64>; 32], Vec::new());
    for one in Instruction::sweep(code, address) {
        let sum = |base: u8, offset| known[usize::from(base)].map(|base| base.wrapping_add_signed(offset));
        let result = match one.operation {
            Operation::Address { address, .. } => Some(address),
            Operation::Add { from, amount, .. } => sum(from, amount),
            Operation::Memory(Access { is_load: true, base, offset: Some(offset), .. }) => {
                loaded.extend(sum(base, offset));
                None
            }
            _ => None,
        };
        (0..).zip(&mut known).filter(|(register, _)| one.writes(*register)).for_each(|(_, value)| *value = result);
    }
    loaded
}

/// It follows `ldr x16, [x28, #16]` and a comparison.
pub(crate) fn go_stack_check_jump(code: &[u8]) -> Option<u64> {
    let mut first = Instruction::sweep(code, 0).take(4);
    first.next().filter(|one| one.word == 0xf940_0b90)?;
    first.find(|one| one.target().is_some()).map(|one| one.address)
}
