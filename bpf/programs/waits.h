// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The hooks on the scheduler, which time waits and note who ends them.
#pragma once
#include "programs/sockets.h"
#include "waits/details.h"

// The scheduler hooks are too short to time every run, so one in this many stands for the rest. All three, with the
// kernel's calls to them, take about so many times the part that is timed. A longer timing was the hypervisor's doing.
enum { TIMED_ONE_IN = 64, HOOKS_TO_TIMED_PART = 6, LONGEST_TIMED_NS = 1000 };
// A wake-up this near to a switch-out has raced with it. With no wake-up at all, the hook did not run.
enum { EARLY_NS = 100000 };

// A kept wait, on its way from the switch to the first hook that runs in the resumed thread's address space.
struct resuming {
    u64 in_time, out_time;
    u32 switches;
    u64 paid_until; // see `thinning`
};

MAP(resumings, MAP_PER_CPU, u32, struct resuming, 1);
MAP(wait_period, MAP_ARRAY, u32, u32, 1);

INLINE enum state state_of(struct task_struct *task, u32 state) {
    if (!state)
        return PREEMPTED;
    if (state & (TASK_STOPPED_OR_TRACED | TASK_FROZEN))
        return STOPPED;
    if ((state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) != TASK_UNINTERRUPTIBLE)
        return SLEEP;
    return READ_BITS(task, in_iowait) ? IO : UNINTERRUPTIBLE;
}

// The short waits of a pool are all alike, and would cost a walk a period for each of its threads. So each that a CPU
// keeps is paid for with some of its time, and once it owes much, the next ones are kept less often and weigh more.
enum { PERIODS_FOR_A_SHORT_WAIT = 3, PERIODS_OF_CREDIT = 6000, PERIODS_FOR_A_HALVING = 250, MOST_HALVINGS = 5 };

INLINE u8 thinning(struct resuming *cpu, u64 time, u64 period) {
    u64 credit_until = time + PERIODS_OF_CREDIT * period;
    if (cpu->paid_until <= credit_until || period >> (31 - MOST_HALVINGS))
        return 0;
    u64 halvings = (cpu->paid_until - credit_until) / (PERIODS_FOR_A_HALVING * period);
    if (halvings <= MOST_HALVINGS)
        return halvings;
    cpu->paid_until = credit_until + (MOST_HALVINGS + 1) * PERIODS_FOR_A_HALVING * period;
    return MOST_HALVINGS;
}

// A wait of a period or more is kept. A shorter one is with a chance of its length over the period, halved by
// `thinning`.
INLINE void begin_wait(struct thread *thread, struct resuming *cpu, u64 time, enum state state) {
    u32 *period = entry(&wait_period, 0);
    thread->period = period ? *period : 0;
    thread->random = thread->random * 1664525 + 1013904223;
    thread->halvings = cpu ? thinning(cpu, time, thread->period) : 0;
    u64 threshold = 1 + ((u64)thread->random * (thread->period << thread->halvings) >> 32);
    thread->threshold = threshold < thread->period ? threshold : thread->period;
    thread->state = state, thread->wake_time = 0, thread->cpu_holder.tid = 0, thread->was_seen_leaving = 0;
    thread->held_ns = 0, thread->has_quota = 0;
    thread->out_time = time;
}

SECTION("tp_btf/sched_switch")
int switched(u64 *arguments) {
    struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
    if (settings.defers)
        count_pinned(previous, next);
    if (!settings.records_waits)
        return 0;
    struct thread *leaving = recorded(previous), *arriving = thread_of(next);
    if (!leaving) {
        PIN(arriving); // or the compiler tests the two pointers at once, which the verifier forbids
        if (!arriving)
            return 0;
    }
    struct resuming *resuming = entry(&resumings, 0);
    if (!resuming)
        return 0;
    u64 time = now();
    if (resuming->in_time) {
        COUNT(lost_waits, 1);
        resuming->in_time = 0;
    }
    u32 state = (u8)arguments[0] ? 0 : arguments[3];
    if (leaving && !(state & TASK_DEAD)) {
        begin_wait(leaving, resuming, time, state_of(previous, state));
        leaving->was_seen_leaving = 1;
        if (!state)
            name(&leaving->cpu_holder, next), note_quotas(leaving, previous);
        // A thread that blocks is done with what it has read.
        else if (leaving->has_told_of_read)
            tell_of_read(arguments, previous, leaving, time, 0);
    }
    if (arriving && arriving->out_time) {
        if (time - arriving->out_time >= arriving->threshold) {
            resuming->in_time = time, resuming->out_time = arriving->out_time;
            u64 held_ns = time_on_cpu(previous);
            if (arriving->state != PREEMPTED || 4 * held_ns >= time - arriving->out_time)
                name(&arriving->cpu_holder, previous), arriving->held_ns = held_ns;
        }
        arriving->out_time = 0;
    }
    if (++resuming->switches % TIMED_ONE_IN == 0) {
        u64 took = now() - time;
        COUNT(switch_ns, HOOKS_TO_TIMED_PART * TIMED_ONE_IN * (took < LONGEST_TIMED_NS ? took : LONGEST_TIMED_NS));
    }
    return 0;
}

