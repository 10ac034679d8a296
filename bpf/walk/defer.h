// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Putting a walk off until its system call returns. A cookie must never outlive that call, or a later call's stack
// would be taken for it.
#pragma once
#include "common/threads.h"
#include "walk/scratch.h"

// By CPU: how many tasks are off it in the middle of something that pins them to it. That may be the hook on
// `sys_exit`, and the kernel skips that hook on this CPU until they are back. So meanwhile, nothing there is deferred
// or stays so.
MAP(pinned_tasks, MAP_PER_CPU, u32, u32, 1);

// The scheduler lends such a task a mask of one CPU when it switches it out.
INLINE int is_pinned(struct task_struct *task) {
    u64 lent = (u64)task->cpus_ptr, own = (u64)task + FIELD(task->cpus_mask, FIELD_OFFSET);
    PIN(lent);
    PIN(own);
    return lent != own;
}

INLINE void count_pinned(struct task_struct *previous, struct task_struct *next) {
    u32 *count = entry(&pinned_tasks, 0);
    if (count && is_pinned(previous))
        ++*count;
    if (count && *count && is_pinned(next))
        --*count;
}

INLINE int may_skip_exit_hook(void) {
    u32 *count = entry(&pinned_tasks, 0);
    return !count || *count;
}

// With these registers. A page fault or an interrupt has no call number.
INLINE int will_reach_exit_hook(const struct entry_registers *registers) {
    s32 call = SYSTEM_CALL_NUMBER(registers);
    return call >= 0 && looks_unfinished(registers) && call != SYS_SIGRETURN && call != SYS_EXECVE &&
           call != SYS_EXIT && call != SYS_EXIT_GROUP && call != SYS_EXECVEAT;
}

// True if the event, whose walk has begun, is left to the hook. A runtime's task, and the holder of its
// lock, would have changed by then.
INLINE int defer(struct scratch *s, struct thread *thread) {
    if (!will_reach_exit_hook(&s->at_entry) || thread->has_misleading_result || thread->runtime_state ||
        may_skip_exit_hook())
        return 0;
    // A tick may come in the middle of this.
    s->event.cookie = __sync_val_compare_and_swap(&thread->cookie, 0, s->event.time) ?: s->event.time;
    s->event.stop = DEFERRED;
    return 1;
}
