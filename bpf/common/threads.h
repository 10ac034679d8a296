// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Which threads are recorded, what they are called, and what is kept for each.
#pragma once
#include "common/maps.h"

enum { MAX_ANCESTORS = 256, CACHED_THREADS = 4096, BEING_TAKEN = 1 };

// A thread has one of these if it may be recorded. It is made by the iterator or at fork, where allocating is safe.
struct thread {
    u64 out_time; // 0 while it runs
    u64 wake_time;
    u64 early_wake_time; // of its last wake-up while it was still on its CPU
    u32 threshold;       // the wait is kept if it lasts this long
    u32 period, random;  // from which that was drawn
    u8 state, halvings;
    u8 is_dormant; // a launched command before its exec
    u8 is_in_cgroup;
    u8 was_seen_leaving; // or else its wait may have been begun while it ran
    u8 borrows_memory;   // a process that runs in its parent's until its exec
    u8 has_told_of_read;
    u8 has_told_of_skip;
    u8 has_misleading_result; // of its last system call, whose registers look as if it had not ended
    u32 pid, tid;             // for when an exiting thread has given them up
    u64 cookie;               // while a walk is owed to events of the current system call
    u64 exec_count;
    u64 cpu_time_at_entry;   // into the target cgroup
    struct css_set *cgroups; // those that is_in_cgroup was worked out for
    u64 first_pc, first_sp;  // of a thread that began on a stack of its own
    struct names cpu_holder;
    u64 held_ns;         // for which that had had the CPU when this thread got it
    u64 throttled_ns[2]; // see `struct quotas`; as they were when it became runnable
    u64 delivered;       // when bytes last reached a socket while it was the current task
    u32 delivered_to;    // see `mark_of`
    u32 tls_record_bytes;
    u64 tls_record; // where its last read of ciphertext went
    // Where its runtime says which task it runs. See runtimes/tasks.h.
    u64 runtime_image, runtime_state, own_thread;
    u16 task_offsets[3];
    u8 runtime;
    u8 has_quota;
};

struct {
    MAP_NUMBER(type, MAP_TASK_STORAGE);
    MAP_NUMBER(map_flags, NO_PREALLOC);
    MAP_TYPE(key, int);
    MAP_TYPE(value, struct thread);
} threads SECTION(".maps");

// Task storage takes a call to reach, and the scheduler's hooks would make three for every switch. So a thread keeps
// its state in the entry of a direct-mapped cache that its id picks, if that is free. The padding keeps neighbours off
// each other's cache lines.
struct cached_thread {
    u64 owner;
    struct thread thread;
    u8 padding[64];
};

MAP(thread_cache, MAP_ARRAY, u32, struct cached_thread, CACHED_THREADS);
MAP(roots, MAP_HASH, u32, u8, 1);

// The recorder's PID namespace, which the iterator notes because it runs in the recorder.
void *own_namespace;
u32 own_level;

INLINE struct upid upid_at(struct pid *pid, u32 level) {
    struct upid upid = {};
    if (READ(pid->level) >= level)
        read_kernel(&upid, sizeof upid, (char *)pid + FIELD(pid->numbers, FIELD_OFFSET) + level * sizeof upid);
    return upid;
}

INLINE void note_own_namespace(void) {
    struct pid *pid = current_task()->thread_pid;
    own_level = pid->level;
    own_namespace = upid_at(pid, own_level).ns;
}

// `pid` is a `struct pid *`.
GLOBAL u32 number_in_own_namespace(u64 pid) {
    struct upid upid = upid_at((struct pid *)pid, own_level);
    return upid.ns == own_namespace ? upid.nr : 0;
}

INLINE u32 tid_of(struct task_struct *task) {
    return own_level ? number_in_own_namespace((u64)READ(task->thread_pid)) : task->pid;
}

// Tells a process and its program from every other.
INLINE u64 image_of(struct task_struct *task) { return task->group_leader->start_time + task->self_exec_id; }

