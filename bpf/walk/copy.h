// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Handing an unfinished walk to the recorder: its registers, and the pages of stack that the rest may need.
#pragma once
#include "walk/goroutine.h"

// A thread's own stack is followed to its top. Absent and blank pages are passed over, and so is the middle of a stack
// that is too large: that is usually one huge frame, which a walk steps across.
enum { MAX_HOME_PAGES_COPIED = 96, TOP_PAGES = 32, MAX_HOME_PAGES_TRIED = 384, MAX_HOME_BYTES = 256 << 20 };
// Nothing says where any other stack ends.
enum { FOREIGN_PAGES = 16, LINKED_PAGES = 4, GO_RUNTIME_PAGES = 6, LINK_SEARCH_WORDS = 256 };

struct copying {
    void *context;
    struct scratch *scratch;
    u64 first;
};

// Such a page has no return address. Large frames are mostly made of them.
GLOBAL int is_blank(struct page *page) {
    for (u32 line = 0; page && line < PAGE_BYTES / 8; line += 8) {
        const u64 *word = &page->words[line];
        if (word[0] | word[1] | word[2] | word[3] | word[4] | word[5] | word[6] | word[7])
            return 0;
    }
    return 1;
}

GLOBAL int load_page(struct page *page) { return page && !read_user(page->words, PAGE_BYTES, page->address); }

// Copies leave half of it to events.
GLOBAL int overflow_page(struct scratch *s) {
    void *ring = entry(&overflow, 0);
    if (!s || !ring || ring_query(ring, RING_USED) > ring_query(ring, RING_SIZE) / 2)
        return 1;
    return ring_output(ring, &s->page, sizeof s->page + PAGE_MARK, WAKE_NOBODY) != 0;
}

INLINE long copy_page_to(int is_deferred, u64 address, struct copying *copying) {
    struct scratch *s = copying->scratch;
    s->page.address = address;
    if (!load_page(&s->page) || is_blank(&s->page))
        return 0;
    if (is_deferred
            ? ring_output(&deferred, &s->page, sizeof s->page + PAGE_MARK, WAKE_NOBODY)
            : perf_output(copying->context, &copies, CURRENT_CPU, &s->page, sizeof s->page) && overflow_page(s)) {
        COUNT(lost_copies, 1);
        return 1;
    }
    return --s->word == 0;
}

INLINE u64 nth_page(struct copying *copying, u32 index) { return copying->first + (u64)index * PAGE_BYTES; }

static long copy_page(u32 index, struct copying *copying) { return copy_page_to(0, nth_page(copying, index), copying); }
static long copy_deferred_page(u32 index, struct copying *copying) {
    return copy_page_to(1, nth_page(copying, index), copying);
}

INLINE void copy_pages(void *context, struct scratch *s, enum slot slot, u64 from, u64 pages) {
    struct copying copying = {context, s, from & -(u64)PAGE_BYTES};
    s->word = MAX_HOME_PAGES_COPIED;
    loop(pages < MAX_HOME_PAGES_TRIED ? pages : MAX_HOME_PAGES_TRIED,
         slot == SYS_EXIT_SLOT ? copy_deferred_page : copy_page, &copying, 0);
}

struct search {
    struct scratch *scratch;
    u64 bottom, bytes, start_code, end_code;
    u64 candidate;
};

// Go runs C and its collector on the thread's stack, with a frame pointer to the goroutine's: in the register, or saved
// by some frame. It is known by what it points to: the next one up, and a return address in the program.
static long look_for_link(u32 index, struct search *search) {
    u64 link = search->candidate, record[2];
    if (link % 8 == 0 && link >> 16 && !(link >> ADDRESS_BITS) && link - search->bottom >= search->bytes &&
        !read_user(record, sizeof record, link) && record[0] - link - 1 < 1 << 20 &&
        record[1] - search->start_code < search->end_code - search->start_code)
        return 1;
    int is_on_stack =
        RED_ZONE + 8 * index < search->bytes && load(search->scratch, search->bottom + RED_ZONE + 8 * index);
    search->candidate = is_on_stack ? search->scratch->word : 0;
    return !is_on_stack;
}

