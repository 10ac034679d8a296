// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Starting a walk in a thread that is caught in a probe's trap.
#pragma once
#include "common/maps.h"
#include "common/probes_abi.h"

// By the address after a probed instruction of one byte.
MAP(rewinds, MAP_LRU_HASH, u64, u8, 1);

struct uprobe_task {
    unsigned long vaddr, xol_vaddr;
    void *active_uprobe;
} RELOCATED;

struct task_struct___probed {
    struct uprobe_task *utask;
} RELOCATED;

u32 has_probes;

INLINE u64 stepping_state(struct task_struct *task) {
    struct task_struct___probed *probed = (void *)task;
    return FIELD(probed->utask, FIELD_EXISTS) ? (u64)READ(probed->utask) : 0;
}

// Where a thread that is in a probe's trap is in its program. `stepping` is a `struct uprobe_task *`.
GLOBAL u64 pc_outside_probe(u64 stepping, struct entry_registers *at, int is_in_kernel) {
    if (!at)
        return 0;
    // The compiler would not pass an argument that an architecture ignores, and the verifier wants them all.
    PIN(is_in_kernel);
    struct uprobe_task *state = (void *)stepping;
    u64 pc = at->ip, word = 0, registers[PROBED_COUNT];
    // The instruction runs from a copy on a page of the kernel's.
    if (FIELD(state->xol_vaddr, FIELD_EXISTS) && state && READ(state->active_uprobe)) {
        u64 done = pc - READ(state->xol_vaddr);
        return done <= LONGEST_INSTRUCTION ? READ(state->vaddr) + done : pc;
    }
    u8 *rewind =
        !HAS_LINK_REGISTER && is_in_kernel && (s32)SYSTEM_CALL_NUMBER(at) == -1 ? map_lookup(&rewinds, &pc) : NULL;
    if (!rewind || read_user(&word, 1, pc - 1) || word != BREAKPOINT)
        return pc;
    if (*rewind == REWIND_ALWAYS)
        return pc - 1;
    by_dwarf_number(registers, at);
    read_user(&word, 8, at->sp);
    u64 pushed = *rewind - REWIND_UNLESS_PUSHED;
    PIN(pushed);
    return pc - (word != registers[pushed % PROBED_COUNT]);
}
