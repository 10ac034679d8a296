// Seconds of work that is dear to record. The workers print how long they lived, and how much of that they ran.
#include "common.h"
#include <sys/prctl.h>

static _Atomic long wall, cpu;
static int to[2][2], is_switching;
static long deadline;
// Times, each with the CPU time that the process had used by then.
enum { MOST_MARKS = 2000 };
static long marks[MOST_MARKS][2], marked;

static void mark(long time) {
    if (marked < MOST_MARKS && (!marked || time > marks[marked - 1][0] + 5 * MS))
        marks[marked][0] = time, marks[marked++][1] = read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

static void *work(void *side) {
    long from = now();
    char is_over = 0;
    prctl(PR_SET_NAME, "worker");
    if (!is_switching)
        spin(2000 * MS);
    while (is_switching && !is_over) {
        MUST(read(to[(long)side][0], &is_over, 1) == 1);
        long time = now();
        is_over |= time > deadline;
        mark(time);
        MUST(write(to[!side][1], &is_over, 1) == 1);
    }
    wall += now() - from, cpu += cpu_time();
    return NULL;
}

FRAME void await_workers(int count) {
    pthread_t workers[2];
    for (int side = 0; side < count; side++)
        workers[side] = start(work, side);
    while (count--)
        pthread_join(workers[count], NULL);
}

int main(int argc, char **argv) {
    is_switching = MODE("switch"), deadline = now() + 8000 * MS;
    stay_on_this_cpu();
    MUST(!pipe(to[0]) && !pipe(to[1]) && write(to[0][1], "", 1) == 1);
    await_workers(1 + is_switching);
    for (int i = 0; i < marked; i++)
        printf("%ld %ld\n", marks[i][0], marks[i][1]);
    printf("{\"wall\": %ld, \"cpu\": %ld}\n", wall, cpu);
}
