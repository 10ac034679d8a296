// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Taking samples: at a CPU's ticks, and ahead of them where timer slack has tied a program to the ticks.
//
// The kernel fires a timer with slack along with the last other timer before its deadline, and that is often a tick.
// The work that it starts would then always fall just after a tick, and be missed. So the next few samples are brought
// forward as the timer was. A BPF timer raises their interrupts, and each replaces the tick that follows it.
#pragma once
#include "common/events.h"

// Less slack than this part of a period hides nothing that matters.
enum { SLACK_PARTS = 16 };
// Work that outlasts this many periods loses at most one sample.
enum { EARLY_SAMPLES = 8 };
enum { CLOCK_MONOTONIC = 1, TIMER_ON_THIS_CPU = 2 };

struct sampling {
    u64 early_time; // of the next early sample, or 0
    u64 early_for;  // the time of the tick that this replaces
    u64 replaced_until;
    u64 resting_until;
    u32 early_left;
    u32 rested_ticks;
};

struct alarm {
    struct bpf_timer timer;
};

// All by CPU. Programs on perf events may not use a map that has a timer.
MAP(clocks, MAP_ARRAY, u32, struct clock, 1);
MAP(alarms, MAP_ARRAY, u32, struct alarm, 1);
MAP(samplings, MAP_PER_CPU, u32, struct sampling, 1);

// Returns the time when it is done, or 0 if there was nothing to sample.
INLINE u64 sample(void *context, struct sampling *sampling, u64 time, enum kind kind, enum level level) {
    struct task_struct *task = current_task();
    struct thread *thread = recorded(task);
    struct scratch *s = thread ? begin_event(TICK_SLOT, kind, time, task, thread) : NULL;
    if (!thread || !s)
        return 0;
    s->event.level_or_state = level, s->event.rested_ticks = sampling->rested_ticks;
    if (level == LEVEL_KERNEL || kind == EARLY_SAMPLE)
        add_kernel_stack(context, s);
    add_user_stack(context, s, TICK_SLOT, task, thread);
    u64 took = send(context, s, time);
    COUNT(tick_ns, took);
    COUNT(ticks, 1);
    // Where a walk outlasts the period, the thread would otherwise never get on.
    sampling->rested_ticks = 0, sampling->resting_until = time + 2 * took;
    return time + took;
}

SECTION("perf_event")
int tick(struct entry_registers *context) {
    struct sampling *sampling = entry(&samplings, 0);
    if (!sampling || !recorded(current_task()))
        return 0;
    u64 time = now();
    if (time < sampling->replaced_until)
        return 0;
    if (time < sampling->resting_until) {
        sampling->rested_ticks++;
        return 0;
    }
    // The alarm was late, or went off on another CPU.
    if (sampling->early_time <= time)
        sampling->early_time = 0;
    sample(context, sampling, time, SAMPLE, is_user_mode(context) ? LEVEL_USER : LEVEL_KERNEL);
    return 0;
}

// A timer's callback has no context to send an event with, so the hook below does the work.
static int do_nothing(void *map, u32 *cpu, struct alarm *alarm) { return 0; }

INLINE void set_alarm(u64 delay) {
    struct alarm *alarm = entry(&alarms, current_cpu());
    if (!alarm)
        return;
    if (!timer_init(&alarm->timer, &alarms, CLOCK_MONOTONIC))
        timer_set_callback(&alarm->timer, do_nothing);
    // Kernels before 6.7 do not know the flag, and keep a timer on its CPU unless that is idle.
    if (timer_start(&alarm->timer, delay, TIMER_ON_THIS_CPU))
        timer_start(&alarm->timer, delay, 0);
}

SECTION("tp_btf/hrtimer_expire_exit")
int timer_expired(u64 *arguments) {
    struct hrtimer *timer = (void *)arguments[0];
    u64 deadline = timer->node.expires, slack = deadline - timer->_softexpires;
    struct sampling *sampling = entry(&samplings, 0);
    struct clock *clock = entry(&clocks, current_cpu());
    if (!sampling || !clock)
        return 0;
    u64 period = clock->period;
    int has_slack = slack > period / SLACK_PARTS;
    if (!period || !(has_slack || sampling->early_time))
        return 0;
    u64 time = now(), set_for = sampling->early_time;
    if (set_for && set_for <= time) {
        struct task_struct *task = current_task();
        // A kernel thread may be the one that runs soft interrupts, and then it is too late.
        if (time >= sampling->early_for || (task->pid && task->flags & PF_KTHREAD)) {
            sampling->early_time = 0;
        } else {
            // From here on, no tick uses the scratch.
            *(volatile u64 *)&sampling->replaced_until = ~0ULL;
            u64 call = READ(SYSTEM_CALL_NUMBER((struct entry_registers *)task_registers(task)));
            time = sample(arguments, sampling, time, EARLY_SAMPLE, (s32)call < 0 ? LEVEL_USER : LEVEL_KERNEL) ?: time;
            *(volatile u64 *)&sampling->replaced_until = sampling->early_for + period / 2;
            sampling->early_for += period;
            sampling->early_time = --sampling->early_left ? set_for + period : 0;
        }
    }
    if (has_slack && time < deadline && time > clock->since) {
        u64 to_tick = period - (time - clock->since) % period, next_tick = time + to_tick;
        // Several timers may expire at once, so the distance is drawn and is not any one's own.
        u64 ahead = (slack < to_tick ? slack : to_tick) * random_u32() >> 32;
        sampling->early_for = next_tick < sampling->replaced_until ? next_tick + period : next_tick;
        sampling->early_time = sampling->early_for - ahead, sampling->early_left = EARLY_SAMPLES;
    }
    if (sampling->early_time && sampling->early_time != set_for)
        set_alarm(sampling->early_time > time ? sampling->early_time - time : 0);
    return 0;
}
