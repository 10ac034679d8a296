// SPDX-License-Identifier: MIT OR GPL-2.0-only
// AArch64. The unwind crate's arch module is its twin.
#pragma once
#include "common/kernel.h"

// By DWARF's numbers, for probes: a function's result and arguments in C and in Go, and the registers that it keeps.
enum { RESULT = 0, C_ARGUMENT_0 = 0, C_ARGUMENT_1 = 1, C_ARGUMENT_3 = 3, GO_ARGUMENT_0 = 0, GO_ARGUMENT_1 = 1 };
enum { PROBED_SP = 31, PROBED_GO_G = 28, PROBED_COUNT = 32 };
#define PROBED_SAVED {19, 20, 21, 22, 23, 24, 25, 26, 27, 28}
enum { HAS_LINK_REGISTER = 1, RETURN_ADDRESS_BYTES = 0, RED_ZONE = 0 };
// A trap leaves the instruction pointer at the breakpoint, whose first byte this is.
enum { LONGEST_INSTRUCTION = 4, BREAKPOINT = 0xa0 };

#define DWARF_NUMBERS {30, 9, 11, 19, 13, 0, 29, 31, 12, 15, 16, 17, 20, 22, 28, 21}
// Where a signal trampoline's stack holds each register.
#define SIGNAL_SLOTS {552, 384, 400, 464, 416, 312, 544, 560, 408, 432, 440, 448, 472, 488, 536, 480}
enum { SIGNAL_PC_SLOT = 568 };
// From the thread pointer, of Go's running `g` in most programs that have C in them.
enum { USUAL_GO_G_OFFSET = 16 };
enum { SYSTEMSTACK_BYTES = 16, CGO_DEPTH_SLOT = 8, CGO_G_SLOT = 0 };

// The start of the kernel's pt_regs. Up to `pstate`, it is ABI.
struct entry_registers {
    u64 x[31], sp, ip, pstate, orig_x0;
    s32 syscallno, unused;
};

INLINE int is_user_mode(const struct entry_registers *registers) { return (registers->pstate & 0xf) == 0; }
INLINE int is_32_bit(const struct entry_registers *registers) { return registers->pstate >> 4 & 1; }

enum { SYS_EXIT = 93, SYS_EXIT_GROUP = 94, SYS_SIGRETURN = 139, SYS_EXECVE = 221, SYS_EXECVEAT = 281 };

// A call's first argument stays in x0 until it has a result, which is just before the hook on `sys_exit`.
INLINE int looks_unfinished(const struct entry_registers *registers) { return registers->x[0] == registers->orig_x0; }

INLINE enum call_kind call_of(u64 number) {
    switch (number) {
    case 63:
    case 207:
        return READS;
    case 64:
    case 206:
        return WRITES;
    case 65:
        return READS_VECTOR;
    case 66:
        return WRITES_VECTOR;
    case 212:
        return READS_MESSAGE;
    case 211:
        return WRITES_MESSAGE;
    case 71:
        return SENDS_FILE;
    // fcntl, flock, ftruncate, fallocate, getdents, pread to pwritev, fsync to sync_file_range, accept, connect,
    // accept4, and the second forms of preadv and pwritev
    case 25:
    case 32:
    case 46 ... 47:
    case 61:
    case 67 ... 70:
    case 82 ... 84:
    case 202 ... 203:
    case 242:
    case 286 ... 287:
        return ON_DESCRIPTOR;
    case 98:
        return FUTEX;
    case 73:
        return POLL;
    case 72:
        return SELECT;
    // io_uring_enter waits for many things too.
    case 22:
    case 441:
    case 426:
        return EPOLL;
    default:
        return ANOTHER_CALL;
    }
}

#define ARGUMENT_0(registers) ((registers)->orig_x0)
#define ARGUMENT_1(registers) ((registers)->x[1])
#define GO_FIRST_ARGUMENT(registers) ((registers)->x[0])
#define GO_G_OF(registers) ((registers)->x[28])
#define FRAME_POINTER_OF(registers) ((registers)->x[29])
// Negative after a page fault or an interrupt.
#define SYSTEM_CALL_NUMBER(registers) ((registers)->syscallno)

// Those of `recvfrom` and `recvmsg`.
INLINE u64 receive_flags(const struct entry_registers *registers) {
    s32 number = READ(registers->syscallno);
    return number == 207 ? READ(registers->x[3]) : number == 212 ? READ(registers->x[2]) : 0;
}

struct thread_struct___aarch64 {
    struct {
        unsigned long tp_value;
    } uw;
} RELOCATED;

// A program sets it without the kernel, which sees it only at the next switch. Until then this is 0.
INLINE u64 thread_pointer(struct task_struct *task) {
    return ((struct thread_struct___aarch64 *)&task->thread)->uw.tp_value;
}

// What `pthread_self` gives ends at the thread pointer, and its size differs between C libraries. Only a process's
// first thread can be without a known thread pointer, and then it has not waited for any other.
INLINE int is_own_pthread(u64 pthread, u64 thread_pointer) {
    return thread_pointer - pthread <= 3072 || !thread_pointer;
}

// From the thread pointer, of the vector that has each library's thread-local block: glibc's, or musl's.
INLINE long long dtv_offset(u32 entry_bytes) { return entry_bytes == 16 ? 0 : -8; }

INLINE void by_dwarf_number(u64 *into, const struct entry_registers *from) {
#pragma unroll
    for (u32 number = 0; number < PROBED_SP; number++)
        into[number] = from->x[number];
    into[PROBED_SP] = from->sp;
}

INLINE void by_walks_number(u64 *into, const struct entry_registers *from) {
    const u32 numbers[] = DWARF_NUMBERS;
#pragma unroll
    for (u32 number = 0; number < REGISTER_COUNT; number++)
        into[number] = number == SP ? from->sp : from->x[numbers[number] % PROBED_SP];
}

// `stp x29, x30, [sp…]` and `ldp`, in any of their forms.
INLINE int stores_frame_record(u32 word) { return (word & 0xfe407fff) == 0xa8007bfd; }
INLINE int loads_frame_record(u32 word) { return (word & 0xfe407fff) == 0xa8407bfd; }
// `sub sp, sp, #…`
INLINE int lowers_sp(u32 word) { return (word & 0xff8003ff) == 0xd10003ff; }
#define RET 0xd65f03c0U

// The CFA's distance from the stack pointer where the instructions in `code` show that no frame is set up.
INLINE s32 frameless_depth(u64 code) {
    u32 first = code;
    if ((first & 0xffc003ff) == 0x910003fd)
        return 16 + (first >> 10 & 0xfff);
    int is_outside = first == 0xd503245f || (first & ~0xc0) == 0xd503233f || (first & ~0xfff) == (RET & ~0xfff);
    return is_outside || stores_frame_record(lowers_sp(first) ? code >> 32 : first) ? 0 : HAS_FRAME;
}
