/* Makes each call, and checks that the journal's first page shows the activity's place. */
#include <assert.h>
#include <dawdle.h>
#include <stdio.h>
#include <string.h>

static const uint64_t *find_header(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[4096];
    void *start = NULL;
    while (!start && fgets(line, sizeof line, maps))
        if (strstr(line, "dawdle-journal"))
            sscanf(line, "%p", &start);
    fclose(maps);
    return start;
}

int main(void) {
    dawdle_begin(123, "job");
    dawdle_set_activity(123);
    dawdle_end(123);
    const uint64_t *header = find_header();
    assert(header && memcmp(header, "dawdleJ1", 8) == 0);
    uint64_t activity;
    activity = *(volatile uint64_t *)((char *)__builtin_thread_pointer() + header[1]);
    assert(activity == 123 && dawdle_activity() == 123);
    return 0;
}
