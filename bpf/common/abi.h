// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the programs and the recorder share. A test holds bpf/abi.rs in the capture crate to every field and number.
#pragma once
#include "arch/arch.h"

enum { MAX_FRAMES = 2048, MAX_KERNEL_FRAMES = 127, MAX_MAPPINGS = 128, ROWS_PER_BLOCK = 1024, REGION_BITS = 16 };

// From the recorder.

enum scope { SCOPE_CHILDREN, SCOPE_ROOTS, SCOPE_CGROUP, SCOPE_ALL };

struct settings {
    u64 cgroup;
    u64 address_mask; // the other bits of a return address are a signature
    u32 scope;
    u32 launcher;      // the thread whose children SCOPE_CHILDREN takes in
    u64 checks_walker; // each walk is preceded by a WALK_START: its start, for the recorder to walk too
    u32 records_waits;
    u32 defers; // walks in a system call are made when it returns
    u32 times_sockets, reads_payloads;
};

// After a time without the hooks, PASS_RESTART has the waits that they have not seen begin at `after`.
enum pass { PASS_ADOPT, PASS_LIST, PASS_RESTART };

// What the next run of the task iterator does. Waits that began in (after, until] are listed with their stacks.
struct request {
    u64 pass, after, until;
};

// A CPU's ticks come at `since` plus multiples of the period.
struct clock {
    u64 since, period;
};

enum { RULE_UNCOVERED, RULE_UNLISTED };
enum rule_kind { UNKNOWN, OUTERMOST, PLANTED, SIGNAL, FRAME_POINTER, STEP };
// Further kinds. `cfa_addend` has the offset of `m.curg`, or for asmcgocall that of the words on the system stack.
enum { GO_MORESTACK = STEP + 1, GO_MCALL, GO_SYSTEMSTACK, GO_ASMCGOCALL };
enum { LOADS_CFA = 1, INTERRUPTS_CALLER = 2, ANOTHER_STACK = 4 };
enum how { SAME, LOST, AT, IS, ZERO };
enum { BASE_CFA = REGISTER_COUNT };

struct location {
    u8 how, base;
    s16 offset;
};

struct rule {
    u8 kind, source, flags, cfa_register;
    s32 cfa_offset, cfa_addend;
    struct location return_address, stack_pointer, saved[SAVED_COUNT];
};

struct row {
    u16 offset, rule;
};

struct code_key {
    u32 module;
    u32 interrupted; // for a fallback; 0 for a region
    u64 address;     // for a fallback; a region's number for a region
};

// The address of the fallback that stands for all of a module's other return addresses, if it keeps frame pointers.
enum { EVERY_CALL = 0 };

struct region {
    u32 first_row, row_count;
};

struct mapping {
    u64 start, end;
    u32 module;
    u32 address;            // of `start` in the file; with module 0, the one rule for all of it
    s32 fingerprint_offset; // from `start`, of a word that tells this library from one loaded in its place; 0 if there
                            // is none
    u32 fingerprint;
};

enum { MAX_VARIABLES = 4, LABEL_BYTES = 768 };
enum variable_kind { NO_VARIABLE, WORD, HALF_WORD, OTEL_CONTEXT, GO_MAP, GO_SLICE };

// A thread-local variable that has the activity, or leads to it or to labels.
struct variable {
    u8 kind;
    u8 dtv_entry_bytes; // 0 if `offset` counts from the thread pointer, and not from the module's block
    u16 module;
    s32 offset;
    u16 current_g_in_m, labels_in_g;
    u32 unused;
};

// Where a CPython process has what. The offsets are those of `Layout` in the runtimes crate.
struct python {
    u64 interpreters; // 0 if there is no Python
    u64 gil;          // 0 if each interpreter leads to its own
    u64 code_start, code_bytes;
    u16 interpreter_next, interpreter_threads, interpreter_gil, interpreter_collecting;
    u16 gil_holder, gil_locked, gil_bytes;
    u16 thread_next, thread_interpreter, thread_id, thread_pthread, thread_context, thread_greenlet, thread_frame;
    u16 has_cframe, cframe_frame;
    u16 frame_code, frame_position, frame_previous, frame_entry, least_entry, has_shims, frame_copy;
    u16 code_name, code_file, code_lines, code_first_line, code_bytecode, code_version, code_copies;
    u16 object_size, bytes_data;
};

