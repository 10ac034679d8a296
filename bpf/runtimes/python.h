// SPDX-License-Identifier: MIT OR GPL-2.0-only
// CPython's frames, as references to code objects. python/stack.rs in the runtimes crate is its twin.
//
// A code object may be freed, or its process gone, before the recorder could look at it. So each one is copied the
// first time that it is seen, and a cookie tells it from whatever had its address before.
#pragma once
#include "runtimes/tasks.h"

enum { MOST_PYTHON_THREADS = 16384 };

GLOBAL u64 top_frame(struct python *python, u64 state) {
    if (!python)
        return 0;
    u64 frame = word_at(state + python->thread_frame);
    return frame && python->has_cframe ? word_at(frame + python->cframe_frame) : frame;
}

struct python_walk {
    struct scratch *scratch;
    struct python *python;
    u64 pointer, interpreter, state;
};

static long is_in_interpreter(u32 depth, struct python_walk *walk) {
    u64 index = walk->scratch->event.kernel_depth + depth;
    PIN(index);
    u64 address = index < MAX_WORDS ? walk->scratch->words[index] << (64 - ADDRESS_BITS) >> (64 - ADDRESS_BITS) : 0;
    return address - walk->python->code_start < walk->python->code_bytes;
}

// A thread may have a state in several interpreters, or one that waits for the thread that it is starting.
GLOBAL int is_running_on(struct python *python, u64 state, u64 pointer) {
    return python && is_own_pthread(word_at(state + python->thread_pthread), pointer) && top_frame(python, state);
}

static long try_next_state(u32 index, struct python_walk *walk) {
    struct python *python = walk->python;
    walk->state = walk->state ? word_at(walk->state + python->thread_next) : 0;
    if (!walk->state) {
        walk->interpreter = word_at(index ? walk->interpreter + python->interpreter_next : python->interpreters);
        walk->state = walk->interpreter ? word_at(walk->interpreter + python->interpreter_threads) : 0;
    }
    u64 is_found = walk->state ? is_running_on(python, walk->state, walk->pointer) : !walk->interpreter;
    PIN(is_found); // so that the verifier sees a result of 0 or 1
    return is_found & 1;
}

// The lists of threads serve every C library alike, and keep a thread that has released the GIL.
GLOBAL u64 find_state(struct scratch *s, struct python *python, u64 pointer) {
    if (!s || !python)
        return 0;
    struct python_walk walk = {s, python, .pointer = pointer};
    if (s->event.stop == ROOT && loop(s->event.user_depth + 1, is_in_interpreter, &walk, 0) > s->event.user_depth)
        return 0;
    return loop(MOST_PYTHON_THREADS, try_next_state, &walk, 0) < MOST_PYTHON_THREADS ? walk.state : 0;
}

// Before 3.12 a code object has no number of its own, so its name's text stands in.
GLOBAL u32 cookie_of(struct scratch *s, struct python *python, u64 code) {
    if (!s || !python)
        return 0;
    if (python->code_version)
        return word_at(code + python->code_version);
    read_user(s->object, OLD_CODE_BYTES, code);
    u64 name = field(s, python->code_name);
    u64 hash = mix(mix(mix(name, field(s, python->code_file)), field(s, python->code_lines)),
                   (u32)field(s, python->code_first_line));
    read_user(s->object, OLD_TEXT_START + HASHED_NAME_BYTES, name);
    long long left = s->object[OLD_TEXT_LENGTH / 8];
#pragma unroll
    for (u32 index = 0; index < HASHED_NAME_BYTES / 8; index++, left -= 8) {
        // Only the text's own bytes count. A branch would multiply the verifier's work.
        long long is_before_end = -left >> 63, is_last = (left - 8) >> 63;
        PIN(is_before_end);
        PIN(is_last);
        hash = mix(hash, s->object[OLD_TEXT_START / 8 + index] << (-left * 8 & 63 & is_last) & is_before_end);
    }
    return mix(hash, 0) >> 32;
}

// What follows an object may not be mapped.
INLINE void copy_object(struct object_copy *copy, void *into, u64 most, u64 address) {
    u64 bytes = most, to_page_end = PAGE_BYTES - address % PAGE_BYTES;
    if (read_user(into, bytes, address)) {
        PIN(to_page_end);
        bytes = to_page_end < most && !read_user(into, to_page_end, address) ? to_page_end : 0;
    }
    *copy = (struct object_copy){address, bytes};
}

// True if the recorder will have it.
GLOBAL int copy_code(struct scratch *s, struct python *python, u64 code, u32 cookie) {
    if (!s || !python)
        return 0;
    struct code_copy *copy = &s->code;
    copy->pid = s->event.who.pid, copy->cookie = cookie, copy->image = s->event.image;
    copy_object(&copy->objects[0], copy->code, sizeof copy->code, code);
    copy_object(&copy->objects[1], copy->name, sizeof copy->name, word_at(code + python->code_name));
    copy_object(&copy->objects[2], copy->file, sizeof copy->file, word_at(code + python->code_file));
    u64 lines = word_at(code + python->code_lines);
    u64 bytes = (word_at(lines + python->object_size) + python->bytes_data + 8) & -8;
    PIN(bytes);
    if (bytes > LINE_TABLE_BYTES)
        bytes = LINE_TABLE_BYTES;
    copy->objects[3] = (struct object_copy){lines, read_user(copy + 1, bytes, lines) ? 0 : bytes};
    return copy->objects[1].bytes && !ring_output(&code_copies, copy, sizeof *copy + bytes, WAKE_NOBODY);
}

