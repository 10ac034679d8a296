// huge_text HOW: copies its hot code onto other memory at the same address, says so, and spins there.
//   anonymous   as with transparent huge pages
//   deleted     onto a file that has no name, as with hugetlbfs
// With -DLIBRARY it is that code alone, and with -DLINKED the rest.
#include "common.h"
#include <sys/mman.h>

#define HOT __attribute__((noipa, section("hot_text")))
void query(void);
char *hot_page(void);

#ifndef LINKED
__asm__(".section hot_text,\"ax\",@progbits\n.p2align 12\n.subsection 1\n.p2align 12\n.text");
HOT void score(void) { spin(300 * MS); }
HOT void query(void) { score(); }
char *hot_page(void) { return (char *)((unsigned long)score & -4096); }
#endif

#ifndef LIBRARY
int main(int argc, char **argv) {
    char copy[4096], *page = hot_page();
    int file = MODE("deleted") ? memfd_create("text", 0) : -1;
    memcpy(copy, page, sizeof copy);
    MUST(file < 0 || !ftruncate(file, sizeof copy));
    int flags = MAP_FIXED | (file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
    MUST(mmap(page, sizeof copy, PROT_READ | PROT_WRITE, flags, file, 0) == page);
    memcpy(page, copy, sizeof copy);
    MUST(!mprotect(page, sizeof copy, PROT_READ | PROT_EXEC));
    say_ready();
    do
        query();
    while (argc > 2);
}
#endif
