// requests MODE: uses the library, well or badly.
#include "common.h"
#include <dawdle.h>
#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t started;

INLINE void enter(long id, const char *name) { dawdle_begin(id, name), dawdle_set_activity(id); }
INLINE void leave(long id) { dawdle_end(id), dawdle_set_activity(0); }

FRAME void for_one(void) { spin(100 * US); }
FRAME void for_largest(void) { spin(100 * US); }
FRAME void for_none(void) { spin(100 * US); }
FRAME void sleep_for_seven(void) { nap(30 * MS); }

FRAME void flicker(void) {
    for (int i = 0; i < 1000; i++) {
        dawdle_set_activity(1), for_one();
        dawdle_set_activity(-1), for_largest();
        dawdle_set_activity(0), for_none();
    }
    dawdle_set_activity(7), sleep_for_seven();
    if (!fork())
        spin(50 * MS), _exit(0);
    dawdle_set_activity(0), wait(NULL);
}

FRAME void rebuild(void) { sem_post(&started), spin(400 * MS); }
FRAME void acquire(void) { pthread_mutex_lock(&lock); }

static void *culprit(void *unused) {
    enter(1, "reindex"), acquire(), rebuild(), pthread_mutex_unlock(&lock), leave(1);
    return NULL;
}

FRAME void convoy(void) {
    pthread_t other = start(culprit, 0);
    sem_wait(&started);
    enter(2, "cart"), acquire(), pthread_mutex_unlock(&lock), leave(2);
    pthread_join(other, NULL);
}

// The second request lies in a queue while the only worker is busy with the first, and ends on another thread.
static void *worker(void *unused) {
    dawdle_set_activity(1), rebuild(), dawdle_end(1);
    dawdle_set_activity(2), spin(20 * MS), leave(2);
    return NULL;
}

FRAME void queue(void) {
    dawdle_begin(1, "big");
    pthread_t other = start(worker, 0);
    sem_wait(&started);
    dawdle_begin(2, "small");
    pthread_join(other, NULL);
}

static void *pass_on(void *id) {
    enter((long)id, "waiter"), acquire(), pthread_mutex_unlock(&lock), leave((long)id);
    return NULL;
}

FRAME void long_convoy(void) {
    pthread_t threads[30] = {start(culprit, 0)};
    sem_wait(&started);
    for (int i = 1; i < 30; i++)
        threads[i] = start(pass_on, 1 + i), nap(MS);
    for (int i = 0; i < 30; i++)
        pthread_join(threads[i], NULL);
}

// Holds the lock once for long as one request, and then often and briefly as others.
static void *take_turns(void *done) {
    for (int turn = 0; turn < 11; turn++) {
        enter(10 + turn, turn ? "guilty" : "innocent"), acquire(), sem_post(&started);
        nap(turn ? 40 * MS : 100 * MS), pthread_mutex_unlock(&lock), leave(10 + turn), sem_wait(done);
    }
    return NULL;
}

FRAME void two_causes(void) {
    sem_t done;
    sem_init(&done, 0, 0);
    pthread_t other = start(take_turns, (long)&done);
    enter(1, "victim");
    for (int turn = 0; turn < 11; turn++)
        sem_wait(&started), acquire(), pthread_mutex_unlock(&lock), sem_post(&done);
    leave(1), pthread_join(other, NULL);
}

static _Atomic int timeouts;

// Its last wait is a long one, so that it cannot time out just as the lock is released.
FRAME void acquire_patiently(void) {
    for (;; timeouts++) {
        long ns = read_clock(CLOCK_REALTIME) + (timeouts < 5 ? 60 : 60000) * MS;
        struct timespec until = {ns / (1000 * MS), ns % (1000 * MS)};
        if (!pthread_mutex_timedlock(&lock, &until))
            return;
    }
}

// Takes the lock as one request, and lets go of it as another.
static void *hold_between(void *unused) {
    enter(1, "take"), acquire(), leave(1), sem_post(&started);
    while (timeouts < 5)
        nap(100 * MS);
    nap(100 * MS);
    enter(3, "release"), pthread_mutex_unlock(&lock), leave(3);
    return NULL;
}

FRAME void held_between_requests(void) {
    pthread_t other = start(hold_between, 0);
    sem_wait(&started);
    enter(2, "victim"), acquire_patiently(), leave(2);
    pthread_join(other, NULL);
}

FRAME void hang(long ns) { acquire(), start(pass_on, 9), nap(200 * MS), say_ready(), nap(ns); }

FRAME void leak(void) {
    for (long id = 10; id < 110000; id++)
        dawdle_begin(id, "leaked"), id % 1000 ? (void)0 : nap(10 * MS);
    dawdle_begin(1, "sound"), dawdle_end(1);
}

