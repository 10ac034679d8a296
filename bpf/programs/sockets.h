// SPDX-License-Identifier: MIT OR GPL-2.0-only
// How long bytes lie in a stream socket before a recorded thread reads them. In doubt, the time is understated.
#pragma once
#include "common/threads.h"
#include "walk/table.h"
#include "walk/trap.h"

// A shorter time is not reported.
enum { SHORTEST_IN_SOCKET_NS = 100000 };
enum { AF_UNIX = 1, SOCK_STREAM = 1, IPPROTO_TCP = 6, TCP_LISTEN = 10, MSG_PEEK = 2, MSG_ERRQUEUE = 0x2000 };

struct sock_common {
    unsigned short skc_family;
    unsigned char skc_state;
} RELOCATED;

struct sk_buff_head {
    u32 qlen;
} RELOCATED;

struct sock {
    struct sock_common __sk_common;
    struct sk_buff_head sk_receive_queue;
    u16 sk_type, sk_protocol;
} RELOCATED;

struct tcp_sock {
    u32 copied_seq, rcv_nxt;
} RELOCATED;

// Of the bytes that have not been read. It goes with the socket, whose reader is not known before it reads.
struct arrivals {
    u64 first, last;
    u32 end_of_first; // TCP's sequence number
};

struct {
    MAP_NUMBER(type, MAP_SOCKET_STORAGE);
    MAP_NUMBER(map_flags, NO_PREALLOC);
    MAP_TYPE(key, int);
    MAP_TYPE(value, struct arrivals);
} sockets SECTION(".maps");

static void *(*const socket_storage)(void *map, struct sock *socket, void *initial, u64 flags) = (void *)107;

// Without `arrived`, it withdraws the thread's last.
INLINE void tell_of_read(void *context, struct task_struct *task, struct thread *thread, u64 time, u64 arrived) {
    struct read read = {SOCKET_READ, tid_of(task->group_leader), tid_of(task), 0, time, arrived};
    thread->has_told_of_read = arrived != 0;
    if (perf_output(context, &events, CURRENT_CPU, &read, sizeof read))
        COUNT(lost_events, 1);
}

// Most busy readers on a host have no requests to add the time to. A journal's variable is a process's first.
INLINE int may_have_requests(struct task_struct *task) {
    struct process *process = has_probes ? NULL : process_of(tid_of(task->group_leader));
    return !process || process->image != image_of(task) || process->variables[0].kind == WORD;
}

SECTION("tp_btf/sk_data_ready")
int bytes_arrived(u64 *arguments) {
    struct sock *socket = (void *)arguments[0];
    u32 queued = socket->sk_receive_queue.qlen;
    int is_unix = socket->__sk_common.skc_family == AF_UNIX;
    if (!queued || socket->sk_type != SOCK_STREAM || socket->__sk_common.skc_state == TCP_LISTEN ||
        (!is_unix && socket->sk_protocol != IPPROTO_TCP))
        return 0;
    struct arrivals *arrivals = socket_storage(&sockets, socket, NULL, CREATE);
    if (!arrivals)
        return 0;
    // `splice` takes bytes without passing the other hook.
    struct tcp_sock *tcp = (void *)socket;
    int was_emptied = is_unix ? queued == 1 : (s32)(READ(tcp->copied_seq) - arrivals->end_of_first) >= 0;
    arrivals->last = now();
    if (!arrivals->first || was_emptied)
        arrivals->first = arrivals->last, arrivals->end_of_first = is_unix ? 0 : READ(tcp->rcv_nxt);
    return 0;
}

SECTION("tp_btf/sock_recv_length")
int bytes_read(u64 *arguments) {
    struct sock *socket = (void *)arguments[0];
    if ((s32)arguments[1] <= 0 || arguments[2] & (MSG_PEEK | MSG_ERRQUEUE))
        return 0;
    struct arrivals *arrivals = socket_storage(&sockets, socket, NULL, 0);
    u64 arrived = 0;
    if (arrivals) {
        arrived = arrivals->first;
        // What is left may have come with the last.
        arrivals->first = socket->sk_receive_queue.qlen ? arrivals->last : 0;
    }
    struct task_struct *task = current_task();
    struct thread *thread = recorded(task);
    if (!thread)
        return 0;
    u64 time = now();
    int is_long = arrived && time - arrived >= SHORTEST_IN_SOCKET_NS && may_have_requests(task);
    // The first quick read after a slow one is told too, since only a thread's last read counts.
    if (!is_long && !thread->has_told_of_read)
        return 0;
    tell_of_read(arguments, task, thread, time, is_long ? arrived : 0);
    COUNT(kernel_ns, now() - time);
    return 0;
}