// What a cookie is made of before Python 3.12.
enum { OLD_CODE_BYTES = 144, OLD_TEXT_LENGTH = 16, OLD_TEXT_START = 48, HASHED_NAME_BYTES = 64 };

enum runtime { NO_RUNTIME, PYTHON, HOTSPOT, V8, GO };

// Unused ones start at the highest address.
struct code_heap {
    u64 start, segments;
};

// These three are as in the runtimes crate.
struct hotspot {
    u64 interpreter, interpreter_bytes, call_stub_return;
    struct code_heap heaps[3];
    u16 segment_bits, block_used, block_bytes, header_bytes, nmethod_bytes, has_offsets;
    u16 blob_size, blob_header_size, blob_frame_size, blob_frame_complete, blob_code;
    u16 compile_id, deopt_handler, other_deopt_handler, original_pc;
    u16 method_const, const_pool, const_name, pool_class, class_name, symbol_hash;
    u16 thread_own, thread_mounted, unused;
};

struct v8 {
    u16 function_shared, shared_type, shared_script, shared_number;
};

struct go {
    s32 g;
    u16 current_g_in_m, number, parent, unused[3];
};

// A runtime whose frames are on the native stack. The range is HotSpot's code cache, or V8's built-ins. V8 may have
// mapped those a second time; if not, `copy` is `start`.
struct jit {
    u64 runtime, start, copy, bytes;
    struct hotspot hotspot;
    struct v8 v8;
};

struct process {
    u32 version, unused;
    u64 image;
    struct mapping mappings[MAX_MAPPINGS];
    struct variable variables[MAX_VARIABLES];
    struct python python;
    struct jit jit;
    struct go go;
};

// To the recorder.

enum kind {
    SAMPLE,
    WAIT,
    WAKER,
    EXIT_STACK,
    OPEN_WAIT,
    STILL_WAITING,
    ADOPTED,
    WALK_START,
    USER_STACK,
    SOCKET_READ,
    EARLY_SAMPLE,
    TRANSFER,
    READYING
};
enum level { LEVEL_KERNEL = 1, LEVEL_USER };
enum state { SLEEP = 1, IO, UNINTERRUPTIBLE, PREEMPTED, STOPPED };
enum stop {
    WALKING,
    ROOT,
    NO_UNWIND_INFO,
    UNREADABLE,
    REGISTER_LOST,
    BAD_FRAME,
    TOO_DEEP,
    UNFINISHED, // a cursor follows the frames
    STACK_GONE,
    UNSUPPORTED,
    KERNEL_THREAD,
    NOT_WALKED,
    DEFERRED,
};
enum { SOURCE_REGISTERS = 0, LAST_CFI_SOURCE = 3, SOURCE_RUNTIME = 6, SOURCE_CODE = 7, SOURCE_FRAME_POINTER = 8 };
enum { FIRST_GUESSED_SOURCE = SOURCE_CODE };

enum activity { NOT_READ, NO_ACTIVITY, ACTIVITY_ID, ACTIVITY_TRACE };
enum labels { NO_LABELS, OTEL_ATTRIBUTES, GO_LABELS };

// The lengths are those before cutting.
struct go_label {
    u8 key_length, value_length;
    char key[30], value[64];
};

// As the recorder's PID namespace sees them, or 0.
struct names {
    u32 pid, tid;
    u64 process[2], thread[2];
};

// Then the kernel's frames and the user's, innermost first. A user frame has its source in the top byte. Then the
// cursor of an unfinished walk, a runtime's stack, the labels, and a wait's details.
struct event {
    u8 kind, level_or_state, stop, is_exiting;
    u16 kernel_depth, user_depth;
    u64 time;
    struct names who;
    u64 image;   // tells a process from an earlier one with its pid, and from itself before an exec
    u32 version; // of the mappings that the walk used
    u32 copy;    // which pages are this event's
    u64 out_time, wake_time;
    struct names other; // who kept a waiting thread from its CPU, or whom a waker woke
    u64 activity[2];
    u8 activity_kind, label_kind;
    u16 label_bytes;
    u16 cpu, detail_bytes;
    u64 cookie;       // ties the events of one system call to its USER_STACK
    u32 period;       // from which a wait's threshold was drawn
    u16 rested_ticks; // that a sample stands for too
    u16 runtime_bytes;
    u64 cpu_time; // of the thread while it has been recorded, when the scheduler last brought that up to date
};

