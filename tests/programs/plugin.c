// -DLEAF names the hot function; -DPAD makes the frames of two builds differ.
#include "common.h"

FRAME void LEAF(void) {
    volatile char pad[PAD];
    pad[0] = 0;
    spin(20 * MS + pad[0]);
}

FRAME void entry(void) {
    volatile char pad[PAD];
    LEAF();
    pad[0] = 0;
}
