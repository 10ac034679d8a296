// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Copying a bounded part of what a system call has read from a stream socket, or written to one.
//
// The recorder parses. All that is decided here is how much to copy: whole requests, and of answers what tells where
// they end.
#pragma once
#include "common/files.h"
#include "runtimes/tasks.h"

// A connection that has not shown a style in so many turns has none, unless a long transfer shows one.
enum { MOST_VECTORS = 64, TELLING_TURNS = 16 };
enum { ANSWER_BYTES = 4096, HTTP_HEAD_BYTES = 4096, FEW_BYTES = 256, RECORD_HEAD_BYTES = 8, LONG_TURN_BYTES = 65536 };
// Little-endian.
#define HTTP_1 0x2e312f50545448ULL
#define HTTP_2_PREFACE 0x5448202a20495250ULL
enum style { NO_STYLE, HTTP_1_STYLE, HTTP_2_STYLE, TLS_STYLE };

struct connection {
    // Of the bytes that have not been read. Their reader is not known before it reads.
    u64 first, last;
    u32 end_of_first; // TCP's sequence number
    u32 inode;        // 0 until a recorded thread uses it
    u32 told_pid;     // the process whose recorder has the address
    u32 mark;         // for a Unix socket, the client's end
    u32 turn_bytes;   // since reading last gave way to writing, or writing to reading
    u8 subject, style, is_unix, was_write, has_been_read, has_lost, is_skipped, turns;
};

struct vector {
    u64 base, length;
};

struct message_header {
    u64 name, name_length, vectors, count;
};

struct copy {
    struct transfer transfer;
    // The verifier cannot see that an offset and a length add up to less than the half.
    u8 bytes[2 * (sizeof(struct address) + HEAD_BYTES + TAIL_BYTES)];
    struct vector last;
    u64 vectors, used, left, limit;
};
// One for reads and one for writes on each CPU.
MAP(socket_copies, MAP_ARRAY, u32, struct copy, 1);

MAP(sockets_paused, MAP_ARRAY, u32, u32, 1);

// What a sender and the socket that its bytes reach have in common.
INLINE u32 mark_of(struct sock *socket) { return (u64)socket >> 6; }

INLINE u64 least(u64 a, u64 b) { return a < b ? a : b; }

// False if the bytes could not be read.
GLOBAL int append_bytes(struct copy *c, u64 address, u64 bytes) {
    u64 used = c ? c->used : 0;
    PIN(used);
    PIN(bytes);
    if (!c || used > sizeof c->bytes / 2 || bytes > HEAD_BYTES || read_user(c->bytes + used, bytes, address))
        return 0;
    c->used += bytes;
    return 1;
}

// The part of `last` that was transferred.
GLOBAL int append_vector(struct copy *c) {
    if (!c)
        return 0;
    c->last.length = least(c->last.length, c->left);
    u64 bytes = least(c->last.length, c->limit - c->transfer.head_bytes);
    if (bytes && append_bytes(c, c->last.base, bytes))
        c->transfer.head_bytes += bytes;
    else if (bytes)
        c->limit = c->transfer.head_bytes;
    c->left -= c->last.length;
    return c->left != 0;
}

static long append_nth_vector(u32 at, struct copy **copy) {
    struct copy *c = *copy;
    if (at && read_user(&c->last, sizeof c->last, c->vectors + at * sizeof c->last))
        return 1;
    u64 goes_on = append_vector(c);
    PIN(goes_on); // so that the verifier sees a result of 0 or 1
    return ~goes_on & 1;
}

