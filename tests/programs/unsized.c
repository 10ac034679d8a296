// Assembly without `.size` or unwind entries, and behind it a function without a symbol, as GHC leaves them.
#include "common.h"

void by_hand(long rounds), (*nameless(void))(long rounds);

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

INLINE void repeat(void (*function)(long)) {
    for (long until = cpu_time() + 150 * MS; cpu_time() < until;)
        function(1000000);
}

FRAME void first(void) { repeat(by_hand); }
FRAME void second(void) { repeat(nameless()); }

int main(void) { first(), second(); }
