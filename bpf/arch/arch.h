// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Everything that knows registers and instructions. An architecture is two headers that provide the same names.
#pragma once
#include "common/kernel.h"

// The registers that a walk follows, as the unwind crate's arch module numbers them.
enum { LINK = 0, FP = 6, SP = 7, GO_G = 14, REGISTER_COUNT = 16, SAVED_COUNT = 6 };
#define CALLEE_SAVED {FP, 3, 12, 13, 14, 15}
// A bit for each.
typedef u16 register_set;
// Memory is readable or not in pieces of the first size or a multiple. A ring is a multiple of the second.
enum { PAGE_BYTES = 4096, LARGEST_PAGE_BYTES = 65536, ADDRESS_BITS = 56, STACK_ALIGNMENT = 16 };
// From `frameless_depth`.
enum { HAS_FRAME = -1 };

// By where a system call has its bytes, or what it waits for. All up to ON_DESCRIPTOR begin with a descriptor.
enum call_kind {
    READS,
    WRITES,
    READS_VECTOR,
    WRITES_VECTOR,
    READS_MESSAGE,
    WRITES_MESSAGE,
    SENDS_FILE,
    ON_DESCRIPTOR,
    FUTEX,
    POLL,
    SELECT,
    EPOLL,
    ANOTHER_CALL
};

// How much of its frame a Java method has on the stack.
enum built { NO_FRAME, ONLY_FRAME_RECORD, ALL_BUT_FRAME_RECORD, WHOLE_FRAME };
enum { CODE_BEFORE = 8, CODE_AROUND = 64 };

struct instructions {
    u8 bytes[CODE_AROUND];
};

#ifdef FOR_aarch64
#include "arch/aarch64.h"
#include "arch/aarch64_hotspot.h"
#else
#include "arch/x86_64.h"
#include "arch/x86_64_hotspot.h"
#endif
