// calls MODE: spends its time in system calls.
#include "common.h"
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { PAD = 256 << 10, STACK_BYTES = 1 << 20 };
static int noise, zeros;
static char buffer[8 << 20];

FRAME void fill(int fd, long bytes) { MUST(read(fd, buffer, bytes) > 0); }

// The two have the same depth, and differ in the kernel.
FRAME void from_noise(long bytes) { fill(noise, bytes); }
FRAME void from_zeros(long bytes) { fill(zeros, 8 * bytes); }

FRAME void long_calls(void) {
    // However slow they are, some come after the recorder has filled its tables.
    for (long until = cpu_time() + 400 * MS, count = 0; count < 8 || cpu_time() < until; count++)
        from_noise(sizeof buffer);
}

static void ignore(int signal) {}

// With calls that do not exist and signals between them, which both look like a call that is still going on.
static void *alternate(void *unused) {
    for (long until = cpu_time() + 150 * MS; cpu_time() < until;) {
        for (int i = 0; i < 50; i++)
            from_noise(1024), syscall(9999), from_zeros(1024);
        raise(SIGUSR1);
    }
    return NULL;
}

// Its wake-ups preempt the others anywhere, in the hook on the end of a call too.
static _Atomic int is_over;
static void *interrupt(void *unused) {
    while (!is_over)
        nap(50 * US);
    return NULL;
}

FRAME void crowd(void) {
    stay_on_this_cpu(), signal(SIGUSR1, ignore);
    pthread_t interrupter = start(interrupt, 0), threads[6];
    for (int i = 0; i < 6; i++)
        threads[i] = start(alternate, 0);
    for (int i = 0; i < 6; i++)
        pthread_join(threads[i], NULL);
    is_over = 1, pthread_join(interrupter, NULL);
}

// Keeps dropping the pages that have its callers' return addresses. The file still has them.
FRAME void forgetful(char *own_frame_ends) {
    char *from = (char *)((long)(own_frame_ends + PAD / 2) & -4096);
    for (long until = cpu_time() + 400 * MS; cpu_time() < until;)
        MUST(!madvise(from, PAD, MADV_DONTNEED)), from_noise(1 << 20);
}

FRAME void lower(void) {
    char pad[PAD];
    forgetful(pad);
}

FRAME void *upper(void *unused) {
    char pad[PAD];
    lower();
    __asm__ volatile("" ::"r"(pad));
    return NULL;
}

FRAME void on_a_mapped_stack(void) {
    int file = open("stack", O_RDWR | O_CREAT, 0600);
    MUST(file >= 0 && !ftruncate(file, STACK_BYTES));
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, mmap(0, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), STACK_BYTES);
    MUST(!pthread_create(&thread, &attributes, upper, NULL));
    pthread_join(thread, NULL);
}

FRAME void endless_call(void) {
    say_ready();
    char *much = mmap(0, 1 << 30, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    for (;;)
        MUST(read(noise, much, 1 << 28) > 0);
}

FRAME void between_children(void) { spin(100 * US); }

FRAME void forks(void) {
    long own = 0;
    stay_on_this_cpu();
    for (int i = 0; i < 2000; i++) {
        long before = cpu_time();
        between_children();
        own += cpu_time() - before;
        vfork() ? (void)wait(NULL) : _exit(0);
    }
    printf("{\"own\": %ld}\n", own);
}

FRAME void descend(int depth, void (*then)(void)) { depth ? descend(depth - 1, then) : then(); }

FRAME void short_calls(void) {
    long from = cpu_time(), count = 2000000;
    for (long i = 0; i < count; i++)
        syscall(SYS_getppid);
    printf("{\"call_ns\": %ld}\n", (cpu_time() - from) / count);
}

int main(int argc, char **argv) {
    noise = open("/dev/urandom", O_RDONLY), zeros = open("/dev/zero", O_RDONLY);
    if (MODE("long"))
        descend(40, long_calls);
    if (MODE("short"))
        short_calls();
    if (MODE("mixed"))
        spin(400 * MS), long_calls(), printf("{\"cpu\": %ld}\n", cpu_time());
    if (MODE("crowd"))
        crowd();
    if (MODE("dropped"))
        on_a_mapped_stack();
    if (MODE("endless"))
        endless_call();
    if (MODE("forks"))
        forks();
}
