// Functions for which GCC writes no linkage name. CALL decides whether all of them are inlined, or none.
#include "common.h"
#include <string>
#include <vector>

FRAME void leaf() { spin(10 * MS); }

#ifdef INLINED
#define CALL __attribute__((always_inline))
#else
#define CALL __attribute__((noinline))
#endif

namespace parser {
CALL static inline void step() { leaf(); }

namespace {
enum Mode { quick, careful };

struct Reader {
    CALL Reader() { leaf(); }
    CALL ~Reader() { leaf(); }
    CALL void operator()() const { leaf(); }
    CALL operator unsigned long() { return leaf(), 0; }
    template <class T> CALL void read(T) { leaf(); }
};

template <class T, int N, bool B> struct Table {
    CALL void fill() { leaf(); }
};

template <Mode M, unsigned long N, class... T> CALL inline void scan(T...) { leaf(); }
} // namespace
} // namespace parser

namespace printer {
CALL static inline void step() { leaf(); }
} // namespace printer

template <class F> CALL inline void apply(F function) { function(1); }

CALL static inline void serve(const char *, unsigned long) {
    [](int, const std::string &) CALL { leaf(); }(1, "");
    []() CALL { []() CALL { leaf(); }(); }();
    [](const auto &) CALL { leaf(); }(1.5);
#ifdef __clang__
    []() CALL mutable { leaf(); }();
#else
    []() mutable CALL { leaf(); }();
#endif
    struct Local {
        CALL void run() { leaf(); }
    };
    Local().run();
}

struct Server {
    FRAME void answer(short) const;
};

void Server::answer(short) const {
    apply([](long) CALL { leaf(); });
}

static auto global = [](int) CALL { leaf(); };

int main() {
    parser::step();
    printer::step();
    parser::Reader reader;
    reader();
    reader.read("text");
    reader.read(&leaf);
    reader.read(&Server::answer);
    parser::Table<std::vector<long>, -3, true>().fill();
    parser::scan<parser::careful, 4>((short)1, &reader);
    serve("", reader);
    Server().answer(1);
    global(1);
    []() CALL { leaf(); }();
}
