// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the runtimes' walkers share: reading objects, and telling the recorder of code that is new to it.
#pragma once
#include "walk/scratch.h"

enum { TOLD_BITS = 18 };
#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

struct {
    MAP_NUMBER(type, MAP_RING);
    MAP_NUMBER(max_entries, PAGE_BYTES);
} code_copies SECTION(".maps");
// Direct-mapped hashes of the code that the recorder has been told of.
MAP(told_code, MAP_ARRAY, u32, u32, 1 << TOLD_BITS);

// From what was last read into `s->object`, at any offset that is a multiple of the field's size.
INLINE u64 field(struct scratch *s, u64 offset) {
    u64 index = offset / 8;
    PIN(index);
    return s->object[index % OBJECT_WORDS] >> offset % 8 * 8;
}

INLINE u64 mix(u64 hash, u64 word) { return (hash << 23 | hash >> 41) * GOLDEN_RATIO + word; }

// Null if the recorder has been told. Otherwise `*tag` is to be stored there once it has.
INLINE u32 *untold(struct scratch *s, u64 code, u32 cookie, u32 *tag) {
    u64 hash = mix(mix(mix(mix(s->event.image, s->event.who.pid), code), cookie), 0);
    u32 *told = entry(&told_code, hash >> (64 - TOLD_BITS));
    *tag = hash >> (32 - TOLD_BITS) | 1;
    return told && *told != *tag ? told : NULL;
}
