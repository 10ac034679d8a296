// shapes MODE: spends its time in `leaf`, at the end of a stack that is hard to walk in one way or another.
#include "common.h"
#include <alloca.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

static long leaf_ns = 300 * MS;

// Overwrites the frame pointer, so that callers which keep their frame there need the saved copy.
FRAME void leaf(void *used) {
#ifdef __x86_64__
    __asm__ volatile("mov $1, %%ebp" ::: "rbp");
#endif
    spin(leaf_ns);
}

FRAME void plain(void) { leaf(NULL); }
FRAME void descend(int depth) { depth > 1 ? descend(depth - 1) : leaf(NULL); }

FRAME void huge(void) {
    char frame[1 << 20];
    leaf(memset(frame, 1, sizeof frame));
}

FRAME void realigned(int size) {
    _Alignas(64) char aligned[64];
    leaf(memcpy(alloca(size), memset(aligned, 1, sizeof aligned), size));
}

#ifndef NO_ASSEMBLY
// One keeps its frame in a saved register. The other keeps it in memory, behind an expression that no table holds.
void in_register(void), by_expression(void);
#ifdef __aarch64__
__asm__(".text\n.type in_register,@function\nin_register: .cfi_startproc\n"
        "stp x19,x30,[sp,#-16]!; .cfi_def_cfa_offset 16; .cfi_offset x19,-16; .cfi_offset x30,-8\n"
        "mov x19,sp; .cfi_def_cfa_register x19\n"
        "and sp,x19,#-256; bl by_expression; mov sp,x19; .cfi_def_cfa_register sp\n"
        "ldp x19,x30,[sp],#16; .cfi_def_cfa_offset 0; .cfi_restore x19; .cfi_restore x30\n"
        "ret; .cfi_endproc; .size in_register,.-in_register\n"
        ".type by_expression,@function\nby_expression: .cfi_startproc\n"
        "mov x9,sp; .cfi_def_cfa_register x9\n"
        "sub sp,sp,#32; stp x9,x30,[sp,#16]; .cfi_offset x30,-8\n"
        // *(sp + 2 * 8)
        ".cfi_escape 0x0f,7,0x8f,0,0x32,0x38,0x1e,0x22,0x06\n"
        "bl leaf; ldp x9,x30,[sp,#16]; mov sp,x9; .cfi_def_cfa sp,0; .cfi_restore x30\n"
        "ret; .cfi_endproc; .size by_expression,.-by_expression\n");
#else
__asm__(".text\n.type in_register,@function\nin_register: .cfi_startproc\n"
        "push %rbx; .cfi_def_cfa_offset 16; .cfi_offset rbx,-16\n"
        "mov %rsp,%rbx; .cfi_def_cfa_register rbx\n"
        "and $-256,%rsp; call by_expression; mov %rbx,%rsp; .cfi_def_cfa_register rsp\n"
        "pop %rbx; .cfi_def_cfa_offset 8\n"
        "ret; .cfi_endproc; .size in_register,.-in_register\n"
        ".type by_expression,@function\nby_expression: .cfi_startproc\n"
        "mov %rsp,%rax; .cfi_def_cfa_register rax\n"
        "sub $40,%rsp; mov %rax,16(%rsp)\n"
        // *(rsp + 2 * 8) + 8
        ".cfi_escape 0x0f,9,0x77,0,0x32,0x38,0x1e,0x22,0x06,0x23,8\n"
        "call leaf; mov 16(%rsp),%rsp; .cfi_def_cfa rsp,8\n"
        "ret; .cfi_endproc; .size by_expression,.-by_expression\n");
#endif
#endif

FRAME void on_inner_signal(int number) { leaf(NULL); }
FRAME void on_outer_signal(int number) { raise(SIGUSR2); }

FRAME void signalled(void) {
    sigaltstack(&(stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_outer_signal}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_inner_signal, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
}

#ifdef __GLIBC__
FRAME void coroutine(void) {
    static ucontext_t caller, callee;
    getcontext(&callee);
    callee.uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, callee.uc_link = &caller;
    makecontext(&callee, plain, 0);
    swapcontext(&caller, &callee);
}
#endif

FRAME void vforked(void) {
    if (!vfork()) {
        leaf(NULL);
        _exit(0);
    }
    wait(NULL);
}

FRAME void in_kernel(void) {
    static char buffer[1 << 20];
    int fd = open("/dev/urandom", O_RDONLY);
    for (long until = cpu_time() + leaf_ns; cpu_time() < until;)
        MUST(read(fd, buffer, sizeof buffer) > 0);
}

// Most of its time goes into freeing memory, after the kernel has let go of the stack.
FRAME void costly_exit(void) {
    char *memory = mmap(NULL, 1 << 30, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, 1 << 30, MADV_NOHUGEPAGE);
    for (long page = 0; page < 1 << 30; page += 4096)
        memory[page] = 1;
    _exit(0);
}

FRAME void *worker(void *leader) {
    if (leader)
        pthread_join((pthread_t)leader, NULL);
    plain();
    return NULL;
}

FRAME void many_threads(void) {
    pthread_t threads[300];
    leaf_ns = 2 * MS;
    for (int i = 0; i < 300; i++)
        threads[i] = start(worker, 0);
    for (int i = 0; i < 300; i++)
        pthread_join(threads[i], NULL);
}

FRAME void many_processes(char *self) {
    for (int i = 0; i < 300; i++) {
        if (!fork())
            _exit(execl(self, self, "brief", NULL));
        wait(NULL);
    }
}

// Runs itself from a file that never had a path.
FRAME void from_memory(char *self) {
    int copy = memfd_create("anonymous", 0), original = open(self, O_RDONLY);
    char bytes[4096], *arguments[] = {self, "plain", NULL};
    for (long length; (length = read(original, bytes, sizeof bytes)) > 0;)
        MUST(write(copy, bytes, length) == length);
    fexecve(copy, arguments, environ);
}

int main(int argc, char **argv) {
    if (MODE("brief"))
        leaf_ns = 2 * MS;
    if (MODE("endless"))
        leaf_ns = 60000 * MS, say_ready();
    if (MODE("deleted"))
        MUST(unlink(argv[0]) == 0);
    if (MODE("plain") || MODE("brief") || MODE("endless") || MODE("deleted"))
        plain();
    if (MODE("deep"))
        descend(atoi(argv[2]));
    if (MODE("huge"))
        huge();
    if (MODE("realigned"))
        realigned(48);
#ifndef NO_ASSEMBLY
    if (MODE("assembly"))
        in_register();
#endif
    if (MODE("signals"))
        signalled();
#ifdef __GLIBC__
    if (MODE("coroutine"))
        coroutine();
#endif
    if (MODE("vfork"))
        vforked();
    if (MODE("kernel"))
        in_kernel();
    if (MODE("exit"))
        costly_exit();
    if (MODE("threads"))
        many_threads();
    if (MODE("processes"))
        many_processes(argv[0]);
    if (MODE("memfd"))
        from_memory(argv[0]);
    if (MODE("leaderless"))
        start(worker, (long)pthread_self()), pthread_exit(NULL);
}
