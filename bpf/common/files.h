// SPDX-License-Identifier: MIT OR GPL-2.0-only
// From a descriptor to its file or socket.
#pragma once
#include "common/abi.h"

enum {
    FILE_TYPE = 0170000,
    TYPE_PIPE = 0010000,
    TYPE_FOLDER = 0040000,
    TYPE_BLOCK = 0060000,
    TYPE_REGULAR = 0100000,
    TYPE_SOCKET = 0140000
};
enum { AF_UNIX = 1, SOCK_STREAM = 1, IPPROTO_TCP = 6, TCP_LISTEN = 10 };

struct inode {
    unsigned short i_mode;
    unsigned long i_ino;
} RELOCATED;

struct qstr {
    const unsigned char *name;
} RELOCATED;

struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
} RELOCATED;

struct path {
    struct dentry *dentry;
} RELOCATED;

struct file {
    struct path f_path;
    struct inode *f_inode;
    void *private_data;
} RELOCATED;

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
} RELOCATED;

struct files_struct {
    struct fdtable *fdt;
} RELOCATED;

struct in6_addr {
} RELOCATED;

struct sock_common {
    u32 skc_daddr;
    u16 skc_dport, skc_num;
    unsigned short skc_family;
    unsigned char skc_state;
    struct in6_addr skc_v6_daddr;
} RELOCATED;

struct sk_buff_head {
    u32 qlen;
} RELOCATED;

struct list_head {
    struct list_head *next;
} RELOCATED;

struct wait_queue_head {
    struct list_head head;
} RELOCATED;

struct socket_wq {
    struct wait_queue_head wait;
} RELOCATED;

struct socket {
    struct file *file;
    struct sock *sk;
    struct socket_wq wq;
} RELOCATED;

struct sock {
    struct sock_common __sk_common;
    struct sk_buff_head sk_receive_queue;
    struct socket *sk_socket;
    u32 sk_max_ack_backlog;
    u16 sk_type, sk_protocol;
} RELOCATED;

struct tcp_sock {
    u32 copied_seq, rcv_nxt, write_seq;
} RELOCATED;

// The kernel has this layout wherever Unix sockets are a module, and so have no types to relocate by.
struct unix_address {
    int users, length;
    u16 family;
    char path[108];
};

struct unix_sock {
    struct unix_address *addr;
    struct sock *peer;
} RELOCATED;

INLINE struct file *file_of(struct task_struct *task, u32 descriptor) {
    struct files_struct *files = READ(task->files);
    struct fdtable *table = READ(files->fdt);
    struct file **all = READ(table->fd);
    return descriptor < READ(table->max_fds) ? READ(all[descriptor]) : NULL;
}

INLINE u32 type_of(struct file *file) {
    struct inode *inode = READ(file->f_inode);
    return READ(inode->i_mode) & FILE_TYPE;
}

INLINE struct sock *socket_of(struct file *file) {
    struct socket *socket = READ(file->private_data);
    return READ(socket->sk);
}

INLINE enum subject describe_unix(struct unix_sock *socket, struct address *address) {
    if (!FIELD(socket->peer, FIELD_EXISTS))
        return NO_SUBJECT;
    struct unix_sock *peer = (void *)READ(socket->peer);
    // An accepted socket shares its listener's address.
    struct unix_address *own = READ(socket->addr), *peers = READ(peer->addr);
    struct unix_address *named = own && READ(own->users) > 1 ? own : peers ? peers : own;
    if (!named)
        return ON_PAIR;
    u64 length = READ(named->length) - sizeof named->family;
    PIN(length);
    read_kernel(address->bytes, length < sizeof address->bytes ? length : sizeof address->bytes, named->path);
    return named == own ? ON_CLIENT : ON_SERVER;
}

// `pointer` is a `struct sock *`. A client's address is nobody's business, and is not read.
GLOBAL int describe_socket(u64 pointer, struct address *address) {
    struct sock *socket = (void *)pointer;
    if (!address)
        return NO_SUBJECT;
    *address = (struct address){.family = READ(socket->__sk_common.skc_family)};
    if (READ(socket->sk_type) == SOCK_STREAM && READ(socket->__sk_common.skc_state) == TCP_LISTEN)
        return ON_LISTENER;
    if (address->family == AF_UNIX)
        return describe_unix((void *)socket, address);
    if (address->family != AF_INET && address->family != AF_INET6)
        return NO_SUBJECT;
    // An accepted socket has inherited its listener's backlog.
    if (READ(socket->sk_max_ack_backlog)) {
        address->port = READ(socket->__sk_common.skc_num);
        return ON_CLIENT;
    }
    address->port = __builtin_bswap16(READ(socket->__sk_common.skc_dport));
    if (address->family == AF_INET)
        read_kernel(address->bytes, 4, &socket->__sk_common.skc_daddr);
    else if (FIELD(socket->__sk_common.skc_v6_daddr, FIELD_EXISTS))
        read_kernel(address->bytes, 16, &socket->__sk_common.skc_v6_daddr);
    return address->port ? ON_SERVER : NO_SUBJECT;
}
