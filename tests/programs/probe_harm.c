// probe_harm MODE: what a probe could break or misread.
//   table     prints a byte from a table that lies inside a function's symbol
//   calls     calls `handle` until the file `stop` exists. With -DSECOND, it lies elsewhere in the file
//   receive   has `fill` write a text over another
#include "common.h"

int look_up(int);
__asm__(".text\n.globl look_up\n.type look_up,@function\nlook_up: .cfi_startproc\n"
#ifdef __x86_64__
        "lea 1f(%rip),%rax; and $3,%edi; movzbl (%rax,%rdi),%eax; ret\n1: .byte 0xc3,0x90,0x90,0x90\n"
#else
        "adr x1,1f; ldrb w0,[x1,w0,uxtw]; add w0,w0,#3; ret\n1: ret\n"
#endif
        ".cfi_endproc\n.size look_up,.-look_up\n");

#ifdef SECOND
FRAME long added(long count) {
    long sum = 0;
    for (long i = 0; i < count; i++)
        sum += i * i % 7 + (sum >> 3);
    return sum;
}
#endif

FRAME long handle(long number) { return nap(2 * MS), number * 3; }
FRAME void fill(char *text) { strcpy(text, "new"); }
FRAME void done(void) {}

int main(int argc, char **argv) {
    if (MODE("table"))
        printf("%#x\n", look_up(0));
    for (int round = 0; MODE("receive") && round < 5; round++) {
        char text[] = "old";
        fill(text), done();
    }
    if (MODE("calls"))
        say_ready();
    for (long number = 0; MODE("calls") && (argc > 2 ? number < atol(argv[2]) : access("stop", F_OK)); number++) {
        MUST(handle(number) == number * 3);
#ifdef SECOND
        MUST(added(100) > 0);
#endif
    }
}
