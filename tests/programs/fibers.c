// fibers MODE: spins on a stack of its own, which begins as that of some fiber library does.
#include "common.h"

FRAME void leaf(void) { spin(300 * MS); }
FRAME void first(void) { leaf(), _exit(0); }

// The byte before `planted` has another function's rule.
void planted(void);
__asm__(".text\n.cfi_startproc; ret; .cfi_endproc\n"
        ".type planted,@function\nplanted: .cfi_startproc; .long 0xb0f; .cfi_endproc; .size planted,.-planted");

int main(int argc, char **argv) {
    unsigned long *top = (unsigned long *)aligned_alloc(16, 1 << 16) + (1 << 13);
    // Ruby's and Rust's generator have zero.
    top[-1] = MODE("minicoro") ? 0xdeaddeaddeaddead : MODE("libco") ? (unsigned long)planted : MODE("junk") ? 24 : 0;
#ifdef __x86_64__
    __asm__ volatile("mov %0,%%rsp; jmp *%1" : : "r"(top - 1), "r"(first) : "memory");
#else
    __asm__ volatile("mov sp,%0; ldr x30,[%0,#-8]; br %1" : : "r"(top), "r"(first) : "x30", "memory");
#endif
}
