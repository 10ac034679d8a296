// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What a thread waits on, from the system call that it is in.
#pragma once
#include "common/files.h"
#include "walk/scratch.h"

// Of the descriptors of a `poll` or a `select`, so many are looked at.
enum { MOST_POLLED = 4 };

struct polled {
    s32 descriptor;
    u32 events;
};

INLINE int name_file(struct scratch *s, struct file *file) {
    struct dentry *entry = READ(file->f_path.dentry);
#pragma unroll
    for (int depth = 0; depth < FILE_NAMES; depth++) {
        struct dentry *parent = READ(entry->d_parent);
        if (parent == entry && depth)
            break;
        read_kernel_text(s->names[depth], NAME_BYTES, READ(entry->d_name.name));
        s->details.subject_names = depth + 1, entry = parent;
    }
    return ON_FILE;
}

// `task` is a `struct task_struct *`.
GLOBAL int describe_descriptor(struct scratch *s, u64 task, u32 descriptor) {
    struct file *file = file_of((void *)task, descriptor);
    if (!s || !file)
        return NO_SUBJECT;
    u32 type = type_of(file);
    s->details.subject_names = type == TYPE_SOCKET;
    if (type == TYPE_SOCKET)
        return describe_socket((u64)socket_of(file), (void *)s->names[0]);
    if (type == TYPE_REGULAR || type == TYPE_FOLDER || type == TYPE_BLOCK)
        return name_file(s, file);
    return type == TYPE_PIPE ? ON_PIPE : NO_SUBJECT;
}

// One descriptor is a subject of its own. Among several, only a listener says what they are for.
GLOBAL int describe_poll(struct scratch *s, u64 task) {
    if (!s)
        return NO_SUBJECT;
    struct polled polled[MOST_POLLED] = {};
    u32 count = ARGUMENT_1(&s->at_entry);
    u64 bytes = (count < MOST_POLLED ? count : MOST_POLLED) * sizeof *polled;
    PIN(bytes);
    if (bytes > sizeof polled || read_user(polled, bytes, ARGUMENT_0(&s->at_entry)))
        return ON_EVENTS;
#pragma unroll
    for (u32 at = 0; at < MOST_POLLED; at++) {
        int subject = at < count ? describe_descriptor(s, task, polled[at].descriptor) : NO_SUBJECT;
        if (subject == ON_LISTENER || (count == 1 && subject))
            return subject;
    }
    return ON_EVENTS;
}

GLOBAL int describe_select(struct scratch *s, u64 task) {
    if (!s)
        return NO_SUBJECT;
    u64 readable = 0;
    u32 count = ARGUMENT_0(&s->at_entry);
    read_user(&readable, sizeof readable, ARGUMENT_1(&s->at_entry));
    int is_one = count <= 64 && !(readable & (readable - 1));
#pragma unroll
    for (int at = 0; at < MOST_POLLED; at++) {
        if (!readable)
            break;
        int subject = describe_descriptor(s, task, __builtin_popcountll((readable & -readable) - 1));
        if (subject == ON_LISTENER || (is_one && subject))
            return subject;
        readable &= readable - 1;
    }
    return ON_EVENTS;
}

// It needs `at_entry`. Only the current task's memory can be read.
GLOBAL int describe_subject(struct scratch *s, u64 task, int is_current) {
    if (!s)
        return NO_SUBJECT;
    enum call_kind call = call_of(SYSTEM_CALL_NUMBER(&s->at_entry));
    if (call <= ON_DESCRIPTOR)
        return describe_descriptor(s, task, ARGUMENT_0(&s->at_entry));
    if (call == FUTEX) {
        s->details.futex = ARGUMENT_0(&s->at_entry);
        return ON_FUTEX;
    }
    // With no descriptors, these are a way to sleep.
    if (call == POLL && (u32)ARGUMENT_1(&s->at_entry))
        return is_current ? describe_poll(s, task) : ON_EVENTS;
    if (call == SELECT && (u32)ARGUMENT_0(&s->at_entry))
        return is_current ? describe_select(s, task) : ON_EVENTS;
    return call == EPOLL ? ON_EVENTS : NO_SUBJECT;
}