INLINE void describe_wait(struct scratch *s, struct task_struct *task, struct thread *thread, u64 out_time) {
    // The cgroup freezer parks a thread in an ordinary sleep.
    s->event.level_or_state = thread->state == SLEEP && READ_BITS(task, frozen) ? STOPPED : thread->state;
    s->event.out_time = out_time, s->event.wake_time = thread->wake_time, s->event.period = thread->period;
    if (!thread->wake_time && s->event.kind == WAIT && out_time - thread->early_wake_time + EARLY_NS < 2 * EARLY_NS)
        s->event.wake_time = out_time;
    if (thread->cpu_holder.tid)
        s->event.other = thread->cpu_holder;
}

// Some kernels now and then do not run the hook on a switch, and count no miss. The wait then ends here.
INLINE void end_missed_wait(struct resuming *resuming) {
    struct thread *thread = thread_of(current_task());
    if (!thread || !thread->out_time || !thread->was_seen_leaving)
        return;
    u64 time = now();
    if (time - thread->out_time >= thread->threshold)
        resuming->in_time = time, resuming->out_time = thread->out_time;
    thread->out_time = 0;
}

INLINE int send_kept_wait(void *context, int has_switched) {
    struct resuming *resuming = entry(&resumings, 0);
    if (!resuming)
        return 0;
    if (has_switched && !resuming->in_time)
        end_missed_wait(resuming);
    if (!resuming->in_time)
        return 0;
    u64 began = now(), in_time = resuming->in_time;
    resuming->in_time = 0;
    struct task_struct *task = current_task();
    struct thread *thread = recorded(task);
    struct scratch *s = thread ? begin_event(WAIT_SLOT, WAIT, in_time, task, thread) : NULL;
    if (!thread || !s)
        return 0;
    describe_wait(s, task, thread, resuming->out_time);
    if (in_time - resuming->out_time < thread->period) {
        u64 since = resuming->paid_until > in_time ? resuming->paid_until : in_time;
        resuming->paid_until = since + PERIODS_FOR_A_SHORT_WAIT * thread->period;
        s->event.period <<= thread->halvings;
    }
    add_kernel_stack(context, s);
    add_user_stack(context, s, WAIT_SLOT, task, thread);
    add_details(s, task, thread);
    send(context, s, began);
    return 0;
}

SECTION("tp_btf/sched_exit_tp")
int resumed(u64 *arguments) {
    struct thread *thread = settings.defers && may_skip_exit_hook() ? thread_of(current_task()) : NULL;
    if (thread)
        send_owed_stack(arguments, WAIT_SLOT, current_task(), thread);
    return send_kept_wait(arguments, (u8)arguments[0]);
}

// For kernels before 6.15, on finish_task_switch. They never skip the hook on `sys_exit`.
SECTION("kprobe")
int resumed_kprobe(void *context) { return send_kept_wait(context, 1); }

SECTION("tp_btf/sched_waking")
int waking(u64 *arguments) {
    struct task_struct *task = (void *)arguments[0];
    struct thread *woken = thread_of(task);
    if (!woken)
        return 0;
    // A thread that has not left its CPU yet has no wait; if it still leaves, that wait is all spent runnable.
    u64 out_time = woken->out_time;
    if (!out_time)
        woken->early_wake_time = now();
    if (!out_time || woken->state == PREEMPTED)
        return 0;
    u64 time = woken->wake_time = now();
    note_quotas(woken, task);
    if (time - out_time < woken->threshold)
        return 0;

    struct task_struct *waker = current_task();
    struct thread *thread = recorded(waker);
    struct scratch *s = begin_event(WAKER_SLOT, WAKER, time, waker, thread);
    if (!s)
        return 0;
    s->event.other.tid = tid_of(task) ?: woken->tid, s->event.out_time = out_time;
    add_kernel_stack(arguments, s);
    if (thread)
        add_user_stack(arguments, s, WAKER_SLOT, waker, thread);
    send(arguments, s, time);
    return 0;
}

// With `--defer always` it runs at the end of every system call on the machine.
SECTION("tp_btf/sys_exit")
int leaving_kernel(u64 *arguments) {
    struct task_struct *task = current_task();
    struct thread *thread = thread_of(task);
    if (!thread)
        return 0;
    *(volatile u8 *)&thread->has_misleading_result = looks_unfinished(task_registers(task));
    send_owed_stack(arguments, SYS_EXIT_SLOT, task, thread);
    return 0;
}
