// Input for gcc: the macros expand to 128 small bytecode interpreters, a few seconds of work at -O2.
#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t mix(uint64_t value, unsigned rounds) {
    for (unsigned round = 0; round < rounds; round++)
        value = (value ^ value >> 29) * 0x9e3779b97f4a7c15 + round;
    return value;
}

#define MACHINE(seed) \
    uint64_t machine_##seed(const uint8_t *code, size_t length, uint64_t *memory) { \
        uint64_t registers[8] = {seed}; \
        for (size_t at = 0; at + 2 < length; at += 3) { \
            uint64_t *target = &registers[code[at + 1] % 8], source = memory[code[at + 2]]; \
            switch (code[at]) { \
            case 0: \
                *target += source * (seed + 3); \
                break; \
            case 1: \
                *target = source / (seed + 7); \
                break; \
            case 2: \
                *target = mix(source, seed % 5 + 1); \
                break; \
            case 3: \
                at += *target < source ? 3 * seed : 0; \
                break; \
            case 4: \
                memcpy(memory, registers, sizeof registers); \
                break; \
            case 5: \
                for (size_t cell = 0; cell < source; cell++) \
                    memory[cell] ^= mix(*target + cell, 2); \
                break; \
            default: \
                return *target; \
            } \
        } \
        return registers[0]; \
    }

#define TIMES_4(prefix) MACHINE(prefix##0) MACHINE(prefix##1) MACHINE(prefix##2) MACHINE(prefix##3)
#define TIMES_16(prefix) TIMES_4(prefix##0) TIMES_4(prefix##1) TIMES_4(prefix##2) TIMES_4(prefix##3)
#define TIMES_64(prefix) TIMES_16(prefix##0) TIMES_16(prefix##1) TIMES_16(prefix##2) TIMES_16(prefix##3)

TIMES_64(1)
TIMES_64(2)