FRAME void streaming(void) {
    dawdle_begin(1, "streaming");
    for (int i = 0; i < 5000; i++)
        dawdle_set_activity(1), dawdle_set_activity(0);
    dawdle_set_activity(1), sleep_for_seven(), spin(2 * MS), leave(1);
}

FRAME void rare_stall(void) { nap(100 * MS); }

// Paced to `rate` a second, with a stall in one of every `stall_every`.
FRAME void stream(long count, long rate, long stall_every) {
    long due = now();
    for (long id = 1; id <= count; id++) {
        enter(id, id % 4 ? "get" : "put");
        for (due += 1000 * MS / rate; now() < due;) {
        }
        if (id % stall_every == 1 && id > 1)
            rare_stall();
        leave(id);
        due = now() - due > MS ? now() : due;
    }
}

FRAME void misuse(void) {
    static char huge[100000];
    char name[32];
    dawdle_end(1);
    dawdle_begin(2, "first"), nap(50 * MS), dawdle_begin(2, "second"), dawdle_end(2);
    dawdle_begin(2, NULL), dawdle_end(2);
    dawdle_begin(3, memset(huge, 'x', sizeof huge - 1)), dawdle_end(3);
    dawdle_begin(4, "\x1b[2J\xff"), dawdle_end(4);
    dawdle_begin(5, "forever");
    for (int i = 0; i < 3000; i++)
        sprintf(name, "name %d", i), dawdle_begin(6, name), dawdle_end(6);
    nap(200 * MS);
}

// The end of one request and the begin of the next with its id are dropped while the recorder is stopped.
FRAME void overflow(void) {
    dawdle_begin(1, "before");
    nap(300 * MS);
    kill(getppid(), SIGSTOP);
    nap(100 * MS);
    for (long id = 2; id < 200000; id++)
        dawdle_set_activity(id);
    dawdle_end(1), dawdle_begin(1, "lost");
    kill(getppid(), SIGCONT);
    nap(1000 * MS);
    dawdle_end(1), dawdle_begin(1, "after"), dawdle_end(1);
}

// Fills the journal's headers and its first ring with noise.
static unsigned long *find_journal(void) {
    char line[512];
    unsigned long *journal = NULL;
    for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);)
        if (strstr(line, "dawdle-journal") && strstr(line, "rw-s"))
            sscanf(line, "%lx", (unsigned long *)&journal);
    return journal;
}

// Fills a ring with well-formed records, in which two million threads that do not exist take up one request each.
FRAME void impostor(void) {
    dawdle_begin(1, "sound"), dawdle_end(1);
    volatile unsigned long *journal = find_journal(), *head = journal + 512, *tail = head + 8;
    volatile unsigned long *ring = head + 4096 * 16;
    for (unsigned long id = 1 << 23; id < (1 << 23) + 2000000; id++) {
        while (*head - *tail > 100000)
            nap(MS);
        unsigned long words[] = {5, now(), id, 1, now(), id};
        for (int i = 0; i < 6; i++)
            ring[(*head + i) % (1 << 17)] = words[i];
        *head += 6;
    }
    dawdle_begin(2, "sound"), dawdle_end(2);
}

FRAME void vandal(void) {
    dawdle_begin(1, "sound"), dawdle_end(1);
    nap(300 * MS);
    unsigned long *journal = find_journal(), state = 1;
    for (int round = 0; round < 20; round++, nap(10 * MS))
        for (int i = 0; i < 200000; i++)
            state = state * 6364136223846793005UL + 1, journal[i] = round % 2 ? state : state >> 57;
    _exit(0);
}

FRAME void brief_children(void) {
    for (int i = 0; i < 100; i++)
        fork() ? (void)wait(NULL) : (dawdle_begin(1, "brief"), dawdle_end(1), _exit(0));
}

int main(int argc, char **argv) {
    sem_init(&started, 0, 0);
    if (MODE("flicker"))
        flicker();
    if (MODE("convoy"))
        convoy();
    if (MODE("crowd"))
        long_convoy();
    if (MODE("causes"))
        two_causes();
    if (MODE("between"))
        held_between_requests();
    if (MODE("hang"))
        hang(atol(argv[2]) * MS);
    if (MODE("leak"))
        leak();
    if (MODE("streaming"))
        streaming();
    if (MODE("queue"))
        queue();
    if (MODE("stream"))
        stream(atol(argv[2]), atol(argv[3]), atol(argv[4]));
    if (MODE("misuse"))
        misuse();
    if (MODE("overflow"))
        overflow();
    if (MODE("vandal"))
        vandal();
    if (MODE("impostor"))
        impostor();
    if (MODE("children"))
        brief_children();
    if (MODE("late")) {
        dawdle_set_activity(42), say_ready();
        MUST(read(open("go", O_RDONLY), &(char){0}, 1) == 1);
        spin(200 * MS), stream(1000, 10000, 9999);
    }
}