INLINE void name(struct names *names, struct task_struct *task) {
    struct task_struct *leader = task->group_leader;
    names->pid = tid_of(leader), names->tid = tid_of(task);
    names->process[0] = ((u64 *)leader->comm)[0], names->process[1] = ((u64 *)leader->comm)[1];
    names->thread[0] = ((u64 *)task->comm)[0], names->thread[1] = ((u64 *)task->comm)[1];
}

// `cgroups` is a `struct css_set *`.
GLOBAL int is_below_target_cgroup(u64 cgroups) {
    struct cgroup *cgroup = READ(((struct css_set *)cgroups)->dfl_cgrp);
    for (int depth = 0; cgroup && depth < 32; depth++) {
        struct kernfs_node *node = READ(cgroup->kn);
        if (READ(node->id) == settings.cgroup)
            return 1;
        struct cgroup_subsys_state *parent = READ(cgroup->self.parent);
        cgroup = READ(parent->cgroup);
    }
    return 0;
}

static long look_for_root(u32 depth, struct task_struct **ancestor) {
    struct task_struct *leader = READ((*ancestor)->group_leader);
    u32 pid = number_in_own_namespace((u64)READ(leader->thread_pid));
    if (pid && map_lookup(&roots, &pid))
        return 1;
    *ancestor = pid ? READ(leader->real_parent) : NULL;
    return !pid;
}

INLINE int descends_from_a_root(struct task_struct *task) {
    struct task_struct *ancestor = READ(task->group_leader);
    return loop(MAX_ANCESTORS, look_for_root, &ancestor, 0) < MAX_ANCESTORS && ancestor;
}

INLINE struct cached_thread *cache_entry_for(struct task_struct *task) {
    return entry(&thread_cache, (u32)task->pid % CACHED_THREADS);
}
INLINE u64 as_owner(struct task_struct *task) { return task->start_time + task->pid; }

// Cached threads have storage too, and most tasks that are no targets have none at all.
INLINE struct thread *thread_of(struct task_struct *task) {
    if (!task->bpf_storage)
        return NULL;
    struct cached_thread *cached = cache_entry_for(task);
    return cached && cached->owner == as_owner(task) ? &cached->thread : task_storage(&threads, task, NULL, 0);
}

// For a thread that is exiting, or whose exec may change its id.
INLINE void evict_thread(struct task_struct *task) {
    struct cached_thread *cached = cache_entry_for(task);
    struct thread *stored = task_storage(&threads, task, NULL, 0);
    if (!cached || !stored || cached->owner != as_owner(task))
        return;
    *stored = cached->thread;
    __sync_lock_test_and_set(&cached->owner, 0);
}

INLINE struct thread *adopt(struct task_struct *task) {
    struct thread *thread = task_storage(&threads, task, NULL, CREATE);
    if (!thread) {
        COUNT(lost_threads, 1);
        return NULL;
    }
    thread->pid = tid_of(task->group_leader), thread->tid = tid_of(task);
    thread->random = random_u32();
    COUNT(adopted, 1);
    struct cached_thread *cached = cache_entry_for(task);
    // The iterator may come to a new thread before the hook on its fork does.
    if (cached && cached->owner == as_owner(task))
        return &cached->thread;
    if (!cached || task->flags & PF_EXITING || __sync_val_compare_and_swap(&cached->owner, 0, BEING_TAKEN))
        return thread;
    cached->thread = *thread;
    __sync_lock_test_and_set(&cached->owner, as_owner(task));
    return &cached->thread;
}

INLINE int is_recorded(struct thread *thread, struct task_struct *task) {
    if (thread->is_dormant) {
        if (task->self_exec_id == thread->exec_count || !task->mm->start_code)
            return 0;
        thread->is_dormant = 0;
    }
    if (settings.scope != SCOPE_CGROUP)
        return 1;
    struct css_set *cgroups = READ(task->cgroups);
    if (cgroups != thread->cgroups) {
        thread->is_in_cgroup = is_below_target_cgroup((u64)cgroups), thread->cgroups = cgroups;
        thread->cpu_time_at_entry = task->se.sum_exec_runtime;
    }
    return thread->is_in_cgroup;
}

INLINE struct thread *recorded(struct task_struct *task) {
    struct thread *thread = thread_of(task);
    return thread && is_recorded(thread, task) ? thread : NULL;
}
