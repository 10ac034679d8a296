// Threads that are held up by one thing, which the mode names.
//   quota   each call of `handle` takes 15 ms of CPU
//   answer  an event loop sends a call, waits 300 ms for its answer, and then as long for nothing
//   file    it waits for a lock that a child has on a file
//   loop    an event loop turns 100 times, and once is busy for 250 ms
#include "common.h"
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/socket.h>

FRAME void handle(void) { spin(15 * MS); }
FRAME void render(void) { spin(250 * MS); }

int main(int argc, char **argv) {
    int pair[2], poller = epoll_create1(0);
    char byte = 0;
    struct epoll_event event = {EPOLLIN};
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0 && epoll_ctl(poller, EPOLL_CTL_ADD, pair[0], &event) == 0);
    for (int i = 0; MODE("quota") && i < 6; i++)
        handle();
    if (MODE("answer")) {
        if (!fork()) {
            MUST(read(pair[1], &byte, 1) == 1);
            nap(300 * MS);
            MUST(write(pair[1], &byte, 1) == 1);
            nap(400 * MS);
            return 0;
        }
        MUST(write(pair[0], &byte, 1) == 1 && epoll_wait(poller, &event, 1, -1) == 1 && read(pair[0], &byte, 1) == 1);
        epoll_wait(poller, &event, 1, 300);
    }
    if (MODE("file")) {
        pid_t child = fork();
        int file = open("stock.db", O_CREAT | O_RDWR, 0600);
        MUST(child ? read(pair[0], &byte, 1) == 1 && !flock(file, LOCK_EX)
                   : !flock(file, LOCK_EX) && write(pair[1], &byte, 1) == 1);
        if (!child)
            render();
    }
    for (int turn = 0; MODE("loop") && turn < 100; turn++) {
        epoll_wait(poller, &event, 1, 2);
        if (turn == 50)
            render();
    }
}