INLINE u64 limit_for(struct connection *connection, u64 start, u32 length, int is_write) {
    u8 type = start, major = start >> 8, minor = start >> 16;
    int is_http_answer = (start << 8 >> 8) == HTTP_1;
    if (!connection->turn_bytes && !connection->style) {
        int is_tls = length >= 5 && type >= 20 && type <= 23 && major == 3 && minor >= 1 && minor <= 4;
        connection->style = is_tls                    ? TLS_STYLE
                            : start == HTTP_2_PREFACE ? HTTP_2_STYLE
                            : is_http_answer          ? HTTP_1_STYLE
                                                      : NO_STYLE;
    }
    int is_request = (connection->subject == ON_CLIENT) != is_write;
    if (connection->style == TLS_STYLE || connection->subject == ON_PAIR)
        return RECORD_HEAD_BYTES;
    if (connection->style == HTTP_2_STYLE)
        return HEAD_BYTES;
    if (connection->turn_bytes > LONG_TURN_BYTES && !is_http_answer)
        return FEW_BYTES;
    if (connection->style == HTTP_1_STYLE)
        return is_request || is_http_answer ? HTTP_HEAD_BYTES : FEW_BYTES;
    return is_request ? HEAD_BYTES : length <= ANSWER_BYTES ? ANSWER_BYTES : FEW_BYTES;
}

// The current task's registers still have the call's arguments.
GLOBAL int copy_payload(struct copy *c, struct connection *connection) {
    struct entry_registers *registers = task_registers(current_task());
    if (!c || !connection)
        return 0;
    enum call_kind call = call_of(SYSTEM_CALL_NUMBER(registers));
    c->transfer.descriptor = call <= SENDS_FILE ? ARGUMENT_0(registers) : ~0U;
    c->transfer.flags |= call == EPOLL ? IS_HIDDEN : 0;
    if (call >= SENDS_FILE || !c->transfer.length)
        return 0;
    struct message_header header = {.vectors = ARGUMENT_1(registers), .count = MOST_VECTORS};
    c->last = (struct vector){header.vectors, c->transfer.length};
    if (call >= READS_MESSAGE && read_user(&header, sizeof header, header.vectors))
        return 0;
    if (call >= READS_VECTOR && read_user(&c->last, sizeof c->last, header.vectors))
        return 0;
    u64 start = 0;
    int may_tell_style = !connection->turn_bytes && !connection->style && connection->turns < TELLING_TURNS;
    if (c->transfer.length > FEW_BYTES || may_tell_style)
        read_user(&start, sizeof start, c->last.base);
    c->limit = limit_for(connection, start, c->transfer.length, c->transfer.flags & IS_WRITE);
    c->vectors = header.vectors, c->left = c->transfer.length;
    if (c->last.length >= c->left)
        append_vector(c);
    else
        loop(MOST_VECTORS, append_nth_vector, &c, 0);
    u64 tail = least(c->last.length, TAIL_BYTES);
    if (!c->left && c->limit > RECORD_HEAD_BYTES && c->transfer.head_bytes < c->transfer.length &&
        append_bytes(c, c->last.base + c->last.length - tail, tail))
        c->transfer.tail_bytes = tail;
    return 0;
}

// `pointer` is a `struct sock *`. False for a socket whose bytes are no conversation.
GLOBAL int describe_connection(struct copy *c, struct connection *connection, u64 pointer) {
    struct sock *socket = (void *)pointer;
    if (!c || !connection)
        return 0;
    struct socket *outer = READ(socket->sk_socket);
    if (connection->told_pid != c->transfer.pid) {
        struct file *file = READ(outer->file);
        struct inode *inode = READ(file->f_inode);
        struct unix_sock *local = (void *)socket;
        u8 subject = describe_socket(pointer, (void *)c->bytes);
        // A peer that has gone takes its address with it.
        connection->subject = connection->inode ? connection->subject : subject;
        connection->inode = READ(inode->i_ino);
        connection->is_unix = READ(socket->__sk_common.skc_family) == AF_UNIX;
        if (connection->is_unix && FIELD(local->peer, FIELD_EXISTS))
            connection->mark = mark_of(subject == ON_CLIENT ? READ(local->peer) : socket);
        c->transfer.flags |= HAS_ADDRESS, c->used = sizeof(struct address);
    }
    struct list_head *waiters = &outer->wq.wait.head;
    if (!connection->has_been_read && READ(waiters->next) != waiters)
        c->transfer.flags |= IS_POLLED;
    return connection->inode && connection->subject;
}

