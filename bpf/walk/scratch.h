// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The working memory of one walk, and reading the thread's registers and stack through it.
#pragma once
#include "common/maps.h"

enum { WINDOW_BYTES = 2048, CACHE_BITS = 10 };
enum { DETAIL_BYTES = sizeof(struct details) + (FILE_NAMES + CGROUP_NAMES) * NAME_BYTES };
enum { MAX_WORDS = MAX_KERNEL_FRAMES + MAX_FRAMES };
// A runtime's frames also get what the native ones leave free.
enum { RUNTIME_WORDS = MAX_FRAMES, OBJECT_WORDS = 64 };

// One program may interrupt another in the middle of a walk, so each has its own on every CPU.
enum slot { TICK_SLOT, WAIT_SLOT, WAKER_SLOT, EXIT_STACK_SLOT, ITERATOR_SLOT, SYS_EXIT_SLOT, SLOT_COUNT };

// Most saved registers are never needed, so a walk notes where they are and loads them on demand.
enum holds { NOTHING, VALUE, ADDRESS };

struct registers {
    u64 words[REGISTER_COUNT];
    union {
        u8 holds[REGISTER_COUNT];
        u64 holds_all[2];
    };
};

struct cached_rule {
    u64 place;
    u32 version;
    u16 rule;
    u8 checked_by;  // one more than the index of its mapping, if that has a fingerprint
    u8 plain_words; // see `plain_words`
};

// Of HotSpot's code cache. The address has the process's image added.
struct known_block {
    u64 address, block;
};

struct scratch {
    struct event event;
    u64 words[MAX_WORDS + RUNTIME_WORDS + (sizeof(struct cursor) + LABEL_BYTES + DETAIL_BYTES) / 8];
    u64 labels[LABEL_BYTES / 8];
    struct details details;
    char names[FILE_NAMES + CGROUP_NAMES][NAME_BYTES];

    u64 pc, sp, cfa;
    u64 given_top; // of the stack that a process was lent, as by `posix_spawn`; else 0
    u32 interrupted, found_by;
    struct registers callee, caller;
    struct rule frameless;
    u64 word; // the result of the functions below
    u32 checked_by, last_checked;
    u32 copies_made;

    struct entry_registers at_entry;
    u64 window_address;
    u64 window[WINDOW_BYTES / 8];
    struct cached_rule cache[1 << CACHE_BITS];
    struct runtime_stack runtime;
    u64 runtime_start, object[OBJECT_WORDS];
    struct jit jit;
    u64 java_thread;
    u32 generated_frames, has_new_code;
    struct instructions instructions;
    struct known_block blocks[1 << CACHE_BITS];
    union {
        struct {
            struct page page;
            u8 after_page[PAGE_MARK];
        };
        struct {
            struct code_copy code;
            u8 line_table[LINE_TABLE_BYTES];
        };
    };
};

MAP(scratches, MAP_ARRAY, u32, struct scratch, 1);

// 0 if it cannot be read.
INLINE u64 word_at(u64 address) {
    u64 word;
    read_user(&word, sizeof word, address);
    return word;
}

// For the hook on `sys_exit`, the recorder has the reads in this function and in `load_page` wait for absent pages.
GLOBAL int load_uncached(struct scratch *s, u64 address) {
    if (!s)
        return 0;
    if (address % 8)
        return !read_user(&s->word, 8, address);
    s->window_address = address & -(u64)WINDOW_BYTES;
    if (read_user(s->window, WINDOW_BYTES, s->window_address)) {
        s->window_address = 1;
        return 0;
    }
    s->word = s->window[address % WINDOW_BYTES / 8];
    return 1;
}

// Whether the word at `address` could be read.
INLINE int load(struct scratch *s, u64 address) {
    if ((address & ~(u64)(WINDOW_BYTES - 8)) != s->window_address)
        return load_uncached(s, address);
    s->word = s->window[address % WINDOW_BYTES / 8];
    return 1;
}

// Whether the callee's register is known.
GLOBAL int get(struct scratch *s, u32 number) {
    if (!s)
        return 0;
    u64 index = number;
    PIN(index);
    index %= REGISTER_COUNT;
    s->word = s->callee.words[index];
    return s->callee.holds[index] == VALUE || (s->callee.holds[index] == ADDRESS && load(s, s->word));
}
