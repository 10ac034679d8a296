// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The program on uprobes. It only reads what a site's entry asks for; the recorder knows what a hit means.
#pragma once
#include "common/threads.h"
#include "walk/trap.h"

// The program may sleep, so its working memory goes with the thread.
struct probing {
    struct hit_header hit;
    char text[TEXT_BYTES];
    u64 bases[BASE_COUNT], word;
    u32 text_bytes, has_saved;
};

// A fiber may return on another thread, and a goroutine's frame is counted from the top of its stack, which moves.
struct call {
    u64 image, goroutine, frame, function;
};

// A goroutine begins with this.
struct go_stack {
    u64 low, high;
};

struct saved_call {
    u64 registers[SAVED_REGISTERS];
    struct go_stack stack;
    u64 may_repeat; // it has just jumped, or not, back to its entry
};

struct {
    MAP_NUMBER(type, MAP_TASK_STORAGE);
    MAP_NUMBER(map_flags, NO_PREALLOC);
    MAP_TYPE(key, int);
    MAP_TYPE(value, struct probing);
} probings SECTION(".maps");

struct {
    MAP_NUMBER(type, MAP_RING);
    MAP_NUMBER(max_entries, PAGE_BYTES);
} hits SECTION(".maps");

MAP(sites, MAP_ARRAY, u32, struct site, 1);
// By the attachment's cookie plus the probe's offset in its page, which is the same in the file and in every process.
MAP(site_numbers, MAP_HASH, u32, u32, 1);
// An entry outlasts its call, whose return may have several probes. The next call with that frame takes it over.
MAP(saved_calls, MAP_LRU_HASH, struct call, struct saved_call, 1);
MAP(lost_hits, MAP_ARRAY, u32, u32, 1);

static long (*const read_user_text)(void *into, u32 size, u64 address) = (void *)114;
static long (*const read_user_sleeping)(void *into, u32 size, u64 address) = (void *)148;
static u64 (*const attach_cookie)(void *context) = (void *)174;

// A page that is not in memory is brought in, unless the address rests on a guess.
INLINE int read_probed(struct probing *p, void *into, u32 size, u64 address) {
    return address >= PAGE_BYTES && (!read_user(into, size, address) ||
                                     (!(p->hit.flags & IS_GUESS) && !read_user_sleeping(into, size, address)));
}

// This and `fetch` leave their result in `p->word`, and say whether there is one.
GLOBAL int take_step(struct probing *p, struct step *step) {
    if (!p || !step)
        return 0;
    u64 value = p->word + step->add + (step->adds_guess ? p->hit.guess & -8 : 0), bytes = step->bytes;
    PIN(bytes);
    if (bytes > 8 || (step->loads && !read_probed(p, &value, bytes, value)))
        return 0;
    u64 spare_bits = (64 - 8 * bytes) % 64;
    value <<= spare_bits;
    p->word = step->is_signed ? (u64)((long long)value >> spare_bits) : value >> spare_bits;
    return 1;
}

GLOBAL int fetch(struct probing *p, struct fetch *fetch, int has_guess) {
    if (!p || !fetch || (fetch->base >= BASE_SAVED && !p->has_saved))
        return 0;
    p->word = p->bases[fetch->base % BASE_COUNT] + p->bases[fetch->index % BASE_COUNT] * fetch->scale + fetch->offset;
    for (u32 index = 0; index < MAX_STEPS && index < fetch->step_count; index++)
        if ((fetch->steps[index].adds_guess && !has_guess) || !take_step(p, &fetch->steps[index]))
            return 0;
    return 1;
}

GLOBAL int read_text(struct probing *p, u64 address, u64 bytes, int ends_in_nul) {
    if (!p || address < PAGE_BYTES)
        return 0;
    if (ends_in_nul) {
        long read = read_user_text(p->text, TEXT_BYTES, address);
        for (u32 page = 0; page < 2 && read < 0; page++)
            if (read_probed(p, p->text, 1, address + page * (TEXT_BYTES - 1)))
                read = read_user_text(p->text, TEXT_BYTES, address);
        if (read <= 0)
            return 0;
        bytes = read == TEXT_BYTES ? read : read - 1;
    }
    int is_cut = bytes >= TEXT_BYTES;
    bytes = is_cut ? TEXT_BYTES - 1 : bytes;
    PIN(bytes);
    bytes %= TEXT_BYTES;
    if (!ends_in_nul && !read_probed(p, p->text, bytes, address))
        return 0;
    p->text_bytes = bytes, p->hit.flags |= is_cut ? HAS_TEXT | IS_CUT : HAS_TEXT;
    return 1;
}