// The way from Go's system stack to the goroutine is through these pages. `s->caller` is free by now, and takes their
// addresses. Returns whether `g` is what its name says.
GLOBAL int list_go_pages(struct scratch *s, u64 g) {
    u64 m = 0, g0 = 0, curg = 0, its_m = 0, sp = 0;
    if (!s || g % 8 || g < PAGE_BYTES || g >> ADDRESS_BITS || read_user(&m, 8, g + M_IN_G) || m < PAGE_BYTES ||
        m >> ADDRESS_BITS || read_user(&g0, 8, m) || read_user(&its_m, 8, g0 + M_IN_G) || its_m != m)
        return 0;
    // The rule that knows which of the two it is may be the one that is missing.
    if (read_user(&curg, 8, m + CURG_IN_M) || read_user(&its_m, 8, curg + M_IN_G) || its_m != m)
        read_user(&curg, 8, m + OLD_CURG_IN_M);
    read_user(&sp, 8, curg + SAVED_SP_IN_G);
    u64 *pages = s->caller.words;
    pages[0] = g0 + M_IN_G, pages[1] = m, pages[2] = m + CURG_IN_M, pages[3] = m + OLD_CURG_IN_M;
    pages[4] = curg, pages[5] = curg + SAVED_PC_IN_G;
    for (u32 index = 0; index < LINKED_PAGES; index++)
        pages[GO_RUNTIME_PAGES + index] = sp ? sp + index * PAGE_BYTES : 0;
    return 1;
}

INLINE long copy_listed_page_to(int is_deferred, u32 index, struct copying *copying) {
    u64 at = index;
    PIN(at);
    u64 page = copying->scratch->caller.words[at % REGISTER_COUNT] & -(u64)PAGE_BYTES;
    if (!page || page == copying->scratch->page.address)
        return 0;
    return copy_page_to(is_deferred, page, copying);
}

static long copy_listed_page(u32 index, struct copying *copying) { return copy_listed_page_to(0, index, copying); }
static long copy_deferred_listed_page(u32 index, struct copying *copying) {
    return copy_listed_page_to(1, index, copying);
}

// C code has its own use for the register with Go's `g`, and the thread-local variable is elsewhere in some programs.
INLINE void copy_goroutine(void *context, struct scratch *s, enum slot slot, u64 in_register, u64 thread) {
    if (!list_go_pages(s, in_register) &&
        (read_user(&s->word, 8, thread + USUAL_GO_G_OFFSET) || !list_go_pages(s, s->word)))
        return;
    struct copying copying = {context, s, 0};
    s->word = MAX_HOME_PAGES_COPIED, s->page.address = 0;
    loop(GO_RUNTIME_PAGES + LINKED_PAGES, slot == SYS_EXIT_SLOT ? copy_deferred_listed_page : copy_listed_page,
         &copying, 0);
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
    s->event.copy = s->page.copy = ++s->copies_made * SLOT_COUNT + slot, s->page.cpu = s->event.cpu;

    // The kernel knows the top of the first thread's stack; C libraries put the other threads' TLS at the top of
    // theirs.
    u64 bottom = cursor->registers[SP] - RED_ZONE, fp = cursor->registers[FP], first_top = task->mm->start_stack;
    u64 top = thread_pointer(task);
    if (first_top - bottom < MAX_HOME_BYTES || (task->pid == task->tgid && top - bottom >= MAX_HOME_BYTES))
        top = first_top;
    // Trying an absent page costs a fault, and far more than copying one. Above this stack lie hundreds.
    int is_given = s->given_top - bottom < FOREIGN_PAGES * PAGE_BYTES;
    if (is_given)
        top = s->given_top;
    int is_home = top - bottom < MAX_HOME_BYTES;
    u64 pages = is_home ? top / PAGE_BYTES - bottom / PAGE_BYTES + 1 : FOREIGN_PAGES;
    copy_pages(context, s, slot, bottom, pages);
    // An alternate signal stack, or one that a runtime has chained on, leads back to the thread's own.
    if (!is_home || pages > MAX_HOME_PAGES_COPIED)
        copy_pages(context, s, slot, top - (TOP_PAGES - 1) * PAGE_BYTES, TOP_PAGES);
    if (task->pid == task->tgid && top != first_top && !is_given)
        copy_pages(context, s, slot, first_top - (TOP_PAGES - 1) * PAGE_BYTES, TOP_PAGES);
    struct search search = {s, bottom, pages * PAGE_BYTES, task->mm->start_code, task->mm->end_code, fp};
    if (loop(LINK_SEARCH_WORDS, look_for_link, &search, 0) < LINK_SEARCH_WORDS && search.candidate)
        copy_pages(context, s, slot, search.candidate, LINKED_PAGES);
    copy_goroutine(context, s, slot, cursor->registers[GO_G], thread_pointer(task));
}
