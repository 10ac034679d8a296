// Keeps its activity in thread-local storage without the library: in `request_id` and then in an OpenTelemetry thread
// context. Built as a program, or as a library for `host`.
#include "common.h"
#include <stdint.h>
#include <sys/mman.h>

VISIBILITY __thread volatile uint32_t request_id;
__thread void *volatile otel_thread_ctx_v1;

static struct __attribute__((packed)) {
    uint8_t trace[16], span[8], valid, flags;
    uint16_t attribute_bytes;
    char attributes[16];
} context = {{0xab, [15] = 0xcd}, {1}, 1, 0, 10, "\x01\x05/cart\x07\x01x"};

// A ProcessContext whose key map is ["tenant", "route"].
static const char PAYLOAD[] = "\x0a\x00\x12\x36\x0a\x1dthreadlocal.attribute_key_map\x12\x15\x2a\x13"
                              "\x0a\x08\x0a\x06tenant\x0a\x07\x0a\x05route";

FRAME void settling(void) { spin(30 * MS); }
FRAME void by_variable(void) { spin(100 * MS); }
FRAME void by_context(void) { spin(100 * MS); }
FRAME void by_nothing(void) { spin(100 * MS); }

void entry(void) {
    struct {
        char magic[8];
        uint32_t version, size;
        uint64_t published;
        const char *payload;
    } header = {"OTEL_CTX", 2, sizeof PAYLOAD - 1, 1, PAYLOAD};
    int file = memfd_create("OTEL_CTX", 0);
    MUST(write(file, &header, sizeof header) > 0 && mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, file, 0));
    request_id = 5, settling(), by_variable();
    request_id = 0, otel_thread_ctx_v1 = &context, by_context();
    context.valid = 0, by_nothing();
}

int main(void) { entry(); }
