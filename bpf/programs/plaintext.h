// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The program on the returns of TLS libraries' reads and writes. It sends their plaintext as a transfer.
#pragma once
#include "runtimes/tasks.h"
#include "sockets/missed_entry.h"

enum { PLAINTEXT_BYTES = 4096 };

// It may be preempted, so its working memory goes with the thread.
struct plaintext {
    struct probing probing;
    struct transfer transfer;
    u8 bytes[PLAINTEXT_BYTES + TAIL_BYTES];
};

struct {
    MAP_NUMBER(type, MAP_TASK_STORAGE);
    MAP_NUMBER(map_flags, NO_PREALLOC);
    MAP_TYPE(key, int);
    MAP_TYPE(value, struct plaintext);
} plaintexts SECTION(".maps");

MAP(tls_sites, MAP_ARRAY, u32, struct site, 1);
MAP(tls_site_numbers, MAP_HASH, u32, u32, 1);

SECTION("uprobe")
int decrypted(struct entry_registers *context) {
    struct task_struct *task = current_task();
    struct thread *thread = recorded(task);
    if (!thread)
        return 0;
    COUNT(plaintext_hits, 1);
    u32 *number = entry(&tls_site_numbers, attach_cookie(context) + context->ip % PAGE_BYTES);
    if (!number)
        return 0;
    struct site *site = entry(&tls_sites, *number);
    if (!site)
        return 0;
    struct plaintext *t = task_storage(&plaintexts, task, NULL, CREATE);
    if (!t)
        return 0;
    struct probing *p = &t->probing;
    note_trap(context, site);
    by_dwarf_number(p->bases, context);
    p->hit.image = image_of(task);
    s32 result = p->bases[RESULT];
    int has_arguments = follow_call(p, site);
    if (!(site->guess & HAS_PLAINTEXT) || result <= 0)
        return 0;
    u64 *saved = &p->bases[BASE_SAVED], length = result;
    u64 connection = site->is_go ? saved[GO_ARGUMENT_0] : saved[C_ARGUMENT_0];
    u64 start = site->is_go ? saved[GO_ARGUMENT_1] : saved[C_ARGUMENT_1];
    if (!has_arguments) {
        length = site->is_go || site->guess & WRITES_PLAINTEXT ? 0 : recover_plaintext(p, thread);
        connection = 0, start = p->word;
    } else if (site->guess & COUNTS_APART && read_user(&length, sizeof length, saved[C_ARGUMENT_3]))
        return 0;
    u64 head = length < PLAINTEXT_BYTES ? length : PLAINTEXT_BYTES, tail = length > head ? TAIL_BYTES : 0;
    PIN(head);
    PIN(tail);
    if (!head || head > PLAINTEXT_BYTES || tail > TAIL_BYTES || read_user(t->bytes, head, start))
        return 0;
    if (tail)
        read_user(t->bytes + PLAINTEXT_BYTES, TAIL_BYTES, start + length - TAIL_BYTES);
    t->transfer = (struct transfer){TRANSFER,
                                    .flags = IS_PLAINTEXT | (site->guess & WRITES_PLAINTEXT ? IS_WRITE : 0),
                                    .tail_bytes = tail,
                                    .pid = tid_of(task->group_leader),
                                    .tid = tid_of(task),
                                    .time = now(),
                                    .arrived = connection,
                                    .length = length,
                                    .head_bytes = head,
                                    .task = task_of(thread, task)};
    if (perf_output(context, &transfers, CURRENT_CPU, &t->transfer, sizeof t->transfer + head + tail))
        COUNT(lost_transfers, 1);
    return 0;
}