INLINE u32 next_sequence(struct sock *socket, int is_write) {
    struct tcp_sock *tcp = (void *)socket;
    return is_write ? READ(tcp->write_seq) : READ(tcp->copied_seq);
}

// During a pause, a connection is followed until its next request, and after it from a request on.
INLINE int is_skipped(struct connection *connection, int is_write) {
    u32 *paused = entry(&sockets_paused, 0);
    if (!paused || (!*paused && !connection->is_skipped))
        return 0;
    int is_request = (connection->subject == ON_CLIENT) != is_write;
    if (!connection->inode || (is_request && connection->was_write != is_write))
        connection->is_skipped = *paused;
    if (connection->is_skipped)
        connection->has_lost = connection->inode != 0, connection->was_write = is_write, connection->turn_bytes = 0;
    return connection->is_skipped;
}

// The thread may have left a request that is being followed.
INLINE void tell_of_skip(void *context, struct thread *thread, u64 time) {
    struct transfer skip = {TRANSFER, IS_SKIPPED, .pid = thread->pid, .tid = thread->tid, .time = time};
    thread->has_told_of_skip =
        thread->has_told_of_skip || !perf_output(context, &transfers, CURRENT_CPU, &skip, sizeof skip);
}

// `result` is the call's, and not an error after which it is tried again.
INLINE void send_transfer(void *context, struct sock *socket, struct connection *connection, struct thread *thread,
                          s32 result, int is_write, u64 time, u64 arrived) {
    if (is_skipped(connection, is_write))
        return tell_of_skip(context, thread, time);
    thread->has_told_of_skip = 0;
    struct task_struct *task = current_task();
    struct copy *c = entry(&socket_copies, 2 * current_cpu() + is_write);
    if (!c)
        return;
    u32 length = result > 0 ? result : 0;
    c->transfer = (struct transfer){
        TRANSFER,         .pid = tid_of(task->group_leader), .tid = tid_of(task), .time = time, .arrived = arrived,
        .length = length, .task = task_of(thread, task)};
    c->used = 0, connection->has_been_read |= !is_write;
    if ((connection->told_pid != c->transfer.pid || !connection->has_been_read) &&
        !describe_connection(c, connection, as_number(socket)))
        return;
    u32 next = connection->is_unix ? 0 : next_sequence(socket, is_write);
    c->transfer.sequence = connection->is_unix ? connection->mark : next - length;
    c->transfer.inode = connection->inode, c->transfer.subject = connection->subject;
    c->transfer.flags |= is_write * IS_WRITE | connection->is_unix * IS_UNIX | connection->has_lost * IS_AFTER_LOSS;
    // A local peer may have taken this thread's CPU, and have answered, by the time that the hook runs.
    if (is_write && thread->delivered) {
        struct unix_sock *local = (void *)socket;
        u32 mark = connection->is_unix && FIELD(local->peer, FIELD_EXISTS) ? mark_of(READ(local->peer)) : next;
        c->transfer.time = thread->delivered_to == mark ? thread->delivered : time;
    }
    thread->delivered = 0;
    if (connection->was_write != is_write)
        connection->was_write = is_write, connection->turn_bytes = 0,
        connection->turns += connection->turns < TELLING_TURNS;
    copy_payload(c, connection);
    if (connection->style == TLS_STYLE && !is_write)
        thread->tls_record = c->last.base, thread->tls_record_bytes = length;
    connection->turn_bytes = least((u64)connection->turn_bytes + length, ~0U);
    u64 bytes = sizeof c->transfer + c->used;
    PIN(bytes);
    if (bytes > sizeof c->transfer + sizeof c->bytes)
        return;
    connection->has_lost = perf_output(context, &transfers, CURRENT_CPU, c, bytes) != 0;
    if (connection->has_lost)
        COUNT(lost_transfers, 1);
    else
        connection->told_pid = c->transfer.pid;
}
