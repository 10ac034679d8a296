// SPDX-License-Identifier: MIT OR GPL-2.0-only
// HotSpot's frames on AArch64. hotspot/arch/aarch64.rs in the runtimes crate is its twin and explains them.
#pragma once
#include "arch/aarch64.h"

enum { JAVA_THREAD = GO_G, OLD_SENDER_SP = 4, SENDER_SP = 3 };
enum { BYTECODE_SLOT = -72, INTERPRETER_FRAME_BYTES = 80 };
enum { LOOKED_AHEAD = (CODE_AROUND - CODE_BEFORE) / 4 };

INLINE int is_return_barrier(u64 code) { return (code & 0xffffffffffc003ff) == 0x9100011ff9400388; }

INLINE int moves_base(u32 word) { return word >> 23 & 1; }

GLOBAL int built_at(struct instructions *code, s32 to_complete) {
    if (!code)
        return WHOLE_FRAME;
    const u32 *pc = (u32 *)(code->bytes + CODE_BEFORE);
    for (u32 at = 0; at < LOOKED_AHEAD; at++) {
        u32 word = pc[at];
        if (stores_frame_record(word))
            return moves_base(word) ? NO_FRAME : ALL_BUT_FRAME_RECORD;
        if (loads_frame_record(word))
            return moves_base(word) && !at ? ONLY_FRAME_RECORD : WHOLE_FRAME;
        if (lowers_sp(word)) {
            if (stores_frame_record(pc[-1]) || stores_frame_record(pc[-2]))
                return ONLY_FRAME_RECORD;
            return at + 1 < LOOKED_AHEAD && stores_frame_record(pc[at + 1]) ? NO_FRAME : WHOLE_FRAME;
        }
        if (word == RET)
            return NO_FRAME;
        // `add sp, …`
        if ((word & 0xff80001f) == 0x9100001f)
            return WHOLE_FRAME;
        // Any other branch that is always taken.
        if ((word & 0x7c000000) == 0x14000000 || (word & 0xfe000000) == 0xd6000000)
            break;
    }
    return to_complete > 4 * LOOKED_AHEAD ? NO_FRAME : WHOLE_FRAME;
}
