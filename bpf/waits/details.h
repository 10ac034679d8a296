// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The evidence that goes with a kept wait: what it was on, and what kept the thread from a CPU.
#pragma once
#include "common/events.h"
#include "waits/quota.h"
#include "waits/subject.h"

// For how long a task that is leaving its CPU has had it.
INLINE u64 time_on_cpu(struct task_struct *task) {
    if (!FIELD(task->sched_info.last_arrival, FIELD_EXISTS) || !FIELD(task->se.cfs_rq, FIELD_EXISTS))
        return 0;
    u64 clock = task->se.cfs_rq->rq->clock, arrived = task->sched_info.last_arrival;
    return arrived && clock > arrived ? clock - arrived : 0;
}

GLOBAL int append_details(struct scratch *s, u64 used) {
    if (!s)
        return 0;
    u64 bytes = sizeof s->details + NAME_BYTES * (s->details.subject_names + s->details.cgroup_names);
    PIN(bytes);
    PIN(used);
    if (bytes > DETAIL_BYTES || used > sizeof s->words - DETAIL_BYTES)
        return 0;
    s->event.detail_bytes = bytes;
    return read_kernel((u8 *)s->words + used, bytes, &s->details);
}

// After the stacks.
INLINE void add_details(struct scratch *s, struct task_struct *task, struct thread *thread) {
    s->details = (struct details){.held_ns = thread->held_ns};
    if (thread->state != PREEMPTED && s->event.stop != KERNEL_THREAD && s->event.stop != UNSUPPORTED)
        s->details.subject = describe_subject(s, as_number(task), s->event.kind == WAIT);
    if (s->details.subject != ON_SERVER && s->details.subject != ON_FILE)
        s->details.subject_names = 0;
    describe_throttling(s, task, thread, thread->state == PREEMPTED ? s->event.out_time : thread->wake_time);
    append_details(s, event_bytes(s) - sizeof s->event);
}