enum { WAITS_FOR_GIL = 1, COLLECTS_GARBAGE };

// Then its frames, innermost first.
struct runtime_stack {
    u64 thread, lock_holder; // by the runtime's own numbers
    u64 task;
    u32 stop, doing;
};

// The key of a task that moves between threads has this bit, its parent's number in the upper half, and its own.
#define CARRIED (1ULL << 63)
enum { TASK_NUMBERS = 0x7fffffff };
enum { MOST_GENERATED_FRAMES = 1000, DEPTH_SHIFT = 48 };

// The lowest bit of `code` marks the outermost frame of a call to the interpreter. For generated code, the top bits say
// which of the native frames it is.
struct runtime_frame {
    u64 code;
    u32 cookie, position;
};

enum { LINE_TABLE_BYTES = 6144 };

struct object_copy {
    u64 address, bytes;
};

// Then its table of lines, which is the last of `objects`.
struct code_copy {
    u32 pid, cookie;
    u64 image;
    struct object_copy objects[4];
    u8 code[192], name[320], file[448];
};

enum subject { NO_SUBJECT, ON_FUTEX, ON_SERVER, ON_CLIENT, ON_LISTENER, ON_PAIR, ON_PIPE, ON_FILE, ON_EVENTS };
enum { NAME_BYTES = 96, FILE_NAMES = 3, CGROUP_NAMES = 7 };

enum { AF_INET = 2, AF_INET6 = 10 };

// A socket's peer, or the port or path at which it was accepted. It has the size of a name.
struct address {
    u16 family, port;
    u8 bytes[NAME_BYTES - 4];
};

// Then names of NAME_BYTES each: an address or a file's path, and a cgroup's path. Paths come innermost first.
struct details {
    u64 futex;
    u64 held_ns; // for which `other` had had the CPU
    u64 throttled_ns;
    u32 quota_us, period_us;
    u8 subject, subject_names, cgroup_names, unused[5];
};

enum { HEAD_BYTES = 17408, TAIL_BYTES = 32 };
enum {
    IS_WRITE = 1,
    IS_UNIX = 2,
    IS_POLLED = 4,
    IS_AFTER_LOSS = 8,
    HAS_ADDRESS = 16,
    IS_HIDDEN = 32,
    IS_PLAINTEXT = 64,
    IS_SKIPPED = 128
};

// A read or a write on a stream socket; with no length, the news that it is closed. Then its address if the process
// has not been told that, its first bytes, and its last if those are not all. For plaintext, `arrived` has the address
// of the library's own object for the connection, or 0 if that is not known.
struct transfer {
    u8 kind, flags, subject, tail_bytes;
    u32 pid, tid, descriptor;
    u64 time;
    u64 arrived; // of what was read, or 0
    u32 inode, length;
    u32 sequence; // TCP's, of the first byte; for a Unix socket, a number that both ends have
    u32 head_bytes;
    u64 task; // as in a runtime's stack
};

// It goes where events go, and is told from one by its first byte. `arrived` is 0 if the bytes did not lie for long.
struct read {
    u32 kind, pid, tid, unused;
    u64 time, arrived;
};

struct goroutine {
    u64 address, pid;
};

enum { READYING_FRAMES = 32 };

// It goes where events go too. `frames` are return addresses, innermost first.
struct readying {
    u32 kind, pid, tid, unused;
    u64 time, task, woken;
    u64 frames[READYING_FRAMES];
};

struct cursor {
    u64 pc, code;
    register_set known;
    u8 interrupted, found_by;
    u32 unused;
    u64 registers[REGISTER_COUNT];
};

// Where pages and events share a ring, a page is told by this many more bytes: an event's length is a multiple of 8
// plus its labels, and those of the hook on `sys_exit` have none.
enum { PAGE_MARK = 1 };

struct page {
    u64 address;
    u32 copy, cpu;
    u64 words[PAGE_BYTES / 8];
};

struct totals {
    u64 kernel_ns, tick_ns, switch_ns, ticks, lost_events, lost_threads, lost_waits, lost_copies, adopted,
        lost_transfers, socket_ns, plaintext_hits, readying_hits;
};
