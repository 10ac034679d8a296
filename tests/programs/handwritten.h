// Assembly whose CFI is wrong, in the ways in which that of real helpers is. Each takes a number of rounds to spin.
#pragma once

void bare(long), interpreter(long);

#define FUNCTION(name, code) \
    __asm__(".text\n.p2align 4\n.globl " #name "\n.type " #name ",@function\n" #name ": .cfi_startproc\n" code \
            "\n.cfi_endproc\n.size " #name ",.-" #name)

#ifdef __aarch64__
FUNCTION(bare_leaf, "stp x19,x30,[sp,#-16]!; adr x30,bare\n"
                    "1: subs x0,x0,#1; b.ne 1b\n"
                    "ldp x19,x30,[sp],#16; ret");
FUNCTION(bare, "str x30,[sp,#-32]!; bl bare_leaf; ldr x30,[sp],#32; ret");
FUNCTION(interpreter, "str x30,[sp,#-16]!; bl 1f; ldr x30,[sp],#16; ret\n"
                      "1: subs x0,x0,#1; b.ne 1b; ret");
#else
// By its CFI it returns to the start of a function, and then to the place that called `bare`. Both pass for callers.
FUNCTION(bare_leaf, "push %rbx; push %rbp; lea bare(%rip),%rbx; mov %rax,%rbp; push %rbx\n"
                    "1: dec %rdi; jnz 1b\n"
                    "mov %rbp,(%rsp); 2: dec %rsi; jnz 2b\n"
                    "pop %rbx; pop %rbp; pop %rbx; ret");
FUNCTION(bare, "mov (%rsp),%rax; push %r12; mov %rdi,%rsi; call bare_leaf; pop %r12; ret");

// As in LuaJIT, one rule is for the prologue, the instructions and a helper.
FUNCTION(interpreter, ".cfi_def_cfa_offset 32; .cfi_offset rbx,-16\n"
                      "push %rbx; sub $16,%rsp; lea 1f(%rip),%rbx; jmp *%rbx\n"
                      "1: call 3f; lea 2f(%rip),%rbx; jmp *%rbx\n"
                      "2: add $16,%rsp; pop %rbx; ret\n"
                      "3: dec %rdi; jnz 3b; ret");
#endif
