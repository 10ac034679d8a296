// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Handing an unfinished walk to the recorder: its registers, and the pages of stack that the rest may need.
#pragma once
#include "scratch.h"

// A thread's own stack is followed to its top; absent pages, as in a huge untouched frame, are passed over.
enum { MAX_HOME_PAGES_COPIED = 128, MAX_HOME_PAGES_TRIED = 384, MAX_HOME_BYTES = 256 << 20 };
// Nothing says where any other stack ends.
enum { FOREIGN_PAGES = 16, LINKED_PAGES = 4 };

struct copying {
    void *context;
    struct scratch *scratch;
    u64 first;
};

static long copy_page(u32 index, struct copying *copying) {
    struct scratch *s = copying->scratch;
    s->page.address = copying->first + (u64)index * PAGE_BYTES;
    if (read_user(s->page.bytes, PAGE_BYTES, s->page.address))
        return 0;
    if (perf_output(copying->context, &copies, CURRENT_CPU, &s->page, sizeof s->page))
        return 1;
    return --s->word == 0;
}

INLINE void copy_pages(void *context, struct scratch *s, u64 from, u64 pages) {
    struct copying copying = {context, s, from & -(u64)PAGE_BYTES};
    s->word = MAX_HOME_PAGES_COPIED;
    loop(pages < MAX_HOME_PAGES_TRIED ? pages : MAX_HOME_PAGES_TRIED, copy_page, &copying, 0);
}

// Loads the registers that the walk has only noted, and puts them after its frames.
GLOBAL int append_cursor(struct scratch *s) {
    if (!s)
        return 0;
    u64 index = s->event.kernel_depth + s->event.user_depth;
    PIN(index);
    if (index > MAX_WORDS)
        return 0;
    struct cursor *cursor = (struct cursor *)&s->words[index];
    cursor->pc = s->pc, cursor->code = 0, cursor->known = 0;
    cursor->interrupted = s->interrupted, cursor->found_by = s->found_by;
    for (u32 number = 0; number < REGISTER_COUNT; number++) {
        cursor->known |= (get(s, number) & 1) << number;
        cursor->registers[number] = s->word;
    }
    return 0;
}

INLINE void hand_over(void *context, struct scratch *s, struct task_struct *task, enum slot slot) {
    append_cursor(s);
    u64 index = s->event.kernel_depth + s->event.user_depth;
    PIN(index);
    if (index > MAX_WORDS)
        return;
    struct cursor *cursor = (struct cursor *)&s->words[index];
    if (s->interrupted)
        read_user(&cursor->code, 8, s->pc);
    s->event.copy = s->page.copy = ++s->copies_made * SLOT_COUNT + slot;

    // The kernel knows the top of the first thread's stack; C libraries put the other threads' TLS at the top of theirs.
    u64 bottom = cursor->registers[SP] - RED_ZONE, fp = cursor->registers[FP], first_top = task->mm->start_stack;
    u64 top = first_top - bottom < MAX_HOME_BYTES || task->pid == task->tgid ? first_top : thread_pointer(task);
    u64 pages = FOREIGN_PAGES;
    if (top - bottom < MAX_HOME_BYTES)
        pages = top / PAGE_BYTES - bottom / PAGE_BYTES + 1;
    else // An alternate signal stack, or one that a runtime has chained on, leads back to the thread's own.
        copy_pages(context, s, top - (FOREIGN_PAGES - 1) * PAGE_BYTES, FOREIGN_PAGES);
    copy_pages(context, s, bottom, pages);
    // Go's frame pointer leads from the thread's stack to the goroutine's.
    if (fp - bottom >= pages * PAGE_BYTES && fp % 8 == 0 && fp >= PAGE_BYTES)
        copy_pages(context, s, fp, LINKED_PAGES);
}
