// herd THREADS ROUNDS: wakes all its threads at once, so many times.
#include "common.h"

static pthread_barrier_t barrier;
static _Atomic long parked;

FRAME static void *park(void *rounds) {
    for (long round = 0; round < (long)rounds; round++) {
        parked++;
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

FRAME static void release(void) { pthread_barrier_wait(&barrier); }

int main(int argc, char **argv) {
    MUST(argc == 3);
    long count = atol(argv[1]), rounds = atol(argv[2]);
    pthread_t *threads = calloc(count, sizeof *threads);
    pthread_attr_t small;
    MUST(!pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, 1 << 16));
    MUST(!pthread_barrier_init(&barrier, NULL, count + 1));
    for (long i = 0; i < count; i++)
        MUST(!pthread_create(threads + i, &small, park, (void *)rounds));
    for (long round = 1; round <= rounds; round++) {
        while (parked < round * count)
            nap(MS);
        nap(100 * MS);
        release();
    }
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}
