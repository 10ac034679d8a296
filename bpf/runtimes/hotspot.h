// SPDX-License-Identifier: MIT OR GPL-2.0-only
// HotSpot's frames. hotspot/walk.rs in the runtimes crate is its twin and explains them.
#pragma once
#include "runtimes/generated.h"

enum { FREE_SEGMENT = 255, MOST_HOPS = 24, LARGEST_JAVA_FRAME = 1 << 16, SEARCHED_SLOTS = 32 };
enum { BYTECODE_POINTER = 13, SENDER_SP_SLOT = -8, METHOD_SLOT = -24, LARGEST_STUB = 1024, MOST_MOVED_BYTES = 256 };

// Reads the header of the block into `s->object`, and says whether the block has the address.
GLOBAL int load_block(struct scratch *s, u64 block, u64 address) {
    u64 bytes = s ? s->jit.hotspot.header_bytes : 0;
    PIN(bytes);
    return s && bytes <= sizeof s->object && !read_user(s->object, bytes, block) &&
           (u8)field(s, s->jit.hotspot.block_used) && address - block < (u32)field(s, s->jit.hotspot.blob_size) + 16;
}

// 0 if none has the address.
GLOBAL u64 find_block(struct scratch *s, u64 address) {
    if (!s)
        return 0;
    struct hotspot *vm = &s->jit.hotspot;
    struct known_block *known = &s->blocks[(address + s->event.version) * GOLDEN_RATIO >> (64 - CACHE_BITS)];
    if (known->address == address + s->event.image && load_block(s, known->block, address))
        return known->block;
    struct code_heap heap = address >= vm->heaps[2].start   ? vm->heaps[2]
                            : address >= vm->heaps[1].start ? vm->heaps[1]
                                                            : vm->heaps[0];
    u64 segment = (address - heap.start) >> vm->segment_bits;
    u8 back = FREE_SEGMENT;
    for (u32 hops = 0; hops < MOST_HOPS; hops++, segment -= back)
        if (read_user(&back, 1, heap.segments + segment) || !back || back == FREE_SEGMENT)
            break;
    u64 block = heap.start + (segment << vm->segment_bits);
    if (back || !load_block(s, block, address))
        return 0;
    *known = (struct known_block){address + s->event.image, block};
    return block;
}

// 0 for what is no method.
GLOBAL u32 cookie_of_method(struct scratch *s, u64 method) {
    if (!s || method % 8)
        return 0;
    struct hotspot *vm = &s->jit.hotspot;
    if (read_user(s->object, 64, word_at(method + vm->method_const)))
        return 0;
    u64 name = word_at(word_at(field(s, vm->const_pool) + vm->pool_class) + vm->class_name);
    return name ? mix(mix(mix(name, (u16)word_at(name + vm->symbol_hash)), (u16)field(s, vm->const_name)), 0) >> 32 | 1
                : 0;
}

INLINE int returns_to_java(struct scratch *s, u64 slot) { return load(s, slot) && is_generated(s, s->word); }

// On x86-64, it is rax that has a return address for a while.
INLINE int is_linked_to_java(struct scratch *s) { return get(s, LINK) && is_generated(s, s->word); }

// The interpreter and the adapters have the caller's stack pointer in a register while they move arguments.
INLINE u64 passed_sp(struct scratch *s) {
    u32 number = s->jit.hotspot.thread_mounted ? SENDER_SP : OLD_SENDER_SP;
    return s->interrupted && get(s, number) && s->word - s->sp + 1024 < LARGEST_JAVA_FRAME ? s->word : 0;
}

// With a link register, that stack pointer is all that tells of a frame which is yet to be built.
GLOBAL u64 sp_of_entering(struct scratch *s) {
    u64 sender_sp = s ? passed_sp(s) : 0;
    if (!HAS_LINK_REGISTER || !s || !sender_sp)
        return sender_sp;
    int is_from_compiled =
        is_linked_to_java(s) && s->word - s->jit.hotspot.interpreter >= s->jit.hotspot.interpreter_bytes;
    return is_from_compiled && !(get(s, FP) && s->word >= s->sp && s->word < sender_sp) ? sender_sp : 0;
}

GLOBAL int enter_interpreter(struct scratch *s, u64 sender_sp) {
    if (!s)
        return BAD_FRAME;
    if (HAS_LINK_REGISTER ? is_linked_to_java(s) : returns_to_java(s, s->sp))
        return return_from(s, s->word, sender_sp, 0);
    u64 fp = get(s, FP) ? s->word : 0, saved = fp - s->sp <= 16 ? fp : s->sp;
    if (returns_to_java(s, saved + 8))
        return return_from(s, s->word, sender_sp, saved);
    return is_linked_to_java(s) ? return_from(s, s->word, sender_sp, 0) : BAD_FRAME;
}

GLOBAL int leave_interpreted(struct scratch *s) {
    if (!s)
        return BAD_FRAME;
    if (!get(s, FP))
        return REGISTER_LOST;
    u64 fp = s->word;
    if (fp % 8 || fp - s->sp > LARGEST_JAVA_FRAME)
        return BAD_FRAME;
    if (!load(s, fp + METHOD_SLOT))
        return UNREADABLE;
    u64 method = s->word;
    u32 cookie = fp - s->sp >= INTERPRETER_FRAME_BYTES ? cookie_of_method(s, method) : 0;
    if (cookie) {
        if (!(s->interrupted && get(s, BYTECODE_POINTER)))
            load(s, fp + BYTECODE_SLOT);
        if (!refer(s, method, cookie, s->word - method))
            return TOO_DEEP;
    }
    if (!load(s, fp + SENDER_SP_SLOT))
        return UNREADABLE;
    // On AArch64 a callee's frame lies in the part of an interpreted caller's that is not in use.
    u64 sender_sp = HAS_LINK_REGISTER && fp - s->word < LARGEST_JAVA_FRAME ? fp + 16 : s->word;
    return sender_sp - fp - 1 < LARGEST_JAVA_FRAME && returns_to_java(s, fp + 8)
               ? return_from(s, s->word, sender_sp, fp)
               : BAD_FRAME;
}

