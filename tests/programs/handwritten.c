// handwritten MODE: spends its time in assembly whose CFI is missing or wrong.
#include "handwritten.h"
#include "common.h"

// As in BLAS: no CFI, an aligned stack, no frame pointer, and a very long way to the `ret`.
void unrolled(long);
#ifdef __aarch64__
__asm__(".text\n.globl unrolled\n.type unrolled,@function\nunrolled:\n"
        "stp x19,x29,[sp,#-16]!; mov x19,sp; and sp,x19,#-4096; mov x29,#1\n"
        "1: .rept 100; mul x1,x1,x1; .endr; subs x0,x0,#1; b.ne 1b\n"
        ".rept 100\n.rept 100\nmul x1,x1,x1\n.endr\ncbz x1,2f\n2:\n.endr\n"
        "mov sp,x19; ldp x19,x29,[sp],#16; ret; .size unrolled,.-unrolled");
#else
__asm__(".text\n.globl unrolled\n.type unrolled,@function\nunrolled:\n"
        "push %rbx; push %rbp; mov %rsp,%rbx; and $-4096,%rsp; mov $1,%ebp\n"
        "1: .rept 100; imul %rax,%rax; .endr; dec %rdi; jnz 1b\n"
        ".rept 100\n.rept 100\nimul %rax,%rax\n.endr\ntest %rax,%rax; jz 2f\n2:\n.endr\n"
        "mov %rbx,%rsp; pop %rbp; pop %rbx; ret; .size unrolled,.-unrolled");
#endif

FRAME void repeat(void (*work)(long), long rounds) {
    for (long until = cpu_time() + 300 * MS; cpu_time() < until;)
        work(rounds);
}

int main(int argc, char **argv) {
    if (MODE("unrolled"))
        repeat(unrolled, 1000);
    if (MODE("bare"))
        repeat(bare, 100000);
    if (MODE("interpreter"))
        repeat(interpreter, 100000);
}
