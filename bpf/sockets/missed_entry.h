// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Finding the plaintext of a read through OpenSSL that began before its probes were placed.
//
// The library decrypts a record where the socket's read has put it, and copies it to its caller. It may have freed its
// own buffer by now, which spoils the start. But the end still tells which of the caller's pointers leads to the copy.
#pragma once
#include "programs/probes.h"

enum { CALLER_WORDS = 48 };

// Leaves the copy's address in `p->word`.
GLOBAL int find_copy(struct probing *p, u64 plaintext, u64 bytes) {
    const u8 saved[] = PROBED_SAVED;
    u64 end[2], other[2];
    if (!p || (long long)bytes < (long long)sizeof end || read_user(end, sizeof end, plaintext + bytes - sizeof end))
        return 0;
    for (u32 index = 0; index < sizeof saved + CALLER_WORDS; index++) {
        if (index < sizeof saved)
            p->word = p->bases[saved[index] % BASE_COUNT];
        else if (read_user(&p->word, 8, p->bases[PROBED_SP] + 8 * (index - sizeof saved)))
            return 0;
        if (p->word != plaintext && !read_user(other, sizeof other, p->word + bytes - sizeof other) &&
            other[0] == end[0] && other[1] == end[1])
            return 1;
    }
    return 0;
}

// The plaintext's length, or 0. What surrounds it is that of TLS 1.2 with ChaCha20, of TLS 1.3, and of 1.2 with GCM.
INLINE u64 recover_plaintext(struct probing *p, struct thread *thread) {
    u64 start = thread->tls_record, bytes = thread->tls_record_bytes;
    thread->tls_record = 0;
    return !start                                ? 0
           : find_copy(p, start, bytes - 16)     ? bytes - 16
           : find_copy(p, start, bytes - 17)     ? bytes - 17
           : find_copy(p, start + 8, bytes - 24) ? bytes - 24
                                                 : 0;
}
