// host ROUNDS LIBRARY...: loads, calls and unloads each in turn, so that all get the same address.
#include "common.h"
#include <dlfcn.h>

FRAME void use(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    MUST(library);
    ((void (*)(void))dlsym(library, "entry"))();
    dlclose(library);
}

FRAME void afterwards(void) { spin(100 * MS); }

int main(int argc, char **argv) {
    for (int round = 0; round < atoi(argv[1]); round++)
        for (int i = 2; i < argc; i++)
            use(argv[i]);
    afterwards();
}