GLOBAL int leave_stub(struct scratch *s) {
    if (!s)
        return BAD_FRAME;
    if (s->interrupted && HAS_LINK_REGISTER) {
        u64 sender_sp = passed_sp(s), link = is_linked_to_java(s) ? s->word : 0;
        s32 depth = frameless_depth(word_at(s->pc));
        if (depth != HAS_FRAME && get(s, LINK))
            return return_from(s, s->word, s->sp + depth, 0);
        if (link && link - s->pc + LARGEST_STUB > 2 * LARGEST_STUB && !has_saved_link(s))
            return return_from(s, link, sender_sp - s->sp <= MOST_MOVED_BYTES ? sender_sp : s->sp, 0);
    } else if (s->interrupted) {
        u64 sender_sp = passed_sp(s);
        if (returns_to_java(s, s->sp))
            return return_from(s, s->word, sender_sp ?: s->sp + 8, 0);
        if (frameless_depth(word_at(s->pc)) == 16 && load(s, s->sp + 8))
            return return_from(s, s->word, s->sp + 16, s->sp);
        if (sender_sp && is_linked_to_java(s))
            return return_from(s, s->word, sender_sp, 0);
    } else if (s->pc != s->jit.hotspot.call_stub_return && is_return_barrier(word_at(s->pc)))
        return NO_UNWIND_INFO;
    if (!get(s, FP))
        return REGISTER_LOST;
    u64 fp = s->word;
    if (fp % 8 || fp - s->sp > LARGEST_JAVA_FRAME)
        return NO_UNWIND_INFO;
    return load(s, fp + 8) ? return_from(s, s->word, fp + 16, fp) : UNREADABLE;
}

static long is_return_address(u32 index, struct scratch **scratch) {
    struct scratch *s = *scratch;
    s->cfa += 8;
    u64 is_found = returns_to_java(s, s->cfa - 8);
    PIN(is_found); // so that the verifier sees a result of 0 or 1
    return is_found & 1;
}

GLOBAL int leave_compiled(struct scratch *s, u64 frame_bytes, s32 to_complete) {
    if (!s)
        return BAD_FRAME;
    enum built built = WHOLE_FRAME;
    if (s->interrupted && !read_user(&s->instructions, CODE_AROUND, s->pc - CODE_BEFORE))
        built = built_at(&s->instructions, to_complete);
    s->cfa = s->sp + (built == NO_FRAME ? RETURN_ADDRESS_BYTES : built == ONLY_FRAME_RECORD ? 16 : frame_bytes);
    if (HAS_LINK_REGISTER && (built == NO_FRAME || built == ALL_BUT_FRAME_RECORD))
        return is_linked_to_java(s) ? return_from(s, s->word, s->cfa, 0) : BAD_FRAME;
    if (!load(s, s->cfa - 8))
        return UNREADABLE;
    if (!is_generated(s, s->word)) {
        struct scratch *scratch = s;
        loop(SEARCHED_SLOTS, is_return_address, &scratch, 0);
        if (!returns_to_java(s, s->cfa - 8))
            return BAD_FRAME;
        s->found_by = SOURCE_CODE;
    }
    return return_from(s, s->word, s->cfa, built == WHOLE_FRAME || built == ONLY_FRAME_RECORD ? s->cfa - 16 : 0);
}

// The frame has been pushed.
GLOBAL int hotspot_step(struct scratch *s) {
    if (!s)
        return BAD_FRAME;
    struct hotspot *vm = &s->jit.hotspot;
    if (!s->java_thread && s->pc != vm->call_stub_return && get(s, JAVA_THREAD))
        s->java_thread = s->word;
    u64 address = s->pc - !s->interrupted;
    if (address - vm->interpreter < vm->interpreter_bytes) {
        u64 sender_sp = sp_of_entering(s);
        return sender_sp ? enter_interpreter(s, sender_sp) : leave_interpreted(s);
    }
    if (s->pc == vm->call_stub_return)
        return leave_stub(s);
    u64 block = find_block(s, address), blob = block + vm->block_bytes;
    if (!block)
        return BAD_FRAME;
    u64 code = vm->has_offsets ? blob + (u32)field(s, vm->blob_code) : field(s, vm->blob_code);
    u32 compile_id = 0;
    if ((u16)field(s, vm->blob_header_size) == vm->nmethod_bytes) {
        compile_id = field(s, vm->compile_id);
        u64 handler = field(s, vm->deopt_handler), other = field(s, vm->other_deopt_handler);
        if (vm->has_offsets)
            handler = blob + (u32)handler, other = blob + (u32)other;
        if ((s->pc == handler || s->pc == other) && load(s, s->sp + (s32)field(s, vm->original_pc)))
            address = s->word - 1;
    }
    s32 frame_words = field(s, vm->blob_frame_size), complete = (s16)field(s, vm->blob_frame_complete);
    if (!refer(s, block, compile_id, address - block))
        return TOO_DEEP;
    return frame_words > 0 ? leave_compiled(s, 8 * (u64)frame_words, complete < 0 ? 0 : code + complete - s->pc)
                           : leave_stub(s);
}
