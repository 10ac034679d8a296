// Single-steps itself through varied code. At each instruction it prints the time, the place and its callers, and then
// sleeps in the signal handler so that the profiler walks the same stack. The callers come from libgcc's unwinder
// with -DLIBGCC, and otherwise from watching every call and return.
//
// AArch64 has no flag for that. There it steps a child, which is stopped for as long.
#include "common.h"
#include <alloca.h>
#include <link.h>
#include <math.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <ucontext.h>
#ifdef LIBGCC
#include <unwind.h>
#else
#include "handwritten.h"
#endif

// Longer than the sampling period, so that every pause is kept. Ticks are slow under emulation.
#ifdef __aarch64__
#define PAUSE (1200 * US)
#else
#define PAUSE (120 * US)
#endif

enum { MAX_DEPTH = 64 };
static unsigned long places[MAX_DEPTH];
static int depth;
volatile long sink;

#ifdef LIBGCC
static _Unwind_Reason_Code note(struct _Unwind_Context *frame, void *pc) {
    if ((depth || _Unwind_GetIP(frame) == (unsigned long)pc) && _Unwind_GetIP(frame) && depth < MAX_DEPTH)
        places[depth++] = _Unwind_GetIP(frame);
    return _URC_NO_REASON;
}

static void find_places(unsigned long pc, unsigned long *sp) {
    depth = 0;
    _Unwind_Backtrace(note, (void *)pc);
}
#elif defined __x86_64__
static void find_places(unsigned long pc, unsigned long *sp) {
    static unsigned long last_pc, *last_sp, *slots[MAX_DEPTH];
    static int calls;
    while (calls && slots[calls - 1] < sp)
        calls--;
    if (sp == last_sp - 1 && *sp - last_pc - 1 < 15 && *sp != pc)
        slots[calls++] = sp;
    last_pc = pc, last_sp = sp;
    for (places[0] = pc, depth = 1; depth <= calls; depth++)
        places[depth] = *slots[calls - depth];
}
#endif

static char *append(char *end, unsigned long number) {
    for (int shift = 60; shift >= 0; shift -= 4)
        *end++ = "0123456789abcdef"[number >> shift & 15];
    return *end++ = ' ', end;
}

INLINE void pause_and_print(long from) {
    nap(PAUSE);
    char line[17 * (MAX_DEPTH + 2)], *end = append(append(line, from), now());
    for (int i = 0; i < depth; i++)
        end = append(end, places[i]);
    end[-1] = '\n';
    sink = write(1, line, end - line);
}

FRAME int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }
FRAME void touch(void *used) { sink += *(char *)used; }

FRAME void realigned(int size) {
    _Alignas(64) char aligned[64] = {1};
    touch(memcpy(alloca(size), aligned, size));
}

FRAME void dynamic(int size) {
    char array[size];
#ifndef LIBGCC // which crashes where gcc's rules for such an epilogue are wrong
    realigned(size);
#endif
    touch(memset(array, 1, size));
}

FRAME void varied(void) {
    int numbers[] = {5, 3, 9, 1, 7, 2};
    char text[100];
    qsort(numbers, 6, sizeof *numbers, compare);
    snprintf(text, sizeof text, "%s %d %.2f", "x", numbers[0], sin(sink));
    sink += strtod(text + 4, NULL) + getppid();
    // The vDSO reads its clock in a loop that single steps are too slow to leave.
    sink += clock_getres(CLOCK_MONOTONIC, &(struct timespec){});
#if defined __GLIBC__ && defined __x86_64__
    sink += time(NULL);
#endif
    char *copy = strdup(text);
    touch(copy);
    free(copy);
    dynamic(24);
#ifndef LIBGCC
    bare(2), interpreter(2);
#endif
}

#ifdef __aarch64__
FRAME void step_through(void) {
    pid_t child = fork();
    if (!child)
        ptrace(PTRACE_TRACEME, 0, 0, 0), raise(SIGSTOP), varied(), _exit(0);
    struct user_regs_struct at = {};
    unsigned long returns[MAX_DEPTH], stack_pointers[MAX_DEPTH];
    MUST(waitpid(child, NULL, 0) == child);
    for (int calls = -1; calls;) {
        long from = now();
        unsigned long last_pc = at.pc;
        MUST(!ptrace(PTRACE_SINGLESTEP, child, 0, 0) && waitpid(child, NULL, 0) == child);
        MUST(!ptrace(PTRACE_GETREGSET, child, NT_PRSTATUS, &(struct iovec){&at, sizeof at}));
        if (calls < 0 && at.pc == (unsigned long)varied)
            calls = 0;
        if (calls > 0 && at.pc == returns[calls - 1] && at.sp == stack_pointers[calls - 1])
            calls--;
        else if (calls >= 0 && at.regs[30] == last_pc + 4 && at.pc != last_pc + 4)
            stack_pointers[calls] = at.sp, returns[calls++] = at.regs[30];
        for (places[0] = at.pc, depth = 1; depth <= calls; depth++)
            places[depth] = returns[calls - depth];
        if (calls > 0)
            pause_and_print(from);
    }
    ptrace(PTRACE_DETACH, child, 0, 0), wait(NULL);
}
#else
FRAME void on_step(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    find_places(registers[REG_RIP], (unsigned long *)registers[REG_RSP]);
    pause_and_print(now());
}

// Calls `varied` with the trap flag set.
void traced(void);
__asm__(".text\n.type traced,@function\ntraced: .cfi_startproc\n"
        "push %rax; pushf; .cfi_def_cfa_offset 24; orq $0x100,(%rsp); popf; .cfi_def_cfa_offset 16\n"
        "nop; nop; call varied\n"
        "pushf; .cfi_def_cfa_offset 24; andq $~0x100,(%rsp); popf; .cfi_def_cfa_offset 16\n"
        "pop %rax; .cfi_def_cfa_offset 8; ret; .cfi_endproc; .size traced,.-traced\n");

FRAME void step_through(void) {
    // Binds what the handler calls, so that it never enters the dynamic linker on top of itself.
    find_places(0, (unsigned long *)places), nap(now() % 2), sink = write(1, "", 0);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    traced();
}
#endif

static int print_module(struct dl_phdr_info *module, size_t size, void *unused) {
    return printf("module %lx %s\n", (unsigned long)module->dlpi_addr, module->dlpi_name), 0;
}

int main(void) {
    dl_iterate_phdr(print_module, NULL);
    printf("module %lx [vdso]\n", getauxval(AT_SYSINFO_EHDR));
    fflush(stdout);
    prctl(PR_SET_TIMERSLACK, 1);
    step_through();
}
