// Has io_uring's worker thread do all the work, and prints the CPU time of the threads other than its own.
#include "common.h"
#include <fcntl.h>
#include <liburing.h>

static char block[1 << 20];

int main(void) {
    struct io_uring ring;
    MUST(io_uring_queue_init(8, &ring, 0) == 0);
    int noise = open("/dev/urandom", O_RDONLY);
    long others = 0;
    while (others < 400 * MS) {
        struct io_uring_sqe *request = io_uring_get_sqe(&ring);
        struct io_uring_cqe *done;
        io_uring_prep_read(request, noise, block, sizeof block, 0);
        request->flags |= IOSQE_ASYNC;
        MUST(io_uring_submit(&ring) == 1 && io_uring_wait_cqe(&ring, &done) == 0);
        io_uring_cqe_seen(&ring, done);
        others = read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu_time();
    }
    printf("{\"workers\": %ld}\n", others);
}
