// SPDX-License-Identifier: MIT OR GPL-2.0-only
// How much of a wait for a CPU was throttling by a cgroup's quota. Both versions of cgroups share these structures.
//
// A group adds to its total of throttled time as it is let run again. So what the total has gained between a thread's
// becoming runnable and its running was throttling, which ended when the quota was last renewed.
#pragma once
#include "common/threads.h"
#include "walk/scratch.h"

enum { MOST_GROUPS = 8 };
#define NO_QUOTA (~0ULL)

struct cfs_bandwidth {
    long long period;
    u64 quota, throttled_time;
    struct hrtimer period_timer;
} RELOCATED;

struct task_group {
    struct cgroup_subsys_state css;
    struct task_group *parent;
    struct cfs_bandwidth cfs_bandwidth;
} RELOCATED;

// The innermost group with a quota, and the one above it that has been throttled most: a container's and its pod's.
struct quotas {
    u64 groups[2], throttled_ns[2];
};

// `pointer` is a `struct task_group *`.
GLOBAL int find_quotas(u64 pointer, struct quotas *quotas) {
    struct task_group *group = (void *)pointer;
    if (!quotas || !FIELD(group->cfs_bandwidth, FIELD_EXISTS))
        return 0;
    for (int depth = 0; depth < MOST_GROUPS && group; depth++) {
        if (READ(group->cfs_bandwidth.quota) != NO_QUOTA) {
            u64 throttled_ns = READ(group->cfs_bandwidth.throttled_time);
            if (!quotas->groups[0])
                quotas->groups[0] = (u64)group, quotas->throttled_ns[0] = throttled_ns;
            else if (throttled_ns >= quotas->throttled_ns[1])
                quotas->groups[1] = (u64)group, quotas->throttled_ns[1] = throttled_ns;
        }
        group = READ(group->parent);
    }
    return quotas->groups[0] != 0;
}

// The thread has become runnable.
INLINE void note_quotas(struct thread *thread, struct task_struct *task) {
    struct task_group *group = NULL;
    if (!FIELD(group->cfs_bandwidth, FIELD_EXISTS))
        return;
    group = task->sched_task_group;
    // This takes no call. Before Linux 6.6, cgroup v2's `hierarchical_quota` does not tell.
    for (int depth = 0; depth < MOST_GROUPS && group->cfs_bandwidth.quota == NO_QUOTA; depth++)
        if (!(group = group->parent))
            return;
    struct quotas quotas = {};
    thread->has_quota = find_quotas(as_number(group), &quotas);
    thread->throttled_ns[0] = quotas.throttled_ns[0], thread->throttled_ns[1] = quotas.throttled_ns[1];
}

GLOBAL int name_quota(struct scratch *s, u64 pointer) {
    struct task_group *group = (void *)pointer;
    if (!s || !FIELD(group->cfs_bandwidth, FIELD_EXISTS))
        return 0;
    s->details.quota_us = READ(group->cfs_bandwidth.quota) / 1000;
    s->details.period_us = (u64)READ(group->cfs_bandwidth.period) / 1000;
    struct cgroup *cgroup = READ(group->css.cgroup);
    for (int depth = 0; depth < CGROUP_NAMES; depth++) {
        struct cgroup_subsys_state *parent = READ(cgroup->self.parent);
        struct kernfs_node *node = READ(cgroup->kn);
        u64 at = s->details.subject_names + depth;
        PIN(at);
        if (!parent || at >= FILE_NAMES + CGROUP_NAMES)
            break;
        read_kernel_text(s->names[at], NAME_BYTES, READ(node->name));
        s->details.cgroup_names = depth + 1, cgroup = READ(parent->cgroup);
    }
    return 0;
}

// For a thread that has been runnable from `since` until the event's time.
INLINE void describe_throttling(struct scratch *s, struct task_struct *task, struct thread *thread, u64 since) {
    struct quotas quotas = {};
    struct task_group *group = NULL;
    if (!FIELD(group->cfs_bandwidth, FIELD_EXISTS) || !thread->has_quota || !since ||
        !find_quotas((u64)READ(task->sched_task_group), &quotas))
        return;
    u64 inner_ns = quotas.throttled_ns[0] - thread->throttled_ns[0];
    u64 outer_ns = quotas.throttled_ns[1] - thread->throttled_ns[1];
    group = (void *)(outer_ns > inner_ns ? quotas.groups[1] : quotas.groups[0]);
    u64 gained_ns = outer_ns > inner_ns ? outer_ns : inner_ns, until = s->event.time;
    u64 renewed = READ(group->cfs_bandwidth.period_timer.node.expires) - READ(group->cfs_bandwidth.period);
    if (s->event.kind == OPEN_WAIT && task->se.cfs_rq->throttle_count)
        gained_ns = until - since;
    else if (renewed > since && renewed < until)
        until = renewed;
    s->details.throttled_ns = gained_ns < until - since ? gained_ns : until - since;
    if (s->details.throttled_ns)
        name_quota(s, (u64)group);
}
