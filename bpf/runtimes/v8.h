// SPDX-License-Identifier: MIT OR GPL-2.0-only
// V8's frames. v8/walk.rs in the runtimes crate is its twin and explains them.
#pragma once
#include "runtimes/generated.h"
#include "walk/table.h"

enum { MARKER_SLOT = -8, FUNCTION_SLOT = -16, BYTECODE_OFFSET_SLOT = -40, LARGEST_MARKER = 256 };
enum { TYPE_IN_MAP = 12, SHARED_INFO_BYTES = 64, LARGEST_V8_FRAME = 1 << 20, LARGEST_BUILTIN = 1024 };

GLOBAL int returns_to_v8(struct scratch *s) {
    if (!s || (HAS_LINK_REGISTER ? has_saved_link(s) || !get(s, LINK) : !load(s, s->sp)))
        return 0;
    u64 pc = s->word = without_signature(s->word);
    if (HAS_LINK_REGISTER && pc - s->pc + LARGEST_BUILTIN <= 2 * LARGEST_BUILTIN)
        return 0;
    if (is_generated(s, pc))
        return 1;
    struct rule *rule = pc >> ADDRESS_BITS ? NULL : entry(&rules, rule_in_process(s, pc));
    s->word = pc;
    return rule && rule->kind == FRAME_POINTER;
}

GLOBAL int note_function(struct scratch *s, u64 fp) {
    if (!s || !load(s, fp + MARKER_SLOT))
        return UNREADABLE;
    if (!(s->word & 1)) {
        s->found_by = s->word < LARGEST_MARKER ? s->found_by : SOURCE_FRAME_POINTER;
        return WALKING;
    }
    struct v8 *v8 = &s->jit.v8;
    u64 shared = load(s, fp + FUNCTION_SLOT) && s->word & 1 ? word_at(s->word - 1 + v8->function_shared) - 1 : 1;
    if (shared % 8 || read_user(s->object, SHARED_INFO_BYTES, shared) ||
        (u16)word_at(s->object[0] - 1 + TYPE_IN_MAP) != v8->shared_type) {
        s->found_by = SOURCE_FRAME_POINTER;
        return WALKING;
    }
    u32 cookie = mix(mix(field(s, v8->shared_script), (u32)field(s, v8->shared_number)), 0) >> 32;
    u32 offset =
        fp - s->sp >= -BYTECODE_OFFSET_SLOT && load(s, fp + BYTECODE_OFFSET_SLOT) && !(u32)s->word ? s->word >> 32 : 0;
    return refer(s, shared, cookie, offset) ? WALKING : TOO_DEEP;
}

// The frame has been pushed.
GLOBAL int v8_step(struct scratch *s) {
    if (!s)
        return BAD_FRAME;
    if (s->interrupted) {
        s32 depth = frameless_depth(word_at(s->pc));
        if (depth != HAS_FRAME)
            return (HAS_LINK_REGISTER ? get(s, LINK) : load(s, s->sp + depth - 8))
                       ? return_from(s, s->word, s->sp + depth, 0)
                       : UNREADABLE;
        if (is_generated(s, s->pc) && returns_to_v8(s)) {
            s->found_by = HAS_LINK_REGISTER ? SOURCE_CODE : s->found_by;
            return return_from(s, s->word, s->sp + RETURN_ADDRESS_BYTES, 0);
        }
    }
    u64 fp = get(s, FP) ? s->word : 0;
    if (!fp || fp % 8 || fp - s->sp > LARGEST_V8_FRAME)
        return NO_UNWIND_INFO;
    int stop = fp - s->sp >= -FUNCTION_SLOT ? note_function(s, fp) : WALKING;
    return stop ?: load(s, fp + 8) ? return_from(s, s->word, fp + 16, fp) : UNREADABLE;
}
