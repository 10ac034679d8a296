// jit map|late|fork|dump|fifo: runs generated code that keeps frame pointers, first as one function and then, at the
// same address, as another.
#include "common.h"
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>

// push %rbp; mov %rsp,%rbp; sub $64,%rsp; call *%rdi; leave; ret
static const char CODE[] = "\x55\x48\x89\xe5\x48\x83\xec\x40\xff\xd7\xc9\xc3";
static char *code, map_path[64];
static int dump = -1;

FRAME void first_callee(void) { spin(150 * MS); }
FRAME void second_callee(void) { spin(150 * MS); }
FRAME void enter(void (*callee)(void)) { ((void (*)(void *))code)(callee); }

static void publish(const char *name) {
    if (dump < 0) {
        FILE *map = fopen(map_path, "a");
        fprintf(map, "%lx c %s\n", (long)code, name);
        fclose(map);
        return;
    }
    struct {
        uint32_t kind, size;
        uint64_t time;
        uint32_t pid, tid;
        uint64_t vma, address, length, index;
        char name[16], code[16];
    } load = {0, sizeof load, now(), getpid(), getpid(), (uint64_t)code, (uint64_t)code, 12};
    strcpy(load.name, name);
    MUST(write(dump, &load, sizeof load) > 0);
}

int main(int argc, char **argv) {
    code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, CODE, sizeof CODE);
    sprintf(map_path, "/tmp/perf-%d.map", getpid());
    puts(map_path);
    if (MODE("dump")) {
        char path[32];
        sprintf(path, "jit-%d.dump", getpid());
        dump = open(path, O_CREAT | O_RDWR, 0600);
        MUST(write(dump, (uint32_t[10]){0x4a695444, 1, 40, 62}, 40) == 40);
        mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0);
    }
    if (MODE("fork")) {
        publish("first_name");
        return fflush(stdout), fork() ? wait(NULL), 0 : (enter(first_callee), 0);
    }
    if (MODE("fifo"))
        return mkfifo(map_path, 0600), enter(first_callee), 0;
    if (MODE("late"))
        return enter(first_callee), publish("first_name"), 0;
    publish("first_name");
    enter(first_callee);
    // A perf map has no times, so the recorder gets a moment to take in the samples so far.
    if (MODE("map"))
        nap(1000 * MS);
    publish("second_name");
    enter(second_callee);
}
