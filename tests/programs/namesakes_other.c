// A part of namesakes.c.
#include "common.h"

FRAME static void run(void) { spin(50 * MS); }

FRAME void other(void) { run(); }
