/* Tells the dawdle profiler which request each thread works for, and lets a program sample itself.
 *
 * Link with `libdawdle.a -lpthread -ldl -lm`, or with `-ldawdle`.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0 */
#ifndef DAWDLE_H
#define DAWDLE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Requests and activities: docs/reference/library.md ----
 *
 * There is nothing to set up. No call blocks, fails or changes errno, and with no recorder each costs a few loads and
 * stores. */

/* A request's name is cut at this many bytes. */
#define DAWDLE_MAX_NAME_BYTES 128

/* From now on this thread works for `id`; 0 means for nothing, which is how a thread or a forked child starts. */
void dawdle_set_activity(uint64_t id);

/* What this thread works for, so that it can be restored or handed to another thread. */
uint64_t dawdle_activity(void);

/* Request `id` starts now. This does not set the activity. `name` is copied; NULL is the empty name.
 * An id belongs to its process and may be used again once it has ended. Id 0 is ignored. */
void dawdle_begin(uint64_t id, const char *name);

/* Request `id` is done. Any thread of the process may say so. */
void dawdle_end(uint64_t id);

/* ---- Self-profiling, with no privileges and no recorder: docs/reference/self-profiling.md ----
 *
 * Any thread may use a sampler. A NULL sampler, and one that a forked child has inherited, does nothing. The functions
 * marked async-signal-safe also leave errno as it is. */

struct dawdle_sampler;

/* A target. A positive one is the id of another process of this user. */
enum {
    DAWDLE_THIS_THREAD = 0,
    DAWDLE_THIS_PROCESS = -1 /* all its threads, present and future */
};

/* An event. All but the first two need a hardware counter. */
enum {
    DAWDLE_EVENT_CLOCK = 0, /* nanoseconds on a CPU */
    DAWDLE_EVENT_PAGE_FAULTS = 1,
    DAWDLE_EVENT_CYCLES = 2,
    DAWDLE_EVENT_INSTRUCTIONS = 3,
    DAWDLE_EVENT_CACHE_MISSES = 4,
    DAWDLE_EVENT_BRANCH_MISSES = 5,
    DAWDLE_EVENT_RAW = 6 /* `raw_event` is a code of this CPU's own, as in `perf record -e rCODE` */
};

/* Flags. Without any, a sample is 16 bytes in the ring: an address and its level. */
enum {
    DAWDLE_WITH_THREAD = 1,
    DAWDLE_WITH_TIME = 2,
    DAWDLE_WITH_CALL_CHAIN = 4, /* by frame pointers */
    DAWDLE_USER_ONLY = 8,       /* no samples in the kernel, even where that is allowed */
    DAWDLE_IN_BACKGROUND = 16   /* a thread of the library's drains each batch into `path` */
};

/* Set `size`, and leave at 0 what you have no wish about. */
struct dawdle_sampler_options {
    size_t size; /* sizeof this struct, which may grow */
    int target;
    uint32_t event;
    uint64_t raw_event;
    uint64_t period; /* of the event between a thread's samples; for the clock 10,000 or more, by default 999 Hz */
    uint32_t batch;  /* samples in one ring that cause a wake-up: up to 16,384, by default 1,024 */
    uint32_t flags;
    const char *path; /* each drain also appends to this file, for `dawdle report`; adds thread and time */
    int signal;       /* sent for each batch, to the sampled thread or else to this process; it needs a handler */
    uint32_t reserved;
};

/* Whose code the CPU was running. An address means something only together with this. */
enum {
    DAWDLE_LEVEL_UNKNOWN = 0,
    DAWDLE_LEVEL_KERNEL = 1,
    DAWDLE_LEVEL_USER = 2,
    DAWDLE_LEVEL_HYPERVISOR = 3,
    DAWDLE_LEVEL_GUEST_KERNEL = 4,
    DAWDLE_LEVEL_GUEST_USER = 5
};

