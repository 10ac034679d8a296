// With namesakes_other.c: two static functions of one name.
#include "common.h"

void other(void);

FRAME static void run(void) { spin(100 * MS); }

int main(void) { run(), other(); }
