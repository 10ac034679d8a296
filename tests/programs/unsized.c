// Assembly without `.size` or unwind entries, and behind it a function without a symbol, as GHC leaves them.
#include "common.h"

void by_hand(long rounds), (*nameless(void))(long rounds);

#ifdef __aarch64__
__asm__(".text\n"
        ".globl by_hand, nameless\n"
        "by_hand: cbnz x0, 1f; ret\n"
        "1: subs x0, x0, #1; b.ne 1b; ret\n"
        "nameless: adrp x0, .Laddress; ldr x0, [x0, #:lo12:.Laddress]; ret\n"
        ".Lnameless: subs x0, x0, #1; b.ne .Lnameless; ret\n"
        ".data\n"
        ".balign 8; .Laddress: .quad .Lnameless\n"
        ".text\n");
#else
__asm__(".text\n"
        ".globl by_hand, nameless\n"
        "by_hand: test %rdi, %rdi\n"
        "   jnz 1f\n"
        "   ret\n"
        "1: dec %rdi\n"
        "   jnz 1b\n"
        "   ret\n"
        "nameless: mov .Laddress(%rip), %rax\n"
        "   ret\n"
        ".Lnameless: dec %rdi\n"
        "   jnz .Lnameless\n"
        "   ret\n"
        ".data\n"
        ".Laddress: .quad .Lnameless\n"
        ".text\n");
#endif

INLINE void repeat(void (*function)(long)) {
    for (long until = cpu_time() + 150 * MS; cpu_time() < until;)
        function(1000000);
}

FRAME void first(void) { repeat(by_hand); }
FRAME void second(void) { repeat(nameless()); }

int main(void) { first(), second(); }
