// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The walker. walk.rs in the unwind crate is its twin and explains the rules: change both or neither.
#pragma once
#include "runtimes/hotspot.h"
#include "runtimes/v8.h"
#include "walk/goroutine.h"
#include "walk/table.h"

enum { MAX_FRAME_POINTER_REACH = 8 << 20, HURRIED_FRAMES = 16 };

// The functions that return `int` here give WALKING, or why the walk ends.

// A location's base plus its offset.
INLINE int sum(struct scratch *s, struct location location) {
    if (location.base == BASE_CFA)
        s->word = s->cfa;
    else if (!get(s, location.base))
        return REGISTER_LOST;
    s->word += location.offset;
    return WALKING;
}

GLOBAL int value_of(struct scratch *s, u32 how, u32 base, s32 offset) {
    if (!s || (how != AT && how != IS) || sum(s, (struct location){how, base, offset}))
        return REGISTER_LOST;
    return how == IS || load(s, s->word) ? WALKING : UNREADABLE;
}

// What the caller's copy of a saved register holds, for the rare rules that `apply` does not handle itself.
GLOBAL int restore(struct scratch *s, struct rule *rule, u32 which) {
    if (!s || !rule)
        return NOTHING;
    u64 index = which;
    PIN(index);
    if (index >= SAVED_COUNT)
        return NOTHING;
    struct location location = rule->saved[index];
    if (location.how == ZERO) {
        s->word = 0;
        return VALUE;
    }
    if (location.how == LOST || sum(s, location))
        return NOTHING;
    if (location.how == IS)
        return VALUE;
    int below = rule->cfa_register == SP && s->word < s->sp && s->sp - s->word > RED_ZONE;
    int outside = location.base == FP && (s->word < s->sp - RED_ZONE || s->word >= s->cfa);
    return below || outside ? -1 : ADDRESS;
}

GLOBAL int apply(struct scratch *s, struct rule *rule) {
    if (!s || !rule)
        return BAD_FRAME;
    s->word = s->sp;
    if (rule->cfa_register != SP && !get(s, rule->cfa_register))
        return REGISTER_LOST;
    s->cfa = s->word + rule->cfa_offset;
    if (rule->flags & LOADS_CFA) {
        if (!load(s, s->cfa))
            return UNREADABLE;
        s->cfa = s->word + rule->cfa_addend;
    }

    struct location ra = rule->return_address, sp = rule->stack_pointer;
    int is_on_stack = ra.how == AT && ra.base == BASE_CFA, stop;
    if (is_on_stack)
        stop = load(s, s->cfa + ra.offset) ? WALKING : UNREADABLE;
    else
        stop = value_of(s, ra.how, ra.base, ra.offset);
    if (stop)
        return stop;
    s->pc = s->word;
    s->word = s->cfa + sp.offset;
    if ((sp.how != IS || sp.base != BASE_CFA) && (stop = value_of(s, sp.how, sp.base, sp.offset)))
        return stop;
    if (s->word == s->sp && is_on_stack)
        return BAD_FRAME;

    s->caller.holds_all[0] = s->caller.holds_all[1] = 0;
    s->caller.words[SP] = s->word, s->caller.holds[SP] = VALUE;
    const u32 saved[SAVED_COUNT] = CALLEE_SAVED;
#pragma unroll
    for (u32 which = 0; which < SAVED_COUNT; which++) {
        struct location location = rule->saved[which];
        u32 number = saved[which];
        s->caller.words[number] = s->callee.words[number], s->caller.holds[number] = s->callee.holds[number];
        if (location.how == SAME)
            continue;
        s->word = s->cfa + location.offset;
        int holds =
            location.how == AT && location.base == BASE_CFA && s->word >= s->sp ? ADDRESS : restore(s, rule, which);
        if (holds >= 0)
            s->caller.words[number] = s->word, s->caller.holds[number] = holds;
    }
#pragma unroll
    for (u32 which = 0; which < SAVED_COUNT; which++)
        s->callee.words[saved[which]] = s->caller.words[saved[which]];
    s->callee.words[SP] = s->caller.words[SP];
    if (HAS_LINK_REGISTER && rule->flags & INTERRUPTS_CALLER)
        s->callee.words[LINK] = s->cfa, s->caller.holds[LINK] = ADDRESS;
    s->callee.holds_all[0] = s->caller.holds_all[0], s->callee.holds_all[1] = s->caller.holds_all[1];
    s->interrupted = (rule->flags & INTERRUPTS_CALLER) != 0;
    return WALKING;
}

