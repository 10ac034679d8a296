// jit MODE: runs generated code that keeps frame pointers, first as one function and then, at the same address, as
// another. Some modes publish its name in a hostile way.
#include "common.h"
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>

static char *code, map_path[64];
static int dump = -1;

FRAME void first_callee(void) { spin(150 * MS); }
FRAME void second_callee(void) { spin(150 * MS); }
FRAME void enter(void (*callee)(void)) { ((void (*)(void *))code)(callee); }

static void publish(const char *name) {
    if (dump < 0) {
        FILE *map = fopen(map_path, "a");
        fprintf(map, "%lx %x %s\n", (long)code, CALLING_BYTES, name);
        fclose(map);
        return;
    }
    struct {
        uint32_t kind, size;
        uint64_t time;
        uint32_t pid, tid;
        uint64_t vma, address, length, index;
        char name[16], code[24];
    } load = {0, sizeof load, now(), getpid(), getpid(), (uint64_t)code, (uint64_t)code, CALLING_BYTES};
    strcpy(load.name, name);
    MUST(write(dump, &load, sizeof load) > 0);
}

// The map is a link to a file outside the program's root, by both ways that there are.
static void link_out(void) {
    char outside[4096];
    strcpy(map_path, "secret");
    publish("secret_name");
    MUST(realpath("secret", outside) && !mkdir("jail", 0700) && !chroot("jail") && !mkdir("/tmp", 0700));
    sprintf(map_path, "/tmp/perf-%d.map", getpid());
    MUST(!symlink(outside, map_path));
    enter(first_callee);
    MUST(!unlink(map_path) && !symlink("../../secret", map_path));
}

// Each time that the recorder looks, the map has been written anew.
static void *write_for_ever(void *unused) {
    static char text[8 << 20];
    for (int map = open(map_path, O_CREAT | O_WRONLY, 0600), round = 0;; round++, nap(MS)) {
        char line[17];
        sprintf(line, "1000 1 %08x\n", round);
        for (int at = 0; at < sizeof text; at += 16)
            memcpy(text + at, line, 16);
        MUST(pwrite(map, text, sizeof text, 0) > 0);
    }
}

int main(int argc, char **argv) {
    code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    generate(code);
    sprintf(map_path, "/tmp/perf-%d.map", getpid());
    puts(map_path);
    if (argc > 1 && !strncmp(argv[1], "dump", 4)) {
        char path[32];
        sprintf(path, "jit-%d.dump", getpid());
        dump = open(path, O_CREAT | O_RDWR, 0600);
        MUST(write(dump, (uint32_t[10]){0x4a695444, 1, 40, 62}, 40) == 40);
        mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0);
        if (MODE("dump-fifo"))
            MUST(!unlink(path) && !mkfifo(path, 0600));
    }
    if (MODE("huge") || MODE("dump-huge")) {
        publish("first_name");
        MUST(!(dump < 0 ? truncate(map_path, 1L << 40) : ftruncate(dump, 1L << 40)));
        return enter(first_callee), 0;
    }
    if (MODE("link"))
        return link_out(), enter(first_callee), 0;
    if (MODE("endless"))
        return start(write_for_ever, 0), nap(100 * MS), enter(first_callee), enter(first_callee), 0;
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
