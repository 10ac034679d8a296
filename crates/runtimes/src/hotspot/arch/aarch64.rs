//! AArch64, where the next instruction to touch the stack pointer or the frame's record tells how far a frame is built.

use dawdle_unwind::arch::{
    Register,
    aarch64::instruction::{Instruction, LR, Operation, SP},
};

use super::{Built, CODE_BEFORE, Frames, Instructions};

pub const FRAMES: Frames = Frames {
    // x13 and x19
    sender_sp: [Register(4), Register(3)],
    bytecode_slot: -72,
    interpreter_frame_bytes: 80,
    // ldr x8, [x28, …]; mov sp, x8
    is_return_barrier: |code| code & 0xffff_ffff_ffc0_03ff == 0x9100_011f_f940_0388,
    built_at,
};

/// A small frame is made before its record is stored, and a large one or a stub's after.
fn built_at(code: &Instructions, to_complete: i32) -> Built {
    let all = Vec::from_iter(Instruction::sweep(code, 0));
    let (before, ahead) = all.split_at(CODE_BEFORE / 4);
    let stores_record = |one: &Instruction| one.moves_frame_record().is_some_and(|access| !access.is_load);
    for (at, one) in ahead.iter().enumerate() {
        match (one.moves_frame_record().map(|access| (access.is_load, access.moves_base != 0)), one.operation) {
            (Some((false, true)), _) | (_, Operation::Return(LR)) => return Built::Nothing,
            (Some((false, false)), _) => return Built::AllButRecord,
            (Some((true, true)), _) if at == 0 => return Built::OnlyRecord,
            (_, Operation::Add { to: SP, from: SP, amount: ..0 }) if before.iter().any(stores_record) => {
                return Built::OnlyRecord;
            }
            (_, Operation::Add { to: SP, from: SP, amount: ..0 }) if ahead.get(at + 1).is_some_and(stores_record) => {
                return Built::Nothing;
            }
            (Some(_), _) | (_, Operation::Add { to: SP, .. }) => return Built::Whole,
            (_, Operation::Jump(_) | Operation::JumpTo(_) | Operation::Call(_) | Operation::Return(_)) => break,
            _ => {}
        }
    }
    if to_complete > 4 * ahead.len() as i32 { Built::Nothing } else { Built::Whole }
}

#[cfg(test)]
mod tests {
    use super::{Built::*, *};

    #[test]
    fn each_instruction_of_a_method_is_placed() {
        // str xzr, [x9]; sub sp, sp, #48; stp x29, x30, [sp, #32]; nop; ldp; add sp, sp, #48; cmp sp, x8; b.hi; ret
        let words: [u32; 9] = [
            0xf900_013f,
            0xd100_c3ff,
            0xa902_7bfd,
            0xd503_201f,
            0xa942_7bfd,
            0x9100_c3ff,
            0xeb28_63ff,
            0x5400_0048,
            0xd65f_03c0,
        ];
        let code = [&[0; CODE_BEFORE][..], words.map(u32::to_le_bytes).as_flattened(), &[0; 64]].concat();
        let built = Vec::from_iter((0..words.len()).map(|at| built_at(code[4 * at..].first_chunk().unwrap(), 0)));
        assert_eq!(built, [Nothing, Nothing, AllButRecord, Whole, Whole, Whole, Nothing, Nothing, Nothing]);
    }
}
