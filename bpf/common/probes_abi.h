// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the program on uprobes and the recorder share. probes/abi.rs in the capture crate is checked against it.
#pragma once
#include "arch/arch.h"

enum { MAX_FETCHES = 8, MAX_STEPS = 6, MAX_TEXTS = 4, TEXT_BYTES = 512, NO_FETCH = 255 };
// After the registers. From BASE_SAVED on come those that may hold arguments, as they were at the function's entry.
enum { BASE_PC = 32, BASE_THREAD_POINTER, BASE_ZERO, BASE_SAVED = 48, BASE_COUNT = 64 };
enum { SAVED_REGISTERS = BASE_COUNT - BASE_SAVED };
// A guess is an offset, which is a multiple of 8, plus the index of a text.
enum { MAX_OFFSET = 2048 };
enum { REWIND_NEVER, REWIND_ALWAYS, REWIND_UNLESS_PUSHED };
enum { HAS_TEXT = 1, IS_CUT = 2, IS_GUESS = 4 };

// At a return of a TLS library's function, these are in a site's `guess`.
enum { HAS_PLAINTEXT = 1, WRITES_PLAINTEXT = 2, COUNTS_APART = 4 };

struct step {
    s32 add;
    u8 adds_guess, loads, bytes, is_signed;
};

struct fetch {
    u64 offset;
    u8 base, index, scale, step_count;
    u32 unused;
    struct step steps[MAX_STEPS];
};

struct site {
    struct fetch fetches[MAX_FETCHES];
    u16 guess;
    u8 searches, lacks_offset, fetch_count, text_count;
    u8 rewind;              // with REWIND_UNLESS_PUSHED, plus the register
    u8 function;            // tells apart the functions that share a frame
    u8 texts[MAX_TEXTS][2]; // the fetches of its start and its length
    s32 depth;              // of the stack pointer below where it was at the entry
    u8 saves, repeats, restores, is_go;
};

// The text follows.
struct hit_header {
    u64 time, image, pc, values[MAX_FETCHES];
    u32 pid, tid, site;
    u32 lost;     // hits that found the ring full before this one
    u32 spent_ns; // in this program
    u16 guess;
    u8 failed, flags;
};