GLOBAL int tell_of_code(struct scratch *s, struct python *python, u64 code, u32 cookie) {
    if (!s || !python)
        return 0;
    u32 tag, *told = untold(s, code, cookie, &tag);
    if (told && copy_code(s, python, code, cookie))
        *told = tag;
    return 0;
}

// Frames mostly lie side by side, so that one read gets many.
GLOBAL u64 frame_field(struct scratch *s, u64 offset) {
    return s && load(s, s->cfa + (offset & -8)) ? s->word >> offset % 8 * 8 : 0;
}

// Adds the frame at `s->cfa`, which the native walk is done with, and leaves its caller's there.
GLOBAL int python_step(struct scratch *s, struct python *python) {
    if (!s || !python || !load(s, s->cfa + python->frame_previous))
        return UNREADABLE;
    u64 previous = s->word, is_entry = (u8)frame_field(s, python->frame_entry) >= python->least_entry;
    u64 code = is_entry && python->has_shims ? 0 : frame_field(s, python->frame_code) & -8;
    u64 position = frame_field(s, python->frame_position);
    u64 copy = python->frame_copy ? (u32)frame_field(s, python->frame_copy) : 0;
    s->cfa = previous;
    // A free-threaded build gives each thread its own copy of the bytecode.
    if (copy && code)
        position -= word_at(word_at(code + python->code_copies) + 8 + 8 * copy);
    else if (python->code_bytecode)
        position -= code + python->code_bytecode;
    // `s->pc` and `s->sp` have the last code object and its cookie, which spares a recursion the work.
    if (code && code != s->pc) {
        s->pc = code, s->sp = cookie_of(s, python, code);
        tell_of_code(s, python, code, s->sp);
    }
    u64 index = s->runtime_start + s->event.runtime_bytes / 8;
    PIN(index);
    if (index > MAX_WORDS + RUNTIME_WORDS)
        return TOO_DEEP;
    *(struct runtime_frame *)&s->words[index] = (struct runtime_frame){code | is_entry, s->sp, position};
    s->event.runtime_bytes += sizeof(struct runtime_frame);
    return s->cfa ? WALKING : ROOT;
}

static long python_step_until_stopped(u32 depth, struct python_walk *walk) {
    walk->scratch->runtime.stop = python_step(walk->scratch, walk->python);
    return walk->scratch->runtime.stop != WALKING;
}

// Whether the thread waits for the GIL, and behind whom; or whether it collects garbage.
GLOBAL int note_gil(struct scratch *s, struct python *python, u64 state) {
    if (!s || !python)
        return 0;
    u64 interpreter = word_at(state + python->thread_interpreter);
    int is_in_futex = s->event.kind == WAIT && call_of(SYSTEM_CALL_NUMBER(&s->at_entry)) == FUTEX;
    if (!is_in_futex && !(u32)word_at(interpreter + python->interpreter_collecting))
        return 0;
    u64 gil = python->gil ?: word_at(interpreter + python->interpreter_gil);
    u64 holder = (u32)word_at(gil + python->gil_locked) == 1 ? word_at(gil + python->gil_holder) : 0;
    if (!is_in_futex)
        s->runtime.doing = holder == state ? COLLECTS_GARBAGE : 0;
    else if (ARGUMENT_0(&s->at_entry) - gil < python->gil_bytes)
        s->runtime.doing = WAITS_FOR_GIL, s->runtime.lock_holder = holder ? word_at(holder + python->thread_id) : 0;
    return 0;
}

// After the native walk, whose frames and cursor take `used` bytes. `pointer` is the thread pointer.
GLOBAL int add_python_frames(struct scratch *s, struct thread *thread, u64 pointer, u64 used) {
    if (!s || !thread)
        return 0;
    struct process *process = process_of(s->event.who.pid);
    // The entry may be older than the process's first event, and so lack its image. If it is an earlier program's, it
    // leads to no state that has this thread's `pthread_t`.
    if (!process || !process->python.interpreters)
        return 0;
    struct python *python = &process->python;
    u64 state = thread->runtime == PYTHON ? thread->runtime_state : 0;
    if (!state || !is_running_on(python, state, pointer))
        state = thread->runtime_state = find_state(s, python, pointer), thread->runtime = PYTHON;
    if (!state)
        return 0;
    thread->task_offsets[0] = python->thread_context, thread->task_offsets[1] = python->thread_greenlet;
    s->runtime = (struct runtime_stack){.thread = word_at(state + python->thread_id), .task = python_task_of(thread)};
    note_gil(s, python, state);
    s->runtime_start = used / 8, s->event.runtime_bytes = sizeof s->runtime;
    s->cfa = top_frame(python, state), s->pc = 0;
    struct python_walk walk = {s, .python = python};
    loop(MAX_FRAMES, python_step_until_stopped, &walk, 0);
    u64 start = s->runtime_start;
    PIN(start);
    if (start <= MAX_WORDS + RUNTIME_WORDS)
        *(struct runtime_stack *)&s->words[start] = s->runtime;
    return 0;
}
