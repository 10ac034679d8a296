// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Putting an event together and sending it.
#pragma once
#include "common/activity.h"
#include "common/threads.h"
#include "runtimes/python.h"
#include "walk/copy.h"
#include "walk/defer.h"
#include "walk/trap.h"
#include "walk/walk.h"

// `thread` is null for a task that is not recorded.
INLINE struct scratch *begin_event(enum slot slot, enum kind kind, u64 time, struct task_struct *task,
                                   struct thread *thread) {
    struct scratch *s = entry(&scratches, current_cpu() * SLOT_COUNT + slot);
    if (!s)
        return NULL;
    s->event =
        (struct event){.kind = kind, .stop = task->flags & PF_KTHREAD ? KERNEL_THREAD : NOT_WALKED, .time = time};
    s->event.cpu = current_cpu(), s->generated_frames = s->has_new_code = s->java_thread = 0;
    s->event.is_exiting = (task->flags & PF_EXITING) != 0;
    name(&s->event.who, task);
    if (thread && !(s->event.who.pid && s->event.who.tid))
        s->event.who.pid = thread->pid, s->event.who.tid = thread->tid;
    s->event.image = image_of(task);
    if (thread)
        s->event.cpu_time = task->se.sum_exec_runtime - thread->cpu_time_at_entry;
    return s;
}

INLINE void note_kernel_depth(struct scratch *s, long bytes) { s->event.kernel_depth = bytes > 0 ? bytes / 8 : 0; }

INLINE void add_kernel_stack(void *context, struct scratch *s) {
    note_kernel_depth(s, current_kernel_stack(context, s->words, MAX_KERNEL_FRAMES * 8, 0));
}

// Starts a walk at the registers with which the task entered the kernel. False if there is nothing to walk.
INLINE int begin_walk(struct scratch *s, struct task_struct *task, struct thread *thread) {
    if (s->event.stop == KERNEL_THREAD)
        return 0;
    read_kernel(&s->at_entry, sizeof s->at_entry, task_registers(task));
    s->pc = s->at_entry.ip, s->interrupted = 1, s->found_by = SOURCE_REGISTERS, s->window_address = 1;
    s->given_top = thread->borrows_memory && task->self_exec_id == thread->exec_count ? thread->first_sp : 0;
    if (has_probes)
        s->pc = pc_outside_probe(stepping_state(task), &s->at_entry,
                                 s->event.kind != SAMPLE || s->event.level_or_state != LEVEL_USER);
    // io_uring's and vhost's workers belong to a process and never leave the kernel.
    if (!s->at_entry.ip && !s->at_entry.sp)
        s->event.stop = KERNEL_THREAD;
    // An exec has replaced the memory and not yet the registers, or an exit has let go of it.
    else if (!task->mm->start_code)
        s->event.stop = STACK_GONE;
    else if (is_32_bit(&s->at_entry))
        s->event.stop = UNSUPPORTED;
    // A new thread is at its creator's instruction, whose rules describe the creator's stack.
    else if (s->pc == thread->first_pc && s->at_entry.sp == thread->first_sp)
        push_frame(s, s->pc), s->event.stop = ROOT;
    else
        s->event.stop = UNFINISHED;
    by_walks_number(s->callee.words, &s->at_entry);
    s->callee.holds_all[0] = s->callee.holds_all[1] = VALUE * 0x0101010101010101ULL;
    return s->event.stop == UNFINISHED;
}

INLINE u64 event_bytes(struct scratch *s) {
    u64 bytes = sizeof(struct event) + 8 * (s->event.kernel_depth + s->event.user_depth) + s->event.label_bytes;
    bytes += s->event.runtime_bytes + s->event.detail_bytes;
    bytes += s->event.stop == UNFINISHED ? sizeof(struct cursor) : 0;
    PIN(bytes);
    return bytes <= sizeof s->event + sizeof s->words ? bytes : sizeof s->event;
}

GLOBAL int overflow_event(struct scratch *s) {
    void *ring = entry(&overflow, 0);
    if (!s || !ring)
        return 1;
    return ring_output(ring, &s->event, event_bytes(s), WAKE_NOBODY) != 0;
}

INLINE long output(void *context, struct scratch *s, enum slot slot) {
    if (slot != SYS_EXIT_SLOT)
        return perf_output(context, &events, CURRENT_CPU, &s->event, event_bytes(s)) && overflow_event(s);
    return ring_output(&deferred, &s->event, event_bytes(s), s->event.stop == UNFINISHED ? WAKE_READER : WAKE_NOBODY);
}

INLINE void finish_walk(void *context, struct scratch *s, enum slot slot, struct task_struct *task,
                        struct thread *thread) {
    if (settings.checks_walker) {
        u8 kind = s->event.kind;
        s->event.kind = WALK_START;
        hand_over(context, s, task, slot);
        output(context, s, slot);
        s->event.kind = kind;
    }
    walk(s);
    if (s->event.stop == UNFINISHED)
        hand_over(context, s, task, slot);
    u64 used = event_bytes(s) - sizeof s->event;
    if (thread->runtime_image != s->event.image || !thread->runtime)
        meet_runtime(thread, s->event.who.pid, s->event.image, thread_pointer(task));
    meet_java_thread(s, thread);
    if (s->generated_frames || thread->runtime > PYTHON)
        add_generated_frames(s, known_task_of(thread, GO_G_OF(&s->at_entry)), used);
    else
        add_python_frames(s, thread, thread_pointer(task), used);
}

INLINE void add_user_stack(void *context, struct scratch *s, enum slot slot, struct task_struct *task,
                           struct thread *thread) {
    if (!begin_walk(s, task, thread))
        return;
    if (settings.defers && (slot == TICK_SLOT || slot == WAIT_SLOT) && defer(s, thread))
        note_version(s);
    else
        finish_walk(context, s, slot, task, thread);
    read_activity(s, thread_pointer(task));
    if (s->event.label_bytes)
        append_labels(s, event_bytes(s) - sizeof s->event - s->event.label_bytes);
}

// `began` is when the program started on this event. Returns how long it took.
INLINE u64 send(void *context, struct scratch *s, u64 began) {
    if (output(context, s, TICK_SLOT))
        COUNT(lost_events, 1);
    ask_for_names(s);
    u64 took = now() - began;
    COUNT(kernel_ns, took);
    return took;
}

// Makes the walk that the thread's deferred events are owed, if any.
INLINE void send_owed_stack(void *context, enum slot slot, struct task_struct *task, struct thread *thread) {
    u64 cookie = *(volatile u64 *)&thread->cookie;
    if (!cookie)
        return;
    thread->cookie = 0;
    u64 began = now();
    struct scratch *s = begin_event(slot, USER_STACK, began, task, thread);
    if (!s)
        return;
    s->event.cookie = cookie;
    if (begin_walk(s, task, thread))
        finish_walk(context, s, slot, task, thread);
    if (output(context, s, slot))
        COUNT(lost_events, 1);
    ask_for_names(s);
    COUNT(kernel_ns, now() - began);
}
