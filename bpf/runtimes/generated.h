// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the walkers of generated code share. Its frames are on the native stack, and some get a reference beside them.
#pragma once
#include "runtimes/objects.h"

// Until the walk is over, the references lie beyond all that it may still write.
enum { GENERATED_START = MAX_WORDS + (sizeof(struct cursor) + sizeof(struct runtime_stack)) / 8 };

INLINE int is_generated(struct scratch *s, u64 address) {
    return address - s->jit.start < s->jit.bytes || address - s->jit.copy < s->jit.bytes;
}

// Whether the frame pointer's record has what is in the link register, and so is the running function's.
INLINE int has_saved_link(struct scratch *s) {
    u64 link = get(s, LINK) ? s->word : 0;
    return get(s, FP) && load(s, s->word + 8) && !((s->word ^ link) & settings.address_mask);
}

// For the frame that was pushed last. False if there is no room.
GLOBAL int refer(struct scratch *s, u64 code, u32 cookie, u32 position) {
    u64 count = s ? s->generated_frames : 0;
    PIN(count);
    if (!s || count >= MOST_GENERATED_FRAMES)
        return 0;
    u64 depth = s->event.user_depth - 1;
    *(struct runtime_frame *)&s->words[GENERATED_START + 2 * count] =
        (struct runtime_frame){code | depth << DEPTH_SHIFT, cookie, position};
    s->generated_frames++;
    u32 tag, *told = untold(s, code, cookie, &tag);
    if (told)
        *told = tag, s->has_new_code = 1;
    return 1;
}

// Generated code saves no register for its caller but the frame pointer, which is at `fp_at` unless that is 0.
GLOBAL int return_from(struct scratch *s, u64 pc, u64 sp, u64 fp_at) {
    if (!s)
        return BAD_FRAME;
    u8 holds_fp = fp_at ? ADDRESS : s->callee.holds[FP];
    s->callee.holds_all[0] = s->callee.holds_all[1] = 0;
    s->callee.words[SP] = sp, s->callee.holds[SP] = VALUE, s->callee.holds[FP] = holds_fp;
    if (fp_at)
        s->callee.words[FP] = fp_at;
    s->pc = pc, s->interrupted = 0;
    return WALKING;
}

// After the native walk, whose frames and cursor take `used` bytes.
GLOBAL int add_generated_frames(struct scratch *s, u64 task, u64 used) {
    u64 count = s ? s->generated_frames : 0, start = used / 8;
    PIN(count);
    PIN(start);
    if (!s || (!count && !task) || count > MOST_GENERATED_FRAMES || start > GENERATED_START - 4)
        return 0;
    struct runtime_stack *stack = (void *)&s->words[start];
    *stack = (struct runtime_stack){.task = task, .stop = ROOT};
    read_kernel(stack + 1, count * sizeof(struct runtime_frame), &s->words[GENERATED_START]);
    s->event.runtime_bytes = sizeof *stack + count * sizeof(struct runtime_frame);
    return 0;
}

// Only the live process can say what the code is called, so the recorder is woken once the event has been sent.
INLINE void ask_for_names(struct scratch *s) {
    if (s->has_new_code)
        ring_output(&code_copies, &s->has_new_code, sizeof s->has_new_code, WAKE_READER);
}