/* Valid until the visitor returns. What was not asked for is 0. */
struct dawdle_sample {
    uint64_t address;
    uint32_t level;
    uint32_t thread;            /* as gettid gives it */
    uint64_t time_ns;           /* CLOCK_MONOTONIC */
    const uint64_t *user_chain; /* the instruction, and then return addresses */
    size_t user_depth;
    const uint64_t *kernel_chain;
    size_t kernel_depth;
};

/* Starts to sample; NULL options are the defaults. A failure returns NULL, sets errno, and leaves its cause and its fix
 * in `error`, which may be NULL. errno is EOPNOTSUPP where the machine lacks the event, and EACCES where sampling is
 * forbidden. */
struct dawdle_sampler *dawdle_sampler_start(const struct dawdle_sampler_options *options, char *error,
                                            size_t error_size);

/* Passes each waiting sample to `visit`, which may be NULL, and returns how many there were. While one drain is under
 * way, another returns 0. Async-signal-safe. */
size_t dawdle_sampler_drain(struct dawdle_sampler *sampler, void (*visit)(const struct dawdle_sample *, void *context),
                            void *context);

/* No samples are taken from a stop to a resume. Those taken can still be drained. Async-signal-safe. */
void dawdle_sampler_stop(struct dawdle_sampler *sampler);
void dawdle_sampler_resume(struct dawdle_sampler *sampler);

/* For poll or epoll: readable once for each batch, and when a sampled thread exits. Do not read or close it. */
int dawdle_sampler_fd(const struct dawdle_sampler *sampler);

/* Sleeps until a batch is ready, a signal is handled or the time is up; a negative time never is. Returns 0 once every
 * sampled thread has exited, and the last samples are then still to be drained. */
int dawdle_sampler_wait(struct dawdle_sampler *sampler, int timeout_ms);

enum {
    DAWDLE_COUNT_SAMPLES = 0,    /* drained */
    DAWDLE_COUNT_LOST = 1,       /* records that found their ring full, and ticks that a fast clock missed */
    DAWDLE_COUNT_THROTTLED = 2,  /* times that the kernel paused the event, because the period is too short */
    DAWDLE_COUNT_EVENTS = 3,     /* the event's own count; for the clock, nanoseconds on a CPU, in the kernel too */
    DAWDLE_COUNT_SEES_KERNEL = 4 /* 1 if samples are taken in the kernel, which needs privileges */
};

/* One of the counts above. Async-signal-safe. */
uint64_t dawdle_sampler_count(const struct dawdle_sampler *sampler, uint32_t which);

/* Executable memory. An address in it lies at `address - start + offset` in the file. Valid until the visitor returns.
 */
struct dawdle_mapping {
    uint64_t start, end, offset;
    const char *path; /* or a name such as "[vdso]"; "" for anonymous memory */
};

/* Visits the sampled process's mappings now, by address. Once it has exited, those that were last seen. */
void dawdle_sampler_mappings(struct dawdle_sampler *sampler,
                             void (*visit)(const struct dawdle_mapping *, void *context), void *context);

/* Stops, completes the file and frees the sampler, which no thread or signal handler may be using or use again.
 * Returns 0, or fails with -1 as dawdle_sampler_start does if the file could not be written, now or in any drain. */
int dawdle_sampler_finish(struct dawdle_sampler *sampler, char *error, size_t error_size);

/* `counts[i]` is the number of user samples in the `bucket_bytes` from `start + i * bucket_bytes`. */
struct dawdle_histogram {
    uint64_t start, bucket_bytes;
    uint64_t *counts; /* yours, and zeroed */
    size_t buckets;
    uint64_t outside; /* samples at other addresses or levels */
};

/* A visitor for dawdle_sampler_drain, whose context is a `struct dawdle_histogram *`. Async-signal-safe. */
void dawdle_histogram_add(const struct dawdle_sample *sample, void *histogram);

#ifdef __cplusplus
}
#endif

#endif
