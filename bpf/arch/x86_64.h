// SPDX-License-Identifier: MIT OR GPL-2.0-only
// x86-64. The unwind crate's arch module is its twin.
#pragma once
#include "common/kernel.h"

// By DWARF's numbers, for probes: a function's result and arguments in C and in Go, and the registers that it keeps.
enum { RESULT = 0, C_ARGUMENT_0 = 5, C_ARGUMENT_1 = 4, C_ARGUMENT_3 = 2, GO_ARGUMENT_0 = 0, GO_ARGUMENT_1 = 3 };
enum { PROBED_SP = 7, PROBED_GO_G = 14, PROBED_COUNT = 16 };
#define PROBED_SAVED {6, 3, 12, 13, 14, 15}
enum { HAS_LINK_REGISTER = 0, RETURN_ADDRESS_BYTES = 8, RED_ZONE = 128 };
enum { LONGEST_INSTRUCTION = 15, BREAKPOINT = 0xcc };

// Where a signal trampoline's stack holds each register.
#define SIGNAL_SLOTS {144, 136, 152, 128, 112, 104, 120, 160, 40, 48, 56, 64, 72, 80, 88, 96}
enum { SIGNAL_PC_SLOT = 168 };
// From the thread pointer, of Go's running `g` in most programs.
enum { USUAL_GO_G_OFFSET = -8 };
enum { SYSTEMSTACK_BYTES = 8, CGO_DEPTH_SLOT = 0, CGO_G_SLOT = 8 };

// The kernel's pt_regs, which is ABI.
struct entry_registers {
    u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, cs, flags, sp, ss;
};

INLINE int is_user_mode(const struct entry_registers *registers) { return (registers->cs & 3) == 3; }
INLINE int is_32_bit(const struct entry_registers *registers) { return (u16)registers->cs == 0x23; }

enum { SYS_SIGRETURN = 15, SYS_EXECVE = 59, SYS_EXIT = 60, SYS_EXIT_GROUP = 231, SYS_EXECVEAT = 322 };

// A call's result is ENOSYS until it has one, which is just before the hook on `sys_exit`.
INLINE int looks_unfinished(const struct entry_registers *registers) { return registers->ax == -38ULL; }

INLINE enum call_kind call_of(u64 number) {
    switch (number) {
    case 0:
    case 45:
        return READS;
    case 1:
    case 44:
        return WRITES;
    case 19:
        return READS_VECTOR;
    case 20:
        return WRITES_VECTOR;
    case 47:
        return READS_MESSAGE;
    case 46:
        return WRITES_MESSAGE;
    case 40:
        return SENDS_FILE;
    // pread, pwrite, connect, accept, fcntl, flock, fsync, fdatasync, ftruncate, getdents
    case 17:
    case 18:
    case 42:
    case 43:
    case 72:
    case 73:
    case 74:
    case 75:
    case 77:
    case 217:
    // sync_file_range, fallocate, accept4, and preadv and pwritev in both forms
    case 277:
    case 285:
    case 288:
    case 295:
    case 296:
    case 327:
    case 328:
        return ON_DESCRIPTOR;
    case 202:
        return FUTEX;
    case 7:
    case 271:
        return POLL;
    case 23:
    case 270:
        return SELECT;
    // io_uring_enter waits for many things too.
    case 232:
    case 281:
    case 441:
    case 426:
        return EPOLL;
    default:
        return ANOTHER_CALL;
    }
}

#define ARGUMENT_0(registers) ((registers)->di)
#define ARGUMENT_1(registers) ((registers)->si)
#define GO_FIRST_ARGUMENT(registers) ((registers)->ax)
#define GO_G_OF(registers) ((registers)->r14)
#define FRAME_POINTER_OF(registers) ((registers)->bp)

// Those of `recvfrom` and `recvmsg`.
INLINE u64 receive_flags(const struct entry_registers *registers) {
    u64 number = READ(registers->orig_ax);
    return number == 45 ? READ(registers->r10) : number == 47 ? READ(registers->dx) : 0;
}

// Negative after a page fault or an interrupt.
#define SYSTEM_CALL_NUMBER(registers) ((registers)->orig_ax)

INLINE u64 thread_pointer(struct task_struct *task) { return task->thread.fsbase; }

// What `pthread_self` gives is the thread pointer, in glibc and in musl.
INLINE int is_own_pthread(u64 pthread, u64 thread_pointer) { return pthread == thread_pointer; }

// From the thread pointer, of the vector that has each library's thread-local block.
INLINE long long dtv_offset(u32 entry_bytes) { return 8; }

INLINE void by_dwarf_number(u64 *into, const struct entry_registers *from) {
    into[0] = from->ax, into[1] = from->dx, into[2] = from->cx, into[3] = from->bx;
    into[4] = from->si, into[5] = from->di, into[6] = from->bp, into[7] = from->sp;
    into[8] = from->r8, into[9] = from->r9, into[10] = from->r10, into[11] = from->r11;
    into[12] = from->r12, into[13] = from->r13, into[14] = from->r14, into[15] = from->r15;
}

INLINE void by_walks_number(u64 *into, const struct entry_registers *from) { by_dwarf_number(into, from); }

// The CFA's distance from the stack pointer where the instruction in `code` shows that no frame is set up.
INLINE s32 frameless_depth(u64 code) {
    u8 first = code;
    u32 three = code & 0xffffff;
    if (first == 0x55 || first == 0xc3 || first == 0xc2 || (code & 0xffffffffff) == 0x55fa1e0ff3)
        return 8;
    return three == 0xe58948 || three == 0xec8b48 ? 16 : HAS_FRAME;
}