INLINE int leave_signal(struct scratch *s) {
    const u32 slots[REGISTER_COUNT] = SIGNAL_SLOTS;
    if (!load(s, s->sp + SIGNAL_PC_SLOT))
        return UNREADABLE;
    s->pc = s->word, s->interrupted = 1;
#pragma unroll
    for (u32 number = 0; number < REGISTER_COUNT; number++)
        s->callee.words[number] = s->sp + slots[number], s->callee.holds[number] = ADDRESS;
    return WALKING;
}

// The recorder fills in a frame pointer rule with the usual step.
GLOBAL int follow_frame_pointer(struct scratch *s, struct rule *rule) {
    if (!s || !rule)
        return BAD_FRAME;
    s32 depth = s->interrupted && !read_user(&s->word, 8, s->pc) ? frameless_depth(s->word) : HAS_FRAME;
    if (depth != HAS_FRAME) {
        s->frameless = *rule;
        s->frameless.cfa_register = SP, s->frameless.cfa_offset = depth, s->frameless.saved[0].how = SAME;
        if (HAS_LINK_REGISTER)
            s->frameless.return_address = (struct location){IS, LINK, 0};
        return apply(s, &s->frameless);
    }
    if (!get(s, FP) || !s->word || s->word % 8)
        return NO_UNWIND_INFO;
    return rule->flags & ANOTHER_STACK || s->word - s->sp <= MAX_FRAME_POINTER_REACH ? apply(s, rule) : NO_UNWIND_INFO;
}

INLINE void push_frame(struct scratch *s, u64 address) {
    u64 index = s->event.kernel_depth + s->event.user_depth++;
    PIN(index);
    if (index < MAX_WORDS)
        s->words[index] = address | (u64)s->found_by << ADDRESS_BITS;
}

INLINE int is_cfi(u64 source) { return source != SOURCE_REGISTERS && source <= LAST_CFI_SOURCE; }

INLINE int is_past_first_frame(struct scratch *s) {
    u64 last = s->event.kernel_depth + s->event.user_depth - 1;
    PIN(last);
    if (HAS_LINK_REGISTER && s->found_by == SOURCE_CODE)
        return !s->pc && get(s, FP) && !s->word;
    return (!s->pc || s->pc == without_signature(0xdeaddeaddeaddead)) && is_cfi(s->found_by) && last < MAX_WORDS &&
           is_cfi(s->words[last] >> ADDRESS_BITS) && s->callee.words[SP] % STACK_ALIGNMENT == 0;
}

// Older kernels allow 8 nested calls, with 512 bytes of stack among them and at least 32 for each.
INLINE int leave_generated(struct scratch *s) {
    push_frame(s, s->pc - !s->interrupted);
    if (!get(s, SP))
        return REGISTER_LOST;
    s->sp = s->word, s->found_by = SOURCE_RUNTIME;
    return s->jit.runtime == HOTSPOT ? hotspot_step(s) : v8_step(s);
}

INLINE int has_guessed_sp(struct scratch *s) {
    return HAS_LINK_REGISTER && (s->found_by == SOURCE_FRAME_POINTER || s->found_by == SOURCE_RUNTIME);
}

GLOBAL int find_sp_by_frame_record(struct scratch *s, struct rule *rule) {
    if (!s || !rule || rule->cfa_register != SP)
        return 0;
    struct location fp = rule->saved[0], ra = rule->return_address;
    if (fp.how != AT || ra.how != AT || fp.base != BASE_CFA || ra.base != BASE_CFA || ra.offset != fp.offset + 8 ||
        !get(s, FP))
        return 0;
    u64 sp = s->word - fp.offset - rule->cfa_offset;
    if (sp - s->sp <= MAX_FRAME_POINTER_REACH)
        s->sp = s->callee.words[SP] = sp, s->callee.holds[SP] = VALUE;
    return 0;
}

