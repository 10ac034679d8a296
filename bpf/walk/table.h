// SPDX-License-Identifier: MIT OR GPL-2.0-only
// From an address to its rule, through the tables that the recorder fills on demand.
#pragma once
#include "walk/scratch.h"

struct row_block {
    struct row rows[ROWS_PER_BLOCK];
};

MAP(processes, MAP_LRU_HASH, u32, struct process, 1);
struct process_map {
    MAP_NUMBER(type, MAP_LRU_HASH);
    MAP_NUMBER(key_size, sizeof(u32));
    MAP_NUMBER(value_size, sizeof(struct process));
    MAP_NUMBER(max_entries, 1);
};
// It takes the place of `processes`.
GROWING(more_processes, struct process_map);
MAP(regions, MAP_HASH, struct code_key, struct region, 1);
MAP(fallbacks, MAP_LRU_HASH, struct code_key, u32, 16384);
MAP(row_blocks, MAP_ARRAY, u32, struct row_block, 1);
MAP(rules, MAP_ARRAY, u32, struct rule, 1);

INLINE struct process *process_of(u32 pid) {
    void *more = entry(&more_processes, 0);
    return more ? entry(more, pid) : entry(&processes, pid);
}

// A child has its parent's mappings, so its first walks need not go to the recorder. Returns whether it got them.
GLOBAL int inherit_mappings(u32 parent_pid, u32 child_pid, u64 parent_image, u64 child_image) {
    struct process *parent = process_of(parent_pid);
    void *more = entry(&more_processes, 0);
    u32 key = child_pid;
    if (!parent || parent->image != parent_image ||
        (more ? map_update(more, &key, parent, 0) : map_update(&processes, &key, parent, 0)))
        return 0;
    struct process *child = process_of(child_pid);
    if (child && child->image == parent_image)
        child->image = child_image;
    return 1;
}

INLINE struct row row_at(u32 index) {
    struct row_block *block = entry(&row_blocks, index / ROWS_PER_BLOCK);
    return block ? block->rows[index % ROWS_PER_BLOCK] : (struct row){.rule = RULE_UNLISTED};
}

GLOBAL u32 rule_in_module(u32 module, u64 address, u32 interrupted) {
    struct code_key key = {.module = module, .address = address >> REGION_BITS};
    struct region *region = map_lookup(&regions, &key);
    if (!region)
        return RULE_UNLISTED;
    u32 first = region->first_row, span = region->row_count;
    for (int round = 0; round < REGION_BITS && span > 1; round++) {
        u32 half = span / 2;
        // All ones if that row starts at or before the address; a branch here would multiply the verifier's work.
        long long at_or_before = (long long)row_at(first + half).offset - (u16)address - 1;
        PIN(at_or_before);
        first += half & (at_or_before >> 63);
        span -= half;
    }
    u32 rule = row_at(first).rule;
    if (rule != RULE_UNCOVERED)
        return rule;
    key.interrupted = interrupted, key.address = address;
    u32 *fallback = map_lookup(&fallbacks, &key);
    key.address = EVERY_CALL;
    if (!fallback && !interrupted)
        fallback = map_lookup(&fallbacks, &key);
    return fallback ? *fallback : RULE_UNLISTED;
}

GLOBAL u32 rule_in_process(struct scratch *s, u64 address) {
    if (!s)
        return RULE_UNLISTED;
    struct process *process = process_of(s->event.who.pid);
    if (!process || process->version != s->event.version)
        return RULE_UNLISTED;
    // Unused entries start at the highest address.
    u64 index = 0;
    for (u32 half = MAX_MAPPINGS / 2; half; half /= 2) {
        u64 middle = index + half;
        PIN(middle);
        long long at_or_before = process->mappings[middle % MAX_MAPPINGS].start - address - 1;
        PIN(at_or_before);
        index += half & (at_or_before >> 63);
    }
    PIN(index);
    struct mapping mapping = process->mappings[index % MAX_MAPPINGS];
    // The map hands a replaced entry's memory straight to the next update.
    __asm__ volatile("" ::: "memory");
    if (address < mapping.start || address >= mapping.end || process->version != s->event.version)
        return RULE_UNLISTED;
    s->checked_by = mapping.fingerprint_offset ? index + 1 : 0;
    if (!mapping.module)
        return mapping.address;
    return rule_in_module(mapping.module, address - mapping.start + mapping.address, s->interrupted);
}

// The recorder hears of a `dlclose` and `dlopen` a little later. A page that is absent proves nothing either way.
GLOBAL int is_replaced(u32 pid, u32 mapping_index) {
    struct process *process = process_of(pid);
    u64 index = mapping_index;
    PIN(index);
    if (!process)
        return 0;
    struct mapping *mapping = &process->mappings[index % MAX_MAPPINGS];
    u32 fingerprint;
    return !read_user(&fingerprint, sizeof fingerprint, mapping->start + mapping->fingerprint_offset) &&
           fingerprint != mapping->fingerprint;
}

// Nearly all rules are plain: the frame hangs from the stack or frame pointer, and has the return address and
// saved registers below its top. For those, how many words down the lowest of these lies; for the others, 0.
GLOBAL u32 plain_words(u32 number) {
    struct rule *rule = entry(&rules, number);
    if (!rule || rule->kind != STEP || rule->flags || (rule->cfa_register != SP && rule->cfa_register != FP))
        return 0;
    struct location ra = rule->return_address, sp = rule->stack_pointer;
    if (ra.how != AT || ra.base != BASE_CFA || ra.offset >= 0 || sp.how != IS || sp.base != BASE_CFA || sp.offset)
        return 0;
    int lowest = ra.offset;
    for (u32 which = 0; which < SAVED_COUNT; which++) {
        struct location saved = rule->saved[which];
        if (saved.how == SAME ? saved.offset : saved.how != AT || saved.base != BASE_CFA || saved.offset >= 0)
            return 0;
        lowest = saved.offset < lowest ? saved.offset : lowest;
    }
    u32 words = (u32)(7 - lowest) / 8;
    return words <= 255 ? words : 0;
}

INLINE struct cached_rule *cache_entry(struct scratch *s, u64 place) {
    return &s->cache[(place + s->event.version) * 0x9e3779b97f4a7c15ULL >> (64 - CACHE_BITS)];
}

// The rule for the walk's place, or null if only the recorder can tell.
INLINE struct rule *find_rule(struct scratch *s, u64 address) {
    u64 place = address << 1 | s->interrupted;
    struct cached_rule *cached = cache_entry(s, place);
    if (cached->place != place || cached->version != s->event.version) {
        u32 rule = rule_in_process(s, address);
        if (rule == RULE_UNLISTED)
            return NULL;
        *cached = (struct cached_rule){place, s->event.version, rule, s->checked_by, plain_words(rule)};
    }
    if (cached->checked_by && cached->checked_by != s->last_checked) {
        s->last_checked = cached->checked_by;
        if (is_replaced(s->event.who.pid, cached->checked_by - 1))
            return NULL;
    }
    return entry(&rules, cached->rule);
}
