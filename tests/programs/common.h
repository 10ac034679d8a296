// Spinning, sleeping and clocks. Include it first. Times are nanoseconds.
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))
#define INLINE static inline __attribute__((always_inline))
#define MUST(holds) ((holds) ? (void)0 : (perror(#holds), exit(1)))
#define MODE(name) (argc > 1 && !strcmp(argv[1], name))
#define US 1000L
#define MS 1000000L

INLINE long read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000 * MS + time.tv_nsec;
}

INLINE long now(void) { return read_clock(CLOCK_MONOTONIC); }
INLINE long cpu_time(void) { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

// Uses this much CPU time, however busy the machine is.
INLINE void spin(long ns) {
    for (long until = cpu_time() + ns; cpu_time() < until;)
        for (int i = 0; i < 100000; i++)
            __asm__ volatile("");
}

INLINE void nap(long ns) {
    struct timespec time = {ns / (1000 * MS), ns % (1000 * MS)};
    nanosleep(&time, NULL);
}

INLINE pthread_t start(void *(*body)(void *), long argument) {
    pthread_t thread;
    MUST(pthread_create(&thread, NULL, body, (void *)argument) == 0);
    return thread;
}

INLINE void stay_on_this_cpu(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    MUST(sched_setaffinity(0, sizeof one, &one) == 0);
}

// Code to copy to memory of one's own: it keeps a frame pointer, and calls its argument.
#ifdef __x86_64__
// push %rbp; mov %rsp,%rbp; sub $64,%rsp; call *%rdi; leave; ret
#define CALLING_CODE "\x55\x48\x89\xe5\x48\x83\xec\x40\xff\xd7\xc9\xc3"
#else
// stp x29,x30,[sp,#-16]!; mov x29,sp; blr x0; ldp x29,x30,[sp],#16; ret
#define CALLING_CODE "\xfd\x7b\xbf\xa9\xfd\x03\x00\x91\x00\x00\x3f\xd6\xfd\x7b\xc1\xa8\xc0\x03\x5f\xd6"
#endif
enum { CALLING_BYTES = sizeof CALLING_CODE - 1 };

INLINE void generate(char *code) {
    memcpy(code, CALLING_CODE, CALLING_BYTES);
    __builtin___clear_cache(code, code + CALLING_BYTES);
}

INLINE void say_ready(void) {
    puts("ready");
    fflush(stdout);
}
