// Two functions with the same code, and one with several names.
#include "common.h"

FRAME void leaf(void) { spin(100 * MS); }

INLINE void to_disk(void) { leaf(); }
INLINE void to_socket(void) { leaf(); }
FRAME void save(void) { to_disk(); }
FRAME void send_reply(void) { to_socket(); }

FRAME void fetch(void) { spin(101 * MS); }
void __fetch(void) __attribute__((alias("fetch")));
void old_fetch(void) __attribute__((alias("fetch")));
void retrieve(void) __attribute__((weak, alias("fetch")));

int main(void) { send_reply(), retrieve(); }
