/* Uses a shared object on a thread and closes it, after which the thread's exit still runs the library's code. */
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>

static void *use_and_close(void *path) {
    void *library = dlopen(path, RTLD_NOW);
    assert(library);
    int (*check_calls)(void) = dlsym(library, "main");
    if (check_calls)
        check_calls();
    void (*set_activity)(uint64_t) = dlsym(library, "dawdle_set_activity");
    set_activity(1);
    dlclose(library);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t thread;
    return argc != 2 || pthread_create(&thread, NULL, use_and_close, argv[1]) || pthread_join(thread, NULL);
}
