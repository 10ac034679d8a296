// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The program on Go's `runtime.ready`, which says who has made a goroutine that the recorder watches ready.
#pragma once
#include "runtimes/tasks.h"

MAP(watched_goroutines, MAP_LRU_HASH, struct goroutine, u8, 4096);

// It may be preempted, and so has no scratch. Go keeps frame pointers, from the system stack on into the goroutine's.
SECTION("uprobe")
int readied(struct entry_registers *context) {
    struct task_struct *task = current_task();
    struct thread *thread = recorded(task);
    if (!thread)
        return 0;
    COUNT(readying_hits, 1);
    struct goroutine woken = {GO_FIRST_ARGUMENT(context), tid_of(task->group_leader)};
    if (!map_lookup(&watched_goroutines, &woken))
        return 0;
    struct readying readying = {READYING, woken.pid, tid_of(task), .time = now(), .task = task_of(thread, task)};
    readying.woken = key_of_goroutine(thread, woken.address);
    u64 record[2] = {FRAME_POINTER_OF(context)};
#pragma unroll
    for (u32 depth = 0; depth < READYING_FRAMES; depth++) {
        if (!record[0] || read_user(record, sizeof record, record[0]))
            break;
        readying.frames[depth] = without_signature(record[1]);
    }
    if (perf_output(context, &events, CURRENT_CPU, &readying, sizeof readying))
        COUNT(lost_events, 1);
    return 0;
}
