// hoarder MODE COUNT: has so many of something that a recorder might want a descriptor for.
//   libraries   loads l0.so, l1.so and so on, which are this file built with -DLIBRARY, and then calls each
//   deleted     the same, but deletes them before the calls
//   containers  processes, each with a root, a perf map and a journal of its own
#include "common.h"

#ifdef LIBRARY
FRAME void in_library(void) { spin(2 * MS); }
#else
#include "dawdle.h"
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/mount.h>

FRAME static void call_libraries(int count, int deletes) {
    void (**functions)(void) = calloc(count, sizeof *functions);
    char path[32];
    for (int number = 0; number < count; number++) {
        sprintf(path, "./l%d.so", number);
        void *library = dlopen(path, RTLD_NOW);
        MUST(library && (functions[number] = dlsym(library, "in_library")));
    }
    spin(100 * MS);
    for (int number = 0; deletes && number < count; number++) {
        sprintf(path, "./l%d.so", number);
        MUST(!unlink(path));
    }
    for (int number = 0; number < count; number++)
        functions[number]();
}

FRAME static void in_container(void) { spin(3 * MS); }

// Tells the parent that a step is done, and waits until it closes `gate`.
static void report(int gate) {
    char byte = 0;
    MUST(write(STDOUT_FILENO, &byte, 1) == 1 && read(gate, &byte, 1) == 0);
}

FRAME static void be_container(int first_gate, int last_gate) {
    char path[64], *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    generate(code);
    MUST(!mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) && !mount("none", "/tmp", "tmpfs", 0, NULL));
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    MUST(map && fprintf(map, "%lx %x generated_%d\n", (long)code, CALLING_BYTES, getpid()) && !fclose(map));
    dawdle_begin(getpid(), "contained");
    report(first_gate);
    ((void (*)(void *))code)(in_container);
    dawdle_end(getpid());
    report(last_gate);
}

static void run_containers(int count) {
    int gates[2][2], reports[2];
    MUST(!pipe(gates[0]) && !pipe(gates[1]) && !pipe(reports));
    char numbers[2][16], byte;
    sprintf(numbers[0], "%d", gates[0][0]), sprintf(numbers[1], "%d", gates[1][0]);
    for (int number = 0; number < count; number++) {
        if (!fork()) {
            close(gates[0][1]), close(gates[1][1]), dup2(reports[1], STDOUT_FILENO);
            MUST(!unshare(CLONE_NEWNS) && execl("/proc/self/exe", "hoarder", "one", numbers[0], numbers[1], NULL) >= 0);
        }
        MUST(read(reports[0], &byte, 1) == 1);
    }
    close(gates[0][1]);
    for (int number = 0; number < count; number++)
        MUST(read(reports[0], &byte, 1) == 1);
    nap(1000 * MS);
    close(gates[1][1]);
    while (wait(NULL) > 0)
        ;
}

int main(int argc, char **argv) {
    if (MODE("one"))
        be_container(atoi(argv[2]), atoi(argv[3]));
    else if (MODE("containers"))
        run_containers(atoi(argv[2]));
    else
        call_libraries(atoi(argv[2]), MODE("deleted"));
}
#endif
