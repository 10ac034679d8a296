// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The hooks on stream sockets: what recorded threads read and write, and for how long the bytes had lain. In doubt,
// that time is understated.
#pragma once
#include "sockets/transfer.h"
#include "walk/table.h"
#include "walk/trap.h"

// To a process with requests of its own, a shorter time is not reported.
enum { SHORTEST_IN_SOCKET_NS = 100000 };
enum { MSG_PEEK = 2, MSG_ERRQUEUE = 0x2000 };
enum { BROKEN_PIPE = -32, CONNECTION_RESET = -104 };
// As for the scheduler's hooks, one run in this many is timed.
enum { TRANSFERS_TIMED_ONE_IN = 16 };

struct {
    MAP_NUMBER(type, MAP_SOCKET_STORAGE);
    MAP_NUMBER(map_flags, NO_PREALLOC);
    MAP_TYPE(key, int);
    MAP_TYPE(value, struct connection);
} sockets SECTION(".maps");

// Where the hook is on system calls, a socket is a mere address, and has no storage.
MAP(connections, MAP_LRU_HASH, u64, struct connection, 1);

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

INLINE int is_stream(struct sock *socket) {
    return socket->sk_type == SOCK_STREAM &&
           (socket->__sk_common.skc_family == AF_UNIX || socket->sk_protocol == IPPROTO_TCP);
}

// Bytes, or the end of them.
INLINE int is_news(s32 result) { return result >= 0 || result == BROKEN_PIPE || result == CONNECTION_RESET; }

INLINE void count_cost(u64 began) {
    if (began / 64 % TRANSFERS_TIMED_ONE_IN == 0)
        COUNT(socket_ns, TRANSFERS_TIMED_ONE_IN * (now() - began));
}

SECTION("tp_btf/sk_data_ready")
int bytes_arrived(u64 *arguments) {
    struct sock *socket = (void *)arguments[0];
    u32 queued = socket->sk_receive_queue.qlen;
    if (!queued || !is_stream(socket) || socket->__sk_common.skc_state == TCP_LISTEN)
        return 0;
    struct connection *connection = socket_storage(&sockets, socket, NULL, CREATE);
    if (!connection)
        return 0;
    int is_unix = socket->__sk_common.skc_family == AF_UNIX;
    struct tcp_sock *tcp = (void *)socket;
    u32 end = is_unix ? mark_of((void *)as_number(socket)) : READ(tcp->rcv_nxt);
    connection->last = now();
    // `splice` takes bytes without passing the other hook.
    if (!connection->first || (is_unix ? queued == 1 : (s32)(READ(tcp->copied_seq) - connection->end_of_first) >= 0))
        connection->first = connection->last, connection->end_of_first = end;
    struct thread *sender = thread_of(current_task());
    if (sender)
        sender->delivered = connection->last, sender->delivered_to = end;
    return 0;
}

SECTION("tp_btf/sock_recv_length")
int bytes_read(u64 *arguments) {
    struct sock *socket = (void *)arguments[0];
    s32 result = arguments[1];
    if (!is_news(result) || arguments[2] & (MSG_PEEK | MSG_ERRQUEUE) || !is_stream(socket))
        return 0;
    struct task_struct *task = current_task();
    struct thread *thread = recorded(task);
    struct connection *connection = socket_storage(&sockets, socket, NULL, thread ? CREATE : 0);
    if (!connection)
        return 0;
    u64 arrived = connection->first;
    // What is left may have come with the last.
    connection->first = socket->sk_receive_queue.qlen ? connection->last : 0;
    PIN(thread);
    if (!thread)
        return 0;
    u64 time = now();
    if (settings.reads_payloads)
        send_transfer(arguments, socket, connection, thread, result, 0, time, settings.times_sockets ? arrived : 0);
    int is_long =
        arrived && time - arrived >= SHORTEST_IN_SOCKET_NS && settings.times_sockets && may_have_requests(task);
    // The first quick read after a slow one is told too, since only a thread's last read counts.
    if (result > 0 && (is_long || thread->has_told_of_read))
        tell_of_read(arguments, task, thread, time, is_long ? arrived : 0);
    count_cost(time);
    return 0;
}

SECTION("tp_btf/sock_send_length")
int bytes_written(u64 *arguments) {
    struct sock *socket = (void *)arguments[0];
    s32 result = arguments[1];
    struct thread *thread = result && is_news(result) && is_stream(socket) ? recorded(current_task()) : NULL;
    if (!thread)
        return 0;
    struct connection *connection = socket_storage(&sockets, socket, NULL, CREATE);
    if (!connection)
        return 0;
    u64 time = now();
    send_transfer(arguments, socket, connection, thread, result, 1, time, 0);
    count_cost(time);
    return 0;
}

// For kernels before 6.3, which have none of those hooks. It runs at the end of every system call on the machine.
SECTION("tp_btf/sys_exit")
int call_ended(u64 *arguments) {
    struct task_struct *task = current_task();
    s32 result = arguments[1];
    struct thread *thread = is_news(result) ? recorded(task) : NULL;
    if (!thread)
        return 0;
    struct entry_registers *registers = task_registers(task);
    enum call_kind call = call_of(READ(SYSTEM_CALL_NUMBER(registers)));
    int is_write = call % 2 || call == SENDS_FILE;
    if (call > SENDS_FILE || (is_write && !result))
        return 0;
    u64 time = now();
    struct file *file = file_of(task, READ(ARGUMENT_0(registers)));
    if (type_of(file) != TYPE_SOCKET || (receive_flags(registers) & (MSG_PEEK | MSG_ERRQUEUE)))
        return 0;
    struct sock *socket = socket_of(file);
    if (READ(socket->sk_type) != SOCK_STREAM)
        return 0;
    struct inode *inode = READ(file->f_inode);
    u64 key = READ(inode->i_ino);
    struct connection fresh = {}, *connection = map_lookup(&connections, &key);
    if (!connection) {
        map_update(&connections, &key, &fresh, 0);
        connection = map_lookup(&connections, &key);
    }
    if (connection)
        send_transfer(arguments, socket, connection, thread, result, is_write, time, 0);
    count_cost(time);
    return 0;
}
