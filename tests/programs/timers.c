// Work that keeps time with the profiler's clock. It prints the CPU time of each function, and of the process.
//   loop       two equal functions on an absolute timer of 1 ms
//   naps       work after each of many sleeps of a little under 1 ms, which timer slack pulls onto the ticks
//   timeouts   100 threads that work after timeouts with a millisecond of slack
//   beside     the same on one CPU, where another thread runs all the time
//   starved    sleeps and wakes at the lowest priority, on a CPU where another thread runs all the time
#include "common.h"
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum { SLEEPERS = 100 };
static _Atomic long first_ns, second_ns, is_over;

INLINE long work(long ns) {
    long began = cpu_time();
    while (cpu_time() - began < ns)
        for (int i = 0; i < 10000; i++)
            __asm__ volatile("");
    return cpu_time() - began;
}

FRAME static void first(long ns) { first_ns += work(ns); }
FRAME static void second(long ns) { second_ns += work(ns); }

static void *time_out(void *number) {
    nap((long)number * 1997 * US);
    // A `poll` of a second has as much.
    MUST(prctl(PR_SET_TIMERSLACK, MS) == 0);
    for (int round = 0; round < 10; round++) {
        poll(NULL, 0, 200);
        first(600 * US);
    }
    return NULL;
}

static void *hog(void *unused) {
    while (!is_over)
        second(10 * MS);
    return NULL;
}

static void *starve(void *unused) {
    long began = now(), ran, queued;
    pthread_setname_np(pthread_self(), "starved");
    MUST(setpriority(PRIO_PROCESS, 0, 19) == 0);
    while (now() - began < 2000 * MS) {
        nap(2 * MS);
        first(500 * US);
    }
    FILE *totals = fopen("/proc/thread-self/schedstat", "r");
    MUST(totals && fscanf(totals, "%ld %ld", &ran, &queued) == 2);
    // The recorder reads a thread's totals while it lives.
    nap(300 * MS);
    return (void *)queued;
}

int main(int argc, char **argv) {
    pthread_t threads[SLEEPERS], busy = 0;
    void *queued = NULL;
    if (MODE("beside") || MODE("starved")) {
        stay_on_this_cpu();
        busy = start(hog, 0);
    }
    for (long round = 0, next = now(); MODE("loop") && round < 3000; round++) {
        first(150 * US);
        second(150 * US);
        // Rounds of the same CPU time could fall in step with a clock that counts only that.
        work(rand() % 300 * US);
        next += MS;
        struct timespec time = {next / (1000 * MS), next % (1000 * MS)};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
    }
    for (int round = 0; MODE("naps") && round < 3000; round++) {
        nap(660 * US);
        first(300 * US);
    }
    for (long i = 0; (MODE("timeouts") || MODE("beside")) && i < SLEEPERS; i++)
        threads[i] = start(time_out, i);
    for (long i = 0; (MODE("timeouts") || MODE("beside")) && i < SLEEPERS; i++)
        pthread_join(threads[i], NULL);
    if (MODE("starved"))
        pthread_join(start(starve, 0), &queued);
    is_over = 1;
    if (busy)
        pthread_join(busy, NULL);
    printf("{\"first\": %ld, \"second\": %ld, \"all\": %ld, \"queued\": %ld}\n", first_ns, second_ns,
           read_clock(CLOCK_PROCESS_CPUTIME_ID), (long)queued);
}
