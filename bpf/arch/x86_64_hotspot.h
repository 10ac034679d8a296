// SPDX-License-Identifier: MIT OR GPL-2.0-only
// HotSpot's frames on x86-64. hotspot/arch/x86_64.rs in the runtimes crate is its twin and explains them.
#pragma once

enum { JAVA_THREAD = 15, OLD_SENDER_SP = 13, SENDER_SP = 13 };
enum { BYTECODE_SLOT = -64, INTERPRETER_FRAME_BYTES = 72 };
enum { LONGEST_PROLOGUE = 40 };

INLINE u32 three_bytes(const u8 *at) { return at[0] | at[1] << 8 | at[2] << 16; }

INLINE int is_return_barrier(u64 code) { return (code & 0xffffff) == 0xa78b49; }

// `left` bytes come before the place at which the frame is complete.
INLINE int built_in_prologue(struct instructions *code, u32 left) {
    const u8 *pc = code->bytes + CODE_BEFORE;
    u32 before = three_bytes(pc - 3), next = three_bytes(pc);
    int moves_fp = next == 0xec8b48 || next == 0xe58948, has_moved_fp = before == 0xec8b48 || before == 0xe58948;
    if (((next | 0x200) == 0xec8348 && (pc[-1] == 0x55 || has_moved_fp)) || moves_fp)
        return ONLY_FRAME_RECORD;
    for (u32 at = 0; at < LONGEST_PROLOGUE && at < left; at++)
        if ((three_bytes(pc + at) | 0x200) == 0xec8348)
            return NO_FRAME;
    if (left > LONGEST_PROLOGUE)
        return NO_FRAME;
    return next == 0x6c8948 || next == 0xac8948 ? ALL_BUT_FRAME_RECORD : WHOLE_FRAME;
}

INLINE int built_in_epilogue(struct instructions *code) {
    const u8 *pc = code->bytes + CODE_BEFORE;
    u32 next = three_bytes(pc);
    int has_popped = (pc[-1] == 0x5d || pc[-1] == 0xc9) &&
                     (next == 0xa73b49 || next == 0x673b49 || next == 0x978b4d || next == 0x7f8149 || next == 0x7f8349);
    int is_last_check = (next == 0x028541 && pc[3] == 0xc3) || ((next & 0xfdff) == 0x850f && pc[6] == 0xc3);
    return pc[0] == 0xc3 || has_popped || is_last_check ? NO_FRAME : pc[0] == 0x5d ? ONLY_FRAME_RECORD : WHOLE_FRAME;
}

GLOBAL int built_at(struct instructions *code, s32 to_complete) {
    return !code ? WHOLE_FRAME : to_complete > 0 ? built_in_prologue(code, to_complete) : built_in_epilogue(code);
}
