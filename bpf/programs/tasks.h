// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Following threads through their lives, and listing those that exist.
#pragma once
#include "programs/waits.h"

MAP(requests, MAP_ARRAY, u32, struct request, 1);

// At exit and exec: the last chance to see the stack that the rest of the system call belongs to.
SECTION("raw_tp")
int exit_stack(void *context) {
    struct task_struct *task = current_task();
    if (task->flags & PF_EXITING || task->pid != task->tgid)
        evict_thread(task);
    struct thread *thread = recorded(task);
    if (!thread || !task->mm)
        return 0;
    u64 time = now();
    struct scratch *s = begin_event(EXIT_STACK_SLOT, EXIT_STACK, time, task, thread);
    if (!s)
        return 0;
    add_user_stack(context, s, EXIT_STACK_SLOT, task, thread);
    send(context, s, time);
    return 0;
}

// Unlike sched_process_fork, it also tells of the threads that io_uring and vhost add to a process.
SECTION("tp_btf/task_newtask")
int forked(u64 *arguments) {
    struct task_struct *parent = current_task(), *child = (void *)arguments[0];
    if (!own_namespace)
        return 0;
    int is_launched =
        settings.scope == SCOPE_CHILDREN && child->pid == child->tgid && tid_of(parent) == settings.launcher;
    int takes_everyone = settings.scope == SCOPE_CGROUP || settings.scope == SCOPE_ALL;
    if (!is_launched && !(takes_everyone ? tid_of(child) != 0 : thread_of(parent) != NULL))
        return 0;
    struct thread *thread = adopt(child);
    if (!thread)
        return 0;
    thread->is_dormant = is_launched, thread->exec_count = child->self_exec_id;
    thread->borrows_memory = child->pid == child->tgid && READ(child->mm) == READ(parent->mm);
    // One that borrows its parent's memory is about to exec.
    if (child->pid == child->tgid && !thread->borrows_memory)
        inherit_mappings(tid_of(parent->group_leader), thread->pid, image_of(parent), image_of(child));
    struct entry_registers *own = task_registers(child), *creators = task_registers(parent);
    if (READ(own->sp) != READ(creators->sp))
        thread->first_pc = READ(own->ip), thread->first_sp = READ(own->sp);
    if (is_recorded(thread, child))
        begin_wait(thread, NULL, now(), PREEMPTED), note_quotas(thread, child);
    return 0;
}

// Takes a task in, and begins its wait if it is off the CPU. True if it is new.
INLINE int take_in(struct task_struct *task) {
    struct thread *thread = thread_of(task);
    int is_new = !thread;
    if (is_new) {
        if (settings.scope == SCOPE_CHILDREN || (settings.scope == SCOPE_ROOTS && !descends_from_a_root(task)))
            return 0;
        thread = adopt(task);
    }
    if (!thread || !is_recorded(thread, task))
        return 0;
    // If the task runs just now, this time is overwritten when it next leaves the CPU, before anything reads it.
    if (!thread->out_time && !READ_BITS(task, on_cpu))
        begin_wait(thread, NULL, now(), state_of(task, task->__state));
    return is_new;
}

SECTION("iter/task")
int each_task(struct task_iterator *iterator) {
    struct task_struct *task = iterator->task;
    struct request *request = entry(&requests, 0);
    if (!task || !request || task->exit_state)
        return 0;
    if (!own_namespace)
        note_own_namespace();
    if (request->pass == PASS_RESTART) {
        struct thread *thread = recorded(task);
        if (thread && thread->out_time < request->after && !READ_BITS(task, on_cpu))
            begin_wait(thread, NULL, request->after, state_of(task, task->__state));
        return 0;
    }
    // A waiting thread may be moved into a cgroup at any time.
    int is_new = (request->pass == PASS_ADOPT || settings.scope == SCOPE_CGROUP) && take_in(task);
    if (request->pass == PASS_ADOPT && !is_new)
        return 0;
    struct thread *thread = recorded(task);
    if (!thread)
        return 0;
    u64 out_time = thread->out_time;
    if (request->pass == PASS_LIST && (!out_time || READ_BITS(task, on_cpu)))
        return 0;
    enum kind kind = request->pass == PASS_ADOPT ? ADOPTED : STILL_WAITING;
    struct scratch *s = begin_event(ITERATOR_SLOT, kind, now(), task, thread);
    if (!s)
        return 0;
    describe_wait(s, task, thread, out_time);
    // The recorder reads the stack of a waiting thread itself, and lists again to see that it has not moved.
    if (kind == STILL_WAITING && request->after < out_time && out_time <= request->until) {
        s->event.kind = OPEN_WAIT, s->event.cookie = thread->cookie;
        note_kernel_depth(s, task_kernel_stack(task, s->words, MAX_KERNEL_FRAMES * 8, 0));
        if (begin_walk(s, task, thread))
            append_cursor(s);
        add_details(s, task, thread);
    }
    seq_write(iterator->meta->seq, &s->event, event_bytes(s));
    return 0;
}
