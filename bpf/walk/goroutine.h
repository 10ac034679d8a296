// SPDX-License-Identifier: MIT OR GPL-2.0-only
// From Go's system stack back to the goroutine. goroutine.rs in the unwind crate is its twin and explains it.
#pragma once
#include "walk/scratch.h"

enum { STACK_TOP_IN_G = 8, M_IN_G = 48, SAVED_SP_IN_G = 56, SAVED_PC_IN_G = 64 };
// From Go 1.25 on, and before.
enum { CURG_IN_M = 184, OLD_CURG_IN_M = 192, CURG_BEYOND_SAVED_LINK = 96 };

// `variable` is the address of the thread-local one, or 0. On AArch64 only a program with C in it has that, and the
// register is believed if it leads to a thread and back.
INLINE u64 running_g(u64 variable, u64 in_register) {
    u64 g = variable ? word_at(variable) : 0;
    if (g || !HAS_LINK_REGISTER)
        return g;
    u64 m = word_at(in_register + M_IN_G);
    return m && word_at(word_at(m) + M_IN_G) == m ? in_register : 0;
}

// Leaves the thread's goroutine in `s->word`. Gives WALKING, or why the walk ends.
GLOBAL int find_goroutine(struct scratch *s, u32 curg_in_m) {
    if (!s || !get(s, GO_G))
        return REGISTER_LOST;
    u64 g = s->word;
    if (!g)
        return ROOT;
    if (!load_uncached(s, g + M_IN_G))
        return UNREADABLE;
    u64 m = s->word;
    if (!load_uncached(s, m + curg_in_m))
        return UNREADABLE;
    u64 curg = s->word;
    if (g != curg && !load(s, m))
        return UNREADABLE;
    if (g != s->word)
        return REGISTER_LOST;
    if (!curg)
        return ROOT;
    if (!load_uncached(s, curg + M_IN_G))
        return UNREADABLE;
    int has_left = s->word != m;
    s->word = curg;
    return has_left ? ROOT : WALKING;
}

GLOBAL int leave_system_stack(struct scratch *s, struct rule *rule) {
    if (!s || !rule)
        return BAD_FRAME;
    u64 pc_at, link_at = 0;
    if (rule->kind == GO_ASMCGOCALL) {
        if (!load(s, s->sp + rule->cfa_addend + CGO_DEPTH_SLOT))
            return UNREADABLE;
        s->cfa = s->word;
        if (!load(s, s->sp + rule->cfa_addend + CGO_G_SLOT))
            return UNREADABLE;
        if (s->word) {
            if (!load_uncached(s, s->word + STACK_TOP_IN_G))
                return UNREADABLE;
            s->cfa = s->word - s->cfa;
        }
        pc_at = HAS_LINK_REGISTER ? s->cfa : s->cfa + rule->cfa_offset - RETURN_ADDRESS_BYTES;
        s->cfa += rule->cfa_offset;
    } else {
        int stop = find_goroutine(s, rule->cfa_addend);
        if (stop)
            return stop == ROOT && rule->kind == GO_SYSTEMSTACK ? BAD_FRAME : stop;
        u64 g = s->word;
        if (!load(s, g + SAVED_SP_IN_G))
            return UNREADABLE;
        s->cfa = s->word, pc_at = g + SAVED_PC_IN_G;
        if (rule->kind == GO_SYSTEMSTACK)
            pc_at = s->cfa, s->cfa += SYSTEMSTACK_BYTES;
        else if (HAS_LINK_REGISTER)
            link_at = g + rule->cfa_addend - CURG_BEYOND_SAVED_LINK;
        else if (rule->kind == GO_MCALL && !s->interrupted) {
            if (!load_uncached(s, s->sp))
                return UNREADABLE;
            if (s->word != g)
                return ROOT;
        }
    }
    if (!load(s, pc_at))
        return UNREADABLE;
    u8 holds_g = s->callee.holds[GO_G];
    s->callee.holds_all[0] = s->callee.holds_all[1] = 0;
    s->callee.holds[GO_G] = holds_g;
    s->callee.words[SP] = s->cfa, s->callee.holds[SP] = VALUE;
    if (link_at)
        s->callee.words[LINK] = link_at, s->callee.holds[LINK] = ADDRESS;
    s->pc = s->word, s->interrupted = 0;
    return WALKING;
}
