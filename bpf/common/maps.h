// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The maps that more than one part uses. The recorder sets the sizes given here as 1.
#pragma once
#include "common/abi.h"

#define MAP(name, kind, key_type, value_type, entries) \
    struct { \
        MAP_NUMBER(type, kind); \
        MAP_TYPE(key, key_type); \
        MAP_TYPE(value, value_type); \
        MAP_NUMBER(max_entries, entries); \
    } name SECTION(".maps")

// The place for a map like `template`, which the recorder makes when it is needed, and replaces as it gets too small.
#define GROWING(name, template) \
    struct { \
        MAP_NUMBER(type, MAP_ARRAY_OF_MAPS); \
        MAP_TYPE(key, u32); \
        MAP_NUMBER(max_entries, 1); \
        template *values[]; \
    } name SECTION(".maps")

#define RING(name) \
    struct { \
        MAP_NUMBER(type, MAP_PERF_EVENTS); \
        MAP_NUMBER(key_size, 4); \
        MAP_NUMBER(value_size, 4); \
    } name SECTION(".maps")

const volatile struct settings settings = {};

INLINE u64 without_signature(u64 pc) { return HAS_LINK_REGISTER ? pc & settings.address_mask : pc; }

RING(events);
// Stack copies have rings of their own, so that they never crowd out an event.
RING(copies);
// So have the bytes of sockets.
RING(transfers);
// A program that may sleep cannot write to those. The hook on `sys_exit` has one ring for all that it sends.
struct {
    MAP_NUMBER(type, MAP_RING);
    MAP_NUMBER(max_entries, 1);
} deferred SECTION(".maps");
// When thousands of threads wake at once, it takes what the ring of their CPU has no room for.
struct overflow_ring {
    MAP_NUMBER(type, MAP_RING);
    MAP_NUMBER(max_entries, LARGEST_PAGE_BYTES);
};
GROWING(overflow, struct overflow_ring);
MAP(totals, MAP_PER_CPU, u32, struct totals, 1);

// The key goes by way of the stack: older verifiers take no pointer that a global function was given.
INLINE void *entry(void *map, u32 key) { return map_lookup(map, &key); }

#define COUNT(total, amount) \
    do { \
        struct totals *totals_ = entry(&totals, 0); \
        if (totals_) \
            totals_->total += (amount); \
    } while (0)
