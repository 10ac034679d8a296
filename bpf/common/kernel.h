// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The kernel types and helpers that the programs use. Field offsets are relocated at load time from the kernel's BTF.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef short s16;
typedef int s32;

#define NULL ((void *)0)
#define SECTION(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline))
// Checked once by the verifier, however many paths call it. Its pointer arguments may be null.
#define GLOBAL __attribute__((noinline))
#define RELOCATED __attribute__((preserve_access_index))
// Keeps the compiler from moving a bounds check away from the value that the verifier follows.
#define PIN(value) __asm__ volatile("" : "+r"(value))

#define MAP_NUMBER(name, value) int(*name)[value]
#define MAP_TYPE(name, type) typeof(type) *name

enum {
    MAP_HASH = 1,
    MAP_ARRAY = 2,
    MAP_PERF_EVENTS = 4,
    MAP_PER_CPU = 6,
    MAP_LRU_HASH = 9,
    MAP_ARRAY_OF_MAPS = 12,
    MAP_SOCKET_STORAGE = 24,
    MAP_RING = 27,
    MAP_TASK_STORAGE = 29
};
enum { WAKE_NOBODY = 1, WAKE_READER = 2 };
enum { RING_USED = 0, RING_SIZE = 1 };
enum { NO_PREALLOC = 1, CREATE = 1 };
#define CURRENT_CPU 0xffffffffULL

enum { FIELD_OFFSET, FIELD_BYTES, FIELD_EXISTS, FIELD_SIGNED, FIELD_LEFT_SHIFT, FIELD_RIGHT_SHIFT };
#define FIELD(field, what) __builtin_preserve_field_info(field, what)

enum {
    TASK_INTERRUPTIBLE = 0x1,
    TASK_UNINTERRUPTIBLE = 0x2,
    TASK_STOPPED_OR_TRACED = 0xc,
    TASK_DEAD = 0x80,
    TASK_NOLOAD = 0x400,
    TASK_FROZEN = 0x8000,
};
enum { PF_EXITING = 0x4, PF_KTHREAD = 0x00200000 };

struct upid {
    int nr;
    void *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
} RELOCATED;

struct mm_struct {
    unsigned long start_code, end_code, start_stack;
} RELOCATED;

struct kernfs_node {
    const char *name;
    u64 id;
} RELOCATED;

struct cgroup_subsys_state {
    struct cgroup_subsys_state *parent;
    struct cgroup *cgroup;
} RELOCATED;

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
} RELOCATED;

struct css_set {
    struct cgroup *dfl_cgrp;
} RELOCATED;

struct thread_struct {
    unsigned long fsbase;
} RELOCATED;

struct cpumask {
    unsigned long bits[1];
} RELOCATED;

struct rq {
    u64 clock;
} RELOCATED;

struct cfs_rq {
    struct rq *rq;
    int throttle_count;
} RELOCATED;

struct sched_entity {
    u64 sum_exec_runtime;
    struct cfs_rq *cfs_rq;
} RELOCATED;

struct sched_info {
    u64 last_arrival;
} RELOCATED;

struct task_struct {
    unsigned int __state, flags;
    int on_cpu, exit_state, pid, tgid;
    unsigned int in_iowait : 1, frozen : 1;
    const struct cpumask *cpus_ptr;
    struct cpumask cpus_mask;
    struct mm_struct *mm;
    struct task_struct *real_parent, *group_leader;
    struct pid *thread_pid;
    u64 start_time, self_exec_id;
    char comm[16];
    struct css_set *cgroups;
    struct bpf_local_storage *bpf_storage;
    struct thread_struct thread;
    struct sched_entity se;
    struct sched_info sched_info;
    struct task_group *sched_task_group;
    struct files_struct *files;
} RELOCATED;

struct timerqueue_node {
    long long expires;
} RELOCATED;

struct hrtimer {
    struct timerqueue_node node;
    long long _softexpires;
} RELOCATED;

struct bpf_timer {
    u64 opaque[2];
};

struct bpf_iter_meta {
    void *seq;
};

struct task_iterator {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

static void *(*const map_lookup)(void *map, const void *key) = (void *)1;
static long (*const map_update)(void *map, const void *key, const void *value, u64 flags) = (void *)2;
static u64 (*const now)(void) = (void *)5;
static u32 (*const random_u32)(void) = (void *)7;
static u32 (*const current_cpu)(void) = (void *)8;
static long (*const perf_output)(void *context, void *map, u64 cpu, const void *data, u64 size) = (void *)25;
static long (*const current_kernel_stack)(void *context, void *into, u32 size, u64 flags) = (void *)67;
static long (*const read_user)(void *into, u32 size, u64 address) = (void *)112;
static long (*const read_kernel)(void *into, u32 size, const void *address) = (void *)113;
static long (*const read_kernel_text)(void *into, u32 size, const void *address) = (void *)115;
static long (*const seq_write)(void *seq, const void *data, u32 size) = (void *)127;
static long (*const ring_output)(void *map, const void *data, u64 size, u64 flags) = (void *)130;
static u64 (*const ring_query)(void *map, u64 what) = (void *)134;
static long (*const task_kernel_stack)(struct task_struct *task, void *into, u32 size, u64 flags) = (void *)141;
static void *(*const task_storage)(void *map, struct task_struct *task, void *initial, u64 flags) = (void *)156;
static struct task_struct *(*const current_task)(void) = (void *)158;
static long (*const timer_init)(struct bpf_timer *timer, void *map, u64 clock) = (void *)169;
static long (*const timer_set_callback)(struct bpf_timer *timer, void *callback) = (void *)170;
static long (*const timer_start)(struct bpf_timer *timer, u64 delay, u64 flags) = (void *)171;
static void *(*const task_registers)(struct task_struct *task) = (void *)175;
static long (*const loop)(u32 times, void *body, void *state, u64 flags) = (void *)181;

// A field behind a pointer that the verifier does not know; zero if it cannot be read.
#define READ(field) \
    ({ \
        typeof(field) value_; \
        read_kernel((void *)&value_, sizeof value_, (const void *)&(field)); \
        value_; \
    })

// A field whose width or bit position differs between kernels.
#define READ_BITS(object, field) \
    ({ \
        u64 bits_ = 0; \
        read_kernel(&bits_, FIELD((object)->field, FIELD_BYTES), \
                    (char *)(object) + FIELD((object)->field, FIELD_OFFSET)); \
        bits_ << FIELD((object)->field, FIELD_LEFT_SHIFT) >> FIELD((object)->field, FIELD_RIGHT_SHIFT); \
    })

// The verifier lets no pointer that it knows be passed to a global function, or be computed with.
INLINE u64 as_number(const void *pointer) {
    u64 number;
    read_kernel(&number, sizeof number, &pointer);
    return number;
}
