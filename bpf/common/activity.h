// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Reading what the current thread works for from its thread-local storage.
#pragma once
#include "walk/goroutine.h"
#include "walk/table.h"

enum { MAX_GO_LABELS = LABEL_BYTES / sizeof(struct go_label) };
// A Go map: a header, and buckets of eight hash bytes, eight keys, eight values and a link.
enum {
    MAP_LOG_BUCKETS = 9,
    MAP_BUCKETS = 16,
    BUCKET_BYTES = 272,
    BUCKET_KEYS = 8,
    BUCKET_VALUES = 136,
    FIRST_HASH = 5
};

struct otel_context {
    u64 trace[2], span;
    u8 valid, flags;
    u16 attribute_bytes;
} __attribute__((packed));

// The functions that return `int` here say whether they could read. Their result is in `s->word`, and 0 means none.

INLINE int follow(struct scratch *s, u64 offset) { return !s->word || !read_user(&s->word, 8, s->word + offset); }

// The variable's address.
INLINE int locate(struct scratch *s, const struct variable *variable, u64 pointer) {
    s->word = pointer;
    if (variable->dtv_entry_bytes) {
        if (!follow(s, dtv_offset(variable->dtv_entry_bytes)))
            return 0;
        // glibc keeps the vector's length before it, and musl in it. A block is made at a thread's first use.
        u64 vector = s->word;
        if (!follow(s, variable->dtv_entry_bytes == 16 ? -16 : 0))
            return 0;
        s->word = s->word >= variable->module ? vector : 0;
        if (!follow(s, variable->module * variable->dtv_entry_bytes))
            return 0;
    }
    s->word = s->word + 1 > 1 ? s->word + variable->offset : 0;
    return 1;
}

INLINE int read_otel_context(struct scratch *s) {
    struct otel_context context = {};
    if (s->word && read_user(&context, sizeof context, s->word))
        return 0;
    if (context.valid != 1)
        return 1;
    if (s->event.activity_kind == NO_ACTIVITY && (context.trace[0] | context.trace[1])) {
        s->event.activity[0] = context.trace[0], s->event.activity[1] = context.trace[1];
        s->event.activity_kind = ACTIVITY_TRACE;
    }
    u64 bytes = context.attribute_bytes;
    PIN(bytes);
    if (bytes > LABEL_BYTES)
        bytes = LABEL_BYTES;
    if (!read_user(s->labels, bytes, s->word + sizeof context))
        s->event.label_kind = OTEL_ATTRIBUTES, s->event.label_bytes = bytes;
    return 1;
}

// `key` and `value` are the addresses of Go strings.
GLOBAL int add_go_label(struct scratch *s, u64 key, u64 value) {
    if (!s)
        return 0;
    u64 index = s->event.label_bytes / sizeof(struct go_label), strings[4];
    PIN(index);
    if (index >= MAX_GO_LABELS || read_user(strings, 16, key) || read_user(strings + 2, 16, value))
        return 0;
    struct go_label *label = (struct go_label *)s->labels + index;
    u64 key_length = strings[1], value_length = strings[3];
    label->key_length = key_length < 255 ? key_length : 255,
    label->value_length = value_length < 255 ? value_length : 255;
    PIN(key_length);
    PIN(value_length);
    if (read_user(label->key, key_length < sizeof label->key ? key_length : sizeof label->key, strings[0]) ||
        read_user(label->value, value_length < sizeof label->value ? value_length : sizeof label->value, strings[2]))
        return 0;
    s->event.label_kind = GO_LABELS, s->event.label_bytes += sizeof *label;
    return 1;
}

GLOBAL int read_go_map(struct scratch *s) {
    u8 log_buckets = 0, hash = 0;
    if (!s || !follow(s, 0) || !s->word || read_user(&log_buckets, 1, s->word + MAP_LOG_BUCKETS) ||
        !follow(s, MAP_BUCKETS))
        return 0;
    u64 buckets = s->word;
    for (u32 slot = 0; buckets && slot < 16 && slot >> 3 >> log_buckets == 0; slot++) {
        u64 bucket = buckets + slot / 8 * BUCKET_BYTES, at = slot % 8;
        if (!read_user(&hash, 1, bucket + at) && hash >= FIRST_HASH)
            add_go_label(s, bucket + BUCKET_KEYS + 16 * at, bucket + BUCKET_VALUES + 16 * at);
    }
    return 1;
}

GLOBAL int read_go_slice(struct scratch *s) {
    u64 slice[2];
    if (!s || read_user(slice, sizeof slice, s->word))
        return 0;
    for (u32 index = 0; index < MAX_GO_LABELS && index < slice[1]; index++)
        add_go_label(s, slice[0] + 32 * index, slice[0] + 32 * index + 16);
    return 1;
}

GLOBAL int read_variable(struct scratch *s, struct variable *variable, u64 pointer) {
    if (!s || !variable)
        return 0;
    if (variable->kind == GO_MAP || variable->kind == GO_SLICE) {
        s->word = running_g(pointer && variable->offset ? pointer + variable->offset : 0, GO_G_OF(&s->at_entry));
        // By way of the thread, which leads from the scheduler's own goroutine back to the user's.
        if (follow(s, M_IN_G) && follow(s, variable->current_g_in_m) && follow(s, variable->labels_in_g) && s->word)
            variable->kind == GO_MAP ? read_go_map(s) : read_go_slice(s);
        return 1;
    }
    if ((HAS_LINK_REGISTER && !pointer) || !locate(s, variable, pointer))
        return 0;
    u64 address = s->word;
    s->word = 0;
    if (address && read_user(&s->word, variable->kind == HALF_WORD ? 4 : 8, address))
        return 0;
    if (variable->kind == OTEL_CONTEXT)
        return read_otel_context(s);
    if (s->word && s->event.activity_kind == NO_ACTIVITY)
        s->event.activity[0] = s->word, s->event.activity_kind = ACTIVITY_ID;
    return 1;
}

// The first variable that has an activity gives it. `pointer` is the thread pointer.
GLOBAL int read_activity(struct scratch *s, u64 pointer) {
    struct process *process = s ? process_of(s->event.who.pid) : NULL;
    if (!s || !process || process->version != s->event.version || process->image != s->event.image)
        return 0;
    int is_read = 1;
    s->event.activity_kind = NO_ACTIVITY;
    for (u32 index = 0; index < MAX_VARIABLES && process->variables[index].kind; index++)
        is_read &= read_variable(s, &process->variables[index], pointer);
    if (!is_read && s->event.activity_kind == NO_ACTIVITY)
        s->event.activity_kind = NOT_READ;
    return 1;
}

// `used` is the size of the event's frames and cursor, after which the labels go.
GLOBAL int append_labels(struct scratch *s, u64 used) {
    u64 bytes = s ? s->event.label_bytes : 0;
    PIN(bytes);
    PIN(used);
    if (!s || bytes > LABEL_BYTES || used > sizeof s->words - LABEL_BYTES)
        return 0;
    return read_kernel((u8 *)s->words + used, bytes, s->labels);
}
