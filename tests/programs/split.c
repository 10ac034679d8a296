// The time is in an inlined function, whose code lies in several ranges.
#include "common.h"

INLINE void inner(int rounds) {
    if (__builtin_expect(rounds > 100, 0))
        abort();
    spin(rounds * 80 * MS);
}

FRAME void outer(int rounds) { inner(rounds); }

int main(int argc, char **argv) { outer(argc); }
