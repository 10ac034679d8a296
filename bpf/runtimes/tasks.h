// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Which of its runtime's tasks a thread is running: an asyncio task, a greenlet, a goroutine or a virtual thread.
#pragma once
#include "common/threads.h"
#include "runtimes/objects.h"
#include "walk/goroutine.h"
#include "walk/table.h"

// No address, and not 0.
enum { NO_VARIABLE_FOR_G = 1 };

// The entry may be older than the process's first event, and so lack its image.
GLOBAL int meet_runtime(struct thread *thread, u32 pid, u64 image, u64 thread_pointer) {
    struct process *process = process_of(pid);
    if (!thread || !process)
        return 0;
    if (thread->runtime_image != image)
        thread->runtime = NO_RUNTIME, thread->runtime_state = 0;
    if (process->image && process->image != image)
        return 0;
    thread->runtime_image = image;
    struct go *go = &process->go;
    if (go->number) {
        thread->runtime = GO,
        thread->runtime_state = thread_pointer && go->g ? thread_pointer + go->g : NO_VARIABLE_FOR_G;
        thread->task_offsets[0] = go->number, thread->task_offsets[1] = go->parent;
        thread->task_offsets[2] = go->current_g_in_m;
    }
    return 0;
}

GLOBAL u64 key_of_goroutine(struct thread *thread, u64 g) {
    u64 number = thread && g ? word_at(g + thread->task_offsets[0]) : 0;
    if (!thread || !number)
        return 0;
    u64 parent = thread->task_offsets[1] ? word_at(g + thread->task_offsets[1]) : 0;
    return CARRIED | (parent & TASK_NUMBERS) << 32 | (number & TASK_NUMBERS);
}

// The scheduler's own goroutines have no number, and lead to the user's by way of the thread.
INLINE u64 goroutine_of(struct thread *thread, u64 in_register) {
    u64 g = running_g(thread->runtime_state & ~NO_VARIABLE_FOR_G, in_register);
    return key_of_goroutine(thread, g)
               ?: key_of_goroutine(thread, g ? word_at(word_at(g + M_IN_G) + thread->task_offsets[2]) : 0);
}

// A `Thread` object has its number just after the address of its `JavaThread`, wherever the object's header ends.
GLOBAL int meet_java_thread(struct scratch *s, struct thread *thread) {
    if (!s || !thread || !s->java_thread || !s->jit.hotspot.thread_mounted || thread->runtime == HOTSPOT)
        return 0;
    u64 own = word_at(s->java_thread + s->jit.hotspot.thread_own), object = word_at(own);
    if (!object)
        return 0;
    thread->runtime = HOTSPOT, thread->own_thread = own;
    thread->runtime_state = word_at(s->java_thread + s->jit.hotspot.thread_mounted);
    thread->task_offsets[0] = word_at(object + 16) == s->java_thread  ? 24
                              : word_at(object + 8) == s->java_thread ? 16
                                                                      : 0;
    return 0;
}

INLINE u64 virtual_thread_of(struct thread *thread) {
    u64 mounted = word_at(thread->runtime_state);
    if (!mounted || mounted == word_at(thread->own_thread))
        return 0;
    return CARRIED | (thread->task_offsets[0] ? word_at(mounted + thread->task_offsets[0]) & TASK_NUMBERS : 0);
}

// Each asyncio task has a context of its own, and each greenlet a stack of frames.
INLINE u64 python_task_of(struct thread *thread) {
    return word_at(thread->runtime_state + thread->task_offsets[0])
               ?: thread->task_offsets[1] ? word_at(thread->runtime_state + thread->task_offsets[1])
                                          : 0;
}

GLOBAL u64 known_task_of(struct thread *thread, u64 g_register) {
    // The compiler would not pass an argument that an architecture ignores, and the verifier wants them all.
    PIN(g_register);
    if (!thread || !thread->runtime_state)
        return 0;
    return thread->runtime == GO        ? goroutine_of(thread, g_register)
           : thread->runtime == HOTSPOT ? virtual_thread_of(thread)
                                        : python_task_of(thread);
}

INLINE u64 task_of(struct thread *thread, struct task_struct *task) {
    u64 image = image_of(task);
    if (thread->runtime_image != image)
        meet_runtime(thread, tid_of(task->group_leader), image, thread_pointer(task));
    return known_task_of(thread, HAS_LINK_REGISTER ? READ(GO_G_OF((struct entry_registers *)task_registers(task))) : 0);
}