// Sends the hit, or with `guess`, one more than a guess, the text that this leads to.
GLOBAL int send_hit(struct probing *p, struct site *site, u32 guess) {
    u32 *lost = entry(&lost_hits, 0);
    if (!p || !site || !lost)
        return 0;
    int has_guess = guess || !site->searches;
    p->hit.guess = guess ? guess - 1 : site->guess, p->hit.flags = guess ? IS_GUESS : 0;
    p->hit.failed = 0, p->text_bytes = 0;
    for (u32 index = 0; index < MAX_FETCHES && index < site->fetch_count; index++) {
        p->hit.failed |= (fetch(p, &site->fetches[index], has_guess) ^ 1) << index;
        p->hit.values[index] = p->word;
    }
    u64 text = p->hit.guess;
    PIN(text);
    text %= MAX_TEXTS;
    u64 start = has_guess && text < site->text_count ? site->texts[text][0] : NO_FETCH, length = site->texts[text][1];
    PIN(start);
    PIN(length);
    if (start < MAX_FETCHES && !(p->hit.failed & (1 << start | (length < MAX_FETCHES ? 1 << length : 0))))
        read_text(p, p->hit.values[start], p->hit.values[length % MAX_FETCHES], length == NO_FETCH);
    if (guess && !(p->hit.flags & HAS_TEXT))
        return 0;
    p->hit.lost = *lost, p->hit.spent_ns = now() - p->hit.time;
    if (ring_output(&hits, &p->hit, sizeof p->hit + p->text_bytes % TEXT_BYTES, WAKE_NOBODY))
        __sync_fetch_and_add(lost, 1);
    return 0;
}

GLOBAL int search(struct probing *p, struct site *site, u32 offset) {
    for (u32 text = 0; site && text < MAX_TEXTS && text < site->text_count; text++)
        send_hit(p, site, offset + text + 1);
    return 0;
}

// Go moves the pointers into a stack when it moves the stack, and so this does for a saved one.
GLOBAL u64 moved_with_stack(u64 value, u64 low, u64 high, u64 new_high) {
    return value >= low && value < high ? value + new_high - high : value;
}

// Keeps a call's arguments from its entry to its return. True if `p->bases` has them now.
GLOBAL int follow_call(struct probing *p, struct site *site) {
    if (!p || !site)
        return 0;
    struct saved_call fresh = {};
    u64 goroutine = site->is_go ? p->bases[PROBED_GO_G] : 0;
    if (site->is_go && read_user(&fresh.stack, sizeof fresh.stack, goroutine))
        return 0;
    struct call call = {p->hit.image, goroutine, p->bases[PROBED_SP] + site->depth - fresh.stack.high, site->function};
    struct saved_call *saved = map_lookup(&saved_calls, &call);
    if (site->saves && !(saved && saved->may_repeat)) {
        __builtin_memcpy(fresh.registers, p->bases, sizeof fresh.registers);
        map_update(&saved_calls, &call, &fresh, 0);
        return 0;
    }
    if (!saved)
        return 0;
    saved->may_repeat = site->repeats;
    if (!site->restores)
        return 0;
    for (u32 index = 0; index < SAVED_REGISTERS; index++)
        p->bases[BASE_SAVED + index] =
            moved_with_stack(saved->registers[index], saved->stack.low, saved->stack.high, fresh.stack.high);
    return 1;
}

// So that a walk can tell where a thread in this trap is.
INLINE void note_trap(struct entry_registers *context, struct site *site) {
    u64 after = context->ip + 1;
    if (site->rewind && !map_lookup(&rewinds, &after))
        map_update(&rewinds, &after, &site->rewind, 0);
    if (!has_probes)
        has_probes = 1;
}

SECTION("uprobe.s")
int probed(struct entry_registers *context) {
    struct task_struct *task = current_task();
    if (!recorded(task))
        return 0;
    u64 time = now();
    u32 *number = entry(&site_numbers, attach_cookie(context) + context->ip % PAGE_BYTES);
    if (!number)
        return 0;
    struct site *site = entry(&sites, *number);
    if (!site)
        return 0;
    struct probing *p = task_storage(&probings, task, NULL, CREATE);
    if (!p) {
        u32 *lost = entry(&lost_hits, 0);
        if (lost)
            __sync_fetch_and_add(lost, 1);
        return 0;
    }
    note_trap(context, site);
    by_dwarf_number(p->bases, context);
    p->bases[BASE_PC] = context->ip, p->bases[BASE_THREAD_POINTER] = thread_pointer(task);
    p->hit.time = time, p->hit.pc = context->ip, p->hit.site = *number;
    p->hit.pid = tid_of(task->group_leader), p->hit.tid = tid_of(task);
    p->hit.image = image_of(task);
    p->has_saved = site->saves | site->repeats | site->restores ? follow_call(p, site) : 0;
    if (site->searches)
        for (u32 offset = 0; offset < MAX_OFFSET && (!offset || site->lacks_offset); offset += 8)
            search(p, site, offset);
    send_hit(p, site, 0);
    return 0;
}