GLOBAL int step(struct scratch *s) {
    if (!s || s->event.user_depth >= MAX_FRAMES)
        return TOO_DEEP;
    s->pc = without_signature(s->pc);
    // Such an address is in no mapping, and not worth a copy of the stack.
    if (s->pc < PAGE_BYTES || s->pc >> ADDRESS_BITS || s->pc == without_signature(0xdeaddeaddeaddead))
        return is_past_first_frame(s) ? ROOT : s->found_by >= FIRST_GUESSED_SOURCE ? NO_UNWIND_INFO : BAD_FRAME;
    u64 address = s->pc - !s->interrupted;
    if (is_generated(s, address))
        return leave_generated(s);
    struct rule *rule = find_rule(s, address);
    if (!rule)
        return UNFINISHED;
    if (rule->kind == FRAME_POINTER && s->jit.runtime == V8)
        return leave_generated(s);
    push_frame(s, rule->kind == SIGNAL || rule->kind == PLANTED ? s->pc : address);

    s->word = s->callee.words[SP];
    if (s->callee.holds[SP] != VALUE && !get(s, SP))
        return REGISTER_LOST;
    s->sp = s->word;
    if (has_guessed_sp(s) && rule->kind == STEP)
        find_sp_by_frame_record(s, rule);
    s->found_by = rule->source;
    if (rule->kind == STEP || (rule->kind == PLANTED && s->interrupted))
        return apply(s, rule);
    if (rule->kind == FRAME_POINTER || (rule->kind == GO_SYSTEMSTACK && !get(s, GO_G))) {
        s->found_by = SOURCE_FRAME_POINTER;
        return follow_frame_pointer(s, rule);
    }
    if (rule->kind >= GO_MORESTACK)
        return leave_system_stack(s, rule);
    if (rule->kind == SIGNAL)
        return leave_signal(s);
    return rule->kind == UNKNOWN ? NO_UNWIND_INFO : ROOT;
}

// Does what `step` would for a cached, plain rule, without a call: under the kernel's mitigations, the calls of `step`
// cost more than its work. False, with nothing changed, for any other frame.
INLINE int step_plainly(struct scratch *s) {
    u64 address = without_signature(s->pc) - 1, sp = s->callee.words[SP], cfa = sp;
    struct cached_rule *cached = cache_entry(s, address << 1);
    if (cached->place != address << 1 || address >> ADDRESS_BITS || cached->version != s->event.version ||
        !cached->plain_words || (cached->checked_by && cached->checked_by != s->last_checked))
        return 0;
    struct rule *rule = entry(&rules, cached->rule);
    if (!rule)
        return 0;
    if (rule->cfa_register == FP) {
        s->word = s->callee.words[FP];
        if (s->callee.holds[FP] != VALUE && (s->callee.holds[FP] != ADDRESS || !load(s, s->word)))
            return 0;
        cfa = s->word;
    }
    cfa += rule->cfa_offset;
    if (cfa < sp || cfa - sp < 8 * cached->plain_words || !load(s, cfa + rule->return_address.offset))
        return 0;

    push_frame(s, address);
    s->pc = s->word, s->found_by = rule->source, s->callee.words[SP] = cfa;
    const u32 saved[SAVED_COUNT] = CALLEE_SAVED;
#pragma unroll
    for (u32 which = 0; which < SAVED_COUNT; which++) {
        // All ones if it was saved here. A branch would be mispredicted, and multiply the verifier's work.
        long long offset = rule->saved[which].offset, is_saved = offset >> 63;
        PIN(is_saved);
        u32 number = saved[which];
        s->callee.words[number] = (s->callee.words[number] & ~is_saved) | ((cfa + offset) & is_saved);
        s->callee.holds[number] = (s->callee.holds[number] & ~is_saved) | (ADDRESS & is_saved);
    }
    return 1;
}

// True if it stopped only to keep its loop short. It goes on from `apply`, which has forgotten the other registers.
GLOBAL int hurry(struct scratch *s) {
    if (!s || s->interrupted || has_guessed_sp(s) || s->callee.holds[SP] != VALUE ||
        s->event.user_depth + HURRIED_FRAMES > MAX_FRAMES)
        return 0;
#pragma nounroll
    for (u32 frames = 0; frames < HURRIED_FRAMES; frames++)
        if (!step_plainly(s))
            return 0;
    return 1;
}

static long step_until_stopped(u32 depth, struct scratch **s) {
    if (hurry(*s))
        return 0;
    (*s)->event.stop = step(*s);
    return (*s)->event.stop != WALKING;
}

// False if the recorder has not told of this process yet.
INLINE int note_version(struct scratch *s) {
    struct process *process = process_of(s->event.who.pid);
    if (!process)
        return 0;
    u32 version = *(volatile u32 *)&process->version;
    if (*(volatile u64 *)&process->image != s->event.image)
        return 0;
    s->event.version = version;
    s->jit.runtime = process->jit.runtime, s->jit.bytes = 0;
    if (s->jit.runtime)
        read_kernel(&s->jit, sizeof s->jit, &process->jit);
    return 1;
}

// Walks from the registers in `s` as far as the tables reach.
INLINE void walk(struct scratch *s) {
    s->event.stop = UNFINISHED, s->last_checked = 0;
    if (note_version(s))
        loop(MAX_FRAMES + 1, step_until_stopped, &s, 0);
}
