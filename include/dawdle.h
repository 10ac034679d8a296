/* Tells the dawdle profiler which request each thread works for. See docs/library.md.
 *
 * Link with `libdawdle.a -lpthread -ldl -lm`, or with `-ldawdle`. There is nothing to set up. No call blocks, fails or
 * changes errno, and with no recorder each costs a few loads and stores.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0 */
#ifndef DAWDLE_H
#define DAWDLE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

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

#ifdef __cplusplus
}
#endif

#endif
