// SPDX-License-Identifier: MIT OR GPL-2.0-only
// HotSpot's frames on x86-64. hotspot/x86_64.rs in the runtimes crate is its twin and explains them.
#pragma once

enum { JAVA_THREAD = 15, BYTECODE_POINTER = 13, SENDER_SP = 13, POPPED_RETURN_ADDRESS = 0 };
enum { SENDER_SP_SLOT = -8, METHOD_SLOT = -24, BYTECODE_SLOT = -64, INTERPRETER_FRAME_BYTES = 72 };
enum { CODE_BEFORE = 8, LONGEST_PROLOGUE = 40, CODE_AROUND = 64 };
// How much of its frame a function has on the stack.
enum built { ONLY_RETURN_ADDRESS, ALSO_FRAME_POINTER, ALL_BUT_FRAME_POINTER, WHOLE_FRAME };

struct instructions {
    u8 bytes[CODE_AROUND];
};

INLINE u32 three_bytes(const u8 *at) { return at[0] | at[1] << 8 | at[2] << 16; }

INLINE int is_return_barrier(u64 code) { return (code & 0xffffff) == 0xa78b49; }

// `left` bytes come before the place at which the frame is complete.
GLOBAL int built_in_prologue(struct instructions *code, u32 left) {
    if (!code)
        return WHOLE_FRAME;
    const u8 *pc = code->bytes + CODE_BEFORE;
    u32 before = three_bytes(pc - 3), next = three_bytes(pc);
    int moves_fp = next == 0xec8b48 || next == 0xe58948, has_moved_fp = before == 0xec8b48 || before == 0xe58948;
    if (((next | 0x200) == 0xec8348 && (pc[-1] == 0x55 || has_moved_fp)) || moves_fp)
        return ALSO_FRAME_POINTER;
    for (u32 at = 0; at < LONGEST_PROLOGUE && at < left; at++)
        if ((three_bytes(pc + at) | 0x200) == 0xec8348)
            return ONLY_RETURN_ADDRESS;
    if (left > LONGEST_PROLOGUE)
        return ONLY_RETURN_ADDRESS;
    return next == 0x6c8948 || next == 0xac8948 ? ALL_BUT_FRAME_POINTER : WHOLE_FRAME;
}

GLOBAL int built_in_epilogue(struct instructions *code) {
    if (!code)
        return WHOLE_FRAME;
    const u8 *pc = code->bytes + CODE_BEFORE;
    u32 next = three_bytes(pc);
    int has_popped = (pc[-1] == 0x5d || pc[-1] == 0xc9) &&
                     (next == 0xa73b49 || next == 0x673b49 || next == 0x978b4d || next == 0x7f8149 || next == 0x7f8349);
    int is_last_check = (next == 0x028541 && pc[3] == 0xc3) || ((next & 0xfdff) == 0x850f && pc[6] == 0xc3);
    return pc[0] == 0xc3 || has_popped || is_last_check ? ONLY_RETURN_ADDRESS
           : pc[0] == 0x5d                              ? ALSO_FRAME_POINTER
                                                        : WHOLE_FRAME;
}
