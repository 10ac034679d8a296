//! x86-64.

use dawdle_unwind::arch::Register;

use super::{Built, CODE_BEFORE, Frames, Instructions};

const LONGEST_PROLOGUE: usize = 40;

pub const FRAMES: Frames = Frames {
    // r13
    sender_sp: [Register(13); 2],
    bytecode_slot: -64,
    interpreter_frame_bytes: 72,
    // mov rsp, [r15 + …]
    is_return_barrier: |code| code & 0xff_ffff == 0xa7_8b49,
    built_at: |code, left| if left > 0 { built_in_prologue(code, left as usize) } else { built_in_epilogue(code) },
};

fn built_in_prologue(code: &Instructions, left: usize) -> Built {
    let (before, next) = code.split_at(CODE_BEFORE);
    let moves_fp = |code: &[u8]| matches!(code, [0x48, 0x8b, 0xec, ..] | [0x48, 0x89, 0xe5, ..]);
    let makes_room = |code: &[u8]| matches!(code, [0x48, 0x81 | 0x83, 0xec, ..]);
    if moves_fp(next) || makes_room(next) && (before.ends_with(&[0x55]) || moves_fp(&before[CODE_BEFORE - 3..])) {
        Built::OnlyRecord
    } else if left > LONGEST_PROLOGUE || (0..left).any(|at| makes_room(&next[at..])) {
        Built::Nothing
    } else if matches!(next, [0x48, 0x89, 0x6c | 0xac, ..]) {
        Built::AllButRecord
    } else {
        Built::Whole
    }
}

/// A method polls for a safepoint, and a native one for an exception, between `pop rbp` or `leave` and `ret`.
fn built_in_epilogue(code: &Instructions) -> Built {
    match code[CODE_BEFORE - 1..] {
        [_, 0xc3, ..]
        | [0x5d | 0xc9, 0x49, 0x3b, 0xa7 | 0x67, ..]
        | [0x5d | 0xc9, 0x4d, 0x8b, 0x97, ..]
        | [0x5d | 0xc9, 0x49, 0x81 | 0x83, 0x7f, ..]
        | [_, 0x41, 0x85, 0x02, 0xc3, ..]
        | [_, 0x0f, 0x85 | 0x87, _, _, _, _, 0xc3, ..] => Built::Nothing,
        [_, 0x5d, ..] => Built::OnlyRecord,
        _ => Built::Whole,
    }
}

#[cfg(test)]
mod tests {
    use super::{Built::*, *};

    /// At the start of each instruction.
    fn along(instructions: &[&[u8]], judge: impl Fn(&Instructions, usize) -> Built) -> Vec<Built> {
        let (code, mut at) = ([&[0x90; CODE_BEFORE][..], &instructions.concat(), &[0xf4; 64]].concat(), 0);
        let judge = |instruction: &&[u8]| {
            let start = std::mem::replace(&mut at, 0);
            at = start + instruction.len();
            judge(code[start..].first_chunk().unwrap(), instructions.concat().len() - start)
        };
        instructions.iter().map(judge).collect()
    }

    #[test]
    fn each_instruction_of_a_prologue_and_an_epilogue_is_placed() {
        let (bang, sub, barrier): (&[u8], &[u8], &[u8]) = (
            &[0x89, 0x84, 0x24, 0, 0xc0, 0xfe, 0xff],
            &[0x48, 0x83, 0xec, 0x30],
            &[0x41, 0x81, 0x7f, 0x20, 1, 0, 0, 0],
        );
        let usual = along(&[bang, &[0x55], sub, barrier], built_in_prologue);
        assert_eq!(usual, [Nothing, Nothing, OnlyRecord, Whole]);
        let leaf = along(&[&[0x48, 0x81, 0xec, 0x18, 0, 0, 0], &[0x48, 0x89, 0x6c, 0x24, 0x10]], built_in_prologue);
        assert_eq!(leaf, [Nothing, AllButRecord]);
        let (poll, jump): (&[u8], &[u8]) = (&[0x49, 0x3b, 0xa7, 0x50, 3, 0, 0], &[0x0f, 0x87, 1, 0, 0, 0]);
        let end = along(&[&[0x48, 0x83, 0xc4, 0x30], &[0x5d], poll, jump, &[0xc3]], |code, _| built_in_epilogue(code));
        assert_eq!(end, [Whole, OnlyRecord, Nothing, Nothing, Nothing]);
    }
}
