/* A thread pool whose `GET /item` usually takes microseconds, and now and then 150 ms. A CPU flame graph shows only
 * `render_item`, because the slow requests are not running: they wait for the log's lock, which `POST /checkout` holds
 * while it looks up a name for its audit line.
 *
 *     cargo build --release
 *     cc -O2 -g -Iinclude examples/pool.c target/release/libdawdle.a -lpthread -ldl -lm -o target/pool
 *     dawdle record -- target/pool 8081
 *     wrk -t1 -c8 -d10s http://127.0.0.1:8081/item     # in another terminal; then Ctrl-C the pool
 *     dawdle explain --slowest 3
 *
 * The pool sends itself `POST /checkout` every two seconds. With port 0 it picks a port, and prints it. It knows only
 * as much HTTP as wrk and curl need: a request has no body, and arrives in one piece. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dawdle.h>
#include <err.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

/* Keeps a function on the stack under its own name. */
#ifdef __clang__
#define VISIBLE __attribute__((noinline, disable_tail_calls))
#else
#define VISIBLE __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

enum { WORKERS = 4 };

struct job {
    struct job *next;
    uint64_t id;
    int client;
    bool is_checkout;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t has_jobs;
    struct job *first, **end;
} queue = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL, &queue.first};

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static FILE *log_file;
static struct sockaddr_in address;
static int poller;

static VISIBLE void push_job(struct job *job) {
    pthread_mutex_lock(&queue.lock);
    *queue.end = job;
    queue.end = &job->next;
    pthread_mutex_unlock(&queue.lock);
    pthread_cond_signal(&queue.has_jobs);
}

static VISIBLE struct job *take_job(void) {
    pthread_mutex_lock(&queue.lock);
    while (!queue.first)
        pthread_cond_wait(&queue.has_jobs, &queue.lock);
    struct job *job = queue.first;
    if (!(queue.first = job->next))
        queue.end = &queue.first;
    pthread_mutex_unlock(&queue.lock);
    return job;
}

/* Stands in for a reverse DNS lookup that times out. */
static VISIBLE const char *resolve_client_name(void) {
    usleep(150 * 1000);
    return "localhost";
}

static VISIBLE void write_audit_log(const struct job *job) {
    pthread_mutex_lock(&log_lock);
    /* The fault: the lookup is inside the lock. */
    fprintf(log_file, "checkout %llu by %s\n", (unsigned long long)job->id, resolve_client_name());
    pthread_mutex_unlock(&log_lock);
}

static VISIBLE void write_access_log(const struct job *job) {
    pthread_mutex_lock(&log_lock);
    fprintf(log_file, "item %llu\n", (unsigned long long)job->id);
    pthread_mutex_unlock(&log_lock);
}

static VISIBLE uint64_t render_item(uint64_t hash) {
    for (int round = 0; round < 20000; round++)
        hash = (hash ^ hash >> 29) * 0x100000001b3;
    return hash;
}

static VISIBLE void serve(const struct job *job) {
    char reply[128];
    int length = snprintf(reply, sizeof reply, "HTTP/1.1 200 OK\r\nContent-Length: 17\r\n\r\n%016llx\n",
                          (unsigned long long)render_item(job->id));
    if (job->is_checkout)
        write_audit_log(job);
    else
        write_access_log(job);
    send(job->client, reply, length, MSG_NOSIGNAL);
}

/* Each socket is reported once, so that only one thread has it at a time. */
static void watch(int operation, int socket) {
    epoll_ctl(poller, operation, socket, &(struct epoll_event){EPOLLIN | EPOLLONESHOT, {.fd = socket}});
}

static void *run_worker(void *unused) {
    for (;;) {
        struct job *job = take_job();
        dawdle_set_activity(job->id);
        serve(job);
        dawdle_set_activity(0);
        dawdle_end(job->id);
        watch(EPOLL_CTL_MOD, job->client);
        free(job);
    }
    return unused;
}

static void read_request(int client) {
    static uint64_t last_id;
    char text[4096] = "";
    struct job *job;
    if (read(client, text, sizeof text - 1) <= 0 || !(job = malloc(sizeof *job))) {
        close(client);
        return;
    }
    *job = (struct job){.id = ++last_id, .client = client, .is_checkout = strncmp(text, "POST /checkout ", 15) == 0};
    /* It begins here and not in the worker, so that its time in the queue counts. */
    dawdle_begin(job->id, job->is_checkout ? "POST /checkout" : "GET /item");
    push_job(job);
}

static void *run_customer(void *unused) {
    static const char request[] = "POST /checkout HTTP/1.1\r\nHost: pool\r\n\r\n";
    for (;;) {
        sleep(2);
        char reply[128];
        int server = socket(AF_INET, SOCK_STREAM, 0);
        if (server < 0 || connect(server, (struct sockaddr *)&address, sizeof address) ||
            send(server, request, strlen(request), MSG_NOSIGNAL) < 0 || read(server, reply, sizeof reply) < 0)
            warn("cannot check out");
        close(server);
    }
    return unused;
}

static void start_thread(const char *name, void *(*run)(void *)) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, NULL))
        errx(1, "cannot start %s", name);
    pthread_setname_np(thread, name);
}

static int listen_on_loopback(uint16_t port) {
    address =
        (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, SOMAXCONN) ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}))
        err(1, "cannot listen on port %u", port);
    printf("listening on http://127.0.0.1:%u\n", ntohs(address.sin_port));
    fflush(stdout);
    return listener;
}

int main(int argc, char **argv) {
    unsigned port;
    if (argc != 2 || sscanf(argv[1], "%u", &port) != 1 || port > UINT16_MAX)
        errx(2, "usage: pool PORT");
    if (!(log_file = fopen("/dev/null", "w")) || (poller = epoll_create1(0)) < 0)
        err(1, "cannot start");
    int listener = listen_on_loopback(port);
    watch(EPOLL_CTL_ADD, listener);
    for (int index = 0; index < WORKERS; index++) {
        char name[16];
        snprintf(name, sizeof name, "worker-%d", index);
        start_thread(name, run_worker);
    }
    start_thread("customer", run_customer);
    for (;;) {
        struct epoll_event event;
        if (epoll_wait(poller, &event, 1, -1) != 1)
            continue;
        if (event.data.fd == listener) {
            watch(EPOLL_CTL_ADD, accept(listener, NULL, NULL));
            watch(EPOLL_CTL_MOD, listener);
        } else {
            read_request(event.data.fd);
        }
    }
}
